// Appends a function's derivative to its body, in forward or in reverse mode.

#include "dialects/common/Verify.h"
#include "dialects/view/ViewOps.h"
#include "passes/autodiff/Subject.h"
#include "passes/support/Tidy.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace frit::autodiff {

//===----------------------------------------------------------------------===//
// Forward mode
//===----------------------------------------------------------------------===//

LogicalResult pushForward(Subject &subject, SizeAnalysis &sizes) {
  Block &body = subject.function.front();
  Side arguments = subject.getArguments(), results = subject.getResults();
  SmallVector<Operation *> ops = getOps(body);
  Primal primal(body, subject.chosen, sizes);
  Expansion e(subject.function.getLoc(), body.getTerminator());
  Derivatives d(e, Derivatives::Forward, primal);
  for (Value argument : subject.chosen)
    d.add(argument, addArgumentLike(e, argument, arguments,
                                    "tangent_" + subject.getName(argument)));
  if (failed(d.sweep(ops)))
    return failure();
  for (auto [k, parameter] : llvm::enumerate(subject.signature.results))
    if (Value result = results.values[k]; isFloat(result))
      results.add(d.getOrZero(result), "tangent_" + parameter.name);
  finish(subject.function, arguments, results);
  return resolveSizes(subject.function);
}

//===----------------------------------------------------------------------===//
// Reverse mode
//===----------------------------------------------------------------------===//

namespace {
/// Until the end, the body holds both passes, and each ends in a `return`.
class Pullback {
public:
  Pullback(Subject &subject, const VjpPassOptions &options)
      : subject(subject), options(options), function(subject.function),
        body(function.front()), e(function.getLoc(), function.getContext()) {}

  LogicalResult run(SizeAnalysis &sizes);

private:
  LogicalResult appendBackward();
  SmallVector<Operation *> getForwardOps();
  SmallVector<Operation *> getBackwardOps();
  Values getValuesNeeded();
  Values copyBackward(IRMapping &available);
  LogicalResult join(ArrayRef<Value> saved);
  LogicalResult split(ArrayRef<Value> saved);
  void addGradients(Side &side, ValueRange gradients);

  Subject &subject;
  const VjpPassOptions &options;
  func::FuncOp function;
  Block &body;
  Expansion e;
  Operation *forwardEnd = nullptr;
  Side arguments, results;
};
} // namespace

SmallVector<Operation *> Pullback::getForwardOps() {
  return llvm::to_vector(llvm::make_pointer_range(
      llvm::make_range(body.begin(), forwardEnd->getIterator())));
}

SmallVector<Operation *> Pullback::getBackwardOps() {
  return llvm::to_vector(llvm::make_pointer_range(llvm::make_range(
      std::next(forwardEnd->getIterator()), std::prev(body.end()))));
}

Values Pullback::getValuesNeeded() {
  Values needed(body.back().getOperands());
  for (Operation *op : getBackwardOps())
    needed.append(getValuesRead(op));
  return needed;
}

LogicalResult Pullback::appendBackward() {
  std::unique_ptr<SizeAnalysis> sizes = SizeAnalysis::run(function);
  if (!sizes)
    return failure();
  forwardEnd = body.getTerminator();
  arguments = subject.getArguments();
  results = subject.getResults();
  Primal primal(body, subject.chosen, *sizes);
  Derivatives d(e, Derivatives::Reverse, primal);
  e.setInsertionPointToEnd(&body);
  for (auto [result, parameter] :
       llvm::zip_equal(results.values, subject.signature.results))
    if (isFloat(result))
      d.add(result,
            addArgumentLike(e, result, arguments, "grad_" + parameter.name));
  if (failed(d.sweep(getForwardOps())))
    return failure();
  Values gradients;
  for (Value argument : subject.chosen)
    gradients.push_back(d.getOrZero(argument));
  func::ReturnOp::create(e, gradients);

  // The analyses read the signature.
  function.setType(e.getFunctionType(body.getArgumentTypes(),
                                     ValueRange(gradients).getTypes()));
  function.setAllArgAttrs(arguments.attributes);
  function.removeResAttrsAttr();
  if (options.gradientsOnly) {
    forwardEnd->setOperands({});
    results = {};
  }
  if (!(sizes = SizeAnalysis::run(function)))
    return failure();
  joinSlices(getBackwardOps(), *sizes);
  return resolveSizes(function);
}

/// Copies the backward pass to the builder's place, after the forward ops that
/// give it what is not `available`. Returns the gradients.
Values Pullback::copyBackward(IRMapping &available) {
  DenseSet<Value> missing;
  auto require = [&](ArrayRef<Value> values) {
    for (Value value : values)
      if (!available.contains(value))
        missing.insert(value);
  };
  require(getValuesNeeded());
  SmallVector<Operation *> forward = getForwardOps(), ops;
  for (Operation *op : llvm::reverse(forward)) {
    if (llvm::any_of(op->getResults(),
                     [&](Value result) { return missing.contains(result); })) {
      require(getValuesRead(op));
      ops.push_back(op);
    }
  }
  std::reverse(ops.begin(), ops.end());
  ops.append(getBackwardOps());
  for (Operation *op : ops)
    e.clone(*op, available);
  return llvm::map_to_vector(body.back().getOperands(), [&](Value gradient) {
    return available.lookup(gradient);
  });
}

