// Shape constraints by named extents.
//
// Matches operands against shape patterns, and words the mismatches.

#include "dialects/fused/Checker.h"

#include "dialects/common/Verify.h"
#include "dialects/fused/FusedOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace frit::fused;
using llvm::formatv;

constexpr StringLiteral ellipsis = "...";

static std::string toString(ArrayRef<int64_t> shape) {
  auto extents = llvm::map_range(shape, [](int64_t extent) {
    return ShapedType::isDynamic(extent) ? "?" : std::to_string(extent);
  });
  return "[" + llvm::join(extents, ", ") + "]";
}

Checker::Checker(Value lead) : leadElementType(getElementTypeOrSelf(lead)) {}

void Checker::shape(StringRef name, Value operand, Pattern pattern) {
  if (operand)
    match(name, operand.getType(), pattern);
}

void Checker::match(StringRef name, Type found, Pattern pattern) {
  auto mismatch = [&](const Twine &detail) {
    require(false,
            "'" + name + "' to be [" + llvm::join(pattern, ", ") + "]" + detail,
            formatv("{0}", found));
  };
  bool hasLeadingAxes = pattern.front() == ellipsis;
  Pattern symbols = pattern.drop_front(hasLeadingAxes);
  auto type = dyn_cast<RankedTensorType>(found);
  if (!type || type.getShape().size() < symbols.size() ||
      (!hasLeadingAxes && type.getShape().size() > symbols.size()))
    return mismatch("");

  if (hasLeadingAxes) {
    ArrayRef<int64_t> leading = type.getShape().drop_back(symbols.size());
    if (!leadingAxes)
      leadingAxes.emplace(leading);
    if (failed(verifyCompatibleShape(*leadingAxes, leading)))
      return mismatch(" with the leading axes " + toString(*leadingAxes));
    for (auto [known, extent] : llvm::zip_equal(*leadingAxes, leading))
      if (ShapedType::isStatic(extent))
        known = extent;
  }

  for (auto [symbol, extent] :
       llvm::zip_equal(symbols, type.getShape().take_back(symbols.size()))) {
    if (ShapedType::isDynamic(extent))
      continue;
    const Binding &bound =
        bindings.try_emplace(symbol, Binding{extent, name}).first->second;
    if (bound.extent != extent)
      return mismatch(formatv(" with {0} = {1} as in '{2}'", symbol,
                              bound.extent, bound.source));
  }
}

void Checker::factor(StringRef name, Value operand, Pattern pattern) {
  shape(name, operand, pattern);
  Type elementType = getElementTypeOrSelf(operand);
  require(elementType == leadElementType,
          formatv("'{0}' to have the first operand's element type {1}", name,
                  leadElementType),
          formatv("{0}", elementType));
}

void Checker::broadcasts(StringRef name, Value operand, Pattern pattern) {
  if (!operand || !violation.empty())
    return;
  SmallVector<int64_t> target = resolve(pattern);
  auto type = dyn_cast<RankedTensorType>(operand.getType());
  bool fits = type && type.getShape().size() <= target.size();
  SmallVector<int64_t> expanded = target;
  if (fits)
    for (auto [from, to] :
         llvm::zip(llvm::reverse(type.getShape()), llvm::reverse(expanded))) {
      if (from == 1 || ShapedType::isDynamic(from))
        continue;
      fits &= from == to || ShapedType::isDynamic(to);
      to = from;
    }
  require(fits, "'" + name + "' to broadcast to " + toString(target),
          formatv("{0}", operand.getType()));
  if (fits)
    match(name, type.clone(expanded), pattern);
}

void Checker::require(bool holds, const Twine &expected, const Twine &found) {
  if (!holds && violation.empty())
    violation = ("expected " + expected + ", found " + found).str();
}

