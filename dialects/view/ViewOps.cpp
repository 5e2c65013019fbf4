// Syntax, static type inference, builders and verifiers of the views. Each op's
// builder and verifier share one function that infers its result type.

#include "dialects/view/ViewOps.h"

#include "dialects/common/Inlining.h"
#include "dialects/common/Syntax.h"
#include "dialects/common/Verify.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/ViewLikeInterface.h"

using namespace mlir;
using namespace frit;
using namespace frit::view;

//===----------------------------------------------------------------------===//
// Sizes and starts: a constant, or an operand
//===----------------------------------------------------------------------===//

static ParseResult parseStart(OpAsmParser &parser, OptionalOperand &operand,
                              Type &type, IntegerAttr &constant) {
  if (succeeded(parser.parseOptionalLParen()))
    return failure(parser.parseOperand(operand.emplace()) ||
                   parser.parseColonType(type) || parser.parseRParen());
  if (parseSize(parser, operand, constant))
    return failure();
  if (operand)
    type = parser.getBuilder().getIndexType();
  return success();
}

static void printStart(OpAsmPrinter &printer, Operation *op, Value operand,
                       Type type, IntegerAttr constant) {
  if (operand && !type.isIndex())
    printer << '(' << operand << " : " << type << ')';
  else
    printSize(printer, op, operand, constant);
}

static std::pair<Value, IntegerAttr> splitMixed(Builder &builder,
                                                OpFoldResult mixed) {
  if (auto value = dyn_cast<Value>(mixed))
    return {value, nullptr};
  auto constant = cast<IntegerAttr>(cast<Attribute>(mixed));
  return {nullptr, builder.getI64IntegerAttr(constant.getInt())};
}

static OpFoldResult joinMixed(Value operand, IntegerAttr constant) {
  if (operand)
    return operand;
  return getAsIndexOpFoldResult(constant.getContext(), constant.getInt());
}

static LogicalResult verifyMixed(Operation *op, StringRef name, Value operand,
                                 IntegerAttr constant) {
  if (!operand == !constant)
    return op->emitOpError() << "expected a constant or a run-time " << name
                             << ", found " << (operand ? "both" : "neither");
  return constant ? verifyAtLeast(op, name, constant.getInt(), 0) : success();
}

#include "dialects/view/ViewDialect.cpp.inc"

#define GET_OP_CLASSES
#include "dialects/view/ViewOps.cpp.inc"

void ViewDialect::initialize() {
  addInterfaces<AlwaysInline>();
  addOperations<
#define GET_OP_LIST
#include "dialects/view/ViewOps.cpp.inc"
      >();
}

static LogicalResult verifyResult(Operation *op, RankedTensorType inferred) {
  return verifyCompatibleType(op, "the result", op->getResult(0).getType(),
                              inferred);
}

static LogicalResult verifyAxisOf(Operation *op, int64_t axis, Value tensor) {
  return verifyAxes(op, "axis", axis, getTensorType(tensor).getRank());
}

/// Verifies, as far as constants tell, that `size` indices `step` apart fit on
/// `axis` of `tensor`. An unknown start is at best 0.
static LogicalResult verifySliceFits(Operation *op, Value tensor, int64_t axis,
                                     std::optional<int64_t> start, int64_t size,
                                     int64_t step) {
  uint64_t end = start.value_or(0);
  if (size > 0)
    end = llvm::SaturatingMultiplyAdd<uint64_t>(size - 1, step, end + 1);
  int64_t extent = getStaticShape(tensor)[axis];
  uint64_t limit = ShapedType::isStatic(extent) ? extent : kMaxStaticSize;
  if (end > limit)
    return op->emitOpError()
           << "expected an extent of at least " << end << " on axis " << axis
           << ", found " << tensor.getType();
  return success();
}

//===----------------------------------------------------------------------===//
// ReshapeOp and ExpandOp
//===----------------------------------------------------------------------===//

void ReshapeOp::build(OpBuilder &builder, OperationState &state, Value source,
                      ArrayRef<OpFoldResult> sizes) {
  auto [shape, values] = decomposeMixedValues(sizes);
  build(builder, state, getTensorType(source).clone(shape), source, values,
        shape);
}

