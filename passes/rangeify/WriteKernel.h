// Writes a formula out as a `kernel.func`.

#ifndef FRIT_PASSES_RANGEIFY_WRITEKERNEL_H
#define FRIT_PASSES_RANGEIFY_WRITEKERNEL_H

#include "dialects/kernel/KernelOps.h"
#include "passes/analysis/Formula.h"

namespace frit {

/// A term of an expression, as the kernel computes it: `weight` times the atoms
/// that vary with a range.
struct WeightedTerm {
  llvm::SmallVector<const Atom *, 2> varying;
  IndexExpr weight;
  /// Whether the host computes the weight as a whole, and not just its atoms.
  bool isFromHost() const { return weight.getTerms().size() > 3; }
};

llvm::SmallVector<WeightedTerm> getWeightedTerms(IndexExpr expr);

/// What a kernel takes, in the order in which it takes it.
struct KernelArguments {
  /// The input tensors and then the output tensors, or the buffers for them.
  llvm::SmallVector<mlir::Value> tensors;
  /// The tensors that share the buffer of an input, and that input.
  llvm::SmallDenseMap<mlir::Value, mlir::Value> inPlace;
  /// The status code of each clamp. If there is any, the status word is next.
  llvm::SmallDenseMap<const Node *, unsigned> faults;
  llvm::SmallSetVector<IndexExpr, 4> sizes;
  llvm::SmallSetVector<mlir::Value, 2> scalars;

  /// Finds the sizes and scalars that `formula` needs.
  void collectScalars(const Formula &formula);
};

/// The function is in no module, and has no name yet.
kernel::FuncOp writeKernel(const Formula &formula,
                           const KernelArguments &arguments,
                           mlir::Location loc);

/// Whether two kernels differ at most in their names, locations and reports.
bool isSameKernel(kernel::FuncOp a, kernel::FuncOp b);

} // namespace frit

#endif // FRIT_PASSES_RANGEIFY_WRITEKERNEL_H
