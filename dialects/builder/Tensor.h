// The vocabulary that tensor programs are built with.
//
// Tensors with operators and broadcasting, so that code reads like its formula:
//
//   Tensor weights = exp(x - maximum(x, axis));
//   return weights * (1 / sum(weights, axis));
//
// Arithmetic emits nothing; it builds a formula. When something needs the
// formula's elements (a reduction, a view, a result), all of it becomes one
// `pw.map`, and later formulas read that. A part of a formula that is broadcast
// gets a map of its own, so `1 / sum` above is computed once a row. If the
// expansion has a wide type, floats are widened as a formula reads them.
//
// Views and axis ops are emitted at once, and fold as their dialect does.
// Scalar.h lists the operators.

#ifndef FRIT_DIALECTS_BUILDER_TENSOR_H
#define FRIT_DIALECTS_BUILDER_TENSOR_H

#include "dialects/builder/Scalar.h"
#include "dialects/builder/Size.h"
#include "dialects/common/Combiner.h"

#include <functional>
#include <memory>

namespace frit::builder {

using Axes = llvm::ArrayRef<int64_t>;

/// A value of the IR, or a formula over such values. An optional operand that
/// was not given is *absent*, which `+`, `*`, `&` and `|` skip.
class Tensor : Operators<Tensor> {
public:
  Tensor() = default;
  /// A number, for use in a formula with some other tensor.
  Tensor(double literal);
  /// A value whose sizes are known, but for those that are `kDynamic`.
  Tensor(Expansion &e, mlir::Value value, Sizes shape, bool isUnsigned = false);
  /// As `Scalar::call`, on the elements of `operands`, broadcast.
  static Tensor call(llvm::StringRef name, llvm::ArrayRef<Tensor> operands,
                     DType result = {});

  explicit operator bool() const { return node != nullptr; }
  Expansion &getExpansion() const;
  DType getDType() const;
  const Sizes &getShape() const;
  int64_t getRank() const { return static_cast<int64_t>(getShape().size()); }
  int64_t getLastAxis() const { return getRank() - 1; }
  Size size(int64_t axis) const { return getShape()[axis]; }
  Sizes getExtents(Axes axes) const;

  /// The tensor as a value of the IR, null if absent. Emits its formula the
  /// first time. A scalar becomes a tensor of rank 0.
  mlir::Value get() const;
  operator mlir::Value() const { return get(); }
  /// The tensor as a value of exactly this type, which its shape agrees with.
  mlir::Value get(mlir::Type type) const;
  /// Emits the formula now, so that those built on it do not repeat it.
  Tensor keep() const;
  /// The formula that converts the elements, as `Scalar::to` does.
  Tensor to(DType type) const;
  /// Converts the elements and keeps them, unless they have that type.
  Tensor as(DType type) const;

  /// Broadcasts. Run-time extents stay, so this also checks them at launch.
  Tensor expand(llvm::ArrayRef<Size> shape) const;
  /// Broadcasts for an op that checks run-time extents itself.
  Tensor broadcastTo(llvm::ArrayRef<Size> shape) const;
  Tensor reshape(llvm::ArrayRef<Size> shape) const;
  /// Inserts axes of extent 1, at these places of the result, in order.
  Tensor unsqueeze(Axes axes) const;
  /// Makes two axes of one, the first of extent `outer`, which must divide it.
  Tensor split(int64_t axis, Size outer) const;
  Tensor split(int64_t axis, Size outer, Size inner) const;
  /// Makes one axis of `axis` and the next.
  Tensor flatten(int64_t axis) const;
  Tensor permute(Axes permutation) const;
  Tensor moveAxis(int64_t from, int64_t to) const;
  Tensor flip(Axes axes) const;
  /// Here and in `update`, `start` may also hold a tensor of rank 0.
  Tensor narrow(int64_t axis, Size start, Size size, int64_t step = 1) const;
  Tensor update(int64_t axis, Size start, const Tensor &slice) const;
  /// Cuts `axis` into `count` equal parts.
  llvm::SmallVector<Tensor, 3> chunk(int64_t axis, int64_t count) const;
  /// Pads every axis, or one. A negative amount crops.
  Tensor pad(llvm::ArrayRef<Size> low, llvm::ArrayRef<Size> high,
             Scalar fill = 0) const;
  Tensor pad(int64_t axis, Size low, Size high, Scalar fill = 0) const;
  /// Puts `step` - 1 zeros after each element along `axis`.
  Tensor dilate(int64_t axis, Size step) const;
  /// Has each element stand `count` times in a row along `axis`.
  Tensor repeat(int64_t axis, Size count) const;
  /// Counts the windows along `axis`, and their elements on a new last axis.
  Tensor window(int64_t axis, int64_t size, int64_t stride = 1,
                int64_t dilation = 1) const;
  /// The indices have the shape of the result, or that of the updates.
  Tensor gather(Axes axes, mlir::ValueRange indices) const;
  Tensor scatter(Axes axes, mlir::ValueRange indices, const Tensor &updates,
                 std::optional<Combiner> combiner = {}) const;

private:
  struct Node;
  class MapEmitter;