SmallVector<OpFoldResult> ReshapeOp::getMixedSizes() {
  return getMixedValues(getStaticSizes(), getSizes(), getContext());
}

LogicalResult ReshapeOp::verify() {
  if (failed(verifySizes(*this, getStaticSizes(), getSizes())))
    return failure();
  RankedTensorType source = getSource().getType();
  RankedTensorType inferred = source.clone(getStaticSizes());
  if (source.hasStaticShape() && inferred.hasStaticShape() &&
      source.getNumElements() != inferred.getNumElements())
    return emitOpError() << "expected sizes that hold the source's "
                         << source.getNumElements() << " elements, found "
                         << inferred.getNumElements();
  return verifyResult(*this, inferred);
}

void ExpandOp::build(OpBuilder &builder, OperationState &state, Value source,
                     ArrayRef<OpFoldResult> sizes) {
  auto [shape, values] = decomposeMixedValues(sizes);
  build(builder, state, getTensorType(source).clone(shape), source, values,
        shape);
}

SmallVector<OpFoldResult> ExpandOp::getMixedSizes() {
  return getMixedValues(getStaticSizes(), getSizes(), getContext());
}

LogicalResult ExpandOp::verify() {
  ArrayRef<int64_t> from = getStaticShape(getSource()), to = getStaticSizes();
  if (failed(verifySizes(*this, to, getSizes())))
    return failure();
  if (to.size() < from.size())
    return emitOpError() << "expected at least the source's " << from.size()
                         << " axes, found " << to.size();
  for (auto [axis, extent, size] :
       llvm::enumerate(from, to.take_back(from.size())))
    if (extent != 1 && failed(verifyCompatibleDims({extent, size})))
      return emitOpError() << "expected axis " << axis
                           << " of the source to have extent 1 or " << size
                           << ", found " << extent;
  return verifyResult(*this, getSource().getType().clone(to));
}

//===----------------------------------------------------------------------===//
// PermuteOp and FlipOp
//===----------------------------------------------------------------------===//

static RankedTensorType inferPermute(Value source,
                                     ArrayRef<int64_t> permutation) {
  RankedTensorType type = getTensorType(source);
  return type.clone(applyPermutation(type.getShape(), permutation));
}

void PermuteOp::build(OpBuilder &builder, OperationState &state, Value source,
                      ArrayRef<int64_t> permutation) {
  build(builder, state, inferPermute(source, permutation), source, permutation);
}

LogicalResult PermuteOp::verify() {
  int64_t rank = getSource().getType().getRank();
  if (std::cmp_not_equal(getPermutation().size(), rank))
    return emitOpError() << "expected a permutation of " << rank
                         << " axes, found " << getPermutation().size();
  if (failed(verifyAxes(*this, "axes", getPermutation(), rank)))
    return failure();
  return verifyResult(*this, inferPermute(getSource(), getPermutation()));
}

LogicalResult FlipOp::verify() {
  return verifyAxes(*this, "axes", getAxes(), getType().getRank());
}

//===----------------------------------------------------------------------===//
// NarrowOp and UpdateOp
//===----------------------------------------------------------------------===//

static RankedTensorType inferNarrow(Value source, int64_t axis,
                                    IntegerAttr size) {
  SmallVector<int64_t> shape(getStaticShape(source));
  shape[axis] = size ? size.getInt() : ShapedType::kDynamic;
  return getTensorType(source).clone(shape);
}

void NarrowOp::build(OpBuilder &builder, OperationState &state, Value source,
                     int64_t axis, OpFoldResult start, OpFoldResult size,
                     int64_t step) {
  auto [startValue, staticStart] = splitMixed(builder, start);
  auto [sizeValue, staticSize] = splitMixed(builder, size);
  build(builder, state, inferNarrow(source, axis, staticSize), source,
        startValue, sizeValue, axis, staticStart, staticSize, step);
}

OpFoldResult NarrowOp::getMixedStart() {
  return joinMixed(getStart(), getStaticStartAttr());
}

OpFoldResult NarrowOp::getMixedSize() {
  return joinMixed(getSize(), getStaticSizeAttr());
}

bool NarrowOp::hasDataStart() {
  return getStart() && !getStart().getType().isIndex();
}

