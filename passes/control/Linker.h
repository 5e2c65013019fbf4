// The steps of `--link-subgraphs`.

#ifndef FRIT_PASSES_CONTROL_LINKER_H
#define FRIT_PASSES_CONTROL_LINKER_H

#include "passes/control/Variables.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace frit::control {

/// The program of a subgraph, whose memory is planned.
struct Callee {
  kernel::ProgramOp program;
  /// The op that gives each result.
  llvm::SmallVector<kernel::ResultOp> results;
};

/// A `control.func` with what it calls, and where its results are computed.
struct Linkage {
  /// The operand whose buffer the result of a call takes over, or null.
  mlir::Value getDonor(mlir::OpResult result) const;

  FuncOp function;
  Signature signature;
  llvm::DenseMap<mlir::Operation *, Callee> callees;
  /// Whether the function branches on data.
  bool fetches = false;

  /// The results of calls that are written straight to a result of the
  /// function, and its position.
  llvm::DenseMap<mlir::Value, unsigned> destinations;
  /// For each result of the function, the argument that it lies in, or null.
  llvm::SmallVector<mlir::BlockArgument> donors;
  /// The copies whose source lies in that result already.
  llvm::DenseSet<mlir::Operation *> dropped;
};

/// Fills in the linkage's `destinations`, `donors` and `dropped`.
mlir::LogicalResult chooseDestinations(Linkage &linkage);

/// A tensor in a program, or else a scalar with no extents.
struct Held {
  mlir::Value value;
  /// Those that the tensor's type leaves to run time.
  llvm::SmallVector<mlir::Value, 2> extents;
};

/// Writes the body of a `control.func` into a program, with its calls inlined.
class ProgramInliner {
public:
  /// Without `results` it writes the rehearsal.
  ProgramInliner(const Linkage &linkage, mlir::ImplicitLocOpBuilder &builder,
                 llvm::ArrayRef<Held> arguments,
                 std::optional<llvm::ArrayRef<Held>> results = {},
                 mlir::Value status = {});

  /// Returns the run-time extents of all results.
  llvm::SmallVector<mlir::Value> write();

private:
  bool isRehearsal() const { return !results; }
  /// A rehearsal that guesses its way could ask for any amount of memory.
  bool holdsMemory() const { return !isRehearsal() || !linkage.fetches; }

  llvm::SmallVector<mlir::Value> flatten(mlir::ValueRange values);
  void bind(mlir::ValueRange values, mlir::ValueRange flat);
  mlir::Value getExtent(mlir::Value tensor, int64_t axis);
  mlir::Value getNothing(mlir::Type buffer);
  mlir::Value acquire(mlir::Type buffer, mlir::Value bytes);
  void release(mlir::Value buffer);

  llvm::SmallVector<mlir::Value> writeBlock(mlir::Block &block);
  void writeOp(mlir::Operation *op);
  void writeBranch(mlir::Operation *op);
  void writeLoop(mlir::Operation *op);
  void writeFetch(FetchOp fetch);
  void writeCall(CallOp call);
  mlir::Value placeResult(CallOp call, kernel::ResultOp result,
                          const mlir::IRMapping &mapping);
  void checkExtents(mlir::Value tensor, llvm::ArrayRef<mlir::Value> extents,
                    unsigned position);

  const Linkage &linkage;
  mlir::ImplicitLocOpBuilder &builder;
  std::optional<llvm::ArrayRef<Held>> results;
  mlir::Value status;
  llvm::DenseMap<mlir::Value, Held> held;
  /// Whether a rehearsal may have left the way that the call will take.
  bool hasGuessed = false;
};

} // namespace frit::control

#endif // FRIT_PASSES_CONTROL_LINKER_H
