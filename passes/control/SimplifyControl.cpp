// Writes all of a function's control flow as `scf.if` and `scf.while`.

#include "passes/control/Outliner.h"

#include "dialects/axis/AxisOps.h"
#include "dialects/builder/Tensor.h"
#include "passes/support/CloneStep.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/PatternMatch.h"

using namespace mlir;
using namespace frit::builder;

namespace frit::control {

static bool isControl(Operation &op) {
  if (auto scan = dyn_cast<axis::ScanOp>(op))
    return holdsControl(*scan.getBody());
  return isa<scf::IfOp, scf::WhileOp, scf::ForOp, scf::IndexSwitchOp>(op);
}

bool holdsControl(Block &block) { return llvm::any_of(block, isControl); }

//===----------------------------------------------------------------------===//
// Variables that are not needed
//===----------------------------------------------------------------------===//

static void dropUnusedResults(scf::IfOp branch) {
  BitVector unused(branch.getNumResults());
  for (OpResult result : branch.getResults())
    unused[result.getResultNumber()] = result.use_empty();
  if (unused.none())
    return;
  branch.thenYield()->eraseOperands(unused);
  branch.elseYield()->eraseOperands(unused);
  IRRewriter(branch).eraseOpResults(branch, unused);
}

/// Frontends carry all that a body reads, weights too, which a loop would have
/// to copy in order to own them.
static void dropInvariants(scf::WhileOp loop) {
  BitVector carried(loop.getNumOperands()), passed(loop.getNumResults());
  scf::ConditionOp condition = loop.getConditionOp();
  for (auto [argument, init, next] :
       llvm::zip_equal(loop.getBeforeArguments(), loop.getInits(),
                       loop.getYieldOp().getResults())) {
    auto after = dyn_cast<BlockArgument>(next);
    bool returns = after && after.getOwner() == loop.getAfterBody() &&
                   condition.getArgs()[after.getArgNumber()] == argument;
    if (returns || next == init) {
      argument.replaceAllUsesWith(init);
      carried.set(argument.getArgNumber());
    }
  }
  for (auto [argument, result, value] : llvm::zip_equal(
           loop.getAfterArguments(), loop.getResults(), condition.getArgs())) {
    if (value.getParentBlock() == loop.getBeforeBody())
      continue;
    argument.replaceAllUsesWith(value);
    result.replaceAllUsesWith(value);
    passed.set(argument.getArgNumber());
  }
  loop->eraseOperands(carried);
  loop.getYieldOp()->eraseOperands(carried);
  loop.getBeforeBody()->eraseArguments(carried);
  for (int k = passed.find_last(); k >= 0; k = passed.find_prev(k))
    condition.getArgsMutable().erase(k);
  loop.getAfterBody()->eraseArguments(passed);
  if (passed.any())
    IRRewriter(loop).eraseOpResults(loop, passed);
}

//===----------------------------------------------------------------------===//
// Other forms
//===----------------------------------------------------------------------===//

static void rewriteAsWhile(scf::ForOp counted) {
  IRRewriter rewriter(counted);
  Location loc = counted.getLoc();
  SmallVector<Value> inits = {counted.getLowerBound()};
  llvm::append_range(inits, counted.getInitArgs());
  auto test = [&](OpBuilder &inner, Location, ValueRange variables) {
    Value goesOn = arith::CmpIOp::create(inner, loc,
                                         counted.getUnsignedCmp()
                                             ? arith::CmpIPredicate::ult
                                             : arith::CmpIPredicate::slt,
                                         variables[0], counted.getUpperBound());
    scf::ConditionOp::create(inner, loc, goesOn, variables);
  };
  auto loop = scf::WhileOp::create(rewriter, loc, ValueRange(inits).getTypes(),
                                   inits, test, nullptr);
  rewriter.mergeBlocks(counted.getBody(), loop.getAfterBody(),
                       loop.getAfterArguments());
  scf::YieldOp yield = loop.getYieldOp();
  rewriter.setInsertionPoint(yield);
  Value next = arith::AddIOp::create(rewriter, loc, loop.getAfterArguments()[0],
                                     counted.getStep());
  yield->insertOperands(0, next);
  rewriter.replaceOp(counted, loop.getResults().drop_front());
  dropInvariants(loop);
}

static void rewriteAsBranches(scf::IndexSwitchOp choice) {
  IRRewriter rewriter(choice);
  Location loc = choice.getLoc();
  // Each case goes around those after it.
  Region &rest = choice.getDefaultRegion();
  for (auto [number, region] : llvm::reverse(
           llvm::zip_equal(choice.getCases(), choice.getCaseRegions()))) {
    Region later;
    later.takeBody(rest);
    rewriter.createBlock(&rest);
    Value matches = arith::CmpIOp::create(
        rewriter, loc, arith::CmpIPredicate::eq, choice.getArg(),
        arith::ConstantIndexOp::create(rewriter, loc, number));
    auto branch = scf::IfOp::create(rewriter, loc, choice.getResultTypes(),
                                    matches, /*addThenBlock=*/false,
                                    /*addElseBlock=*/false);
    branch.getThenRegion().takeBody(region);
    branch.getElseRegion().takeBody(later);
    scf::YieldOp::create(rewriter, loc, branch.getResults());
  }
  Operation *yield = rest.front().getTerminator();
  rewriter.inlineBlockBefore(&rest.front(), choice);
  rewriter.replaceOp(choice, yield->getOperands());
  yield->erase();
}

/// Copies the body of `scan` for the slices of `inputs` at `position`. Returns
/// what it yields.
static SmallVector<Value> emitStep(Expansion &e, axis::ScanOp scan,
                                   ArrayRef<Tensor> inputs, Size position,
                                   ValueRange states) {
  int64_t axis = scan.getAxis();
  auto slices = llvm::map_to_vector(inputs, [&](const Tensor &input) {
    return input.narrow(axis, position, 1)
        .reshape(withoutAxis(input.getShape(), axis))
        .get();
  });
  return support::cloneStep(e, scan, slices, states);
}

/// The shape of each output's slices. Only a step can tell their run-time
/// extents: the first, or one on zeros if there is none.
static SmallVector<Sizes> findSliceShapes(Expansion &e, axis::ScanOp scan,
                                          ArrayRef<Tensor> inputs) {
  SmallVector<Value> slices = scan.getOutputSlices();
  if (llvm::any_of(slices, [](Value slice) {
        return !cast<ShapedType>(slice.getType()).hasStaticShape();
      })) {
    auto padded = llvm::map_to_vector<4>(inputs, [&](const Tensor &input) {
      return input.pad(scan.getAxis(), 0, 1);
    });
    slices = emitStep(e, scan, padded, 0, scan.getInits());
    slices.truncate(scan.getOutputs().size());
  }
  return llvm::map_to_vector<2>(
      slices, [&](Value slice) { return e(slice).getShape(); });
}

static scf::ForOp rewriteAsFor(axis::ScanOp scan) {
  Expansion e(scan.getLoc(), scan);
  int64_t axis = scan.getAxis();
  SmallVector<Tensor, 4> inputs = e.all(scan.getInputs());
  Size steps = inputs.front().size(axis);
  for (const Tensor &input : inputs)
    steps = merge(steps, input.size(axis));
  for (Tensor &input : inputs)
    input = input.expand(withExtent(input.getShape(), axis, steps));

  SmallVector<Value> inits;
  for (auto [output, shape] :
       llvm::zip_equal(scan.getOutputs(), findSliceShapes(e, scan, inputs)))
    inits.push_back(e.constant(0, getElementTypeOrSelf(output))
                        .expand(withAxis(shape, axis, steps))
                        .get(output.getType()));
  size_t outputs = inits.size();
  for (auto [init, last] :
       llvm::zip_equal(scan.getInits(), scan.getFinalStates()))
    inits.push_back(e(init).get(last.getType()));

  Value first = Size(0).getValue(e), one = Size(1).getValue(e);
  auto loop = scf::ForOp::create(e, first, steps.getValue(e), one, inits);
  e.setInsertionPointToEnd(loop.getBody());
  if (inits.empty())
    e.setInsertionPointToStart(loop.getBody());
  Size step(e, loop.getInductionVar());
  Size position = scan.getReverse() ? steps - 1 - step : step;
  ValueRange carried = loop.getRegionIterArgs();
  SmallVector<Value> nexts =
      emitStep(e, scan, inputs, position, carried.drop_front(outputs));
  for (auto [k, next, variable] : llvm::enumerate(nexts, carried))
    next = (k < outputs
                ? e(variable).update(axis, position, e(next).unsqueeze(axis))
                : e(next))
               .get(variable.getType());
  if (!inits.empty())
    scf::YieldOp::create(e, nexts);
  scan.replaceAllUsesWith(loop.getResults());
  scan.erase();
  return loop;
}

void simplifyControl(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(block)) {
    if (!isControl(op))
      continue;
    for (Region &region : op.getRegions())
      for (Block &inner : region)
        simplifyControl(inner);
    TypeSwitch<Operation *>(&op)
        .Case(dropUnusedResults)
        .Case(dropInvariants)
        .Case(rewriteAsWhile)
        .Case(rewriteAsBranches)
        .Case([](axis::ScanOp scan) { rewriteAsWhile(rewriteAsFor(scan)); });
  }
}

} // namespace frit::control
