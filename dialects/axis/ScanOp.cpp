// The builder, syntax, verifier and shapes of `axis.scan`.

#include "dialects/axis/AxisOps.h"
#include "dialects/common/SizeChecks.h"
#include "dialects/common/Syntax.h"
#include "dialects/common/Verify.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace frit;
using namespace frit::axis;

/// The type of the slices of an `input` along `axis`. A type without that axis
/// is returned as it is, for the verifier to refuse.
static Type getSliceType(Type input, int64_t axis) {
  auto type = dyn_cast<RankedTensorType>(input);
  if (!type || axis < 0 || axis >= type.getRank())
    return input;
  return RankedTensorType(RankedTensorType::Builder(type).dropDim(axis));
}

/// The type of the output made of one `slice` for each step through `inputs`.
static RankedTensorType getOutputType(Value slice, ValueRange inputs,
                                      int64_t axis) {
  int64_t length = ShapedType::kDynamic;
  for (Value input : inputs)
    if (ShapedType::isDynamic(length))
      length = getStaticShape(input)[axis];
  return RankedTensorType::Builder(getTensorType(slice))
      .insertDim(length, axis);
}

void ScanOp::build(OpBuilder &builder, OperationState &state, ValueRange inputs,
                   ValueRange inits, int64_t axis, bool reverse,
                   ScanBodyBuilder body) {
  build(builder, state, TypeRange(), inputs, inits, axis, reverse);
  OpBuilder::InsertionGuard guard(builder);
  Block *block = builder.createBlock(state.regions.front().get());
  for (Type type : inputs.getTypes())
    block->addArgument(getSliceType(type, axis), state.location);
  for (Type type : inits.getTypes())
    block->addArgument(type, state.location);

  ValueRange arguments = block->getArguments();
  SmallVector<Value> yielded =
      body(builder, state.location, arguments.take_front(inputs.size()),
           arguments.take_back(inits.size()));
  YieldOp::create(builder, state.location, yielded);
  for (Value slice : ArrayRef(yielded).drop_back(inits.size()))
    state.addTypes(getOutputType(slice, inputs, axis));
  state.addTypes(inits.getTypes());
}

Block::BlockArgListType ScanOp::getInputSlices() {
  return getBody()->getArguments().take_front(getInputs().size());
}

Block::BlockArgListType ScanOp::getStates() {
  return getBody()->getArguments().take_back(getInits().size());
}

OperandRange ScanOp::getOutputSlices() {
  return getBody()->getTerminator()->getOperands().drop_back(getInits().size());
}

OperandRange ScanOp::getNextStates() {
  return getBody()->getTerminator()->getOperands().take_back(getInits().size());
}

ResultRange ScanOp::getOutputs() {
  return getResults().drop_back(getInits().size());
}

ResultRange ScanOp::getFinalStates() {
  return getResults().take_back(getInits().size());
}

//===----------------------------------------------------------------------===//
// Syntax
//===----------------------------------------------------------------------===//

ParseResult ScanOp::parse(OpAsmParser &parser, OperationState &state) {
  SmallVector<OpAsmParser::Argument> arguments;
  SmallVector<OpAsmParser::UnresolvedOperand> operands;
  SMLoc loc = parser.getCurrentLocation();
  bool reverse = succeeded(parser.parseOptionalKeyword("reverse"));
  int64_t axis = 0;
  if (parser.parseKeyword("axis") || parser.parseInteger(axis) ||
      parser.parseAssignmentList(arguments, operands))
    return failure();
  auto numInputs = static_cast<int32_t>(operands.size());

  FunctionType type;
  if ((succeeded(parser.parseOptionalKeyword("init")) &&
       parser.parseAssignmentList(arguments, operands)) ||
      parser.parseOptionalAttrDict(state.attributes) ||
      parser.parseColonType(type) ||
      parser.resolveOperands(operands, type.getInputs(), loc, state.operands))
    return failure();

  auto &properties = state.getOrAddProperties<Properties>();
  properties.axis = parser.getBuilder().getI64IntegerAttr(axis);
  properties.reverse = reverse ? parser.getBuilder().getUnitAttr() : nullptr;
  properties.operandSegmentSizes = {
      numInputs, static_cast<int32_t>(operands.size()) - numInputs};
  state.addTypes(type.getResults());
  for (auto [index, argument, operandType] :
       llvm::enumerate(arguments, type.getInputs()))
    argument.type = std::cmp_less(index, numInputs)
                        ? getSliceType(operandType, axis)
                        : operandType;
  return parser.parseRegion(*state.addRegion(), arguments);
}

