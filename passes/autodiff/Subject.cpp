// Builds the signature of a derivative.

#include "passes/autodiff/Subject.h"

using namespace mlir;

namespace frit::autodiff {

void Side::add(Value value, std::string name, DictionaryAttr given) {
  while (!taken.insert(name).second)
    name += "_";
  NamedAttrList list(given);
  list.set(Signature::kName, StringAttr::get(value.getContext(), name));
  values.push_back(value);
  attributes.push_back(list.getDictionary(value.getContext()));
}

void Side::forgetDonations() {
  for (DictionaryAttr &each : attributes) {
    NamedAttrList list(each);
    list.erase(Signature::kDonated);
    each = list.getDictionary(each.getContext());
  }
}

Side Subject::getArguments() {
  Side side;
  for (auto [k, parameter] : llvm::enumerate(signature.arguments))
    side.add(function.getArgument(k), parameter.name,
             function.getArgAttrDict(k));
  return side;
}

Side Subject::getResults() {
  Side side;
  for (auto [k, parameter] : llvm::enumerate(signature.results))
    side.add(function.front().getTerminator()->getOperand(k), parameter.name,
             function.getResultAttrDict(k));
  return side;
}

const std::string &Subject::getName(Value argument) const {
  return signature.arguments[cast<BlockArgument>(argument).getArgNumber()].name;
}

void finish(func::FuncOp function, const Side &arguments, const Side &results) {
  Block &body = function.front();
  if (body.mightHaveTerminator())
    body.back().erase();
  auto b = ImplicitLocOpBuilder::atBlockEnd(function.getLoc(), &body);
  func::ReturnOp::create(b, results.values);
  function.setFunctionType(b.getFunctionType(
      body.getArgumentTypes(), ValueRange(results.values).getTypes()));
  function.setAllArgAttrs(arguments.attributes);
  function.setAllResultAttrs(results.attributes);
}

Value addArgumentLike(Expansion &e, Value like, Side &arguments,
                      std::string name) {
  Value argument = e.getBlock()->addArgument(like.getType(), like.getLoc());
  arguments.add(argument, std::move(name));
  if (!isa<TensorType>(like.getType()))
    return argument;
  return e(argument).expand(e(like).getShape());
}

} // namespace frit::autodiff
