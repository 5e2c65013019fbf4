// Writes one primitive in upstream's dialects. Private to this folder.

#ifndef FRIT_CONVERSIONS_FRITTOLINALG_EXPORTER_H
#define FRIT_CONVERSIONS_FRITTOLINALG_EXPORTER_H

#include "dialects/axis/AxisOps.h"
#include "dialects/common/Verify.h"
#include "dialects/pw/PwOps.h"
#include "dialects/view/ViewOps.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace frit::exporter {

using namespace mlir;

using Sizes = SmallVector<OpFoldResult>;
using Values = SmallVector<Value>;

/// Converts one op. A result's type may be more or less static than the old.
class Exporter {
public:
  /// With `asserts`, a bad index or a failed check ends the program.
  Exporter(Operation *op, bool asserts)
      : b(op->getLoc(), op), asserts(asserts) {}

  Values convert(pw::MapOp op);
  Values convert(pw::IotaOp op);
  Values convert(view::ReshapeOp op);
  Values convert(view::ExpandOp op);
  Values convert(view::PermuteOp op);
  Values convert(view::FlipOp op);
  Values convert(view::NarrowOp op);
  Values convert(view::PadOp op);
  Values convert(view::ConcatOp op);
  Values convert(view::StackOp op);
  Values convert(view::WindowOp op);
  Values convert(view::GatherOp op);
  Values convert(view::UpdateOp op);
  Values convert(axis::ReduceOp op);
  Values convert(axis::ContractOp op);
  Values convert(axis::ScanOp op);
  Values convert(axis::ScatterOp op);

  Value retype(Value x, Type type) {
    return x.getType() == type ? x : tensor::CastOp::create(b, type, x);
  }

private:
  /// A tensor, and its index at each point of some loops.
  struct Access {
    Value tensor;
    SmallVector<AffineExpr> index;
  };
  using Body = function_ref<Values(ValueRange elements)>;

  // Sizes.
  Value get(OpFoldResult size) {
    return getValueOrCreateConstantIndexOp(b, b.getLoc(), size);
  }
  OpFoldResult size(int64_t value) { return b.getIndexAttr(value); }
  Sizes getSizes(Value x) { return tensor::getMixedSizes(b, b.getLoc(), x); }
  template <typename OpTy>
  OpFoldResult apply(OpFoldResult x, OpFoldResult y) {
    Value lhs = get(x), rhs = get(y);
    return getAsOpFoldResult(b.createOrFold<OpTy>(lhs, rhs));
  }
  OpFoldResult add(OpFoldResult x, OpFoldResult y) {
    return apply<arith::AddIOp>(x, y);
  }
  OpFoldResult sub(OpFoldResult x, OpFoldResult y) {
    return apply<arith::SubIOp>(x, y);
  }
  OpFoldResult mul(OpFoldResult x, OpFoldResult y) {
    return apply<arith::MulIOp>(x, y);
  }
  OpFoldResult max(OpFoldResult x, OpFoldResult y) {
    return apply<arith::MaxSIOp>(x, y);
  }
  Value clamp(Value integer, OpFoldResult last);
  OpFoldResult getStart(OpFoldResult start, function_ref<OpFoldResult()> last);

  // Tensors.
  Value empty(ArrayRef<OpFoldResult> sizes, Type type) {
    return tensor::EmptyOp::create(b, sizes, type);
  }
  Value fill(ArrayRef<OpFoldResult> sizes, TypedAttr value);
  Value reshape(Value x, ArrayRef<OpFoldResult> sizes);
  Value extract(Value x, ArrayRef<OpFoldResult> starts,
                ArrayRef<OpFoldResult> sizes,
                ArrayRef<OpFoldResult> steps = {});
  Value insert(Value piece, Value dest, int64_t axis, OpFoldResult start);
  Sizes onAxis(Value x, int64_t axis, OpFoldResult there, int64_t elsewhere);

  // Structured ops.
  SmallVector<AffineExpr> dims(ArrayRef<int64_t> loops);
  Access whole(Value x) {
    return {x, dims(getOtherAxes(getTensorType(x).getRank(), {}))};
  }
  Value getIndex(int64_t loop);
  Values getPoint(size_t rank);
  Values generic(ArrayRef<Access> inputs, ArrayRef<Access> outputs,
                 ArrayRef<int64_t> reduced, Body body);
  Value copy(const Access &from, ArrayRef<OpFoldResult> sizes);
  Value convertScalar(Value x, Type type, bool isUnsigned = false);
  Value round(Value x, Type type);
  Value findPosition(axis::ReduceOp op, Value input,
                     ArrayRef<OpFoldResult> kept);

  ImplicitLocOpBuilder b;
  bool asserts;
};

} // namespace frit::exporter

#endif // FRIT_CONVERSIONS_FRITTOLINALG_EXPORTER_H
