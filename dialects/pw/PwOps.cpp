// Builders, syntax, verifiers and shapes of the pointwise primitives.

#include "dialects/pw/PwOps.h"

#include "dialects/common/Inlining.h"
#include "dialects/common/Scalars.h"
#include "dialects/common/SizeChecks.h"
#include "dialects/common/Syntax.h"
#include "dialects/common/Verify.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/ViewLikeInterface.h"

using namespace mlir;
using namespace frit;
using namespace frit::pw;

#include "dialects/pw/PwDialect.cpp.inc"

#define GET_OP_CLASSES
#include "dialects/pw/PwOps.cpp.inc"

void PwDialect::initialize() {
  addInterfaces<AlwaysInline>();
  addOperations<
#define GET_OP_LIST
#include "dialects/pw/PwOps.cpp.inc"
      >();
}

//===----------------------------------------------------------------------===//
// MapOp
//===----------------------------------------------------------------------===//

void MapOp::build(OpBuilder &builder, OperationState &state, ValueRange inputs,
                  MapBodyBuilder body) {
  build(builder, state, getCommonShape(inputs), inputs, body);
}

void MapOp::build(OpBuilder &builder, OperationState &state,
                  ArrayRef<int64_t> shape, ValueRange inputs,
                  MapBodyBuilder body) {
  state.addOperands(inputs);
  OpBuilder::InsertionGuard guard(builder);
  Block *block = builder.createBlock(state.addRegion());
  for (Value input : inputs)
    block->addArgument(getElementTypeOrSelf(input), state.location);

  SmallVector<Value> yielded =
      body(builder, state.location, block->getArguments());
  YieldOp::create(builder, state.location, yielded);
  for (Value value : yielded)
    state.addTypes(RankedTensorType::get(shape, value.getType()));
}

OperandRange MapOp::getYieldedValues() {
  return getBody()->getTerminator()->getOperands();
}

ParseResult MapOp::parse(OpAsmParser &parser, OperationState &state) {
  SmallVector<OpAsmParser::Argument> elements;
  SmallVector<OpAsmParser::UnresolvedOperand> inputs;
  FunctionType type;
  SMLoc loc = parser.getCurrentLocation();
  if (parser.parseAssignmentList(elements, inputs) ||
      parser.parseOptionalAttrDict(state.attributes) ||
      parser.parseColonType(type) ||
      parser.resolveOperands(inputs, type.getInputs(), loc, state.operands))
    return failure();

  state.addTypes(type.getResults());
  for (auto [element, inputType] : llvm::zip_equal(elements, type.getInputs()))
    element.type = getElementTypeOrSelf(inputType);
  return parser.parseRegion(*state.addRegion(), elements);
}

void MapOp::print(OpAsmPrinter &printer) {
  printAssignments(printer, getBody()->getArguments(), getInputs());
  printer.printOptionalAttrDict((*this)->getAttrs());
  printer << " : ";
  printer.printFunctionalType(*this);
  printer << ' ';
  printer.printRegion(getRegion(), /*printEntryBlockArgs=*/false);
}

LogicalResult MapOp::verify() {
  if (getResults().empty())
    return emitOpError("expected at least one result, found none");
  for (Value result : getResults())
    if (getInputs().empty() && !getTensorType(result).hasStaticShape())
      return emitOpError() << "expected static results, since there are no "
                              "inputs, found "
                           << result.getType();
  SmallVector<Value> tensors(getInputs());
  llvm::append_range(tensors, getResults());
  return verifySameShape(*this, "the inputs and results", tensors);
}

/// Verifies that `scalars` has one element of each of `tensors`.
static LogicalResult verifyElements(MapOp map, StringRef name,
                                    ValueRange scalars, ValueRange tensors) {
  if (scalars.size() != tensors.size())
    return map.emitOpError() << "expected " << tensors.size() << " " << name
                             << "s, found " << scalars.size();
  for (auto [index, scalar, tensor] : llvm::enumerate(scalars, tensors))
    if (Type expected = getElementTypeOrSelf(tensor);
        scalar.getType() != expected)
      return map.emitOpError()
             << "expected " << name << " #" << index << " to have type "
             << expected << ", found " << scalar.getType();
  return success();
}

