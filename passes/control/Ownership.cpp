// Gives each tensor of a `control.func` one owner.
//
// A block owns the tensors that its ops give, the variables that it carries,
// and those that it inherits: the function's donated arguments, or for a branch
// the tensors that nothing after the branch reads. It only borrows the rest. At
// its last read an owned tensor moves on, or is released. So a buffer has one
// name at a time, and a loop can update what it carries in place.

#include "passes/control/Outliner.h"

#include "dialects/axis/AxisOps.h"
#include "dialects/view/ViewOps.h"
#include "passes/support/Dataflow.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using frit::support::isTensor;

namespace frit::control {

using Tensors = SetVector<Value>;

/// The tensors whose elements `op`, or an op in it, reads.
static Tensors getTensorsRead(Operation *op) {
  Tensors read;
  op->walk([&](Operation *inner) {
    if (!isa<tensor::DimOp>(inner))
      read.insert_range(
          llvm::make_filter_range(inner->getOperands(), isTensor));
  });
  return read;
}

static void release(OpBuilder &builder, ArrayRef<Value> tensors) {
  for (Value tensor : tensors)
    ReleaseOp::create(builder, tensor.getLoc(), tensor);
}

/// Has `op` take over its operands: the `dying` ones themselves, and copies of
/// the others.
static void handOver(Outliner &outliner, Operation *op, Tensors &dying) {
  OpBuilder builder(op);
  for (OpOperand &operand : op->getOpOperands()) {
    Value tensor = operand.get();
    if (!isTensor(tensor))
      continue;
    bool isReadWithin = llvm::any_of(tensor.getUsers(), [&](Operation *user) {
      return op->isProperAncestor(user) && !isa<tensor::DimOp>(user);
    });
    if (isReadWithin || !dying.remove(tensor))
      operand.set(outliner.copy(builder, op->getLoc(), tensor));
  }
}

/// The caller of the function has the memory for its results. Linking drops
/// most of these copies.
static void copyResults(Outliner &outliner, YieldOp yield, Tensors &dying) {
  OpBuilder builder(yield);
  for (OpOperand &result : yield->getOpOperands())
    result.set(outliner.copy(
        builder, yield.getLoc(), result.get(),
        outliner.function.getResultAttrDict(result.getOperandNumber())));
  release(builder, dying.takeVector());
}

/// Whether a subgraph gains from writing to `argument`, which stands for the
/// call's `operand`. Elsewhere the next buffer is as good as this one.
static bool gainsFromDonation(CallOp call, Value operand, Value argument) {
  auto isUpdated = [](OpOperand &use) {
    return use.getOperandNumber() == 0 &&
           isa<view::UpdateOp, axis::ScatterOp>(use.getOwner());
  };
  bool mayHoldResult = isa<BlockArgument>(operand) &&
                       llvm::all_of(call->getUsers(), llvm::IsaPred<YieldOp>);
  return mayHoldResult || llvm::any_of(argument.getUses(), isUpdated);
}

static void donate(func::FuncOp callee, CallOp call, Tensors &dying) {
  for (auto [operand, argument] :
       llvm::zip_equal(call.getOperands(), callee.getArguments()))
    if (gainsFromDonation(call, operand, argument) && dying.remove(operand))
      callee.setArgAttr(argument.getArgNumber(), Signature::kDonated,
                        UnitAttr::get(call.getContext()));
}

static void settle(Outliner &outliner, Block &block, ValueRange inherited);

/// Removes from `dying` the tensors that `op` takes over.
static void settle(Outliner &outliner, Operation *op, Tensors &dying) {
  if (auto call = dyn_cast<CallOp>(op)) {
    donate(outliner.getCallee(call), call, dying);
  } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
    if (!branch.elseBlock()) {
      OpBuilder builder(op);
      builder.createBlock(&branch.getElseRegion());
      scf::YieldOp::create(builder, op->getLoc());
    }
    SmallVector<Value> inherited = dying.takeVector();
    settle(outliner, *branch.thenBlock(), inherited);
    settle(outliner, *branch.elseBlock(), inherited);
  } else if (auto loop = dyn_cast<scf::WhileOp>(op)) {
    handOver(outliner, op, dying);
    settle(outliner, *loop.getBeforeBody(), loop.getBeforeArguments());
    settle(outliner, *loop.getAfterBody(), loop.getAfterArguments());
  } else if (auto yield = dyn_cast<YieldOp>(op)) {
    copyResults(outliner, yield, dying);
  } else if (op->hasTrait<OpTrait::IsTerminator>()) {
    handOver(outliner, op, dying);
  }
}

static void settle(Outliner &outliner, Block &block, ValueRange inherited) {
  auto ops = llvm::to_vector(llvm::make_pointer_range(block));
  DenseMap<Value, Operation *> lastReaders;
  for (Operation *op : ops)
    for (Value tensor : getTensorsRead(op))
      lastReaders[tensor] = op;

  DenseMap<Operation *, Tensors> lastReads;
  auto builder = OpBuilder::atBlockBegin(&block);
  auto own = [&](ValueRange values) {
    for (Value tensor : llvm::make_filter_range(values, isTensor))
      if (Operation *reader = lastReaders.lookup(tensor))
        lastReads[reader].insert(tensor);
      else
        release(builder, tensor);
  };
  own(inherited);
  for (Operation *op : ops) {
    Tensors dying = lastReads.lookup(op);
    settle(outliner, op, dying);
    builder.setInsertionPointAfter(op);
    release(builder, dying.getArrayRef());
    own(op->getResults());
  }
}

void settleOwnership(Outliner &outliner) {
  Block &body = *outliner.function.getBody();
  SmallVector<Value> donated;
  for (auto [argument, parameter] :
       llvm::zip_equal(body.getArguments(), outliner.signature.arguments))
    if (parameter.donated && isPlain(parameter))
      donated.push_back(argument);
  settle(outliner, body, donated);
}

} // namespace frit::control