  static Tensor apply(llvm::ArrayRef<Tensor> operands, DType result,
                      std::function<Scalar(Elements)> function);
  /// Checks at launch that `axis` is a multiple of `factor`.
  Tensor requireMultiple(int64_t axis, Size factor) const;

  std::shared_ptr<Node> node;
};

/// A tensor with the shape of `x`, and by default with its type.
Tensor fullLike(const Tensor &x, double number, DType type = {});
Tensor iota(Expansion &e, llvm::ArrayRef<Size> shape, int64_t axis, DType type);
Tensor concat(llvm::ArrayRef<Tensor> parts, int64_t axis);
Tensor stack(llvm::ArrayRef<Tensor> parts, int64_t axis);

/// Drops `axes`, which increase. The combiner follows the type of `x`. By
/// default the result has the type that `x` is computed with, or is a position.
Tensor reduce(Combiner combiner, const Tensor &x, Axes axes, DType type = {});
/// The sum that drops `axes`; `x` itself if there are none.
Tensor sumOut(const Tensor &x, Axes axes);
/// These leave `axes` with the extent 1.
Tensor maximum(const Tensor &x, Axes axes);
Tensor sum(const Tensor &x, Axes axes);
Tensor mean(const Tensor &x, Axes axes);

/// Axes of two tensors that go together.
struct AxisPairs {
  llvm::SmallVector<int64_t> lhs, rhs;
};

/// Sums products `over` some axes. The result has the batch axes, the other
/// axes of `a`, and those of `b`. Its type is by default as in `reduce`.
Tensor contract(const Tensor &a, const Tensor &b, const AxisPairs &batch,
                const AxisPairs &over, DType type = {});
/// Contracts the last axis of `a` with `axis` of `b`. The first `batchRank`
/// axes of both are batch axes.
Tensor contract(const Tensor &a, const Tensor &b, int64_t axis = 0,
                int64_t batchRank = 0);

struct Sorted {
  Tensor values;
  /// Where on the axis each of the values was.
  Tensor positions;
};

/// Sorts stably along `axis`, and keeps the `first` elements, or all of them.
/// The positions are by default i64.
Sorted sort(const Tensor &x, int64_t axis, bool descending = false,
            std::optional<Size> first = {}, DType positionType = {});

struct Step {
  Tensor output;
  Tensor state;
};

/// Runs `step` on the slices of `inputs` along `axis`, carrying a wide state.
/// Returns the stacked outputs and the final state.
Step scan(llvm::ArrayRef<Tensor> inputs, int64_t axis, const Tensor &initial,
          llvm::function_ref<Step(llvm::ArrayRef<Tensor>, Tensor)> step,
          bool reverse = false);

/// 1 / √size.
Tensor inverseRoot(Expansion &e, Size size);

} // namespace frit::builder

#endif // FRIT_DIALECTS_BUILDER_TENSOR_H
