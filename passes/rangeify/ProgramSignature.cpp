// The signature of the program that stands for a function.

#include "passes/rangeify/ProgramSignature.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace frit {

kernel::BufferType getBufferType(Type tensor) {
  return kernel::BufferType::get(
      kernel::getStorageType(getElementTypeOrSelf(tensor)));
}

int64_t getAlignment(const Parameter &parameter, const Target &target) {
  if (parameter.alignment)
    return parameter.alignment;
  return target.isGpu()
             ? kGpuAlignment
             : kernel::getByteSize(getElementTypeOrSelf(parameter.type));
}

kernel::ProgramOp createProgram(FunctionOpInterface function,
                                const Signature &signature,
                                const Target &target) {
  OpBuilder builder(function.getContext());
  auto spellOut = [&](ArrayRef<Parameter> parameters, ArrayAttr given) {
    SmallVector<Attribute> all;
    for (auto [position, parameter] : llvm::enumerate(parameters)) {
      NamedAttrList attributes;
      if (given)
        attributes.append(cast<DictionaryAttr>(given[position]));
      if (isa<TensorType>(parameter.type))
        attributes.set(Signature::kAlign, builder.getI64IntegerAttr(
                                              getAlignment(parameter, target)));
      all.push_back(attributes.getDictionary(function.getContext()));
    }
    return all.empty() ? ArrayAttr() : builder.getArrayAttr(all);
  };
  auto types = llvm::map_to_vector(function.getArgumentTypes(), [](Type type) {
    return isa<TensorType>(type) ? getBufferType(type) : type;
  });
  auto program = kernel::ProgramOp::create(
      builder, function.getLoc(), function.getName(),
      builder.getFunctionType(types, {}),
      function->getAttrOfType<StringAttr>(SymbolTable::getVisibilityAttrName()),
      spellOut(signature.arguments, function.getAllArgAttrs()), {},
      cast<FunctionType>(function.getFunctionType()),
      spellOut(signature.results, function.getAllResultAttrs()));
  Block &body = program.getRegion().emplaceBlock();
  for (auto [argument, type] : llvm::zip_equal(function.getArguments(), types))
    body.addArgument(type, argument.getLoc());
  return program;
}

} // namespace frit
