// The import pass, and its rules for `tensor`, `arith` and `math`.

#include "conversions/LinalgToFrit/Domain.h"
#include "conversions/LinalgToFrit/Passes.h"
#include "conversions/common/IndexAssertions.h"

#include "dialects/axis/AxisOps.h"
#include "dialects/common/Verify.h"
#include "dialects/fused/FusedOps.h"
#include "dialects/pw/PwOps.h"
#include "dialects/view/ViewOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Iterators.h"

using namespace mlir;

namespace frit {
#define GEN_PASS_DEF_CONVERTLINALGTOFRITPASS
#include "conversions/LinalgToFrit/Passes.h.inc"
} // namespace frit

namespace frit::importer {

/// Null stands for failure.
static Results single(Value value) {
  if (!value)
    return failure();
  return SmallVector<Value>{value};
}

static Value fill(Builder &b, Value scalar, Sizes sizes) {
  Results filled = Domain(b, std::move(sizes)).compute(scalar);
  return succeeded(filled) ? filled->front() : Value();
}

//===----------------------------------------------------------------------===//
// Reshapes
//===----------------------------------------------------------------------===//

static Value convert(Builder &b, tensor::CollapseShapeOp op) {
  Sizes from = getSizes(b, op.getSrc()), to;
  for (const ReassociationIndices &group : op.getReassociationIndices()) {
    AffineExpr product = b.getAffineConstantExpr(1);
    for (int64_t axis : group)
      product = product * b.getAffineSymbolExpr(axis);
    to.push_back(evaluate(b, product, from, 0));
  }
  return reshape(b, op.getSrc(), to);
}

static Value convert(Builder &b, tensor::ExpandShapeOp op) {
  return reshape(b, op.getSrc(), op.getMixedOutputShape());
}

static Value convert(Builder &b, tensor::ReshapeOp op) {
  Sizes sizes;
  for (auto [axis, extent] : llvm::enumerate(getStaticShape(op))) {
    if (ShapedType::isStatic(extent)) {
      sizes.push_back(b.getIndexAttr(extent));
      continue;
    }
    Value position = arith::ConstantIndexOp::create(b, axis);
    Value size = b.createOrFold<tensor::ExtractOp>(op.getShape(), position);
    if (Domain(b, {}).isData(size))
      return {};
    sizes.push_back(
        getValueOrCreateCastToIndexLike(b, b.getLoc(), b.getIndexType(), size));
  }
  return reshape(b, op.getSource(), sizes);
}

//===----------------------------------------------------------------------===//
// Slices
//===----------------------------------------------------------------------===//

namespace {
/// What a slice takes of one axis.
struct Cut {
  int64_t axis;
  /// A size, or a rank-0 tensor.
  OpFoldResult start;
  OpFoldResult size;
  int64_t step;