void Pullback::addGradients(Side &side, ValueRange gradients) {
  for (auto [argument, gradient] : llvm::zip_equal(subject.chosen, gradients))
    side.add(gradient, "grad_" + subject.getName(argument));
}

LogicalResult Pullback::join(ArrayRef<Value> saved) {
  results.values = forwardEnd->getOperands();
  IRMapping available;
  available.map(body.getArguments(), body.getArguments());
  available.map(results.values, results.values);
  available.map(saved, saved);
  e.setInsertionPoint(&body.back());
  addGradients(results, copyBackward(available));
  forwardEnd->erase();
  finish(function, arguments, results);
  eraseDeadCode(body);
  return success();
}

LogicalResult Pullback::split(ArrayRef<Value> saved) {
  for (Value value : saved)
    if (!isa<RankedTensorType>(value.getType()))
      return emitError(value.getLoc())
             << "the backward function needs this value, which cannot be "
                "recomputed or saved: expected a tensor, found "
             << value.getType();
  std::string name = function.getName().str();
  for (const char *suffix : {"_forward", "_backward"})
    if (Operation *other =
            SymbolTable::lookupSymbolIn(function->getParentOp(), name + suffix))
      return emitError(other->getLoc())
             << "cannot split @" << name << ": this has the name @" << name
             << suffix;

  // The backward function learns how the sizes of what it is handed follow from
  // those of the arguments. The builder would fold these expands away.
  forwardEnd->insertOperands(forwardEnd->getNumOperands(), saved);
  e.setInsertionPointAfter(forwardEnd);
  SmallVector<std::pair<Value, Value>> pins;
  for (Value value : forwardEnd->getOperands())
    if (!isa<BlockArgument>(value) && !getTensorType(value).hasStaticShape())
      pins.emplace_back(value, view::ExpandOp::create(
                                   e, value, getMixed(e, e(value).getShape())));
  Operation *lastPin = e.getInsertionPoint()->getPrevNode();
  for (auto [value, pinned] : pins)
    value.replaceUsesWithIf(pinned, [&](OpOperand &use) {
      return lastPin->isBeforeInBlock(
          body.findAncestorOpInBlock(*use.getOwner()));
    });
  if (failed(resolveSizes(function)))
    return failure();

  size_t originals = subject.signature.arguments.size();
  results.values = forwardEnd->getOperands().drop_back(saved.size());
  for (auto [k, value] :
       llvm::enumerate(forwardEnd->getOperands().take_back(saved.size())))
    results.add(value, "saved" + std::to_string(k));
  arguments.forgetDonations();

  e.setInsertionPointAfter(function);
  auto backward =
      func::FuncOp::create(e, name + "_backward", e.getFunctionType({}, {}));
  backward.setVisibility(function.getVisibility());
  e.setInsertionPointToEnd(backward.addEntryBlock());
  IRMapping available;
  Side handed, gradients;
  auto hand = [&](const Side &side, size_t first, size_t last) {
    for (size_t k : llvm::seq(first, last)) {
      Value value = side.values[k];
      DictionaryAttr attributes = side.attributes[k];
      Value argument =
          e.getBlock()->addArgument(value.getType(), value.getLoc());
      handed.add(argument, attributes.getAs<StringAttr>(Signature::kName).str(),
                 attributes);
      if (!available.contains(value))
        available.map(value, argument);
    }
  };
  hand(arguments, 0, originals);
  hand(results, 0, results.values.size());
  hand(arguments, originals, arguments.values.size());
  addGradients(gradients, copyBackward(available));
  finish(backward, handed, gradients);

  while (&body.back() != forwardEnd)
    body.back().erase();
  eraseDeadCode(body);
  results.values = forwardEnd->getOperands();
  body.eraseArguments(originals, body.getNumArguments() - originals);
  arguments.attributes.truncate(originals);
  function.setName(name + "_forward");
  finish(function, arguments, results);
  return success();
}

LogicalResult Pullback::run(SizeAnalysis &before) {
  recordStates(body, subject.chosen, before, options.checkpointSteps);
  if (failed(appendBackward()))
    return failure();
  std::unique_ptr<SizeAnalysis> sizes = SizeAnalysis::run(function);
  if (!sizes)
    return failure();
  Values saved =
      chooseSaved(getForwardOps(), getValuesNeeded(), forwardEnd->getOperands(),
                  /*keepFactors=*/!options.split, *sizes);
  return options.split ? split(saved) : join(saved);
}

LogicalResult pullBack(Subject &subject, SizeAnalysis &sizes,
                       const VjpPassOptions &options) {
  return Pullback(subject, options).run(sizes);
}

} // namespace frit::autodiff
