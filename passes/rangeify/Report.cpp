// Describes a kernel for people.

#include "passes/rangeify/Report.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace frit {

/// `file:line:column`, or a frontend's label under the name of a fused op, or
/// else empty.
static std::string describePlace(Location loc) {
  if (auto place = loc->findInstanceOf<FileLineColLoc>())
    return llvm::formatv("{0}:{1}:{2}", place.getFilename().getValue(),
                         place.getLine(), place.getColumn());
  auto named = dyn_cast<NameLoc>(loc);
  auto label = named ? dyn_cast<NameLoc>(named.getChildLoc()) : nullptr;
  return label ? label.getName().str() : "";
}

std::string describeSource(Location loc, StringRef opName) {
  auto named = dyn_cast<NameLoc>(loc);
  std::string place = describePlace(loc);
  return (named ? named.getName().str() : opName.str()) +
         (place.empty() ? "" : " at " + place);
}

namespace {
/// Prints `t0 = exp(x[i]); y[i] = (t0 * t0)`: a value used twice gets a name.
class FormulaPrinter {
public:
  FormulaPrinter(const Formula &formula, SizeAnalysis &sizes,
                 function_ref<std::string(Value)> getName)
      : formula(formula), sizes(sizes), getName(getName) {}

  std::string print();

private:
  std::string print(IndexExpr expr);
  std::string print(const Node *node);
  std::string printScalar(const Node *node, ArrayRef<std::string> operands);

  const Formula &formula;
  SizeAnalysis &sizes;
  function_ref<std::string(Value)> getName;
  DenseMap<const Node *, std::string> texts;
  DenseMap<IndexExpr, std::string> rangeNames;
};
} // namespace

std::string FormulaPrinter::print(IndexExpr expr) {
  return expr.str([&](IndexExpr variable) {
    if (variable.getRanges().empty())
      return sizes.describe(variable);
    if (const Node *clamp = formula.getClamp(variable))
      return texts.lookup(clamp);
    size_t count = rangeNames.size();
    std::string name = count < 5 ? std::string(1, char('i' + count))
                                 : "i" + std::to_string(count);
    return rangeNames.try_emplace(variable, name).first->second;
  });
}

std::string FormulaPrinter::printScalar(const Node *node,
                                        ArrayRef<std::string> operands) {
  if (auto value = node->attributes.getAs<FloatAttr>("value")) {
    SmallString<16> digits;
    value.getValue().toString(digits, /*FormatPrecision=*/6);
    return digits.str().str();
  }
  if (auto value = node->attributes.getAs<IntegerAttr>("value"))
    return llvm::toString(value.getValue(), 10, !node->type.isInteger(1));
  StringRef name = node->name->stripDialect();
  StringRef sign = StringSwitch<StringRef>(name)
                       .Cases({"addf", "addi"}, " + ")
                       .Cases({"subf", "subi"}, " - ")
                       .Cases({"mulf", "muli"}, " * ")
                       .Case("divf", " / ")
                       .Default("");
  if (!sign.empty())
    return "(" + llvm::join(operands, sign) + ")";
  std::string function = name.str();
  if (node->name->hasInterface<CastOpInterface>()) {
    function.clear();
    llvm::raw_string_ostream(function) << node->type;
  } else if (auto test = node->attributes.getAs<IntegerAttr>("predicate")) {
    function = node->is<arith::CmpFOp>()
                   ? stringifyEnum(arith::CmpFPredicate(test.getInt()))
                   : stringifyEnum(arith::CmpIPredicate(test.getInt()));
  }
  return function + "(" + llvm::join(operands, ", ") + ")";
}

std::string FormulaPrinter::print(const Node *node) {
  auto operands = llvm::map_to_vector(node->operands, [&](const Node *operand) {
    return texts.lookup(operand);
  });
  auto exprs = llvm::map_to_vector(node->exprs,
                                   [&](IndexExpr expr) { return print(expr); });
  switch (node->kind) {
  case Node::Scalar:
    return printScalar(node, operands);
  case Node::Argument:
    return getName(node->source);
  case Node::Index:
    return "(" + exprs[0] + ")";
  case Node::Mask:
    return llvm::join(exprs, " >= 0 and ") + " >= 0";
  case Node::Load:
    return getName(node->source) + "[" + exprs[0] + "]";
  case Node::State:
    return "state" + std::to_string(node->number) + "[" + exprs[0] + "]";
  case Node::Line:
    return "[" + operands[0] + " for " + exprs[0] + "]";
  case Node::Element:
    return operands[0] + "[" + exprs[0] + "]";
  case Node::Clamp:
    return "clamp(" + operands[0] + ")";
  default:
    return stringifyCombiner(node->combiner).str() + "(" +
           llvm::join(operands, " * ") + " for " + llvm::join(exprs, ", ") +
           ")";
  }
}

