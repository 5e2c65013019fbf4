// The vocabulary of the passes that rewrite primitives.

#include "passes/support/Vocabulary.h"

#include "dialects/axis/AxisOps.h"
#include "dialects/common/Verify.h"
#include "dialects/pw/PwOps.h"
#include "dialects/view/ViewOps.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using arith::CmpFPredicate;

namespace frit::support {

//===----------------------------------------------------------------------===//
// Scalars
//===----------------------------------------------------------------------===//

Value constant(Writer &b, Type type, double number) {
  if (isa<FloatType>(type))
    return arith::ConstantOp::create(b, b.getFloatAttr(type, number));
  return arith::ConstantOp::create(b, b.getIntegerAttr(type, int64_t(number)));
}

Scalar::Scalar(Writer &b, OpFoldResult given)
    : b(&b), value(dyn_cast<Value>(given)) {
  if (!value)
    value = arith::ConstantIndexOp::create(b, *getConstantIntValue(given));
}

Scalar::operator OpFoldResult() const { return getAsOpFoldResult(value); }

Scalar Scalar::like(double number) const {
  return {*b, constant(*b, value.getType(), number)};
}

Scalar Scalar::to(Type type) const {
  Type from = value.getType();
  if (from == type)
    return *this;
  if (from.isInteger(1))
    return {*b, arith::UIToFPOp::create(*b, type, value).getResult()};
  if (from.isInteger())
    return {*b, arith::SIToFPOp::create(*b, type, value).getResult()};
  if (auto widened = value.getDefiningOp<arith::ExtFOp>())
    if (widened.getIn().getType() == type)
      return {*b, widened.getIn()};
  if (from.getIntOrFloatBitWidth() < type.getIntOrFloatBitWidth())
    return {*b, arith::ExtFOp::create(*b, type, value).getResult()};
  return {*b, arith::TruncFOp::create(*b, type, wide().value).getResult()};
}

Scalar Scalar::wide() const {
  return isFloat(value) ? to(getWideType(value)) : *this;
}

std::pair<Writer *, Values> Scalar::unify(ArrayRef<Scalar> operands) {
  const Scalar &typed =
      *llvm::find_if(operands, [](const Scalar &x) { return x.b; });
  return {typed.b, llvm::map_to_vector(operands, [&](const Scalar &x) {
            return x.b ? x.value : typed.like(x.literal).value;
          })};
}

template <typename FloatOp, typename IntegerOp>
Scalar Scalar::arithmetic(Scalar x, Scalar y) {
  auto [b, both] = unify({x, y});
  if (isFloat(both[0]))
    return {*b, FloatOp::create(*b, both[0], both[1]).getResult()};
  return {*b, b->createOrFold<IntegerOp>(both[0], both[1])};
}

Scalar operator+(Scalar x, Scalar y) {
  return Scalar::arithmetic<arith::AddFOp, arith::AddIOp>(x, y);
}

Scalar operator-(Scalar x, Scalar y) {
  return Scalar::arithmetic<arith::SubFOp, arith::SubIOp>(x, y);
}

Scalar operator*(Scalar x, Scalar y) {
  return Scalar::arithmetic<arith::MulFOp, arith::MulIOp>(x, y);
}

Scalar operator/(Scalar x, Scalar y) {
  return Scalar::arithmetic<arith::DivFOp, arith::DivUIOp>(x, y);
}

Scalar operator-(Scalar x) {
  return isFloat(x.get()) ? Scalar::apply<arith::NegFOp>(x) : 0 - x;
}

Scalar operator==(Scalar x, Scalar y) {
  if (isFloat(x.value))
    return Scalar::apply<arith::CmpFOp>({x, y}, CmpFPredicate::OEQ);
  return Scalar::apply<arith::CmpIOp>({x, y}, arith::CmpIPredicate::eq);
}

Scalar operator<(Scalar x, Scalar y) {
  return Scalar::apply<arith::CmpFOp>({x, y}, CmpFPredicate::OLT);
}

Scalar operator<=(Scalar x, Scalar y) {
  return Scalar::apply<arith::CmpFOp>({x, y}, CmpFPredicate::OLE);
}

Scalar operator|(Scalar x, Scalar y) {
  return Scalar::apply<arith::OrIOp>({x, y});
}

Scalar isNan(Scalar x) {
  return Scalar::apply<arith::CmpFOp>({x, x}, CmpFPredicate::UNO);
}

Scalar select(Scalar condition, Scalar x, Scalar y) {
  auto [b, both] = Scalar::unify({x, y});
  return {*b, arith::SelectOp::create(*b, condition.value, both[0], both[1])
                  .getResult()};
}

//===----------------------------------------------------------------------===//
// Queries
//===----------------------------------------------------------------------===//

SmallVector<Operation *> getOps(Block &block) {
  return llvm::to_vector(llvm::make_pointer_range(block.without_terminator()));
}

Values getValuesRead(Operation *op) {
  // Upstream's helper needs the op to be in a function already.
  SetVector<Value> values;
  op->walk<WalkOrder::PreOrder>([&](Operation *inner) {
    for (Value operand : inner->getOperands()) {
      Operation *owner = operand.getParentBlock()->getParentOp();
      if (!owner || !op->isAncestor(owner))
        values.insert(operand);
    }
  });
  return Values(values.getArrayRef());
}

SmallVector<Operation *> keepNeeded(ArrayRef<Operation *> ops,
                                    DenseSet<Value> &roots) {
  SmallVector<Operation *> needed;
  for (Operation *op : llvm::reverse(ops)) {
    if (llvm::any_of(op->getResults(),
                     [&](Value result) { return roots.contains(result); })) {
      roots.insert_range(getValuesRead(op));
      needed.push_back(op);
    }
  }
  std::reverse(needed.begin(), needed.end());
  return needed;
}

Operation *appendResult(Operation *op, Value yielded, Type type) {
  Operation *yield = op->getRegion(0).front().getTerminator();
  yield->insertOperands(yield->getNumOperands(), yielded);
  OperationState state(op->getLoc(), op->getName(), op->getOperands(),
                       op->getResultTypes(),
                       op->getAttrDictionary().getValue());
  state.addTypes(type);
  state.addRegion()->takeBody(op->getRegion(0));
  Operation *longer = OpBuilder(op).create(state);
  op->replaceAllUsesWith(longer->getResults().drop_back());
  op->erase();
  return longer;
}

bool isFloat(Value value) {
  return isa<FloatType>(getElementTypeOrSelf(value));
}

Type getWideType(Value value) {
  return getAccumulatorType(getElementTypeOrSelf(value));
}

int64_t getRank(Value tensor) { return getTensorType(tensor).getRank(); }

Scalar getSize(Writer &b, Value tensor, int64_t axis) {
  int64_t extent = getStaticShape(tensor)[axis];
  if (ShapedType::isStatic(extent))
    return {b, b.getIndexAttr(extent)};
  return {b, tensor::DimOp::create(b, tensor, axis).getResult()};
}

Sizes getSizes(Writer &b, Value value) {
  Sizes sizes;
  if (isa<TensorType>(value.getType()))
    for (int64_t axis : llvm::seq(getRank(value)))
      sizes.push_back(getSize(b, value, axis));
  return sizes;
}

//===----------------------------------------------------------------------===//
// Tensors
//===----------------------------------------------------------------------===//

Value map(Writer &b, ArrayRef<Value> tensors,
          function_ref<Scalar(Elements)> body) {
  auto build = [&](OpBuilder &, Location, ValueRange values) {
    SmallVector<Scalar> elements;
    for (Value value : values)
      elements.emplace_back(b, value);
    return Values{body(elements).get()};
  };
  auto shape =
      tensors.empty() ? SmallVector<int64_t>() : getCommonShape(tensors);
  return pw::MapOp::create(b, shape, tensors, build).getResult(0);
}

Value full(Writer &b, ArrayRef<OpFoldResult> sizes, Type elementType,
           double number) {
  Value one = map(b, {}, [&](Elements) {
    return Scalar(b, constant(b, elementType, number));
  });
  return sizes.empty() ? one : view::ExpandOp::create(b, one, sizes);
}

Value zerosLike(Writer &b, Value value) {
  return full(b, getSizes(b, value), getElementTypeOrSelf(value), 0);
}

Value getCastSource(Value tensor) {
  auto op = tensor.getDefiningOp<pw::MapOp>();
  if (!op || op.getNumResults() != 1 || op.getInputs().size() != 1)
    return nullptr;
  Operation *cast = op.getYieldedValues().front().getDefiningOp();
  bool isCast = isa_and_present<arith::ExtFOp, arith::TruncFOp>(cast) &&
                cast->getOperand(0) == op.getBody()->getArgument(0);
  return isCast ? op.getInputs().front() : nullptr;
}

Value convert(Writer &b, Value tensor, Type elementType) {
  Type from = getElementTypeOrSelf(tensor);
  if (from == elementType)
    return tensor;
  Value source = getCastSource(tensor);
  if (source && getElementTypeOrSelf(source) == elementType &&
      elementType.getIntOrFloatBitWidth() < from.getIntOrFloatBitWidth())
    return source;
  // A tensor is rounded once, so that its readers can share the stored copy.
  Block *block = b.getInsertionBlock();
  for (Operation *user : tensor.getUsers())
    if (user->getBlock() == block && isa<pw::MapOp>(user) &&
        getCastSource(user->getResult(0)) &&
        getElementTypeOrSelf(user->getResult(0)) == elementType &&
        (b.getInsertionPoint() == block->end() ||
         user->isBeforeInBlock(&*b.getInsertionPoint())))
      return user->getResult(0);
  return map(b, tensor, [&](Elements x) { return x[0].to(elementType); });
}

Value retype(Writer &b, Value tensor, Type type) {
  if (tensor.getType() == type)
    return tensor;
  Value same = view::ExpandOp::create(b, tensor, getSizes(b, tensor));
  same.setType(type);
  return same;
}

Value pin(Writer &b, Value tensor, ArrayRef<OpFoldResult> sizes) {
  if (getTensorType(tensor).hasStaticShape())
    return tensor;
  return view::ExpandOp::create(b, tensor, sizes);
}

Value reshape(Writer &b, Value tensor, ArrayRef<OpFoldResult> sizes) {
  return b.createOrFold<view::ReshapeOp>(tensor, sizes);
}

Value flatten(Writer &b, Value tensor, int64_t axis) {
  Sizes sizes = getSizes(b, tensor);
  sizes[axis + 1] = Scalar(b, sizes[axis]) * Scalar(b, sizes[axis + 1]);
  sizes.erase(sizes.begin() + axis);
  return reshape(b, tensor, sizes);
}

Value permute(Writer &b, Value tensor, ArrayRef<int64_t> permutation) {
  if (isIdentityPermutation(permutation))
    return tensor;
  return b.createOrFold<view::PermuteOp>(tensor, permutation);
}

Value moveAxis(Writer &b, Value tensor, int64_t from, int64_t to) {
  SmallVector<int64_t> order = getOtherAxes(getRank(tensor), from);
  order.insert(order.begin() + to, from);
  return permute(b, tensor, order);
}

Value broadcast(Writer &b, Value tensor, Value like, ArrayRef<int64_t> axes) {
  Sizes sizes = getSizes(b, like), kept = sizes;
  for (int64_t axis : axes)
    kept[axis] = b.getIndexAttr(1);
  return view::ExpandOp::create(b, reshape(b, tensor, kept), sizes);
}

Value sum(Writer &b, Value tensor, ArrayRef<int64_t> axes) {
  if (axes.empty())
    return tensor;
  return axis::ReduceOp::create(b, Combiner::Sum, tensor, axes).getResult(0);
}

Value sumAll(Writer &b, Value tensor) {
  return sum(b, tensor, getOtherAxes(getRank(tensor), {}));
}

} // namespace frit::support