  Value apply(Builder &b, Value x) const {
    return view::NarrowOp::create(b, x, axis, start, size, step);
  }
};
} // namespace

/// Leaves out the axes that the slice takes whole.
static FailureOr<SmallVector<Cut>>
findCuts(Builder &b, OffsetSizeAndStrideOpInterface slice, Value whole) {
  SmallVector<Cut> cuts;
  Domain point(b, {});
  for (auto [axis, extent, start, size, stride] :
       llvm::enumerate(getSizes(b, whole), slice.getMixedOffsets(),
                       slice.getMixedSizes(), slice.getMixedStrides())) {
    Cut cut{int64_t(axis), start, size,
            getConstantIntValue(stride).value_or(0)};
    if (cut.step <= 0)
      return failure();
    if (auto offset = dyn_cast<Value>(start); offset && point.isData(offset)) {
      Results data = point.compute(offset);
      if (failed(data))
        return failure();
      cut.start = data->front();
    }
    if (!isZeroInteger(start) || size != extent)
      cuts.push_back(cut);
  }
  return cuts;
}

static Value convert(Builder &b, tensor::ExtractSliceOp op) {
  Value x = op.getSource();
  FailureOr<SmallVector<Cut>> cuts = findCuts(b, op, x);
  if (failed(cuts))
    return {};
  for (const Cut &cut : *cuts)
    x = cut.apply(b, x);
  return op.getDroppedDims().any() ? reshape(b, x, getKeptSizes(op)) : x;
}

/// A slice of several axes is replaced within the slice of the first.
static Value insert(Builder &b, Value dest, Value piece, ArrayRef<Cut> cuts) {
  if (cuts.empty())
    return piece;
  const Cut &cut = cuts.front();
  piece = insert(b, cut.apply(b, dest), piece, cuts.drop_front());
  if (cut.step == 1)
    return view::UpdateOp::create(b, dest, piece, cut.axis, cut.start);
  Value all =
      pw::IotaOp::create(b, getSizes(b, dest), cut.axis, b.getI64Type());
  return axis::ScatterOp::create(b, dest, cut.apply(b, all), cut.axis, piece);
}

static Value convert(Builder &b, tensor::InsertSliceOp op) {
  FailureOr<SmallVector<Cut>> cuts = findCuts(b, op, op.getDest());
  if (failed(cuts))
    return {};
  Value piece = op.getSource();
  if (op.getDroppedDims().any())
    piece = reshape(b, piece, op.getMixedSizes());
  return insert(b, op.getDest(), piece, *cuts);
}

//===----------------------------------------------------------------------===//
// Other ops
//===----------------------------------------------------------------------===//

static Value convert(Builder &b, tensor::PadOp op) {
  Value fill = op.getConstantPaddingValue();
  if (!fill || Domain(b, {}).isData(fill))
    return {};
  if (fill.getParentBlock() == op.getBody())
    fill = b.clone(*fill.getDefiningOp())->getResult(0);
  return view::PadOp::create(b, op.getSource(), op.getMixedLowPad(),
                             op.getMixedHighPad(), fill);
}

static Value convert(Builder &b, tensor::ConcatOp op) {
  return view::ConcatOp::create(b, op.getInputs(), op.getDim());
}

static Value convert(Builder &b, tensor::EmptyOp op) {
  Value zero =
      arith::ConstantOp::create(b, b.getZeroAttr(getElementTypeOrSelf(op)));
  return fill(b, zero, op.getMixedSizes());
}

static Value convert(Builder &b, tensor::SplatOp op) {
  return fill(b, op.getInput(),
              getMixedValues(getStaticShape(op), op.getDynamicSizes(), b));
}

static Value convert(Builder &b, tensor::FromElementsOp op) {
  SmallVector<Value> points;
  for (Value element : op.getElements())
    if (!points.emplace_back(fill(b, element, {})))
      return {};
  if (points.empty())
    return {};
  return reshape(b, view::StackOp::create(b, points, 0), getSizes(b, op));
}

static Value convert(Builder &b, tensor::GenerateOp op) {
  Block *body = &op.getBody().front();
  Domain domain(
      b, getMixedValues(getStaticShape(op), op.getDynamicExtents(), b), body);
  for (BlockArgument index : body->getArguments())
    domain.bindIndex(index, index.getArgNumber());
  Results results = domain.compute(body->getTerminator()->getOperands());
  return succeeded(results) ? results->front() : Value();
}

static Value convert(Builder &b, tensor::ExtractOp op) {
  Value folded =
      b.createOrFold<tensor::ExtractOp>(op.getTensor(), op.getIndices());
  return folded.getDefiningOp<tensor::ExtractOp>() ? Value() : folded;
}

static Results convertElementwise(Builder &b, Operation *op) {
  auto isTensor = [](Value value) { return isa<TensorType>(value.getType()); };
  SmallVector<Value> inputs =
      llvm::filter_to_vector(op->getOperands(), isTensor);
  if (inputs.empty() || !op->hasTrait<OpTrait::Elementwise>())
    return failure();
  auto body = [&](OpBuilder &inner, Location, ValueRange elements) {
    IRMapping scalars;
    scalars.map(inputs, elements);
    Operation *clone = inner.clone(*op, scalars);
    dropFlags(clone);
    for (Value result : clone->getResults())
      result.setType(getElementTypeOrSelf(result));
    return SmallVector<Value>(clone->getResults());
  };
  return SmallVector<Value>(pw::MapOp::create(b, inputs, body).getResults());
}

//===----------------------------------------------------------------------===//
// The pass
//===----------------------------------------------------------------------===//

static bool isSupported(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor
             ? !tensor.getEncoding() && isElementType(tensor.getElementType())
             : type.isIndex() || isElementType(type);
}

static Results convertAny(Builder &b, Operation *op) {
  // The shape of a reshape is read, and not converted.
  TypeRange operands(op->getOperands().drop_back(isa<tensor::ReshapeOp>(op)));
  if (!llvm::all_of(operands, isSupported) ||
      !llvm::all_of(op->getResultTypes(), isSupported))
    return failure();
  if (isa<arith::ArithDialect, math::MathDialect>(op->getDialect()))
    return convertElementwise(b, op);
  return TypeSwitch<Operation *, Results>(op)
      .Case<tensor::CollapseShapeOp, tensor::ConcatOp, tensor::EmptyOp,
            tensor::ExpandShapeOp, tensor::ExtractOp, tensor::ExtractSliceOp,
            tensor::FromElementsOp, tensor::GenerateOp, tensor::InsertSliceOp,
            tensor::PadOp, tensor::ReshapeOp, tensor::SplatOp>(
          [&](auto known) { return single(convert(b, known)); })
      .Case([&](scf::ForOp loop) { return importLoop(b, loop); })
      .Default([&](Operation *) { return importStructured(b, op); });
}

/// Replaces `op` if it can, and adds the ops that this creates to `created`.
static LogicalResult replace(Operation *op, DenseSet<Operation *> &created) {
  Builder b(op->getLoc(), op);
  Operation *previous = op->getPrevNode();
  Results results = convertAny(b, op);
  if (succeeded(results))
    for (auto [old, result] : llvm::zip_equal(op->getResults(), *results))
      old.replaceAllUsesWith(
          old.getType() == result.getType()
              ? result
              : tensor::CastOp::create(b, old.getType(), result));

  // Reports call each new op by the name of the one that was written.
  Location loc = NameLoc::get(op->getName().getIdentifier(), op->getLoc());
  for (Operation *next = op->getPrevNode(); next != previous;) {
    Operation *current = std::exchange(next, next->getPrevNode());
    current->setLoc(loc);
    if (failed(results))
      current->erase();
    else
      created.insert(current);
  }
  if (succeeded(results))
    op->erase();
  return success(succeeded(results));
}

} // namespace frit::importer

