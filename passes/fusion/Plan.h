// The groups into which a function's ops fall, before any IR is changed.
//
// Planning has two phases. `partition` decides which values are stored, and
// makes each the root of a group with the maps and views that lead to it.
// `mergeGroups` then joins producers to consumers, and siblings to each other,
// wherever `buildFormula` finds that legal and the cost model finds it pays.

#ifndef FRIT_PASSES_FUSION_PLAN_H
#define FRIT_PASSES_FUSION_PLAN_H

#include "passes/fusion/CostModel.h"
#include "passes/fusion/Storage.h"

#include "llvm/ADT/SetVector.h"

#include <deque>

namespace frit {

struct Group {
  /// An op that is recomputed is in several groups.
  llvm::SmallSetVector<mlir::Operation *, 4> ops;
  /// The results that no other group computes.
  llvm::SmallVector<mlir::Value, 2> roots;
  /// The tensors that the group reads from memory.
  llvm::SmallSetVector<mlir::Value, 4> inputs;
  /// Whether this is one op that stays as it is, and not a kernel to be.
  bool opaque = false;
  bool hasChain = false;
  /// Greater than that of each group from which this one reads.
  int64_t order = 0;
  /// Why the group was not merged into a reader of its results.
  std::string boundary;
  mlir::LocationAttr refusedReader;
};

struct Plan {
  /// A group that has been merged into another is left empty.
  std::deque<Group> groups;
  /// The group that has each root, and the groups that read each tensor.
  llvm::DenseMap<mlir::Value, Group *> writers;
  llvm::DenseMap<mlir::Value, llvm::SmallSetVector<Group *, 2>> readers;
};

/// The ops of an `OnlineReduction`. No two of its reductions have a formula by
/// themselves, so it cannot come about by merging.
struct Chain {
  /// The contraction that ends it: P·V, in attention.
  mlir::Operation *output;
  /// The ops from the scores to that contraction, in order.
  llvm::SmallSetVector<mlir::Operation *, 16> ops;
  /// Other ops that it computes for itself, whether or not they are stored.
  llvm::SmallSetVector<mlir::Operation *, 16> copies = {};
  /// The reductions that it stores, if anything else needs them.
  llvm::SmallVector<mlir::Value, 2> statistics = {};

  bool contains(mlir::Operation *op) const {
    return ops.contains(op) || copies.contains(op);
  }
};

/// Without `merge`, every value is stored.
Plan partition(mlir::Block &block, CostModel &costs, bool merge,
               llvm::ArrayRef<Chain> chains = {});
Plan partitionAroundChains(mlir::Block &block, SizeAnalysis &sizes,
                           CostModel &costs);

void mergeGroups(Plan &plan, SizeAnalysis &sizes, CostModel &costs);

/// Marks a scan whose steps the host runs, with the reason.
constexpr llvm::StringLiteral kHostLoopAttr = "kernel.host_loop";

/// Whether `op` can be part of a kernel's formula.
bool isFusible(mlir::Operation *op);

/// The operands of `op`, if it concatenates along an axis of run-time size.
size_t countRaggedPieces(mlir::Operation *op);

/// Whether `op` has more operands or results than one kernel can serve.
bool isTooWide(mlir::Operation *op, const Target &target);

/// Erases the ops that no result depends on. What they require of run-time
/// sizes stays, as `kernel.check`s.
mlir::LogicalResult eraseDeadOpsButTheirChecks(mlir::func::FuncOp function);

/// Brings `function` into the form that planning expects: no dead ops, no
/// `tensor.dim` of an intermediate value, a tensor of its own for each result,
/// and no op with more operands and results than a kernel can have buffers.
mlir::LogicalResult prepareForFusion(mlir::func::FuncOp function,
                                     const Target &target);

/// Has long running sums carry their rounding errors.
void keepSumsPrecise(mlir::func::FuncOp function);

/// Why `scan` cannot be one kernel, or empty.
std::string findScanRefusal(axis::ScanOp scan, CostModel &costs);

/// Decides which scans in `function` are loops of the host's, and gives each
/// value that such a loop hands on a tensor of its own.
mlir::LogicalResult planScans(mlir::func::FuncOp function, const Target &target,
                              bool merge);

/// Gives each piece that is to be stored into a whole a tensor of its own.
void separatePieces(mlir::func::FuncOp function);

/// The uses of the elements of `tensor`, and not just of its extents.
llvm::SmallVector<mlir::OpOperand *, 2> getReads(mlir::Value tensor);

/// Whether kernels will compute `tensor`.
bool isComputed(mlir::Value tensor);

/// Lets each update whose destination is dead or donated write in place, and
/// gives each other scatter a copy to write to.
void planWritesInPlace(mlir::func::FuncOp function, const Signature &signature);

/// A new tensor with the elements of `tensor`.
mlir::Value copyTensor(mlir::OpBuilder &builder, mlir::Location loc,
                       mlir::Value tensor);

} // namespace frit

#endif // FRIT_PASSES_FUSION_PLAN_H
