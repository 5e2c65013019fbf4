// The export pass, and the vocabulary in which its rules are written.

#include "conversions/FritToLinalg/Exporter.h"
#include "conversions/FritToLinalg/Passes.h"
#include "conversions/common/IndexAssertions.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace frit {
#define GEN_PASS_DEF_CONVERTFRITTOLINALGPASS
#include "conversions/FritToLinalg/Passes.h.inc"
} // namespace frit

using namespace frit;
using namespace frit::exporter;

Value Exporter::clamp(Value integer, OpFoldResult last) {
  Value index = arith::IndexCastOp::create(b, b.getIndexType(), integer);
  index = get(max(apply<arith::MinSIOp>(index, last), size(0)));
  if (!asserts)
    return index;
  Value inside = arith::IndexCastOp::create(b, integer.getType(), index);
  Value same =
      arith::CmpIOp::create(b, arith::CmpIPredicate::eq, inside, integer);
  cf::AssertOp::create(b, same, "an index is out of range")
      ->setAttr(kIndexAssertionAttr, b.getUnitAttr());
  return arith::IndexCastOp::create(b, b.getIndexType(), inside);
}

OpFoldResult Exporter::getStart(OpFoldResult start,
                                function_ref<OpFoldResult()> last) {
  auto data = dyn_cast<Value>(start);
  if (!data || data.getType().isIndex())
    return start;
  Value integer = tensor::ExtractOp::create(b, data, ValueRange());
  return clamp(integer, last());
}

Value Exporter::fill(ArrayRef<OpFoldResult> sizes, TypedAttr value) {
  Value scalar = arith::ConstantOp::create(b, value);
  return linalg::FillOp::create(b, scalar, empty(sizes, value.getType()))
      .getResult(0);
}

/// Goes by way of one axis. A tensor of rank 0 has no axes to group.
Value Exporter::reshape(Value x, ArrayRef<OpFoldResult> sizes) {
  auto group = [](int64_t rank) {
    return SmallVector<ReassociationIndices>(
        rank > 0, llvm::to_vector<2>(llvm::seq(rank)));
  };
  RankedTensorType from = getTensorType(x),
                   to = from.clone(decomposeMixedValues(sizes).first);
  if (from.getRank() == 0)
    x = tensor::ExpandShapeOp::create(b, from.clone({1}), x, group(0));
  else if (from.getRank() > 1)
    x = tensor::CollapseShapeOp::create(b, x, group(from.getRank()));
  x = retype(x, to.clone({to.hasStaticShape() ? to.getNumElements()
                                              : ShapedType::kDynamic}));
  if (sizes.empty())
    return tensor::CollapseShapeOp::create(b, x, group(0));
  if (sizes.size() == 1)
    return x;
  return tensor::ExpandShapeOp::create(b, to, x, group(to.getRank()), sizes);
}

/// Upstream does not let even an empty slice start at the end of its source.
static bool startsAtEnd(Value x, ArrayRef<OpFoldResult> starts) {
  for (auto [extent, start] : llvm::zip_equal(getStaticShape(x), starts))
    if (ShapedType::isStatic(extent) &&
        getConstantIntValue(start).value_or(0) >= extent)
      return true;
  return false;
}

Value Exporter::extract(Value x, ArrayRef<OpFoldResult> starts,
                        ArrayRef<OpFoldResult> sizes,
                        ArrayRef<OpFoldResult> steps) {
  if (llvm::any_of(sizes, isZeroInteger) || startsAtEnd(x, starts))
    return empty(sizes, getElementTypeOrSelf(x));
  Sizes ones(sizes.size(), size(1));
  return b.createOrFold<tensor::ExtractSliceOp>(
      x, starts, sizes, steps.empty() ? ArrayRef(ones) : steps);
}

Value Exporter::insert(Value piece, Value dest, int64_t axis,
                       OpFoldResult start) {
  Sizes starts = onAxis(dest, axis, start, 0);
  if (llvm::is_contained(getStaticShape(piece), 0) || startsAtEnd(dest, starts))
    return dest;
  Sizes sizes;
  for (auto [k, extent] : llvm::enumerate(getStaticShape(piece)))
    sizes.push_back(ShapedType::isStatic(extent)
                        ? size(extent)
                        : tensor::DimOp::create(b, piece, k).getResult());
  return tensor::InsertSliceOp::create(b, piece, dest, starts, sizes,
                                       Sizes(sizes.size(), size(1)));
}

