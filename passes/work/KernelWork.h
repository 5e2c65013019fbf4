// Sets the work of each kernel beside the least that its ops need.

#ifndef FRIT_PASSES_WORK_KERNELWORK_H
#define FRIT_PASSES_WORK_KERNELWORK_H

#include "dialects/kernel/KernelOps.h"
#include "passes/analysis/Formula.h"
#include "passes/work/Least.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"

namespace frit::work {

/// Collects a function's calls of kernels.
///
/// An op that went into several calls gives each a share of its least, in
/// proportion to their operations. One that is in none gives a share to all. So
/// the kernels' least adds up to the function's, whatever the passes have done.
class KernelWork {
public:
  /// Notes that `kernel` computes `region` by `formula`, once for each point of
  /// the host's `loops`, and reads and writes `bytes` each time.
  void addCall(mlir::Operation *kernel, kernel::RegionOp region,
               const Formula &formula, IndexExpr bytes,
               llvm::ArrayRef<IndexExpr> loops);

  /// For each kernel, a sentence on all its calls. `least` may be null.
  llvm::DenseMap<mlir::Operation *, std::string> describe(const Least *least);

private:
  struct Work {
    /// Adds loads or stores of that many elements of `tensor`.
    void move(double elements, const Least::Tensor &tensor) {
      operations += elements;
      bytes += elements * double(tensor.elementBytes);
    }

    double operations = 0, bytes = 0;
  };
  struct Call {
    mlir::Operation *kernel;
    llvm::SmallSetVector<mlir::Attribute, 8> places;
    Work work;
    double count;
  };
  class Shares;

  std::vector<Call> calls;
  SizeEstimator evaluate;
};

} // namespace frit::work

#endif // FRIT_PASSES_WORK_KERNELWORK_H
