// Builds formulas from operators, and emits each as one `pw.map`.

#include "dialects/builder/Tensor.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace frit::builder {

/// Holds a value, or else a function of other nodes.
struct Tensor::Node {
  Expansion *expansion = nullptr;
  DType type;
  Sizes shape;
  Value value;
  SmallVector<Tensor, 2> operands;
  std::function<Scalar(Elements)> function;

  bool holdsTensor() const { return value && isa<TensorType>(value.getType()); }
};

/// Emits one formula.
class Tensor::MapEmitter {
public:
  explicit MapEmitter(const Tensor &root) : root(root), e(root.getExpansion()) {
    collectInputs(root);
  }

  Value emit() {
    SmallVector<Value> values;
    for (const Tensor &input : inputs)
      values.push_back(input.broadcastTo(root.getShape()));
    return map(e, values, [&](Elements elements) {
      for (auto [input, element] : llvm::zip_equal(inputs, elements))
        scalars[input.node.get()] = widen(element.to(input.getDType()));
      return evaluate(*root.node);
    });
  }

private:
  void collectInputs(const Tensor &tensor) {
    if (!scalars.try_emplace(tensor.node.get()).second)
      return;
    if (tensor.node->holdsTensor())
      inputs.push_back(tensor);
    for (const Tensor &operand : tensor.node->operands)
      collectInputs(operand);
  }

  Scalar widen(Scalar x) { return x.value ? x.to(e.widen(x.getDType())) : x; }

  Scalar evaluate(Node &node) {
    if (node.value)
      return {e, node.value, node.type.isUnsigned};
    SmallVector<Scalar, 3> operands;
    for (const Tensor &operand : node.operands) {
      // Every node has its entry already, so this one does not move.
      std::optional<Scalar> &known = scalars.find(operand.node.get())->second;
      if (!known)
        known = widen(evaluate(*operand.node));
      operands.push_back(*known);
    }
    return node.function(operands).in(e);
  }

  const Tensor &root;
  Expansion &e;
  SmallVector<Tensor> inputs;
  DenseMap<Node *, std::optional<Scalar>> scalars;
};

//===----------------------------------------------------------------------===//
// Values
//===----------------------------------------------------------------------===//

Tensor Expansion::operator()(Value value, bool isUnsigned) {
  if (!value)
    return {};
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return {*this, value, Sizes(type ? type.getRank() : 0, ShapedType::kDynamic),
          isUnsigned};
}

SmallVector<Tensor, 4> Expansion::all(ValueRange values) {
  return llvm::map_to_vector<4>(values, [&](Value x) { return (*this)(x); });
}

Tensor Expansion::constant(double number, DType type) {
  return (*this)(Scalar(number).in(*this).to(type.type ? type : widen({})),
                 type.isUnsigned);
}

DType Expansion::widen(DType type) {
  if (wide && (!type.type || type.isFloat()))
    return wide;
  return type.type ? type : getF32Type();
}

Tensor::Tensor(double literal) : node(std::make_shared<Node>()) {
  node->function = [literal](Elements) { return Scalar(literal); };
}

Tensor::Tensor(Expansion &e, Value value, Sizes shape, bool isUnsigned)
    : node(std::make_shared<Node>()) {
  // What broadcasts follows from the type, so just its constants are static.
  for (auto [axis, size] : llvm::enumerate(shape)) {
    int64_t extent = cast<ShapedType>(value.getType()).getDimSize(axis);
    if (ShapedType::isStatic(extent))
      size = extent;
    else if (size.isStatic())
      size = Size(e, tensor::DimOp::create(e, value, axis).getResult());
  }
  node->expansion = &e;
  node->type = {getElementTypeOrSelf(value), isUnsigned};
  node->shape = std::move(shape);
  node->value = value;
}

Expansion &Tensor::getExpansion() const { return *node->expansion; }

DType Tensor::getDType() const { return node->type; }

const Sizes &Tensor::getShape() const { return node->shape; }

Value Tensor::get() const {
  if (!node)
    return {};
  if (!node->holdsTensor()) {
    node->value = MapEmitter(*this).emit();
    node->operands.clear();
  }
  return node->value;
}

Tensor Tensor::keep() const {
  return {getExpansion(), get(), getShape(), node->type.isUnsigned};
}

//===----------------------------------------------------------------------===//
// Formulas
//===----------------------------------------------------------------------===//

/// Whether broadcasting `from` to `to` may repeat elements.
static bool repeats(ArrayRef<Size> from, ArrayRef<Size> to) {
  return from.size() < to.size() ||
         llvm::any_of(
             llvm::seq(from.size()),
             [&](size_t axis) { return from[axis] == 1 && to[axis] != 1; });
}

Tensor Tensor::apply(ArrayRef<Tensor> operands, DType result,
                     std::function<Scalar(Elements)> function) {
  Tensor formula;
  Node &node = *(formula.node = std::make_shared<Node>());
  node.type = result;
  node.operands.assign(operands);
  node.function = std::move(function);
  for (const Tensor &operand : operands) {
    // The map's verifier reports constant extents that clash.
    node.shape = broadcast(node.shape, operand.getShape()).value_or(node.shape);
    if (!node.expansion)
      node.expansion = operand.node->expansion;
  }
  for (const Tensor &operand : operands)
    if (operand.getRank() > 0 && repeats(operand.getShape(), node.shape))
      operand.get();
  return formula;
}

/// The default type of `Scalar::call` on the widened elements of `operands`.
/// It is null if they are all literals.
static DType inferType(StringRef name, ArrayRef<Tensor> operands) {
  bool selects = name == "where";
  for (const Tensor &x : operands.drop_front(selects))
    if (x.getDType().type)
      return Function::isComparison(name)
                 ? x.getExpansion().getI1Type()
                 : x.getExpansion().widen(x.getDType());
  return selects ? operands[0].getExpansion().widen({}) : DType();
}

Tensor Tensor::call(StringRef name, ArrayRef<Tensor> operands, DType result) {
  if (llvm::is_contained({"add", "mul", "and", "or"}, name) &&
      (!operands[0] || !operands[1]))
    return operands[0] ? operands[0] : operands[1];
  return apply(operands, result.type ? result : inferType(name, operands),
               [name = name.str(), result](Elements x) {
                 return Scalar::call(name, x, result);
               });
}

Tensor Tensor::to(DType type) const {
  if (node->type == type)
    return *this;
  if (node->value && node->type.type == type.type)
    return {getExpansion(), node->value, getShape(), type.isUnsigned};
  return apply(*this, type, [type](Elements x) { return x[0].to(type); });
}

Tensor Tensor::as(DType type) const {
  return node->type.type == type.type ? to(type) : to(type).keep();
}

} // namespace frit::builder
