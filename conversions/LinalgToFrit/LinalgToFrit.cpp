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

static Value fill(Expansion &e, Value scalar, ArrayRef<OpFoldResult> sizes) {
  Results filled = Domain(e, getSizes(e, sizes)).compute(scalar);
  return succeeded(filled) ? filled->front() : Value();
}

//===----------------------------------------------------------------------===//
// Reshapes
//===----------------------------------------------------------------------===//

static Value convert(Expansion &e, tensor::CollapseShapeOp op) {
  Tensor x = e(op.getSrc());
  Sizes shape;
  for (const ReassociationIndices &group : op.getReassociationIndices())
    shape.push_back(product(x.getExtents(group)));
  return x.reshape(shape);
}

static Value convert(Expansion &e, tensor::ExpandShapeOp op) {
  return e(op.getSrc()).reshape(getSizes(e, op.getMixedOutputShape()));
}

static Value convert(Expansion &e, tensor::ReshapeOp op) {
  Sizes sizes;
  for (auto [axis, extent] : llvm::enumerate(getStaticShape(op))) {
    if (ShapedType::isStatic(extent)) {
      sizes.push_back(extent);
      continue;
    }
    Value position = arith::ConstantIndexOp::create(e, axis);
    Value size = e.createOrFold<tensor::ExtractOp>(op.getShape(), position);
    if (Domain(e, {}).isData(size))
      return {};
    sizes.emplace_back(e, getValueOrCreateCastToIndexLike(
                              e, e.getLoc(), e.getIndexType(), size));
  }
  return e(op.getSource()).reshape(sizes);
}

//===----------------------------------------------------------------------===//
// Slices
//===----------------------------------------------------------------------===//

namespace {
/// What a slice takes of one axis.
struct Cut {
  int64_t axis;
  /// A size, or a rank-0 tensor.
  Size start;
  Size size;
  int64_t step;

  Tensor apply(const Tensor &x) const {
    return x.narrow(axis, start, size, step);
  }
};
} // namespace

/// Leaves out the axes that the slice takes whole.
static FailureOr<SmallVector<Cut>>
findCuts(Expansion &e, OffsetSizeAndStrideOpInterface slice,
         const Tensor &whole) {
  SmallVector<Cut> cuts;
  Domain point(e, {});
  for (auto [axis, extent, start, size, stride] :
       llvm::enumerate(whole.getShape(), slice.getMixedOffsets(),
                       slice.getMixedSizes(), slice.getMixedStrides())) {
    Cut cut{int64_t(axis),
            {e, start},
            {e, size},
            getConstantIntValue(stride).value_or(0)};
    if (cut.step <= 0)
      return failure();
    if (auto offset = dyn_cast<Value>(start); offset && point.isData(offset)) {
      Results data = point.compute(offset);
      if (failed(data))
        return failure();
      cut.start = {e, data->front()};
    }
    if (!isZeroInteger(start) || cut.size != extent)
      cuts.push_back(cut);
  }
  return cuts;
}

static Value convert(Expansion &e, tensor::ExtractSliceOp op) {
  Tensor x = e(op.getSource());
  FailureOr<SmallVector<Cut>> cuts = findCuts(e, op, x);
  if (failed(cuts))
    return {};
  for (const Cut &cut : *cuts)
    x = cut.apply(x);
  return op.getDroppedDims().any() ? x.reshape(getKeptSizes(e, op)) : x;
}

/// A slice of several axes is replaced within the slice of the first.
static Tensor insert(const Tensor &dest, Tensor piece, ArrayRef<Cut> cuts) {
  if (cuts.empty())
    return piece;
  const Cut &cut = cuts.front();
  piece = insert(cut.apply(dest), piece, cuts.drop_front());
  if (cut.step == 1)
    return dest.update(cut.axis, cut.start, piece);
  Expansion &e = dest.getExpansion();
  Tensor all = iota(e, dest.getShape(), cut.axis, e.getI64Type());
  return dest.scatter(cut.axis, cut.apply(all).get(), piece);
}

