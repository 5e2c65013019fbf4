// The derivative of a part of a graph.
//
// The part is recorded as a body. That becomes a function of its own, which
// `--vjp` or `--jvp` differentiates, and whose ops are then copied back.

#include "api/graph/Rules.h"
#include "dialects/common/Verify.h"
#include "passes/autodiff/Passes.h"

#include "mlir/Pass/PassManager.h"

namespace frit::graph {

/// Adds to `module` the function that computes `results` as `block` does. Its
/// arguments are those of the block, and then the values that the block reads
/// from outside, which are appended to `operands`.
static func::FuncOp outline(ModuleOp module, Block &block, ValueRange results,
                            SmallVectorImpl<Value> &operands) {
  SetVector<Value> captured;
  auto capture = [&](ValueRange values) {
    for (Value value : values)
      if (!block.getParent()->isAncestor(value.getParentRegion()))
        captured.insert(value);
  };
  block.walk([&](Operation *op) { capture(op->getOperands()); });
  capture(results);

  auto b = ImplicitLocOpBuilder::atBlockEnd(module.getLoc(), module.getBody());
  auto function = func::FuncOp::create(
      b, "body", b.getFunctionType(block.getArgumentTypes(), {}));
  Block *entry = function.addEntryBlock();
  SmallVector<Value> arguments(entry->getArguments());
  b.setInsertionPointToEnd(entry);
  IRMapping clones;
  for (Value value : captured) {
    if (auto constant = value.getDefiningOp<arith::ConstantOp>()) {
      b.clone(*constant, clones);
    } else {
      clones.map(value, entry->addArgument(value.getType(), b.getLoc()));
      operands.push_back(value);
    }
  }
  func::ReturnOp::create(b, cloneBody(b, block, arguments, results, clones));
  function.setType(
      b.getFunctionType(entry->getArgumentTypes(), results.getTypes()));
  return function;
}

/// `seed` as a value of `type`, from which its own may differ only in which
/// extents are static.
static Value conform(Request &r, Node seed, Type type) {
  Type found = seed.value.getType();
  if (found == type)
    return seed.value;
  if (getElementTypeOrSelf(found) != getElementTypeOrSelf(type) ||
      failed(verifyCompatibleShape(found, type))) {
    r.refuse() << "expected a seed of type " << type << ", found " << found;
    return seed.value;
  }
  return r.read(seed).get(type);
}

namespace {
struct Derivative {
  bool isReverse;
  Nodes primals;
  /// The cotangents of the float results, or the tangents of the primals.
  Nodes seeds;
};
} // namespace

static LogicalResult differentiate(ModuleOp module,
                                   const Derivative &derivative) {
  SmallVector<std::string> wrt;
  for (size_t position : llvm::seq(derivative.primals.size()))
    wrt.push_back(std::to_string(position));
  auto passes = PassManager::on<ModuleOp>(module.getContext());
  // The graph may yet fix a head size, and its hints are not known here.
  passes.addPass(derivative.isReverse ? createVjpPass({.wrt = wrt,
                                                       .gradientsOnly = true,
                                                       .boundHeads = false})
                                      : createJvpPass({.wrt = wrt}));
  return passes.run(module);
}

static Nodes closeDerivative(Request &r, Block &block, const Nodes &yielded,
                             const Derivative &derivative) {
  OwningOpRef<ModuleOp> module = ModuleOp::create(r.b.getLoc());
  SmallVector<Value> operands = getValues(derivative.primals);
  func::FuncOp function = outline(*module, block, getValues(yielded), operands);
  r.verify(function);
  if (!r || failed(differentiate(*module, derivative))) {
    r.fail();
    return {};
  }

  ArrayRef<Type> types =
      function.getArgumentTypes().drop_front(operands.size());
  if (types.size() != derivative.seeds.size()) {
    r.refuse() << "expected " << types.size() << " seeds, found "
               << derivative.seeds.size();
    return {};
  }
  for (auto [seed, type] : llvm::zip_equal(derivative.seeds, types))
    operands.push_back(conform(r, seed, type));
  if (!r)
    return {};

  Operation *end = function.front().getTerminator();
  SmallVector<Value> returned(end->getOperands());
  end->erase();
  Nodes results;
  for (Value value : cloneBody(r.b, function.front(), operands, returned))
    results.push_back({value});
  if (!derivative.isReverse)
    for (auto [result, own] : llvm::zip(results, yielded))
      result.isUnsigned = own.isUnsigned;
  return results;
}

Nodes addDerivative(Request &r) {
  auto readNodes = [&](StringRef key) {
    return llvm::map_to_vector<2>(r.takeAll(key), [&](const FritOperand *each) {
      return r.getNode(*each);
    });
  };
  Derivative derivative{r.name == "vjp", readNodes(""), readNodes("seeds")};
  if (derivative.primals.empty())
    r.refuse() << "expected an operand, found none";
  r.finish();
  if (!r)
    return {};
  SmallVector<Value> primals = getValues(derivative.primals);
  return r.openBody(func::FuncOp::getOperationName(), derivative.primals,
                    ValueRange(primals).getTypes(),
                    [=](Request &end, Block &block, const Nodes &yielded) {
                      return closeDerivative(end, block, yielded, derivative);
                    });
}

} // namespace frit::graph
