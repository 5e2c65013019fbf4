// Builders, verifiers and shapes of reduce, contract, scatter and sort.

#include "dialects/axis/AxisOps.h"
#include "dialects/axis/Dropping.h"
#include "dialects/common/Scalars.h"

#include "dialects/common/Inlining.h"
#include "dialects/common/SizeChecks.h"
#include "dialects/common/Syntax.h"
#include "dialects/common/Verify.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace frit;
using namespace frit::axis;

static ParseResult parseBatchAxes(OpAsmParser &parser, DenseI64ArrayAttr &lhs,
                                  DenseI64ArrayAttr &rhs) {
  if (failed(parser.parseOptionalKeyword("batch"))) {
    lhs = rhs = parser.getBuilder().getDenseI64ArrayAttr({});
    return success();
  }
  return failure(parser.parseCustomAttributeWithFallback(lhs) ||
                 parser.parseKeyword("x") ||
                 parser.parseCustomAttributeWithFallback(rhs));
}

static void printBatchAxes(OpAsmPrinter &printer, Operation * /*op*/,
                           DenseI64ArrayAttr lhs, DenseI64ArrayAttr rhs) {
  if (lhs.empty())
    return;
  printer << " batch ";
  lhs.print(printer);
  printer << " x ";
  rhs.print(printer);
}

static ParseResult parseFirst(OpAsmParser &parser, OptionalOperand &operand,
                              IntegerAttr &constant) {
  if (failed(parser.parseOptionalKeyword("first")))
    return success();
  return parseSize(parser, operand, constant);
}

static void printFirst(OpAsmPrinter &printer, Operation *op, Value operand,
                       IntegerAttr constant) {
  if (!operand && !constant)
    return;
  printer << " first ";
  printSize(printer, op, operand, constant);
}

#include "dialects/axis/AxisDialect.cpp.inc"

#define GET_OP_CLASSES
#include "dialects/axis/AxisOps.cpp.inc"

void AxisDialect::initialize() {
  addInterfaces<AlwaysInline>();
  addOperations<
#define GET_OP_LIST
#include "dialects/axis/AxisOps.cpp.inc"
      >();
}

/// Returns the extents of `shape` on `axes`.
template <typename ShapeT>
static auto pick(const ShapeT &shape, ArrayRef<int64_t> axes) {
  return llvm::map_to_vector<4>(axes,
                                [&](int64_t axis) { return shape[axis]; });
}

/// Returns the extents of `shape` on the axes that are not in `axes`.
template <typename ShapeT>
static auto drop(const ShapeT &shape, ArrayRef<int64_t> axes) {
  return pick(shape, getOtherAxes(static_cast<int64_t>(shape.size()), axes));
}

static LogicalResult verifyCombines(Operation *op, Combiner combiner,
                                    Type type) {
  Combiner values = getValueCombiner(combiner);
  bool isLogical = values == Combiner::Any || values == Combiner::All;
  bool isUnsigned = values == Combiner::UMax || values == Combiner::UMin;
  if (isLogical == type.isInteger(1) && (!isUnsigned || type.isInteger()))
    return success();
  const char *expected = "floats or integers of 8 to 64 bits";
  if (isLogical)
    expected = "i1";
  if (isUnsigned)
    expected = "integers of 8 to 64 bits";
  return op->emitOpError() << "expected " << expected << " for '"
                           << stringifyCombiner(combiner) << "', found "
                           << type;
}

/// Verifies that elements of type `to` can hold all those of type `from`.
static LogicalResult verifyWidens(Operation *op, Type from, Type to) {
  if (from == to || (!from.isInteger(1) && from.isInteger() == to.isInteger() &&
                     from.getIntOrFloatBitWidth() < to.getIntOrFloatBitWidth()))
    return success();
  return op->emitOpError() << "expected result elements of type " << from
                           << (from.isInteger(1)
                                   ? ""
                                   : " or a wider one of its kind")
                           << ", found " << to;
}

//===----------------------------------------------------------------------===//
// ReduceOp
//===----------------------------------------------------------------------===//