SmallVector<int64_t> Checker::list(StringRef name, ArrayRef<int64_t> entries,
                                   ValueRange values, size_t count,
                                   int64_t least, int64_t fallback) {
  require(entries.empty() || entries.size() == count,
          formatv("{0} entries in '{1}'", count, name), toString(entries));
  require(llvm::count(entries, ShapedType::kDynamic) == std::ssize(values),
          formatv("a value for each ? in '{0}' {1}", name, toString(entries)),
          Twine(values.size()));
  for (int64_t entry : llvm::make_filter_range(entries, ShapedType::isStatic))
    require(least <= entry && entry <= kMaxStaticSize,
            formatv("'{0}' to be from {1} to 2^48", name, least),
            toString(entries));
  if (entries.empty() || !violation.empty())
    return SmallVector<int64_t>(count, fallback);
  return llvm::to_vector(entries);
}

SmallVector<int64_t> Checker::axes(StringRef name, ArrayRef<int64_t> given,
                                   size_t count, size_t rank) {
  auto isValid = [&](int64_t axis) {
    return 0 <= axis && axis < int64_t(rank) && llvm::count(given, axis) == 1;
  };
  require(given.empty() ||
              (given.size() == count && llvm::all_of(given, isValid)),
          formatv("'{0}' to be {1} distinct axes below {2}", name, count, rank),
          toString(given));
  return getAxesOrLast(violation.empty() ? given : ArrayRef<int64_t>(),
                       std::min(count, rank), rank);
}

std::optional<int64_t> Checker::operator[](StringRef symbol) const {
  auto it = bindings.find(symbol);
  if (it == bindings.end())
    return std::nullopt;
  return it->second.extent;
}

void Checker::bind(StringRef symbol, int64_t extent, StringRef source) {
  bindings[symbol] = {extent, source};
}

SmallVector<int64_t> Checker::resolve(Pattern pattern) const {
  SmallVector<int64_t> shape;
  for (StringRef symbol : pattern) {
    if (symbol != ellipsis)
      shape.push_back((*this)[symbol].value_or(ShapedType::kDynamic));
    else if (leadingAxes)
      shape.append(*leadingAxes);
  }
  return shape;
}

void Checker::returns(Pattern pattern, Type elementType) {
  returnsShape(resolve(pattern), elementType);
}

void Checker::returnsShape(ArrayRef<int64_t> shape, Type elementType) {
  if (violation.empty())
    resultTypes.push_back(RankedTensorType::get(
        shape, elementType ? elementType : leadElementType));
}

LogicalResult Checker::verifyElementType(OpResult result, Type inferred) const {
  Type found = getElementTypeOrSelf(result);
  bool isFloat = isa<FloatType>(inferred);
  bool isWider = found.isInteger() && found.getIntOrFloatBitWidth() >
                                          inferred.getIntOrFloatBitWidth();
  if (isFloat ? isa<FloatType>(found)
              : found == inferred || (mayWiden && isWider))
    return success();
  return result.getOwner()->emitOpError("expected result #")
         << result.getResultNumber() << " to hold "
         << (isFloat ? "floats" : formatv("{0}", inferred).str())
         << (!isFloat && mayWiden ? " or wider integers" : "") << ", found "
         << formatv("{0}", found);
}

LogicalResult Checker::verify(Operation *op) const {
  if (!violation.empty())
    return op->emitOpError(violation);

  // A misspelt `{causal}` would otherwise be kept as an annotation.
  for (NamedAttribute attribute : op->getDiscardableAttrs())
    if (!attribute.getName().strref().contains('.'))
      return op->emitOpError("has no attribute '")
             << attribute.getName().strref() << "'";

  if (op->getNumResults() != resultTypes.size())
    return op->emitOpError("expected ")
           << resultTypes.size() << " result(s), found " << op->getNumResults();
  for (auto [result, inferred] :
       llvm::zip_equal(op->getResults(), resultTypes)) {
    if (failed(verifyElementType(result, getElementTypeOrSelf(inferred))))
      return failure();
    if (failed(verifyCompatibleShape(result.getType(), inferred)))
      return op->emitOpError("expected result #")
             << result.getResultNumber() << " to be "
             << toString(cast<ShapedType>(inferred).getShape()) << ", found "
             << formatv("{0}", result.getType());
  }
  return success();
}