static Value convert(Expansion &e, tensor::InsertSliceOp op) {
  Tensor dest = e(op.getDest()), piece = e(op.getSource());
  FailureOr<SmallVector<Cut>> cuts = findCuts(e, op, dest);
  if (failed(cuts))
    return {};
  if (op.getDroppedDims().any())
    piece = piece.reshape(getSizes(e, op.getMixedSizes()));
  return insert(dest, piece, *cuts);
}

//===----------------------------------------------------------------------===//
// Other ops
//===----------------------------------------------------------------------===//

static Value convert(Expansion &e, tensor::PadOp op) {
  Value fill = op.getConstantPaddingValue();
  if (!fill || Domain(e, {}).isData(fill))
    return {};
  if (fill.getParentBlock() == op.getBody())
    fill = e.clone(*fill.getDefiningOp())->getResult(0);
  return e(op.getSource())
      .pad(getSizes(e, op.getMixedLowPad()), getSizes(e, op.getMixedHighPad()),
           {e, fill});
}

static Value convert(Expansion &e, tensor::ConcatOp op) {
  return concat(e.all(op.getInputs()), op.getDim());
}

static Value convert(Expansion &e, tensor::EmptyOp op) {
  return e.constant(0, getElementTypeOrSelf(op))
      .expand(getSizes(e, op.getMixedSizes()));
}

static Value convert(Expansion &e, tensor::SplatOp op) {
  return fill(e, op.getInput(),
              getMixedValues(getStaticShape(op), op.getDynamicSizes(), e));
}

static Value convert(Expansion &e, tensor::FromElementsOp op) {
  SmallVector<Value> points;
  for (Value element : op.getElements())
    if (!points.emplace_back(fill(e, element, {})))
      return {};
  if (points.empty())
    return {};
  return stack(e.all(points), 0).reshape(e(op).getShape());
}

static Value convert(Expansion &e, tensor::GenerateOp op) {
  Block *body = &op.getBody().front();
  auto sizes = getMixedValues(getStaticShape(op), op.getDynamicExtents(), e);
  Domain domain(e, getSizes(e, sizes), body);
  for (BlockArgument index : body->getArguments())
    domain.bindIndex(index, index.getArgNumber());
  Results results = domain.compute(body->getTerminator()->getOperands());
  return succeeded(results) ? results->front() : Value();
}

static Value convert(Expansion &e, tensor::ExtractOp op) {
  Value folded =
      e.createOrFold<tensor::ExtractOp>(op.getTensor(), op.getIndices());
  return folded.getDefiningOp<tensor::ExtractOp>() ? Value() : folded;
}

static Results convertElementwise(Expansion &e, Operation *op) {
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
  return SmallVector<Value>(pw::MapOp::create(e, inputs, body).getResults());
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

static Results convertAny(Expansion &e, Operation *op) {
  // The shape of a reshape is read, and not converted.
  TypeRange operands(op->getOperands().drop_back(isa<tensor::ReshapeOp>(op)));
  if (!llvm::all_of(operands, isSupported) ||
      !llvm::all_of(op->getResultTypes(), isSupported))
    return failure();
  if (isa<arith::ArithDialect, math::MathDialect>(op->getDialect()))
    return convertElementwise(e, op);
  return TypeSwitch<Operation *, Results>(op)
      .Case<tensor::CollapseShapeOp, tensor::ConcatOp, tensor::EmptyOp,
            tensor::ExpandShapeOp, tensor::ExtractOp, tensor::ExtractSliceOp,
            tensor::FromElementsOp, tensor::GenerateOp, tensor::InsertSliceOp,
            tensor::PadOp, tensor::ReshapeOp, tensor::SplatOp>(
          [&](auto known) { return single(convert(e, known)); })
      .Case([&](scf::ForOp loop) { return importLoop(e, loop); })
      .Default([&](Operation *) { return importStructured(e, op); });
}

/// Replaces `op` if it can, and adds the ops that this creates to `created`.
static LogicalResult replace(Operation *op, DenseSet<Operation *> &created) {
  Expansion e(op->getLoc(), op);
  Operation *previous = op->getPrevNode();
  Results results = convertAny(e, op);
  if (succeeded(results))
    for (auto [old, result] : llvm::zip_equal(op->getResults(), *results))
      old.replaceAllUsesWith(
          old.getType() == result.getType()
              ? result
              : tensor::CastOp::create(e, old.getType(), result));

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
