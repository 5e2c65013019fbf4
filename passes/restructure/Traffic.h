// What a kernel's accesses to memory cost, by the layouts of its tensors.
//
// Costs are in bytes, and count only what a better layout would save. A kernel
// lays its vectors along one range, and pays for each tensor that is not
// contiguous along it. A product also pays for each factor that is contiguous
// neither along its depth nor along its own side of the result.

#ifndef FRIT_PASSES_RESTRUCTURE_TRAFFIC_H
#define FRIT_PASSES_RESTRUCTURE_TRAFFIC_H

#include "dialects/kernel/Target.h"
#include "passes/analysis/Formula.h"

namespace frit {

/// The layouts that a tensor could have. The first is the one that it has.
struct Layouts {
  /// The symbols that stand for its strides in formulas.
  Shape symbols;
  /// The strides of each layout, and for all but the first its innermost axis.
  llvm::SmallVector<Shape, 2> strides;
  llvm::SmallVector<int64_t, 2> innermost;
  double bytes = 0;
  /// Whether only a copy can have another layout than the first.
  bool isFixed = false;
  /// While there is none, the tensor counts as lying well for every kernel.
  std::optional<size_t> chosen = 0;
};

class Traffic {
public:
  using LookUp = llvm::function_ref<const Layouts *(mlir::Value)>;

  /// The addresses in `formula` are in the symbols of their tensors' layouts.
  Traffic(const Formula &formula, LookUp lookUp, const Target &target,
          bool allowsTf32);

  /// How the kernel does best with the layouts that are chosen.
  struct Plan {
    double cost = 0;
    /// Of a product's depth ranges, the one that should be innermost.
    std::optional<size_t> depth;
    /// The factors that are worth copying first, each into a layout.
    llvm::SmallVector<std::pair<mlir::Value, size_t>, 1> copies;
  };
  Plan plan() const;

private:
  /// An estimate of the stride along each range, and 0 for none.
  using Strides = llvm::SmallVector<double, 8>;
  /// Positions among the kernel's ranges.
  using Positions = llvm::SmallVector<size_t, 4>;

  struct Access {
    mlir::Value tensor;
    const Layouts *layouts;
    /// In each of the layouts.
    llvm::SmallVector<Strides, 2> strides;
    /// The bytes that are moved.
    double bytes;
    bool isMasked;
    /// For a factor or a load of windows: the ranges on which its mask depends.
    Positions masked = {};
    /// For a load of a product's factor: the rows that only that factor has.
    Positions side = {};
  };

  Positions number(llvm::ArrayRef<IndexExpr> some);
  Access describe(mlir::Value tensor, IndexExpr address,
                  llvm::ArrayRef<IndexExpr> varying, mlir::Type type,
                  LookUp lookUp) const;
  double getExtent(size_t range) const;
  double count(const Positions &some) const;
  bool hasPixels(const Positions &some, const Positions &others) const;
  double rateSliding(size_t range) const;
  double estimateAlong(const Positions &some) const;
  bool isInnermostOfSide(size_t range, const Positions &side) const;
  bool suitsTma(const Access &factor, size_t layout, size_t inner) const;
  bool hasOuterTaps(const Access &factor, size_t layout, size_t inner) const;
  double rateFactor(const Access &factor, size_t layout, size_t inner) const;
  Plan planFactors(size_t inner) const;

  const Target &target;
  Ranges ranges;
  /// Vectors may lie along one of `lanes`, or in each loop along its last
  /// range.
  Positions lanes, alongLoops, depth;
  /// The cost of each byte of a tensor that is not contiguous along the lanes.
  double apartRate = 1;
  /// Whether wgmma would take its factors, but only along the depth.
  bool cannotTranspose = false;
  /// Whether it is a product, but takes the stencil's schedule.
  bool isStencil = false;
  /// The rows, if a row also has loops of stores; or a product's pixels.
  Positions acrossRows;
  /// The stores come first.
  llvm::SmallVector<Access, 0> accesses, factors;
};

} // namespace frit

#endif // FRIT_PASSES_RESTRUCTURE_TRAFFIC_H