void ReduceOp::build(OpBuilder &builder, OperationState &state,
                     Combiner combiner, ValueRange inputs,
                     ArrayRef<int64_t> axes, Type elementType) {
  if (!elementType && yieldsPosition(combiner))
    elementType = builder.getI64Type();
  auto shape = drop(getCommonShape(inputs), axes);
  SmallVector<Type> types;
  for (Value input : inputs)
    types.push_back(RankedTensorType::get(
        shape, elementType ? elementType : getElementTypeOrSelf(input)));
  build(builder, state, types, combiner, inputs, axes);
}

LogicalResult ReduceOp::verify() {
  if (getInputs().empty())
    return emitOpError("expected at least one input, found none");
  if (getNumResults() != getNumOperands())
    return emitOpError() << "expected one result for each of "
                         << getNumOperands() << " inputs, found "
                         << getNumResults();
  if (failed(verifySameShape(*this, "the inputs", getInputs())) ||
      failed(verifyAxes(*this, "axes", getAxes(),
                        getTensorType(getOperand(0)).getRank())))
    return failure();
  if (!llvm::is_sorted(getAxes()))
    return emitOpError() << "expected axes in increasing order, found ["
                         << getAxes() << "]";

  auto shape = drop(getCommonShape(getInputs()), getAxes());
  for (auto [index, input, result] :
       llvm::enumerate(getInputs(), getResults())) {
    Type from = getElementTypeOrSelf(input), to = getElementTypeOrSelf(result);
    if (failed(verifyCombines(*this, getCombiner(), from)))
      return failure();
    if (yieldsPosition(getCombiner()))
      to = IntegerType::get(getContext(), 64);
    else if (failed(verifyWidens(*this, from, to)))
      return failure();
    if (failed(verifyCompatibleType(*this, "result #" + Twine(index),
                                    result.getType(),
                                    RankedTensorType::get(shape, to))))
      return failure();
  }
  return success();
}

SmallVector<Shape> ReduceOp::inferShapes(SizeContext &sizes) {
  Shape shape = requireSameShape(sizes, (*this)->getOpOperands());
  return SmallVector<Shape>(getNumResults(), drop(shape, getAxes()));
}

//===----------------------------------------------------------------------===//
// ContractOp
//===----------------------------------------------------------------------===//

/// The axes of one operand that are paired with axes of the other.
static SmallVector<int64_t> getPaired(ArrayRef<int64_t> batch,
                                      ArrayRef<int64_t> contracted) {
  SmallVector<int64_t> axes(batch);
  llvm::append_range(axes, contracted);
  return axes;
}

static RankedTensorType inferContract(Value lhs, Value rhs,
                                      ArrayRef<int64_t> lhsPaired,
                                      ArrayRef<int64_t> rhsPaired,
                                      size_t numBatch, Type elementType) {
  ArrayRef<int64_t> left = getStaticShape(lhs), right = getStaticShape(rhs);
  SmallVector<int64_t> shape;
  for (auto [i, j] : llvm::zip(lhsPaired.take_front(numBatch), rhsPaired))
    shape.push_back(ShapedType::isStatic(left[i]) ? left[i] : right[j]);
  shape.append(drop(left, lhsPaired));
  shape.append(drop(right, rhsPaired));
  return RankedTensorType::get(shape, elementType);
}

void ContractOp::build(OpBuilder &builder, OperationState &state, Value lhs,
                       Value rhs, ArrayRef<int64_t> lhsBatch,
                       ArrayRef<int64_t> rhsBatch,
                       ArrayRef<int64_t> lhsContracted,
                       ArrayRef<int64_t> rhsContracted, Type elementType) {
  Type type =
      inferContract(lhs, rhs, getPaired(lhsBatch, lhsContracted),
                    getPaired(rhsBatch, rhsContracted), lhsBatch.size(),
                    elementType ? elementType : getElementTypeOrSelf(lhs));
  build(builder, state, type, lhs, rhs, lhsBatch, rhsBatch, lhsContracted,
        rhsContracted);
}