void ScanOp::print(OpAsmPrinter &printer) {
  printer << (getReverse() ? " reverse" : "") << " axis " << getAxis();
  printAssignments(printer, getInputSlices(), getInputs());
  if (!getInits().empty()) {
    printer << " init";
    printAssignments(printer, getStates(), getInits());
  }
  printer.printOptionalAttrDict((*this)->getAttrs(), getAttributeNames());
  printer << " : ";
  printer.printFunctionalType(*this);
  printer << ' ';
  printer.printRegion(getRegion(), /*printEntryBlockArgs=*/false);
}

//===----------------------------------------------------------------------===//
// Verification
//===----------------------------------------------------------------------===//

LogicalResult ScanOp::verify() {
  if (getInputs().empty())
    return emitOpError("expected at least one input, found none");
  if (size_t least = std::max<size_t>(getInits().size(), 1);
      getNumResults() < least)
    return emitOpError() << "expected at least " << least << " results, found "
                         << getNumResults();

  int64_t length = ShapedType::kDynamic;
  for (Value input : getInputs()) {
    if (failed(verifyAxes(*this, "axis", getAxis(),
                          getTensorType(input).getRank())))
      return failure();
    int64_t extent = getStaticShape(input)[getAxis()];
    if (failed(verifyCompatibleDims({length, extent})))
      return emitOpError() << "expected the inputs to agree on axis "
                           << getAxis() << ", found " << length << " and "
                           << extent;
    if (ShapedType::isStatic(extent))
      length = extent;
  }
  return success();
}

static LogicalResult verifyArguments(ScanOp scan) {
  Block &body = *scan.getBody();
  if (body.getNumArguments() != scan.getNumOperands())
    return scan.emitOpError()
           << "expected " << scan.getNumOperands() << " body arguments, found "
           << body.getNumArguments();
  for (auto [index, found, operandType] :
       llvm::enumerate(body.getArgumentTypes(), scan.getOperandTypes())) {
    Type expected = index < scan.getInputs().size()
                        ? getSliceType(operandType, scan.getAxis())
                        : operandType;
    if (found != expected)
      return scan.emitOpError()
             << "expected body argument #" << index << " to have type "
             << expected << ", found " << found;
  }
  return success();
}

LogicalResult ScanOp::verifyRegions() {
  Operation &yield = getBody()->back();
  if (!isa<YieldOp>(yield))
    return emitOpError()
           << "expected the body to end with 'axis.yield', found '"
           << yield.getName() << "'";
  if (yield.getNumOperands() != getNumResults())
    return emitOpError() << "expected " << getNumResults()
                         << " yielded values, found " << yield.getNumOperands();
  if (failed(verifyArguments(*this)))
    return failure();

  for (auto [index, slice, output] :
       llvm::enumerate(getOutputSlices(), getOutputs())) {
    if (getTensorType(slice).getRank() < getAxis())
      return emitOpError() << "expected output slice #" << index
                           << " to have at least " << getAxis()
                           << " axes, found " << slice.getType();
    if (failed(verifyCompatibleType(
            *this, "output #" + Twine(index), output.getType(),
            getOutputType(slice, getInputs(), getAxis()))))
      return failure();
  }
  for (auto [index, init, next, last] :
       llvm::enumerate(getInits(), getNextStates(), getFinalStates()))
    if (failed(verifyCompatibleType(*this, "next state #" + Twine(index),
                                    next.getType(), getTensorType(init))) ||
        failed(verifyCompatibleType(*this, "final state #" + Twine(index),
                                    last.getType(), getTensorType(init))))
      return failure();
  return success();
}

//===----------------------------------------------------------------------===//
// Shapes
//===----------------------------------------------------------------------===//

SmallVector<Shape> ScanOp::inferArgumentShapes(SizeOracle &sizes) {
  SmallVector<Shape> shapes;
  for (Value operand : getOperands())
    shapes.push_back(sizes.getShape(operand));
  for (Shape &shape : MutableArrayRef(shapes).take_front(getInputs().size()))
    shape.erase(shape.begin() + getAxis());
  return shapes;
}

SmallVector<Shape> ScanOp::inferShapes(SizeContext &sizes) {
  int64_t axis = getAxis();
  IndexExpr length = sizes.getShape(getInputs().front())[axis];
  for (auto [index, input] : llvm::enumerate(getInputs()))
    length = requireSameExtent(
        sizes, length, sizes.getShape(input)[axis],
        llvm::formatv("extent {0} of operands 0 and {1}", axis, index));

  SmallVector<Shape> shapes;
  for (Value slice : getOutputSlices()) {
    Shape &shape = shapes.emplace_back(sizes.getShape(slice));
    shape.insert(shape.begin() + axis, length);
  }
  for (auto [index, init, next] :
       llvm::enumerate(getInits(), getNextStates())) {
    Shape before = sizes.getShape(init), after = sizes.getShape(next);
    for (auto [k, extent] : llvm::enumerate(before))
      sizes.requireEqual(
          extent, after[k],
          llvm::formatv("extent {0} of state {1} before and after a step", k,
                        index));
    shapes.push_back(before);
  }
  return shapes;
}