Sizes Exporter::onAxis(Value x, int64_t axis, OpFoldResult there,
                       int64_t elsewhere) {
  Sizes sizes(getTensorType(x).getRank(), size(elsewhere));
  sizes[axis] = there;
  return sizes;
}

SmallVector<AffineExpr> Exporter::dims(ArrayRef<int64_t> loops) {
  return llvm::map_to_vector(loops,
                             [&](int64_t i) { return b.getAffineDimExpr(i); });
}

Value Exporter::getIndex(int64_t loop) {
  return linalg::IndexOp::create(b, loop);
}

Values Exporter::getPoint(size_t rank) {
  return llvm::map_to_vector(llvm::seq(rank),
                             [&](size_t i) { return getIndex(i); });
}

/// The loops are those of the first output, and the `reduced` ones.
Values Exporter::generic(ArrayRef<Access> inputs, ArrayRef<Access> outputs,
                         ArrayRef<int64_t> reduced, Body body) {
  size_t rank = outputs[0].index.size() + reduced.size();
  SmallVector<utils::IteratorType> kinds(rank, utils::IteratorType::parallel);
  for (int64_t loop : reduced)
    kinds[loop] = utils::IteratorType::reduction;
  Values tensors;
  SmallVector<AffineMap> maps;
  for (const Access &access : llvm::concat<const Access>(inputs, outputs)) {
    tensors.push_back(access.tensor);
    maps.push_back(AffineMap::get(rank, 0, access.index, b.getContext()));
  }
  ValueRange ins = ValueRange(tensors).take_front(inputs.size()),
             outs = ValueRange(tensors).take_back(outputs.size());
  auto build = [&](OpBuilder &inner, Location, ValueRange elements) {
    OpBuilder::InsertionGuard guard(b);
    b.restoreInsertionPoint(inner.saveInsertionPoint());
    linalg::YieldOp::create(b, body(elements));
  };
  return linalg::GenericOp::create(b, outs.getTypes(), ins, outs, maps, kinds,
                                   build)
      .getResults();
}

Value Exporter::copy(const Access &from, ArrayRef<OpFoldResult> sizes) {
  Access to = whole(empty(sizes, getElementTypeOrSelf(from.tensor)));
  return generic(from, to, {}, [](ValueRange x) { return Values{x[0]}; })[0];
}

Value Exporter::convertScalar(Value x, Type type, bool isUnsigned) {
  return convertScalarToDtype(b, b.getLoc(), x, type, isUnsigned);
}

Value Exporter::round(Value x, Type type) {
  if (getElementTypeOrSelf(x) == type)
    return x;
  return generic(
      whole(x), whole(empty(getSizes(x), type)), {},
      [&](ValueRange e) { return Values{convertScalar(e[0], type)}; })[0];
}

namespace {
struct ConvertFritToLinalgPass
    : frit::impl::ConvertFritToLinalgPassBase<ConvertFritToLinalgPass> {
  using Base::Base;

  void runOnOperation() override {
    getOperation()->walk([&](PrimitiveOpInterface op) {
      if (!loops && (isa<axis::ScanOp, axis::ScatterOp, axis::SortOp>(op) ||
                     op->getParentOfType<axis::ScanOp>()))
        return;
      if (isa<axis::SortOp>(op)) {
        emitError(op.getLoc(), "'axis.sort' has no form in linalg, tensor and "
                               "scf: pass loops=false to leave it in place");
        return signalPassFailure();
      }
      Exporter exporter(op, asserts);
      TypeSwitch<Operation *>(op)
          .Case<pw::MapOp, pw::IotaOp, view::ReshapeOp, view::ExpandOp,
                view::PermuteOp, view::FlipOp, view::NarrowOp, view::PadOp,
                view::ConcatOp, view::StackOp, view::WindowOp, view::GatherOp,
                view::UpdateOp, axis::ReduceOp, axis::ContractOp, axis::ScanOp,
                axis::ScatterOp>([&](auto known) {
            for (auto [old, result] :
                 llvm::zip_equal(op->getResults(), exporter.convert(known)))
              old.replaceAllUsesWith(exporter.retype(result, old.getType()));
            op->erase();
          });
    });
  }
};
} // namespace