std::string FormulaPrinter::print() {
  constexpr size_t kMaxInline = 100, kMaxLength = 2000;
  for (IndexExpr row : formula.rows)
    print(row);
  std::vector<const Node *> nodes = formula.getNodes();
  DenseMap<const Node *, int> uses;
  for (const Node *node : nodes)
    for (const Node *operand : node->operands)
      ++uses[operand];
  for (const Store &store : formula.stores)
    ++uses[store.value];
  for (const Carry &carry : formula.carries)
    ++uses[carry.next];

  SmallVector<std::string> statements;
  for (const Node *node : nodes) {
    std::string text = print(node);
    if (!node->operands.empty() &&
        (uses[node] > 1 || text.size() > kMaxInline)) {
      std::string name = "t" + std::to_string(statements.size());
      statements.push_back(name + " = " + std::exchange(text, name));
    }
    texts[node] = std::move(text);
  }
  for (const Store &store : formula.stores)
    statements.push_back(
        getName(store.target) + "[" + print(store.address) +
        (store.combiner ? "] " + stringifyCombiner(*store.combiner).str() + "= "
         : store.isTotal ? "] = total of "
                         : "] = ") +
        texts.lookup(store.value));
  for (const Carry &carry : formula.carries)
    statements.push_back(texts.lookup(carry.state) + " <- " +
                         texts.lookup(carry.next));
  std::string text;
  for (const std::string &statement : statements) {
    if (text.size() > kMaxLength)
      return text + "; ...";
    text += (text.empty() ? "" : "; ") + statement;
  }
  return text;
}

IndexExpr countBytes(const Formula &formula, SizeAnalysis &sizes,
                     bool isBrief) {
  IndexAlgebra &algebra = sizes.getAlgebra();
  llvm::SmallMapVector<Value, IndexExpr, 8> reached;
  auto reach = [&](Value tensor, IndexExpr elements) {
    IndexExpr &sum = reached[tensor], all = sizes.countElements(tensor);
    sum = sum ? sum + elements : elements;
    if (!(all - sum).isNonNegative())
      sum = isBrief ? all : min(sum, all);
  };
  for (const Node *node : formula.getNodes())
    if (node->kind == Node::Load)
      reach(node->source, algebra.countPoints(node->ranges));
  for (const Store &store : formula.stores) {
    IndexExpr points =
        algebra.countPoints(formula.rows) * algebra.countPoints(store.ranges);
    // Only steps can come to one element twice.
    if (formula.time)
      reach(store.target, points * getExtent(formula.time));
    else
      reached[store.target] =
          store.isTotal ? algebra.countPoints(store.ranges) : points;
  }
  IndexExpr bytes = algebra.getConstant(0);
  for (auto [tensor, elements] : reached)
    bytes =
        bytes + elements * kernel::getByteSize(getElementTypeOrSelf(tensor));
  return bytes;
}

void collectSources(kernel::RegionOp region, SetVector<Attribute> &sources) {
  for (Operation &op : region.getBody()->without_terminator())
    sources.insert(StringAttr::get(
        op.getContext(),
        describeSource(op.getLoc(), op.getName().getStringRef())));
}

kernel::ReportAttr makeReport(kernel::RegionOp region, const Formula &formula,
                              SizeAnalysis &sizes,
                              function_ref<std::string(Value)> getName) {
  Builder builder(region);
  return kernel::ReportAttr::get(
      builder.getContext(), builder.getArrayAttr({}),
      builder.getStringAttr(FormulaPrinter(formula, sizes, getName).print()),
      builder.getStringAttr(
          sizes.describe(countBytes(formula, sizes, /*isBrief=*/true))),
      builder.getStringAttr(region.getBoundary().value_or("")), {}, {});
}

} // namespace frit