/// Verifies that `op` may stand in the body of a map.
static LogicalResult verifyScalarOp(Operation &op) {
  if (isa<CheckOp>(op))
    return success();
  if (!isa_and_present<arith::ArithDialect, math::MathDialect>(op.getDialect()))
    return op.emitError()
           << "expected only arith and math ops in a map, found '"
           << op.getName() << "'";
  for (Type type :
       llvm::concat<Type>(op.getOperandTypes(), op.getResultTypes()))
    if (!type.isIndex() && !isElementType(type))
      return op.emitOpError()
             << "expected only scalars of a tensor element type or index in a "
                "map, found "
             << type;

  // These mark where a cheaper transcendental or division may serve.
  auto allowed = arith::FastMathFlags::afn | arith::FastMathFlags::arcp;
  if (auto fastMath = dyn_cast<arith::ArithFastMathInterface>(op))
    if (arith::FastMathFlagsAttr flags = fastMath.getFastMathFlagsAttr();
        flags && !arith::bitEnumContainsAll(allowed, flags.getValue()))
      return op.emitOpError()
             << "expected no fast-math flag but afn and arcp in a map, found "
             << flags;
  if (auto overflow = dyn_cast<arith::ArithIntegerOverflowFlagsInterface>(op))
    if (overflow.hasNoSignedWrap() || overflow.hasNoUnsignedWrap())
      return op.emitOpError() << "expected no overflow flag in a map, where "
                                 "integers wrap, found "
                              << overflow.getOverflowAttr();
  return success();
}

LogicalResult MapOp::verifyRegions() {
  Block &body = *getBody();
  if (!isa<YieldOp>(body.back()))
    return emitOpError() << "expected the body to end with 'pw.yield', found '"
                         << body.back().getName() << "'";
  for (Operation &op : body.without_terminator())
    if (failed(verifyScalarOp(op)))
      return failure();
  if (failed(verifyElements(*this, "body argument", body.getArguments(),
                            getInputs())))
    return failure();
  return verifyElements(*this, "yielded value", getYieldedValues(),
                        getResults());
}

SmallVector<Shape> MapOp::inferShapes(SizeContext &sizes) {
  Shape shape;
  if (!getInputs().empty())
    shape = requireSameShape(sizes, (*this)->getOpOperands());
  else
    for (int64_t extent : getStaticShape(getResult(0)))
      shape.push_back(sizes.getAlgebra().getConstant(extent));
  return SmallVector<Shape>(getNumResults(), shape);
}

bool pw::holdsChecks(Operation *op) {
  return op->walk([](CheckOp) { return WalkResult::interrupt(); })
      .wasInterrupted();
}

//===----------------------------------------------------------------------===//
// IotaOp
//===----------------------------------------------------------------------===//

void IotaOp::build(OpBuilder &builder, OperationState &state,
                   ArrayRef<OpFoldResult> sizes, int64_t axis,
                   Type elementType) {
  auto [shape, values] = decomposeMixedValues(sizes);
  build(builder, state, RankedTensorType::get(shape, elementType), values,
        shape, axis);
}

SmallVector<OpFoldResult> IotaOp::getMixedSizes() {
  return getMixedValues(getStaticSizes(), getSizes(), getContext());
}

LogicalResult IotaOp::verify() {
  ArrayRef<int64_t> shape = getStaticSizes();
  if (failed(verifySizes(*this, shape, getSizes())) ||
      failed(verifyAxes(*this, "axis", getAxis(), llvm::size(shape))))
    return failure();
  if (getType().getElementType().isInteger(1))
    return emitOpError(
        "expected floats or integers of 8 to 64 bits, found 'i1'");
  return verifyCompatibleType(*this, "the result", getType(),
                              getType().clone(shape));
}

SmallVector<Shape> IotaOp::inferShapes(SizeContext &sizes) {
  return {requireSizes(sizes, getMixedSizes())};
}