SmallVector<int64_t> ContractOp::getLhsFree() {
  return getOtherAxes(getLhs().getType().getRank(),
                      getPaired(getLhsBatch(), getLhsContracted()));
}

SmallVector<int64_t> ContractOp::getRhsFree() {
  return getOtherAxes(getRhs().getType().getRank(),
                      getPaired(getRhsBatch(), getRhsContracted()));
}

static LogicalResult verifyPairs(ContractOp op, StringRef name,
                                 ArrayRef<int64_t> lhs, ArrayRef<int64_t> rhs) {
  if (lhs.size() != rhs.size())
    return op.emitOpError()
           << "expected as many " << name << " axes on each side, found "
           << lhs.size() << " and " << rhs.size();
  for (auto [i, j] : llvm::zip_equal(lhs, rhs)) {
    int64_t left = getStaticShape(op.getLhs())[i];
    int64_t right = getStaticShape(op.getRhs())[j];
    if (failed(verifyCompatibleDims({left, right})))
      return op.emitOpError()
             << "expected " << name << " axes " << i << " and " << j
             << " to have one extent, found " << left << " and " << right;
  }
  return success();
}

LogicalResult ContractOp::verify() {
  SmallVector<int64_t> lhsPaired = getPaired(getLhsBatch(), getLhsContracted());
  SmallVector<int64_t> rhsPaired = getPaired(getRhsBatch(), getRhsContracted());
  Type from = getElementTypeOrSelf(getLhs()), to = getType().getElementType();
  bool mixesFp8 =
      isFp8(from) && isFp8(getElementTypeOrSelf(getRhs())) && !isFp8(to);
  if (failed(verifyAxes(*this, "lhs axes", lhsPaired,
                        getLhs().getType().getRank())) ||
      failed(verifyAxes(*this, "rhs axes", rhsPaired,
                        getRhs().getType().getRank())) ||
      failed(verifyPairs(*this, "batch", getLhsBatch(), getRhsBatch())) ||
      failed(verifyPairs(*this, "contracted", getLhsContracted(),
                         getRhsContracted())) ||
      (!mixesFp8 &&
       failed(verifySameElementType(*this, "the operands", getOperands()))) ||
      failed(verifyCombines(*this, Combiner::Sum, from)) ||
      failed(verifyWidens(*this, from, to)))
    return failure();
  return verifyCompatibleType(*this, "the result", getType(),
                              inferContract(getLhs(), getRhs(), lhsPaired,
                                            rhsPaired, getLhsBatch().size(),
                                            to));
}

SmallVector<Shape> ContractOp::inferShapes(SizeContext &sizes) {
  Shape lhs = sizes.getShape(getLhs()), rhs = sizes.getShape(getRhs());
  auto requirePair = [&](int64_t i, int64_t j) {
    return requireSameExtent(
        sizes, lhs[i], rhs[j],
        llvm::formatv("extent {0} of operand 0 and extent {1} of operand 1", i,
                      j));
  };
  Shape shape;
  for (auto [i, j] : llvm::zip_equal(getLhsBatch(), getRhsBatch()))
    shape.push_back(requirePair(i, j));
  for (auto [i, j] : llvm::zip_equal(getLhsContracted(), getRhsContracted()))
    requirePair(i, j);
  shape.append(pick(lhs, getLhsFree()));
  shape.append(pick(rhs, getRhsFree()));
  return {shape};
}

//===----------------------------------------------------------------------===//
// ScatterOp
//===----------------------------------------------------------------------===//

void ScatterOp::build(OpBuilder &builder, OperationState &state, Value dest,
                      ValueRange indices, ArrayRef<int64_t> axes, Value updates,
                      std::optional<Combiner> combiner) {
  CombinerAttr attr;
  if (combiner)
    attr = CombinerAttr::get(builder.getContext(), *combiner);
  build(builder, state, dest.getType(), attr, dest, indices, updates, axes);
}

