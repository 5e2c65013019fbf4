// The passes `--vjp` and `--jvp`: they choose functions and arguments, append
// the derivative to each body, and give it its signature.

#include "passes/autodiff/Passes.h"

#include "dialects/fused/FusedOps.h"
#include "passes/analysis/SizeAnalysis.h"
#include "passes/autodiff/Rules.h"
#include "passes/support/Tidy.h"
#include "passes/unfuse/Passes.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace frit {
#define GEN_PASS_DEF_JVPPASS
#define GEN_PASS_DEF_VJPPASS
#include "passes/autodiff/Passes.h.inc"

void registerDerivativeRules(DialectRegistry &registry) {
  registerUnfuseRules(registry);
  autodiff::registerMapRules(registry);
  autodiff::registerViewRules(registry);
  autodiff::registerAxisRules(registry);
  autodiff::registerScanRules(registry);
}
} // namespace frit

namespace frit::autodiff {

//===----------------------------------------------------------------------===//
// Signatures
//===----------------------------------------------------------------------===//

namespace {
/// The arguments or the results of a function in the making.
struct Side {
  /// Adds the name, made unique.
  void add(Value value, std::string name, DictionaryAttr given = {}) {
    while (!taken.insert(name).second)
      name += "_";
    NamedAttrList list(given);
    list.set(Signature::kName, StringAttr::get(value.getContext(), name));
    values.push_back(value);
    attributes.push_back(list.getDictionary(value.getContext()));
  }

  /// The caller needs the arguments again.
  void forgetDonations() {
    for (DictionaryAttr &each : attributes) {
      NamedAttrList list(each);
      list.erase(Signature::kDonated);
      each = list.getDictionary(each.getContext());
    }
  }

  Values values;
  SmallVector<DictionaryAttr> attributes;
  llvm::StringSet<> taken;
};

/// A function of primitives, and the arguments to differentiate it in.
struct Subject {
  Side getArguments();
  Side getResults();
  const std::string &getName(Value argument) const {
    return signature.arguments[cast<BlockArgument>(argument).getArgNumber()]
        .name;
  }

