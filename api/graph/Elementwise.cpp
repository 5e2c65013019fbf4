// The graph's elementwise ops, with their broadcasting and their promotion.

#include "api/graph/Rules.h"

#include "dialects/pw/PwOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <cmath>

namespace frit::graph {

namespace {
/// The scalar op for each kind of element; null where there is none.
struct Function {
  StringRef name;
  size_t arity;
  const char *onFloats, *onSigned, *onUnsigned, *onBooleans;
};
} // namespace

/// A word that names no dialect is a comparison's predicate.
static constexpr Function kFunctions[] = {
    {"add", 2, "arith.addf", "arith.addi", "arith.addi", nullptr},
    {"sub", 2, "arith.subf", "arith.subi", "arith.subi", nullptr},
    {"mul", 2, "arith.mulf", "arith.muli", "arith.muli", nullptr},
    {"div", 2, "arith.divf", nullptr, nullptr, nullptr},
    {"floordiv", 2, nullptr, "arith.floordivsi", "arith.divui", nullptr},
    {"truncdiv", 2, nullptr, "arith.divsi", "arith.divui", nullptr},
    {"rem", 2, "arith.remf", "arith.remsi", "arith.remui", nullptr},
    {"pow", 2, "math.powf", "math.ipowi", nullptr, nullptr},
    {"maximum", 2, "arith.maximumf", "arith.maxsi", "arith.maxui", "arith.ori"},
    {"minimum", 2, "arith.minimumf", "arith.minsi", "arith.minui",
     "arith.andi"},
    {"fmax", 2, "arith.maxnumf", "arith.maxsi", "arith.maxui", "arith.ori"},
    {"fmin", 2, "arith.minnumf", "arith.minsi", "arith.minui", "arith.andi"},
    {"and", 2, nullptr, "arith.andi", "arith.andi", "arith.andi"},
    {"or", 2, nullptr, "arith.ori", "arith.ori", "arith.ori"},
    {"xor", 2, nullptr, "arith.xori", "arith.xori", "arith.xori"},
    {"not", 1, nullptr, "arith.xori", "arith.xori", "arith.xori"},
    {"shl", 2, nullptr, "arith.shli", "arith.shli", nullptr},
    {"shr", 2, nullptr, "arith.shrsi", "arith.shrui", nullptr},
    {"neg", 1, "arith.negf", "arith.muli", "arith.muli", nullptr},
    {"abs", 1, "math.absf", "math.absi", nullptr, nullptr},
    {"eq", 2, "oeq", "eq", "eq", "eq"},
    {"ne", 2, "une", "ne", "ne", "ne"},
    {"lt", 2, "olt", "slt", "ult", "ult"},
    {"le", 2, "ole", "sle", "ule", "ule"},
    {"gt", 2, "ogt", "sgt", "ugt", "ugt"},
    {"ge", 2, "oge", "sge", "uge", "uge"},
    {"where", 3, "arith.select", "arith.select", "arith.select",
     "arith.select"},
};

using ScalarFn = function_ref<Value(ImplicitLocOpBuilder &, ValueRange)>;

/// A map of `function` over the tensors among `operands`, or else a scalar.
static Value apply(Request &r, ArrayRef<Node> operands, ScalarFn function) {
  SmallVector<Value> scalars = getValues(operands);
  SmallVector<Value> inputs = r.broadcastTensors(operands);
  if (!r)
    return operands[0].value;
  if (inputs.empty()) {
    Value result = function(r.b, scalars);
    if (Operation *op = result.getDefiningOp())
      r.verify(op);
    return result;
  }
  auto body = [&](OpBuilder &builder, Location loc, ValueRange elements) {
    auto next = elements.begin();
    for (auto [x, scalar] : llvm::zip_equal(operands, scalars))
      if (x.isTensor())
        scalar = *next++;
    ImplicitLocOpBuilder inner(loc, builder);
    return SmallVector<Value>{function(inner, scalars)};
  };
  return r.create<pw::MapOp>(inputs, body).getResult(0);
}

/// Converts as C does, but for an i1, which tells whether the value is not
/// zero.
static Value convert(ImplicitLocOpBuilder &b, Value x, DType from, DType to) {
  auto through = [&](Type type) {
    return convert(b, convert(b, x, from, {type}), {type}, to);
  };
  if (from.type == to.type)
    return x;
  bool fromFloat = isa<FloatType>(from.type), toFloat = isa<FloatType>(to.type);
  if (from.type.isIndex() || to.type.isIndex())
    return from.type.isInteger(64) || to.type.isInteger(64) ||
                   (to.type.isIndex() && !fromFloat && !from.isUnsigned &&
                    !from.type.isInteger(1))
               ? arith::IndexCastOp::create(b, to.type, x)
               : through(b.getI64Type());
  if (to.type.isInteger(1)) {
    Value zero = arith::ConstantOp::create(b, b.getZeroAttr(from.type));
    if (fromFloat)
      return arith::CmpFOp::create(b, arith::CmpFPredicate::UNE, x, zero);
    return arith::CmpIOp::create(b, arith::CmpIPredicate::ne, x, zero);
  }

  unsigned fromBits = from.type.getIntOrFloatBitWidth(),
           toBits = to.type.getIntOrFloatBitWidth();
  if (fromBits == toBits && fromFloat && toFloat)
    return through(b.getF32Type());
  bool isUnsigned = from.isUnsigned || fromBits == 1, grows = toBits > fromBits;
  StringRef name = fromFloat && toFloat ? (grows ? "extf" : "truncf")
                   : fromFloat          ? (to.isUnsigned ? "fptoui" : "fptosi")
                   : toFloat            ? (isUnsigned ? "uitofp" : "sitofp")
                   : grows              ? (isUnsigned ? "extui" : "extsi")
                                        : "trunci";
  return b
      .OpBuilder::create(b.getLoc(), b.getStringAttr("arith." + name), x,
                         to.type)
      ->getResult(0);
}

Node Request::cast(Node x, DType dtype) {
  if (x.getDType().type == dtype.type)
    return {x.value, dtype.isUnsigned};
  auto function = [&](ImplicitLocOpBuilder &inner, ValueRange scalars) {
    return convert(inner, scalars[0], x.getDType(), dtype);
  };
  return {apply(*this, x, function), dtype.isUnsigned};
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

static Value createScalarOp(ImplicitLocOpBuilder &b, StringRef name,
                            ValueRange x, Type type) {
  if (name.contains('.'))
    return b.OpBuilder::create(b.getLoc(), b.getStringAttr(name), x, type)
        ->getResult(0);
  if (isa<FloatType>(x[0].getType()))
    return arith::CmpFOp::create(b, *arith::symbolizeCmpFPredicate(name), x[0],
                                 x[1]);
  return arith::CmpIOp::create(b, *arith::symbolizeCmpIPredicate(name), x[0],
                               x[1]);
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
  const char *op = isa<FloatType>(dtype.type) ? function.onFloats
                   : dtype.type.isInteger(1)  ? function.onBooleans
                   : dtype.isUnsigned         ? function.onUnsigned
                                              : function.onSigned;
  if (!op)
    r.refuse() << "is not defined for " << dtype.getName();
  if (!r)
    return {};
  // On integers, `not` and `neg` are a binary op with -1.
  if (function.name == "not" ||
      (function.name == "neg" && !isa<FloatType>(dtype.type)))
    operands.push_back(
        {arith::ConstantOp::create(r.b, r.b.getIntegerAttr(dtype.type, -1))});
  Value result = apply(r, operands, [&](ImplicitLocOpBuilder &b, ValueRange x) {
    return createScalarOp(b, op, x, dtype.type);
  });
  return {
      {result, dtype.isUnsigned && getElementTypeOrSelf(result) == dtype.type}};
}

static StringRef readPredicate(Request &r, StringRef op, ArrayRef<Node> x) {
  StringRef name = r.string("predicate");
  DType dtype = x[0].getDType();
  bool isKnown =
      isa<FloatType>(dtype.type)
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
  if (!r)
    return {};
  return {{apply(r, operands,
                 [&](ImplicitLocOpBuilder &b, ValueRange x) {
                   return createScalarOp(b, op, x, dtype.type);
                 }),
           dtype.isUnsigned}};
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
  auto check = [&](ImplicitLocOpBuilder &b, ValueRange scalars) -> Value {
    return pw::CheckOp::create(b, scalars[0].getType(), scalars[0], scalars[1],
                               message, isIndex);
  };
  return {x.with(apply(r, {x, holds}, check))};
}

std::optional<Nodes> addElementwise(Request &r) {
  for (const Function &function : kFunctions)
    if (function.name == r.name)
      return addFunction(r, function);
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