LogicalResult NarrowOp::verify() {
  if (failed(verifyAxisOf(*this, getAxis(), getSource())) ||
      failed(verifyMixed(*this, "start", getStart(), getStaticStartAttr())) ||
      failed(verifyMixed(*this, "size", getSize(), getStaticSizeAttr())) ||
      failed(verifyAtLeast(*this, "step", getStep(), 1)) ||
      failed(verifySliceFits(*this, getSource(), getAxis(), getStaticStart(),
                             getStaticSize().value_or(0), getStep())))
    return failure();
  return verifyResult(*this,
                      inferNarrow(getSource(), getAxis(), getStaticSizeAttr()));
}

void UpdateOp::build(OpBuilder &builder, OperationState &state, Value dest,
                     Value slice, int64_t axis, OpFoldResult start) {
  auto [startValue, staticStart] = splitMixed(builder, start);
  build(builder, state, dest.getType(), dest, slice, startValue, axis,
        staticStart);
}

OpFoldResult UpdateOp::getMixedStart() {
  return joinMixed(getStart(), getStaticStartAttr());
}

bool UpdateOp::hasDataStart() {
  return getStart() && !getStart().getType().isIndex();
}

LogicalResult UpdateOp::verify() {
  SmallVector<Value> tensors = {getDest(), getSlice()};
  StringRef name = "the destination and the slice";
  if (failed(verifyAxisOf(*this, getAxis(), getDest())) ||
      failed(verifyMixed(*this, "start", getStart(), getStaticStartAttr())) ||
      failed(verifySameElementType(*this, name, tensors)) ||
      failed(verifySameShape(*this, name, tensors, getAxis())) ||
      failed(verifySliceFits(*this, getDest(), getAxis(), getStaticStart(),
                             getStaticShape(getSlice())[getAxis()], 1)))
    return failure();
  return verifyResult(*this, getDest().getType());
}

//===----------------------------------------------------------------------===//
// PadOp
//===----------------------------------------------------------------------===//

/// The sum of `terms`, which is dynamic if any of them is.
static int64_t addExtents(ArrayRef<int64_t> terms) {
  return ShapedType::isStaticShape(terms) ? llvm::sum_of(terms)
                                          : ShapedType::kDynamic;
}

static SmallVector<int64_t> inferPadShape(Value source, ArrayRef<int64_t> low,
                                          ArrayRef<int64_t> high) {
  SmallVector<int64_t> shape(getStaticShape(source));
  for (auto [extent, before, after] : llvm::zip_equal(shape, low, high))
    extent = addExtents({before, extent, after});
  return shape;
}

void PadOp::build(OpBuilder &builder, OperationState &state, Value source,
                  ArrayRef<OpFoldResult> low, ArrayRef<OpFoldResult> high,
                  Value fill) {
  auto [staticLow, lowValues] = decomposeMixedValues(low);
  auto [staticHigh, highValues] = decomposeMixedValues(high);
  build(
      builder, state,
      getTensorType(source).clone(inferPadShape(source, staticLow, staticHigh)),
      source, fill, lowValues, highValues, staticLow, staticHigh);
}

SmallVector<OpFoldResult> PadOp::getMixedLow() {
  return getMixedValues(getStaticLow(), getLow(), getContext());
}

SmallVector<OpFoldResult> PadOp::getMixedHigh() {
  return getMixedValues(getStaticHigh(), getHigh(), getContext());
}

LogicalResult PadOp::verify() {
  ArrayRef<int64_t> low = getStaticLow(), high = getStaticHigh();
  size_t rank = getSource().getType().getRank();
  if (low.size() != rank || high.size() != rank)
    return emitOpError() << "expected " << rank
                         << " low and high amounts, found " << low.size()
                         << " and " << high.size();
  if (failed(verifyMixedList(*this, "low amounts", low, getLow(),
                             -kMaxStaticSize)) ||
      failed(verifyMixedList(*this, "high amounts", high, getHigh(),
                             -kMaxStaticSize)))
    return failure();

  SmallVector<int64_t> shape = inferPadShape(getSource(), low, high);
  for (auto [axis, extent] : llvm::enumerate(shape))
    if (ShapedType::isStatic(extent) && extent < 0)
      return emitOpError() << "expected the padded extent of axis " << axis
                           << " to be at least 0, found " << extent;
  return verifyResult(*this, getSource().getType().clone(shape));
}

