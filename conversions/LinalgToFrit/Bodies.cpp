// Turns the scalar body of a structured op into maps.

#include "conversions/LinalgToFrit/Domain.h"

#include "dialects/common/Verify.h"
#include "dialects/pw/PwOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace frit::importer {

void dropFlags(Operation *op) {
  using arith::FastMathFlags;
  MLIRContext *context = op->getContext();
  if (auto fast = dyn_cast<arith::ArithFastMathInterface>(op))
    if (arith::FastMathFlagsAttr flags = fast.getFastMathFlagsAttr())
      op->setAttr(fast.getFastMathAttrName(),
                  arith::FastMathFlagsAttr::get(
                      context, flags.getValue() &
                                   (FastMathFlags::afn | FastMathFlags::arcp)));
  if (auto wraps = dyn_cast<arith::ArithIntegerOverflowFlagsInterface>(op))
    op->setAttr(wraps.getIntegerOverflowAttrName(),
                arith::IntegerOverflowFlagsAttr::get(
                    context, arith::IntegerOverflowFlags::none));
}

static bool isScalar(Type type) {
  return type.isIndex() || isElementType(type);
}

bool isScalarOp(Operation *op) {
  return isa_and_present<arith::ArithDialect, math::MathDialect>(
             op->getDialect()) &&
         llvm::all_of(op->getOperandTypes(), isScalar) &&
         llvm::all_of(op->getResultTypes(), isScalar);
}

/// " on line 7", or nothing if that is not known.
static std::string describePlace(Operation *op) {
  auto place = op->getLoc()->findInstanceOf<FileLineColLoc>();
  return place ? " on line " + std::to_string(place.getLine()) : "";
}

LogicalResult refuseInBody(Expansion &e, Operation *op) {
  std::string found =
      formatv("its body holds '{0}'{1}", op->getName(), describePlace(op));
  if (!isa_and_present<arith::ArithDialect, math::MathDialect>(
          op->getDialect()))
    return refuse(
        e, found +
               ". A body may hold scalar 'arith' and 'math', 'tensor.extract', "
               "'cf.assert', 'scf.if', and an 'scf.for' of a few constant "
               "steps: write it with those, or move it out of the op");
  auto types = llvm::concat<Type>(op->getResultTypes(), op->getOperandTypes());
  return refuse(e, formatv("{0}, which computes in {1}. Use {2}", found,
                           *llvm::find_if_not(types, isScalar),
                           kElementTypeNames));
}

bool Domain::isData(Value scalar) {
  Operation *op = scalar.getDefiningOp();
  if (!op || !isScalarOp(op))
    return isa_and_present<tensor::ExtractOp>(op);
  if (auto [known, isNew] = data.try_emplace(scalar, false); !isNew)
    return known->second;
  bool found = llvm::any_of(op->getOperands(),
                            [&](Value operand) { return isData(operand); });
  return data[scalar] = found;
}

LogicalResult Domain::collect(Value scalar, Slice &slice) {
  Operation *op = scalar.getDefiningOp();
  if (slice.leaves.contains(scalar) || slice.ops.contains(op))
    return success();
  if (scalar.getParentBlock() != body && !indices.contains(scalar) &&
      !isData(scalar))
    return success(isScalar(scalar.getType()));

  Value tensor;
  if (isElement(scalar)) {
    tensor = spread(read(scalar), getLoops());
  } else if (indices.contains(scalar)) {
    tensor = iota(indices.at(scalar));
  } else if (auto load = dyn_cast_if_present<tensor::ExtractOp>(op)) {
    Value source = load.getTensor();
    if (source.getParentBlock() == body || !isElementType(scalar.getType()) ||
        getTensorType(source).getEncoding())
      return refuse(e, formatv("it reads an element of {0}{1}. Use a tensor of "
                               "floats or signless integers from outside",
                               source.getType(), describePlace(load)));
    tensor = extract(load);
    if (!tensor)
      return failure();
  } else if (op) {
    if (!isScalarOp(op))
      return refuseInBody(e, op);
    for (Value operand : op->getOperands())
      if (failed(collect(operand, slice)))
        return failure();
    slice.ops.insert(op);
    return success();
  }
  slice.leaves[scalar] = tensor;
  return success();
}

/// Collects what the roots and the assertions of `slice` depend on.
FailureOr<Slice> Domain::complete(Slice slice) {
  for (Value scalar : slice.roots)
    if (failed(collect(scalar, slice)))
      return failure();
  for (cf::AssertOp assertion : slice.assertions)
    if (failed(collect(assertion.getArg(), slice)))
      return failure();
  return slice;
}

FailureOr<Slice> Domain::slice(ValueRange scalars) {
  Slice result{.roots = scalars};
  if (body)
    llvm::append_range(result.assertions, body->getOps<cf::AssertOp>());
  return complete(std::move(result));
}

SmallVector<Value> Slice::emit(Expansion &e, ValueRange elements) const {
  IRMapping clones;
  for (auto [leaf, element] : llvm::zip_equal(leaves.keys(), elements))
    clones.map(leaf, Value(Scalar(e, element).to(leaf.getType())));
  for (Operation *op : ops)
    dropFlags(e.clone(*op, clones));
  return llvm::map_to_vector(roots, [&](Value root) -> Value {
    Value value = clones.lookupOrDefault(root);
    if (value.getType().isIndex())
      value = e.createOrFold<arith::IndexCastOp>(e.getI64Type(), value);
    for (cf::AssertOp assertion : assertions)
      value = check(e, assertion, clones.lookupOrDefault(assertion.getArg()),
                    value);
    return value;
  });
}

Results Domain::compute(ValueRange scalars) {
  FailureOr<Slice> found = slice(scalars);
  if (failed(found))
    return failure();
  return write(*found);
}

Results Domain::computeUnchecked(ValueRange scalars) {
  FailureOr<Slice> found = complete({.roots = scalars});
  if (failed(found))
    return failure();
  return write(*found);
}

Results Domain::write(const Slice &slice) {
  auto inputs = llvm::to_vector(slice.leaves.values());
  if (llvm::is_contained(inputs, Value()))
    return failure();
  if (slice.roots.empty() || (slice.ops.empty() && slice.assertions.empty() &&
                              llvm::equal(slice.leaves.keys(), slice.roots)))
    return inputs;

  auto emit = [&](OpBuilder &, Location, ValueRange elements) {
    return slice.emit(e, elements);
  };
  if (!inputs.empty())
    return SmallVector<Value>(pw::MapOp::create(e, inputs, emit).getResults());
  return llvm::map_to_vector(
      pw::MapOp::create(e, ArrayRef<int64_t>(), inputs, emit).getResults(),
      [&](Value point) { return e(point).expand(extents).get(); });
}

} // namespace frit::importer
