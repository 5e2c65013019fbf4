// A tensor as a sequence of segments along one axis, and the rewrites that find
// concatenations by it.

#ifndef FRIT_PASSES_RESTRUCTURE_PIECEWISE_H
#define FRIT_PASSES_RESTRUCTURE_PIECEWISE_H

#include "dialects/builder/Tensor.h"
#include "passes/analysis/ArgumentSizes.h"
#include "passes/fusion/Plan.h"

#include <map>

namespace frit {

/// What the rewrites of one function share. They only add ops, and leave the
/// replacements until all have run, since the sizes are those of the old ops.
struct PiecewiseContext {
  PiecewiseContext(mlir::func::FuncOp function, SizeAnalysis &sizes,
                   bool remarks);

  /// Whether `size` is proved not to be negative, or checked at launch.
  bool isNonNegative(IndexExpr size) const {
    return size.isNonNegative() || checked.contains(size);
  }

  SizeAnalysis &sizes;
  ArgumentSizes write;
  bool remarks;
  /// Each old value, and the new one that is to take its place.
  llvm::SmallVector<std::pair<mlir::Value, mlir::Value>> replacements;

private:
  llvm::DenseSet<IndexExpr> checked;
};

/// The places at which an axis is cut, from 0 to its extent. A cut is known by
/// its number in that order.
class Cuts {
public:
  /// Nothing if the order of the places is not proved.
  static std::optional<Cuts> order(PiecewiseContext &context, int64_t axis,
                                   llvm::ArrayRef<IndexExpr> places,
                                   IndexExpr extent);

  size_t find(IndexExpr place) const { return numbers.at(place); }
  size_t getLast() const { return places.size() - 1; }
  IndexExpr getDistance(size_t from, size_t to) const {
    return places[to] - places[from];
  }
  builder::Size writeDistance(builder::Expansion &e, size_t from,
                              size_t to) const;

  int64_t axis = 0;

private:
  PiecewiseContext *context = nullptr;
  llvm::SmallVector<IndexExpr> places;
  llvm::DenseMap<IndexExpr, size_t> numbers;
};

/// The elements from some cut up to the cut `end`.
struct Segment {
  size_t end;
  /// The tensor that holds them, and the cuts between which it lies.
  mlir::Value source;
  size_t sourceBegin, sourceEnd;
  /// How many terms of a sum have been added up in it.
  size_t terms = 1;

  /// The elements from the cut `begin` on, as a tensor.
  mlir::Value read(builder::Expansion &e, const Cuts &cuts, size_t begin) const;
};

/// By the cuts at which they begin. They do not overlap.
using Segments = std::map<size_t, Segment>;

/// Makes two of the segment that spans `cut`, if one does. Returns the first
/// segment that begins at `cut` or later.
Segments::iterator splitAt(Segments &segments, size_t cut);

/// Has the concatenation of `parts` replace `old`.
void replaceByConcat(PiecewiseContext &context, builder::Expansion &e,
                     mlir::Value old, mlir::ValueRange parts, int64_t axis);

/// A rewrite is given up if it would make more ops than this for each piece.
constexpr size_t kMostOpsPerPiece = 16;

/// Rewrites each long chain of updates along one axis as a concatenation.
void joinUpdates(mlir::Block &block, PiecewiseContext &context);
/// Rewrites each long sum of tensors that are padded with zeros as one.
void joinPaddedSums(mlir::Block &block, PiecewiseContext &context);

} // namespace frit

#endif // FRIT_PASSES_RESTRUCTURE_PIECEWISE_H
