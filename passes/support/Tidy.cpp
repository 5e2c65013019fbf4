// Removes what would keep a tensor alive for nothing: dead ops, dead parts of
// scans, and questions for its size.

#include "passes/support/Tidy.h"

#include "dialects/axis/AxisOps.h"
#include "passes/analysis/HostSizes.h"
#include "passes/analysis/SizeAnalysis.h"
#include "passes/support/Vocabulary.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/PatternMatch.h"

using namespace mlir;
using frit::axis::ScanOp;

namespace frit::support {

/// The results of `scan` that neither it nor another op needs.
static BitVector findDeadResults(ScanOp scan) {
  OperandRange yielded = scan.getBody()->getTerminator()->getOperands();
  size_t outputs = scan.getOutputs().size();
  BitVector dead(scan.getNumResults(), true);
  DenseSet<Value> read;
  for (bool changed = true; std::exchange(changed, false);) {
    for (OpResult result : scan.getResults()) {
      size_t k = result.getResultNumber();
      if (dead[k] &&
          (!result.use_empty() ||
           (k >= outputs && read.contains(scan.getStates()[k - outputs])))) {
        dead.reset(k);
        read.insert(yielded[k]);
        changed = true;
      }
    }
    keepNeeded(getOps(*scan.getBody()), read);
  }
  return dead;
}

static void prune(ScanOp scan) {
  Block &body = *scan.getBody();
  if (!llvm::all_of(getOps(body), isMemoryEffectFree))
    return;
  BitVector dead = findDeadResults(scan);
  size_t outputs = scan.getOutputs().size(), inputs = scan.getInputs().size();
  body.getTerminator()->eraseOperands(dead);
  eraseDeadCode(body);
  for (size_t k : llvm::reverse(llvm::seq(scan.getInits().size()))) {
    if (dead[outputs + k]) {
      body.eraseArgument(inputs + k);
      scan.getInitsMutable().erase(k);
    }
  }
  for (size_t k : llvm::reverse(llvm::seq(inputs))) {
    if (body.getArgument(k).use_empty() && scan.getInputs().size() > 1) {
      body.eraseArgument(k);
      scan.getInputsMutable().erase(k);
    }
  }
  if (dead.any())
    IRRewriter(scan).eraseOpResults(scan, dead);
}

void eraseDeadCode(Block &block) {
  for (SmallVector<Operation *> ops = getOps(block); !ops.empty();) {
    Operation *op = ops.pop_back_val();
    if (isOpTriviallyDead(op))
      op->erase();
    else if (auto scan = dyn_cast<ScanOp>(op))
      prune(scan);
  }
}

LogicalResult resolveSizes(func::FuncOp function) {
  std::unique_ptr<SizeAnalysis> sizes = SizeAnalysis::run(function);
  if (!sizes)
    return failure();
  SmallVector<tensor::DimOp> dims;
  function.walk([&](tensor::DimOp dim) { dims.push_back(dim); });

  auto b = Writer::atBlockBegin(function.getLoc(), &function.front());
  HostSizes write(b, function.getLoc(), [&](IndexExpr symbol) -> Value {
    auto [kind, value, axis] = sizes->getSource(symbol);
    if (kind == SizeAnalysis::Source::Extent)
      return tensor::DimOp::create(b, value, axis);
    if (value.getType().isIndex())
      return value;
    return arith::IndexCastOp::create(b, b.getIndexType(), value);
  });
  for (tensor::DimOp dim : dims) {
    IndexExpr size = sizes->getSizeAsDefined(dim);
    if (!size)
      continue;
    // Only an op of another dialect has sizes that come from no argument.
    bool isKnown = true;
    size.walk([&](const Atom *atom) {
      isKnown &= !atom->isVariable() ||
                 isa<BlockArgument>(sizes->getSource(atom->expr).value);
    });
    if (isKnown)
      dim.replaceAllUsesWith(write(size));
  }
  eraseDeadCode(function.front());
  return success();
}

} // namespace frit::support
