// The steps of `--outline-subgraphs`, in their order.

#ifndef FRIT_PASSES_CONTROL_OUTLINER_H
#define FRIT_PASSES_CONTROL_OUTLINER_H

#include "passes/control/Variables.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace frit::control {

/// Whether the host would have to branch or loop to run `block`.
bool holdsControl(mlir::Block &block);

/// Leaves `scf.if` and `scf.while` as the only ops of that kind in `block`,
/// without the variables that never change or that nothing reads.
void simplifyControl(mlir::Block &block);

/// Has `loop` take many trips for each condition that the host fetches, if it
/// only computes with scalars.
void batchTrips(mlir::scf::WhileOp loop);

/// Makes a tensor of rank 0 of each variable that is a scalar and that the host
/// cannot compute, and fetches each such condition.
mlir::LogicalResult liftScalars(FuncOp function);

/// Moves the ops of a `control.func` that need kernels into subgraphs.
class Outliner {
public:
  Outliner(FuncOp function, const Signature &signature)
      : function(function), signature(signature) {}

  mlir::LogicalResult outline(mlir::Block &block);

  /// Calls a subgraph that copies `tensor`, to a result with these attributes.
  mlir::Value copy(mlir::OpBuilder &builder, mlir::Location loc,
                   mlir::Value tensor, mlir::DictionaryAttr attributes = {});

  mlir::func::FuncOp getCallee(CallOp call) const { return callees.at(call); }

  /// Names the subgraphs, and hands them over to the module.
  llvm::SmallVector<mlir::func::FuncOp> finish(mlir::SymbolTable &symbols);

  FuncOp function;
  const Signature &signature;

private:
  class Subgraph;

  mlir::LogicalResult outline(llvm::ArrayRef<mlir::Operation *> run);

  std::vector<mlir::OwningOpRef<mlir::func::FuncOp>> subgraphs;
  llvm::DenseMap<mlir::Operation *, mlir::func::FuncOp> callees;
  /// The subgraphs that copy, by type and by the attributes of both ends.
  llvm::DenseMap<std::tuple<mlir::Type, mlir::Attribute, mlir::Attribute>,
                 mlir::func::FuncOp>
      copiers;
  /// The ops that some subgraph computes again for itself.
  llvm::DenseSet<mlir::Operation *> repeated;
};

/// Gives each tensor one owner: adds copies, donations and releases.
void settleOwnership(Outliner &outliner);

/// Derives the subgraphs' hints from those of the function's arguments.
void passHintsOn(FuncOp function, const mlir::SymbolTable &symbols);

} // namespace frit::control

#endif // FRIT_PASSES_CONTROL_OUTLINER_H
