// What the patterns of `--raise-to-fused` share.
//
// A pattern is given one element of a tensor, whose coordinates *label* the
// axes. An operand is a tensor that the formula reads at those labels, in any
// order, and the rewrite arranges it as the fused op wants it.

#ifndef FRIT_PASSES_RAISE_MATCH_H
#define FRIT_PASSES_RAISE_MATCH_H

#include "dialects/builder/Tensor.h"
#include "passes/matching/Element.h"
#include "passes/support/Dataflow.h"

namespace frit::raising {

using builder::Expansion;
using builder::Sizes;
using builder::Tensor;
using matching::Element;
using support::Values;

/// Transposes and reshapes operands.
class Arranger {
public:
  explicit Arranger(Expansion &e) : e(e) {}

  /// Gives `operand` an axis for each of `labels`, of extent 1 where it does
  /// not vary. Null for a null operand.
  mlir::Value operator()(const Element &operand,
                         llvm::ArrayRef<IndexExpr> labels);
  /// The same, without leading axes of that kind.
  mlir::Value broadcast(const Element &operand,
                        llvm::ArrayRef<IndexExpr> labels);
  /// The extents of labels that the operands so far have had.
  Sizes getSizes(llvm::ArrayRef<IndexExpr> labels);

  Expansion &e;

private:
  llvm::DenseMap<IndexExpr, builder::Size> sizes;
};

struct Match {
  /// Some may be null.
  llvm::SmallVector<Element, 0> operands;
  /// Builds the results, given their types.
  std::function<Values(Arranger &, mlir::TypeRange)> build;
  /// A tensor inside the group that the op can return as a second result.
  mlir::Value inner = nullptr;
};

/// The tensor, furthest back along views and widening casts, that `element` is
/// read from at some of `labels`. Null if there is none.
Element findOperand(Element element, llvm::ArrayRef<IndexExpr> labels);
/// The same for one that varies with all of them.
Element findWhole(Element element, llvm::ArrayRef<IndexExpr> labels);
/// The same for one that keeps its type, as an operand of a product does.
Element findFactor(Element element, llvm::ArrayRef<IndexExpr> labels);
/// No fused op takes or gives such a value.
bool holdsFp8(mlir::Value value);

bool variesWith(const Element &element, IndexExpr label);

/// Whether a float is the size `count`.
bool isCount(const Element &element, IndexExpr count);
/// The value of an integer that is made of iotas and sizes, or null.
IndexExpr evaluate(const Element &integer, int depth = 0);

/// A factor that is a finite constant, or a scalar from outside the maps.
struct Scale {
  mlir::FloatAttr number;
  mlir::Value value;
};
std::optional<Scale> matchScale(const Element &element);

/// The two operands of a contraction of one axis, whose label is `summed`.
struct Product {
  Element lhs, rhs;
  IndexExpr summed;
};
/// Takes `summed` as the label if it is given, and else makes one.
Product matchProduct(const Element &element, IndexExpr summed = {});

std::optional<Match> matchAttention(const Element &y);
std::optional<Match> matchLoraMatmul(const Element &y);
std::optional<Match> matchMatmulBiasAct(const Element &y);
std::optional<Match> matchNorm(const Element &y, bool centred, bool residual);
std::optional<Match> matchSoftmax(const Element &y);
std::optional<Match> matchSwiglu(const Element &y);

} // namespace frit::raising

#endif // FRIT_PASSES_RAISE_MATCH_H
