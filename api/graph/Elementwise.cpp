// The graph's elementwise ops, and how their operands are promoted.

#include "api/graph/Rules.h"

#include "dialects/pw/PwOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace frit::graph {

/// A map of `function` over the tensors among `operands`, or else a scalar.
static Node apply(Request &r, ArrayRef<Node> operands,
                  function_ref<Scalar(Elements)> function) {
  SmallVector<Value> inputs = r.broadcastTensors(operands);
  if (!r)
    return operands[0];
  Node result;
  auto body = [&](Elements elements) {
    SmallVector<Scalar> scalars;
    for (Node x : operands)
      scalars.emplace_back(
          r.b, x.isTensor() ? Value(elements.consume_front()) : x.value,
          x.isUnsigned);
    Scalar y = function(scalars);
    result.isUnsigned = y.getDType().isUnsigned;
    return y;
  };
  result.value = inputs.empty() ? Value(body({})) : map(r.b, inputs, body);
  if (Operation *op = result.value.getDefiningOp())
    r.verify(op);
  return result;
}

static Node call(Request &r, StringRef name, ArrayRef<Node> operands,
                 DType result = {}) {
  return apply(r, operands,
               [&](Elements x) { return Scalar::call(name, x, result); });
}

Node Request::cast(Node x, DType dtype) {
  if (x.getDType().type == dtype.type)
    return {x.value, dtype.isUnsigned};
  return apply(*this, x, [&](Elements each) { return each[0].to(dtype); });
}

Value Request::getScalar(const FritOperand &operand, DType dtype) {
  Type type = dtype.type;
  if (operand.kind == FRIT_OPERAND_INTEGER ||
      operand.kind == FRIT_OPERAND_REAL) {
    bool isReal = operand.kind == FRIT_OPERAND_REAL;
    if (isa<FloatType>(type))
      return arith::ConstantOp::create(
          b, b.getFloatAttr(type,
                            isReal ? operand.real : double(operand.integer)));
    unsigned bits = type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
    int64_t value = isReal ? 0 : operand.integer;
    if (isReal)
      refuse() << "expected an integer for " << dtype.getName() << ", found "
               << operand.real;
    else if (dtype.isUnsigned || bits == 1 ? !llvm::isUIntN(bits, value)
                                           : !llvm::isIntN(bits, value))
      refuse() << value << " is out of range for " << dtype.getName();
    return arith::ConstantOp::create(
        b, b.getIntegerAttr(type, APInt(64, value).trunc(bits)));
  }
  Node node = getNode(operand);
  if (node.isTensor())
    refuse() << "expected a scalar, found " << node.value.getType();
  else if (isa<FloatType>(node.value.getType()) && !isa<FloatType>(type))
    refuse() << "expected an integer for " << dtype.getName()
             << ", found a scalar " << node.getDType().getName();
  return cast(node, dtype).value;
}

/// Gives numbers and scalars the type of the tensors, which must have one. With
/// no tensors it is that of the first float scalar, or else the first scalar.
static Nodes promote(Request &r, ArrayRef<const FritOperand *> operands,
                     DType fallback) {
  std::optional<Node> like;
  auto rank = [](Node x) {
    return x.isTensor() ? 2 : isa<FloatType>(x.value.getType());
  };
  for (const FritOperand *operand : operands) {
    if (operand->kind != FRIT_OPERAND_NODE)
      continue;
    Node x = r.getNode(*operand);
    if (!like || rank(x) > rank(*like))
      like = x;
    else if (x.isTensor() && x.getDType() != like->getDType())
      r.refuse() << "expected tensors of one element type, found "
                 << like->getDType().getName() << " and "
                 << x.getDType().getName();
  }
  DType dtype = like ? like->getDType() : fallback;
  Nodes nodes;
  for (const FritOperand *operand : operands)
    nodes.push_back(operand->kind == FRIT_OPERAND_NODE &&
                            r.getNode(*operand).isTensor()
                        ? r.getNode(*operand)
                        : Node{r.getScalar(*operand, dtype), dtype.isUnsigned});
  return nodes;
}