  func::FuncOp function;
  Signature signature;
  Values chosen;
};
} // namespace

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

/// Ends the body of `function`, whose block has the `arguments`.
static void finish(func::FuncOp function, const Side &arguments,
                   const Side &results) {
  Block &body = function.front();
  if (body.mightHaveTerminator())
    body.back().erase();
  auto b = Writer::atBlockEnd(function.getLoc(), &body);
  func::ReturnOp::create(b, results.values);
  function.setFunctionType(b.getFunctionType(
      body.getArgumentTypes(), ValueRange(results.values).getTypes()));
  function.setAllArgAttrs(arguments.attributes);
  function.setAllResultAttrs(results.attributes);
}

/// Appends an argument to the block. Returns it, checked to have the sizes of
/// `like`.
static Value addArgumentLike(Writer &b, Value like, Side &arguments,
                             std::string name) {
  Value argument = b.getBlock()->addArgument(like.getType(), like.getLoc());
  arguments.add(argument, std::move(name));
  return isa<TensorType>(like.getType()) ? pin(b, argument, getSizes(b, like))
                                         : argument;
}

//===----------------------------------------------------------------------===//
// Choices
//===----------------------------------------------------------------------===//

static FailureOr<SmallVector<func::FuncOp>>
chooseFunctions(ModuleOp module, ArrayRef<std::string> names) {
  SetVector<func::FuncOp> chosen;
  for (auto function : module.getOps<func::FuncOp>())
    if (names.empty() && function.isPublic() && !function.isExternal())
      chosen.insert(function);
  for (const std::string &name : names) {
    auto function = module.lookupSymbol<func::FuncOp>(name);
    if (!function || function.isExternal())
      return emitError(module.getLoc())
             << "there is no function '" << name << "' to differentiate";
    chosen.insert(function);
  }
  if (chosen.empty())
    return emitError(module.getLoc(),
                     "there is no public function to differentiate");
  for (func::FuncOp function : chosen)
    if (!SymbolTable::symbolKnownUseEmpty(function, module))
      return emitError(function.getLoc())
             << "@" << function.getName()
             << " is in use, so its derivative cannot replace it";
  return SmallVector<func::FuncOp>(chosen.getArrayRef());
}

static LogicalResult chooseArguments(Subject &subject,
                                     ArrayRef<std::string> names) {
  func::FuncOp function = subject.function;
  ArrayRef<Parameter> parameters = subject.signature.arguments;
  auto error = [&] {
    return emitError(function.getLoc())
           << "cannot differentiate @" << function.getName() << ": ";
  };
  if (names.empty())
    llvm::copy_if(function.getArguments(), std::back_inserter(subject.chosen),
                  isFloat);
  for (StringRef name : names) {
    size_t position =
        llvm::find_if(parameters, [&](auto &p) { return p.name == name; }) -
        parameters.begin();
    if (position == parameters.size() &&
        (name.getAsInteger(10, position) || position >= parameters.size()))
      return error() << "expected the name or the position of one of its "
                     << parameters.size() << " arguments, found '" << name
                     << "'";
    BlockArgument argument = function.getArgument(position);
    if (!isFloat(argument))
      return error() << "expected floats in argument '" << name << "', found "
                     << argument.getType();
    if (llvm::is_contained(subject.chosen, argument))
      return error() << "argument '" << name << "' is chosen twice";
    subject.chosen.push_back(argument);
  }
  if (subject.chosen.empty())
    return error() << "it has no float argument";
  if (llvm::none_of(function.getResultTypes(), [](Type type) {
        return isa<FloatType>(getElementTypeOrSelf(type));
      }))
    return error() << "it has no float result";
  return success();
}

/// Expands the unfusable ops that have no derivative rules of their own.
static OpPassManager buildUnfuse(MLIRContext *context) {
  UnfusePassOptions options;
  for (RegisteredOperationName name : context->getRegisteredOperations())
    if (name.hasInterface<fused::UnfusableOpInterface>() &&
        !name.hasInterface<DifferentiableOpInterface>())
      options.ops.push_back(name.getStringRef().str());
  OpPassManager passes(func::FuncOp::getOperationName());
  passes.addPass(createUnfusePass(options));
  return passes;
}

static LogicalResult forEachSubject(
    ModuleOp module, ArrayRef<std::string> names, ArrayRef<std::string> wrt,
    function_ref<LogicalResult(OpPassManager &, Operation *)> runPipeline,
    function_ref<LogicalResult(Subject &, SizeAnalysis &)> differentiate) {
  auto functions = chooseFunctions(module, names);
  if (failed(functions))
    return failure();
  OpPassManager unfuse = buildUnfuse(module.getContext());
  for (func::FuncOp function : *functions) {
    std::unique_ptr<SizeAnalysis> sizes =
        succeeded(runPipeline(unfuse, function)) ? SizeAnalysis::run(function)
                                                 : nullptr;
    if (!sizes)
      return failure();
    Subject subject = {function, sizes->getSignature(), {}};
    if (failed(chooseArguments(subject, wrt)) ||
        failed(differentiate(subject, *sizes)))
      return failure();
  }
  return success();
}

//===----------------------------------------------------------------------===//
// Forward mode
//===----------------------------------------------------------------------===//

static LogicalResult pushForward(Subject &subject, SizeAnalysis &sizes) {
  Block &body = subject.function.front();
  Side arguments = subject.getArguments(), results = subject.getResults();
  SmallVector<Operation *> ops = getOps(body);
  Primal primal(body, subject.chosen, sizes);
  Writer b(subject.function.getLoc(), body.getTerminator());
  Derivatives d(b, Derivatives::Forward, primal);
  for (Value argument : subject.chosen)
    d.add(argument, addArgumentLike(b, argument, arguments,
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
        body(function.front()), b(function.getLoc(), function.getContext()) {}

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
  Writer b;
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
  Derivatives d(b, Derivatives::Reverse, primal);
  b.setInsertionPointToEnd(&body);
  for (auto [result, parameter] :
       llvm::zip_equal(results.values, subject.signature.results))
    if (isFloat(result))
      d.add(result,
            addArgumentLike(b, result, arguments, "grad_" + parameter.name));
  if (failed(d.sweep(getForwardOps())))
    return failure();
  Values gradients;
  for (Value argument : subject.chosen)
    gradients.push_back(d.getOrZero(argument));
  func::ReturnOp::create(b, gradients);

  // The analyses read the signature.
  function.setType(b.getFunctionType(body.getArgumentTypes(),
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
    b.clone(*op, available);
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
  b.setInsertionPoint(&body.back());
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
  // those of the arguments.
  forwardEnd->insertOperands(forwardEnd->getNumOperands(), saved);
  b.setInsertionPointAfter(forwardEnd);
  SmallVector<std::pair<Value, Value>> pins;
  for (Value value : forwardEnd->getOperands())
    if (!isa<BlockArgument>(value))
      pins.emplace_back(value, pin(b, value, getSizes(b, value)));
  Operation *lastPin = b.getInsertionPoint()->getPrevNode();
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

  b.setInsertionPointAfter(function);
  auto backward =
      func::FuncOp::create(b, name + "_backward", b.getFunctionType({}, {}));
  backward.setVisibility(function.getVisibility());
  b.setInsertionPointToEnd(backward.addEntryBlock());
  IRMapping available;
  Side handed, gradients;
  auto hand = [&](const Side &side, size_t first, size_t last) {
    for (size_t k : llvm::seq(first, last)) {
      Value value = side.values[k];
      DictionaryAttr attributes = side.attributes[k];
      Value argument =
          b.getBlock()->addArgument(value.getType(), value.getLoc());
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

} // namespace frit::autodiff

namespace frit {
namespace {
using autodiff::Subject;

struct VjpPass : impl::VjpPassBase<VjpPass> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    registerDerivativeRules(registry);
  }

  LogicalResult initialize(MLIRContext *context) override {
    Location nowhere = UnknownLoc::get(context);
    if (split && gradientsOnly)
      return emitError(nowhere,
                       "'split' and 'gradients-only' exclude each other");
    if (checkpointSteps < 0 || checkpointSteps > INT32_MAX)
      return emitError(nowhere,
                       "expected 'checkpoint-steps' from 0 to 2^31 - 1, found ")
             << checkpointSteps.getValue();
    return success();
  }

  void runOnOperation() override {
    VjpPassOptions options = {.split = split,
                              .gradientsOnly = gradientsOnly,
                              .checkpointSteps = checkpointSteps};
    if (failed(autodiff::forEachSubject(
            getOperation(), functions, wrt,
            [&](auto &passes, Operation *op) {
              return runPipeline(passes, op);
            },
            [&](Subject &subject, SizeAnalysis &sizes) {
              return autodiff::Pullback(subject, options).run(sizes);
            })))
      signalPassFailure();
  }
};

struct JvpPass : impl::JvpPassBase<JvpPass> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    registerDerivativeRules(registry);
  }

  void runOnOperation() override {
    if (failed(autodiff::forEachSubject(
            getOperation(), functions, wrt,
            [&](auto &passes, Operation *op) {
              return runPipeline(passes, op);
            },
            autodiff::pushForward)))
      signalPassFailure();
  }
};
} // namespace
} // namespace frit
