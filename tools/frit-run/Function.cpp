// Reads a function's signature from its source or from a module.

#include "tools/frit-run/Function.h"

#include "dialects/kernel/Signature.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace frit::tools {

static_assert(FRIT_DYNAMIC == ShapedType::kDynamic);

std::string Port::getTypeName() const {
  return isScalar ? type.str() : formatType(type, shape);
}

bool Port::accepts(ArrayRef<int64_t> actual) const {
  return succeeded(verifyCompatibleShape(shape, actual));
}

Shape Port::getStrides(ArrayRef<int64_t> actual) const {
  if (strides.empty())
    return getRowMajorStrides(actual);
  Shape chosen = strides;
  llvm::replace(chosen, ShapedType::kDynamic, int64_t(0));
  for (size_t axis = chosen.size(); axis-- > 0;)
    if (ShapedType::isDynamic(strides[axis]))
      chosen[axis] = getSpan(actual, chosen) + 1;
  return chosen;
}

static Port makePort(const Parameter &parameter) {
  auto tensor = dyn_cast<RankedTensorType>(parameter.type);
  return {parameter.name, ElementType::of(parameter.type, parameter.isUnsigned),
          !tensor, tensor ? Shape(tensor.getShape()) : Shape(),
          Shape(ArrayRef(parameter.strides))};
}

static Port makePort(const FritParameter &parameter) {
  size_t rank = std::max(parameter.rank, 0);
  return {parameter.name, getElementType(parameter.dtype), parameter.rank < 0,
          Shape(ArrayRef(parameter.shape, rank)),
          Shape(ArrayRef(parameter.strides, parameter.strides ? rank : 0))};
}

template <typename Parameters>
static std::vector<Port> makePorts(const Parameters &parameters) {
  std::vector<Port> ports;
  for (const auto &parameter : parameters)
    ports.push_back(makePort(parameter));
  return ports;
}

FailureOr<Function> Function::fromSource(func::FuncOp source) {
  FailureOr<Signature> signature = Signature::read(source);
  if (failed(signature))
    return failure();
  return Function{source.getName().str(), makePorts(signature->arguments),
                  makePorts(signature->results), source};
}

Function Function::fromModule(const FritModuleInfo &module, size_t index) {
  const FritFunctionInfo &info = module.functions[index];
  return {info.name, makePorts(ArrayRef(info.arguments, info.numArguments)),
          makePorts(ArrayRef(info.results, info.numResults)), nullptr, index};
}

std::string Function::getTypeName() const {
  auto list = [](ArrayRef<Port> ports) {
    return llvm::join(llvm::map_range(ports, std::mem_fn(&Port::getTypeName)),
                      ", ");
  };
  return "(" + list(arguments) + ") -> (" + list(results) + ")";
}

std::string listNames(ArrayRef<Port> ports) {
  if (ports.empty())
    return "none";
  return llvm::join(
      llvm::map_range(ports, [](const Port &port) { return port.name; }), ", ");
}

std::string getKey(const Function &function, const Port &port, bool several) {
  return several ? function.name + "." + port.name : port.name;
}

std::pair<StringRef, StringRef>
splitBinding(StringRef text, ArrayRef<Function> functions,
             std::vector<Port> Function::*ports) {
  for (const Function &function : functions)
    for (const Port &port : function.*ports)
      if (text.starts_with(port.name + "="))
        return {text.take_front(port.name.size()),
                text.drop_front(port.name.size() + 1)};
  return {"", text};
}

} // namespace frit::tools