static Nodes addFunction(Request &r, const Function &function) {
  SmallVector<const FritOperand *> given = r.takeAll();
  if (given.size() != function.arity) {
    r.refuse() << "expected " << function.arity << " operands, found "
               << given.size();
    return {};
  }
  bool selects = function.name == "where";
  bool hasReal = llvm::any_of(given, [](const FritOperand *each) {
    return each->kind == FRIT_OPERAND_REAL;
  });
  Nodes operands =
      promote(r, ArrayRef(given).drop_front(selects),
              {hasReal ? Type(r.b.getF32Type()) : r.b.getI64Type()});
  DType dtype = operands[0].getDType();
  if (function.name == "abs" && dtype.isUnsigned)
    return operands;
  if (selects)
    operands.insert(operands.begin(), r.getNode(*given[0]));
  if (!function.getOp(dtype))
    r.refuse() << "is not defined for " << dtype.getName();
  return {call(r, function.name, operands)};
}

static StringRef readPredicate(Request &r, StringRef op, ArrayRef<Node> x) {
  StringRef name = r.string("predicate");
  DType dtype = x[0].getDType();
  bool isKnown =
      dtype.isFloat()
          ? op == "arith.cmpf" && arith::symbolizeCmpFPredicate(name)
          : op == "arith.cmpi" && arith::symbolizeCmpIPredicate(name);
  if (!isKnown || x.size() != 2)
    r.refuse()
        << "expected two operands and a 'predicate' for their type, found "
        << x.size() << " of " << dtype.getName() << " and '" << name << "'";
  return name;
}

/// Any op of `arith` or `math` that has one result, and no attribute but a
/// predicate.
static Nodes addUpstream(Request &r, StringRef op) {
  Nodes operands = promote(r, r.takeAll(), {r.b.getF32Type()});
  if (operands.empty()) {
    r.refuse() << "expected an operand, found none";
    return {};
  }
  bool compares = op.starts_with("arith.cmp");
  DType dtype =
      r.dtype(compares || op.starts_with("math.is") ? DType{r.b.getI1Type()}
                                                    : operands[0].getDType());
  if (compares)
    op = readPredicate(r, op, operands);
  return {call(r, op, operands, dtype)};
}

static Nodes addCast(Request &r) {
  const FritOperand *x = r.take();
  DType dtype = r.dtype();
  if (x && x->kind != FRIT_OPERAND_NODE)
    return {{r.getScalar(*x, dtype), dtype.isUnsigned}};
  return {r.cast(x ? r.getNode(*x) : r.getTensor(x), dtype)};
}

static Nodes addCheck(Request &r) {
  SmallVector<const FritOperand *> given = r.takeAll();
  StringRef message = r.string("message");
  bool isIndex = r.flag("out_of_range");
  if (given.size() != 2 || message.empty()) {
    r.refuse() << "expected a value, a condition and a 'message'";
    return {};
  }
  Node x = r.getNode(*given[0]), holds = r.getNode(*given[1]);
  auto check = [&](Elements at) {
    return Scalar(r.b,
                  pw::CheckOp::create(r.b, at[0].getDType().type, at[0], at[1],
                                      message, isIndex),
                  x.isUnsigned);
  };
  return {apply(r, {x, holds}, check)};
}

std::optional<Nodes> addElementwise(Request &r) {
  if (const Function *function = Function::find(r.name))
    return addFunction(r, *function);
  if (r.name == "cast")
    return addCast(r);
  if (r.name == "check")
    return addCheck(r);
  std::string op = r.name.starts_with("arith.") || r.name.starts_with("math.")
                       ? r.name.str()
                       : "math." + r.name.str();
  if (!RegisteredOperationName::lookup(op, r.b.getContext()))
    return std::nullopt;
  return addUpstream(r, op);
}

} // namespace frit::graph