LogicalResult ScatterOp::verify() {
  if (failed(verifyIndexing(*this, getDest(), getIndices(), getAxes(),
                            getUpdates())))
    return failure();
  if (std::optional<Combiner> combiner = getCombiner()) {
    if ((*this)->hasAttr(kDropAttr))
      return emitOpError() << "expected no combiner with '" << kDropAttr << "'";
    if (yieldsPosition(*combiner))
      return emitOpError() << "expected a combiner that gives a value, found '"
                           << stringifyCombiner(*combiner) << "'";
    if (failed(
            verifyCombines(*this, *combiner, getElementTypeOrSelf(getDest()))))
      return failure();
  }
  return verifyCompatibleType(*this, "the result", getType(),
                              getDest().getType());
}

SmallVector<Shape> ScatterOp::inferShapes(SizeContext &sizes) {
  Shape dest = sizes.getShape(getDest());
  Shape updates =
      requireSameShape(sizes, (*this)->getOpOperands().drop_front());
  requireIndexable(sizes, dest, updates, getAxes());
  return {dest};
}

//===----------------------------------------------------------------------===//
// SortOp
//===----------------------------------------------------------------------===//

/// A position must fit in an i32.
constexpr int64_t kLongestSort = std::numeric_limits<int32_t>::max();

static RankedTensorType inferSort(Value input, int64_t axis,
                                  OpFoldResult count) {
  SmallVector<int64_t> shape(getStaticShape(input));
  if (count) {
    auto constant = dyn_cast<Attribute>(count);
    shape[axis] =
        constant ? cast<IntegerAttr>(constant).getInt() : ShapedType::kDynamic;
  }
  return getTensorType(input).clone(shape);
}

void SortOp::build(OpBuilder &builder, OperationState &state, Value input,
                   int64_t axis, OpFoldResult count, bool descending,
                   bool isUnsigned, Type positionType) {
  RankedTensorType type = inferSort(input, axis, count);
  IntegerAttr constant;
  if (isa_and_present<Attribute>(count))
    constant = builder.getI64IntegerAttr(type.getDimSize(axis));
  build(builder, state, type, type.clone(positionType), input,
        dyn_cast_if_present<Value>(count), axis, constant, descending,
        isUnsigned);
}

OpFoldResult SortOp::getMixedCount() {
  if (Value count = getCount())
    return count;
  return getStaticCountAttr();
}

LogicalResult SortOp::verify() {
  RankedTensorType input = getInput().getType();
  if (failed(verifyAxes(*this, "the axis", getAxis(), input.getRank())))
    return failure();
  if (getIsUnsigned() && !input.getElementType().isInteger())
    return emitOpError() << "expected integers for 'unsigned', found "
                         << input.getElementType();
  int64_t extent = input.getDimSize(getAxis());
  if (extent > kLongestSort)
    return emitOpError() << "expected an axis of at most " << kLongestSort
                         << " elements, found " << extent;
  if (std::optional<int64_t> count = getStaticCount()) {
    if (getCount())
      return emitOpError("expected one count, found a constant and a value");
    int64_t most = ShapedType::isStatic(extent) ? extent : kLongestSort;
    if (*count < 0 || *count > most)
      return emitOpError() << "expected a count from 0 to " << most
                           << ", found " << *count;
  }
  RankedTensorType type = inferSort(getInput(), getAxis(), getMixedCount());
  if (failed(verifyCompatibleType(*this, "the values", getValues().getType(),
                                  type)))
    return failure();
  return verifyCompatibleType(*this, "the positions", getPositions().getType(),
                              type.clone(getElementTypeOrSelf(getPositions())));
}

SmallVector<Shape> SortOp::inferShapes(SizeContext &sizes) {
  Shape shape = sizes.getShape(getInput());
  IndexAlgebra &algebra = sizes.getAlgebra();
  IndexExpr &extent = shape[getAxis()];
  sizes.requireAtMost(extent, algebra.getConstant(kLongestSort),
                      "the extent of the sorted axis");
  if (OpFoldResult first = getMixedCount()) {
    IndexExpr count = sizes.getSize(first);
    sizes.requireAtMost(algebra.getConstant(0), count, "the count");
    sizes.requireAtMost(count, extent, "the count, and the sorted axis");
    extent = count;
  }
  return {shape, shape};
}