//===----------------------------------------------------------------------===//
// ConcatOp and StackOp
//===----------------------------------------------------------------------===//

static LogicalResult verifyJoined(Operation *op, ArrayRef<int64_t> except) {
  if (op->getOperands().empty())
    return op->emitOpError("expected at least one input, found none");
  if (failed(verifySameElementType(op, "the inputs", op->getOperands())))
    return failure();
  return verifySameShape(op, "the inputs", op->getOperands(), except);
}

static RankedTensorType inferConcat(ValueRange inputs, int64_t axis) {
  SmallVector<int64_t> shape = getCommonShape(inputs);
  shape[axis] = addExtents(llvm::map_to_vector(
      inputs, [&](Value input) { return getStaticShape(input)[axis]; }));
  return getTensorType(inputs.front()).clone(shape);
}

void ConcatOp::build(OpBuilder &builder, OperationState &state,
                     ValueRange inputs, int64_t axis) {
  build(builder, state, inferConcat(inputs, axis), inputs, axis);
}

LogicalResult ConcatOp::verify() {
  if (!getInputs().empty() &&
      failed(verifyAxisOf(*this, getAxis(), getInputs().front())))
    return failure();
  if (failed(verifyJoined(*this, getAxis())))
    return failure();
  return verifyResult(*this, inferConcat(getInputs(), getAxis()));
}

static RankedTensorType inferStack(ValueRange inputs, int64_t axis) {
  SmallVector<int64_t> shape = getCommonShape(inputs);
  shape.insert(shape.begin() + axis, static_cast<int64_t>(inputs.size()));
  return getTensorType(inputs.front()).clone(shape);
}

void StackOp::build(OpBuilder &builder, OperationState &state,
                    ValueRange inputs, int64_t axis) {
  build(builder, state, inferStack(inputs, axis), inputs, axis);
}

LogicalResult StackOp::verify() {
  if (failed(verifyJoined(*this, {})) ||
      failed(verifyAxes(*this, "axis", getAxis(),
                        getTensorType(getInputs().front()).getRank() + 1)))
    return failure();
  return verifyResult(*this, inferStack(getInputs(), getAxis()));
}

//===----------------------------------------------------------------------===//
// WindowOp
//===----------------------------------------------------------------------===//

static RankedTensorType inferWindow(Value source, int64_t axis, int64_t size,
                                    int64_t stride, int64_t dilation) {
  SmallVector<int64_t> shape(getStaticShape(source));
  int64_t span = (size - 1) * dilation + 1;
  if (ShapedType::isStatic(shape[axis]))
    shape[axis] = (shape[axis] - span) / stride + 1;
  shape.push_back(size);
  return getTensorType(source).clone(shape);
}

void WindowOp::build(OpBuilder &builder, OperationState &state, Value source,
                     int64_t axis, int64_t size, int64_t stride,
                     int64_t dilation) {
  build(builder, state, inferWindow(source, axis, size, stride, dilation),
        source, axis, size, stride, dilation);
}

LogicalResult WindowOp::verify() {
  if (failed(verifyAxisOf(*this, getAxis(), getSource())) ||
      failed(verifyAtLeast(*this, "size", getSize(), 1)) ||
      failed(verifyAtLeast(*this, "stride", getStride(), 1)) ||
      failed(verifyAtLeast(*this, "dilation", getDilation(), 1)) ||
      failed(verifySliceFits(*this, getSource(), getAxis(), 0, getSize(),
                             getDilation())))
    return failure();
  return verifyResult(*this, inferWindow(getSource(), getAxis(), getSize(),
                                         getStride(), getDilation()));
}

//===----------------------------------------------------------------------===//
// GatherOp
//===----------------------------------------------------------------------===//

void GatherOp::build(OpBuilder &builder, OperationState &state, Value source,
                     ValueRange indices, ArrayRef<int64_t> axes) {
  build(builder, state, getTensorType(source).clone(getCommonShape(indices)),
        source, indices, axes);
}

LogicalResult GatherOp::verify() {
  return verifyIndexing(*this, getSource(), getIndices(), getAxes(),
                        getResult());
}