static bool isUpstream(Operation *op) {
  return op->isRegistered() &&
         llvm::is_contained({"affine", "arith", "linalg", "math", "tensor"},
                            op->getName().getDialectNamespace());
}

/// Undoes the export's check of an index, if that is what `assertion` is.
static bool dropIndexAssertion(cf::AssertOp assertion) {
  auto same = assertion.getArg().getDefiningOp<arith::CmpIOp>();
  if (!same || !assertion->hasAttr(frit::kIndexAssertionAttr))
    return false;
  same.getLhs().replaceAllUsesExcept(same.getRhs(), same);
  assertion.erase();
  return true;
}

namespace {
struct ConvertLinalgToFritPass
    : frit::impl::ConvertLinalgToFritPassBase<ConvertLinalgToFritPass> {
  void runOnOperation() override {
    Operation *root = getOperation();
    DenseSet<Operation *> created;
    bool untouched = true;
    auto replace = [&](Operation *op) {
      bool replaced = succeeded(frit::importer::replace(op, created));
      untouched &= !replaced;
      return replaced;
    };
    root->walk([&](cf::AssertOp op) { untouched &= !dropIndexAssertion(op); });
    // Loops and branches are recognised by the ops in them, as they were
    // written. An outer loop goes first, and leaves copies of the inner ones.
    for (bool changed = true; std::exchange(changed, false);)
      root->walk<WalkOrder::PreOrder>([&](scf::ForOp op) {
        if (op == root || op.getNumResults() == 0 || !replace(op))
          return WalkResult::advance();
        changed = true;
        return WalkResult::skip();
      });
    root->walk([&](scf::IfOp op) {
      if (op != root && op.getNumResults() > 0)
        replace(op);
    });
    root->walk([&](Operation *op) {
      if (op != root && op->getNumResults() > 0 && isUpstream(op))
        replace(op);
    });
    if (untouched)
      markAllAnalysesPreserved();
    if (created.empty())
      return;
    // A dead primitive that was written stays, for the sake of its checks.
    root->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
      if (op != root && (isUpstream(op) || created.contains(op)) &&
          isOpTriviallyDead(op))
        op->erase();
    });
  }
};
} // namespace
