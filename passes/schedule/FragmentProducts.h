// Products of tiles on matrix units, whose factors and results are patches.
//
// A subgroup has 16 rows. A thread's patch is what CUDA gives it of a row of
// fragments; elsewhere, where that is a secret, they pass through scratch.

#ifndef FRIT_PASSES_SCHEDULE_FRAGMENTPRODUCTS_H
#define FRIT_PASSES_SCHEDULE_FRAGMENTPRODUCTS_H

#include "passes/schedule/StagedFactor.h"

namespace frit {

class FragmentProducts {
public:
  static constexpr int64_t kSide = kernel::FragmentType::kSide;

  FragmentProducts(Emitter &emitter, IndexExpr thread, int64_t rows)
      : e(emitter), thread(thread), rows(rows) {}

  static int64_t countScratchBytes(const Target &target, int64_t rows);

  /// The fragments of a patch, with elements of this type.
  Values pack(const Values &patch, kernel::FragmentRole role,
              mlir::Type element);
  /// Adds the product to the fragments `sums`, or to zeros if there are none,
  /// and gives a patch.
  Values multiply(const Values &left, const StagedFactor &right,
                  IndexExpr stage, Values sums = {});

private:
  Values unpack(const Values &fragments);
  Access getExchange(mlir::Type element, int64_t pair);

  static constexpr int64_t kExchangePitch = kSide + 8;
  Emitter &e;
  IndexExpr thread;
  int64_t rows;
  llvm::SmallDenseMap<mlir::Type, mlir::Value> exchanges;
};

} // namespace frit

#endif // FRIT_PASSES_SCHEDULE_FRAGMENTPRODUCTS_H
