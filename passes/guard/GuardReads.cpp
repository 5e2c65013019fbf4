// Lets a select discard what a bad index has read.
//
//   y = select(i < n, x[i], 0)
//
// A kernel checks an index where it reads, and the select may be in a later
// kernel. So the read gets a clamped index, and a tensor of flags says which of
// its elements are spoilt. The flags follow the elements through maps and
// views, and the last select on their way checks those that it keeps.
//
// A value is *guarded* if each way from it leads to a choice of a select. Only
// guarded values have flags.

#include "passes/guard/Passes.h"

#include "dialects/builder/Tensor.h"
#include "dialects/common/Verify.h"
#include "dialects/fused/FusedOps.h"
#include "dialects/pw/PwOps.h"
#include "dialects/view/ViewOps.h"
#include "passes/support/Dataflow.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace frit {

#define GEN_PASS_DEF_GUARDREADSPASS
#include "passes/guard/Passes.h.inc"

using namespace builder;
using namespace support;

constexpr llvm::StringLiteral kStrictAttr = "view.strict";

/// The operands from which a view takes indices.
static MutableArrayRef<OpOperand> getIndices(Operation *op) {
  if (isa<view::GatherOp>(op))
    return op->getOpOperands().drop_front();
  if (auto narrow = dyn_cast<view::NarrowOp>(op);
      narrow && narrow.hasDataStart())
    return op->getOpOperands().slice(1, 1);
  if (auto update = dyn_cast<view::UpdateOp>(op);
      update && update.hasDataStart())
    return op->getOpOperands().take_back();
  return {};
}

static bool isIndices(OpOperand &use) {
  return llvm::is_contained(
      llvm::make_pointer_range(getIndices(use.getOwner())), &use);
}

static bool isExcusableRead(Operation *op) {
  return isa<view::GatherOp, view::NarrowOp>(op) && !getIndices(op).empty() &&
         !op->hasAttr(kStrictAttr) && !op->use_empty();
}

namespace {
/// Where a tensor or a scalar is spoilt.
struct Flag {
  /// Of `i1`, in the shape of the value; null if no element is spoilt.
  Value spoilt;
  /// The first read that may have spoilt it, and whether others may have.
  Operation *read = nullptr;
  bool hasOtherReads = false;
};

class Guard {
public:
  explicit Guard(Block &block)
      : block(block),
        e(block.getParentOp()->getLoc(), block.getParentOp()->getContext()) {}

  void run();

private:
  bool isGuarded(OpOperand &use) const;
  void findGuarded(Block &ops);

  Flag either(Flag x, Flag y);
  Flag clampIndices(Operation *read);
  Flag flagView(Operation *op);
  Flag flagSelect(arith::SelectOp op);
  void check(OpOperand &choice, Flag kept);
  void flagMap(pw::MapOp op);

  Block &block;
  Expansion e;
  DenseSet<Value> guarded;
  DenseMap<Value, Flag> flags;
};
} // namespace

//===----------------------------------------------------------------------===//
// Which values are guarded
//===----------------------------------------------------------------------===//

bool Guard::isGuarded(OpOperand &use) const {
  Operation *user = use.getOwner();
  unsigned number = use.getOperandNumber();
  auto resultsAreGuarded = [&] {
    return llvm::all_of(user->getResults(),
                        [&](Value result) { return guarded.contains(result); });
  };
  if (isa<tensor::DimOp>(user))
    return true;
  if (user->getBlock() != use.get().getParentBlock() || isa<pw::CheckOp>(user))
    return false;
  if (auto map = dyn_cast<pw::MapOp>(user))
    return guarded.contains(map.getBody()->getArgument(number));
  if (isa<pw::YieldOp>(user))
    return guarded.contains(user->getParentOp()->getResult(number));
  if (isa<pw::MapOp>(user->getParentOp()))
    return (isa<arith::SelectOp>(user) && number > 0) || resultsAreGuarded();
  if (isa<view::UpdateOp>(user) && isIndices(use))
    return false;
  return isa<ViewOpInterface, fused::ActivationOp>(user) && resultsAreGuarded();
}

void Guard::findGuarded(Block &ops) {
  auto visit = [&](ValueRange values) {
    for (Value value : values)
      if (llvm::all_of(value.getUses(),
                       [&](OpOperand &use) { return isGuarded(use); }))
        guarded.insert(value);
  };
  for (Operation &op : llvm::reverse(ops)) {
    visit(op.getResults());
    if (auto map = dyn_cast<pw::MapOp>(op))
      findGuarded(*map.getBody());
  }
  visit(ops.getArguments());
}

//===----------------------------------------------------------------------===//
// Flags
//===----------------------------------------------------------------------===//

/// Spoilt where `x` or `y` is. They are both tensors, or both scalars.
Flag Guard::either(Flag x, Flag y) {
  if (!x.spoilt || !y.spoilt)
    return x.spoilt ? x : y;
  Value spoilt = isa<TensorType>(x.spoilt.getType())
                     ? Value(e(x.spoilt) | e(y.spoilt))
                     : Value(Scalar(e, x.spoilt) | Scalar(e, y.spoilt));
  return {spoilt, x.read,
          x.hasOtherReads || y.hasOtherReads || x.read != y.read};
}

/// The greatest value that `read` takes from its indices number `number`.
static Size getLastIndex(Expansion &e, Operation *read, size_t number) {
  Tensor source = e(read->getOperand(0));
  if (auto gather = dyn_cast<view::GatherOp>(read))
    return source.size(gather.getAxes()[number]) - 1;
  auto narrow = cast<view::NarrowOp>(read);
  Size reach = (Size(e, narrow.getMixedSize()) - 1) * narrow.getStep() + 1;
  return source.size(narrow.getAxis()) - max(reach, 0);
}

/// Brings the indices of `read` into range. Flags those that were not.
Flag Guard::clampIndices(Operation *read) {
  Flag outside;
  for (auto [number, indices] : llvm::enumerate(getIndices(read))) {
    Type type = getElementTypeOrSelf(indices.get());
    Size last = getLastIndex(e, read, number);
    if (unsigned bits = type.getIntOrFloatBitWidth(); bits < 64)
      last = min(last, llvm::maxIntN(bits));
    Tensor given = e(indices.get());
    Tensor clamped = max(min(given, last.toScalar(e, type)), 0).keep();
    Tensor changed = notEqual(given, clamped);
    outside =
        either(outside, either(flags.lookup(indices.get()), {changed, read}));
    indices.set(clamped);
  }
  read->setAttr(kStrictAttr, e.getUnitAttr());
  return outside;
}

/// The flags of a view's result are the same view of its operands' flags.
Flag Guard::flagView(Operation *op) {
  Value result = op->getResult(0);
  Flag ofIndices;
  if (isExcusableRead(op) && guarded.contains(result))
    ofIndices = clampIndices(op);
  else
    for (OpOperand &indices : getIndices(op))
      ofIndices = either(ofIndices, flags.lookup(indices.get()));
  e.setInsertionPointAfter(op);
  if (ofIndices.spoilt && isa<view::NarrowOp>(op))
    ofIndices.spoilt = e(ofIndices.spoilt).expand(e(result).getShape());

  auto moved = llvm::filter_to_vector(
      llvm::make_pointer_range(op->getOpOperands()), [](OpOperand *use) {
        return !use->get().getType().isIndex() && !isIndices(*use);
      });
  auto isFlagged = [&](OpOperand *use) {
    return flags.lookup(use->get()).spoilt != nullptr;
  };
  if (llvm::none_of(moved, isFlagged))
    return ofIndices;
  Flag ofElements = flags.at((*llvm::find_if(moved, isFlagged))->get());
  Operation *twin = op->clone();
  for (OpOperand *use : moved) {
    Flag flag = flags.lookup(use->get());
    ofElements.hasOtherReads |=
        flag.spoilt && (flag.hasOtherReads || flag.read != ofElements.read);
    if (auto type = dyn_cast<RankedTensorType>(use->get().getType())) {
      Tensor spoilt = flag.spoilt ? e(flag.spoilt)
                                  : fullLike(e(use->get()), 0, e.getI1Type());
      flag.spoilt = spoilt.get(type.clone(e.getI1Type()));
    } else {
      flag.spoilt = Scalar::constant(e, e.getBoolAttr(false));
    }
    twin->setOperand(use->getOperandNumber(), flag.spoilt);
  }
  ofElements.spoilt = e.insert(twin)->getResult(0);
  ofElements.spoilt.setType(getTensorType(result).clone(e.getI1Type()));
  return either(ofIndices, ofElements);
}

/// Fails the call where `choice` is spoilt and `kept`.
void Guard::check(OpOperand &choice, Flag kept) {
  Location loc = kept.read->getLoc();
  if (!isa<NameLoc>(loc))
    loc = NameLoc::get(kept.read->getName().getIdentifier(), loc);
  Scalar isSound = equal(Scalar(e, kept.spoilt), 0);
  choice.set(pw::CheckOp::create(
      e, loc, choice.get(), isSound,
      kept.hasOtherReads ? "it, or a read that it is combined with, has an "
                           "index out of range"
                         : "it has an index out of range",
      /*out_of_range=*/true));
}

Flag Guard::flagSelect(arith::SelectOp op) {
  Flag all = flags.lookup(op.getCondition());
  Scalar condition(e, op.getCondition());
  for (OpOperand &choice : op->getOpOperands().drop_front()) {
    Flag kept = flags.lookup(choice.get());
    if (!kept.spoilt)
      continue;
    Scalar spoilt(e, kept.spoilt);
    kept.spoilt = &choice == &op.getTrueValueMutable()
                      ? select(condition, spoilt, 0)
                      : select(condition, 0, spoilt);
    if (guarded.contains(op))
      all = either(all, kept);
    else
      check(choice, kept);
  }
  return all;
}

/// The map takes the flags of its inputs, and gives those of its results.
void Guard::flagMap(pw::MapOp op) {
  Block *body = op.getBody();
  for (unsigned number : llvm::seq(op.getNumOperands())) {
    Flag flag = flags.lookup(op.getOperand(number));
    if (!flag.spoilt)
      continue;
    op.getInputsMutable().append(flag.spoilt);
    flag.spoilt = body->addArgument(e.getI1Type(), op.getLoc());
    flags[body->getArgument(number)] = flag;
  }
  for (Operation *scalarOp : getOps(*body)) {
    e.setInsertionPoint(scalarOp);
    Flag flag;
    if (auto choice = dyn_cast<arith::SelectOp>(scalarOp))
      flag = flagSelect(choice);
    else
      for (Value operand : scalarOp->getOperands())
        flag = either(flag, flags.lookup(operand));
    for (Value result : scalarOp->getResults())
      flags[result] = flag;
  }

  // The results are about to be replaced, and others may take their addresses.
  for (Value result : op.getResults())
    guarded.erase(result);
  SmallVector<std::pair<size_t, Flag>> yielded;
  for (auto [number, value] : llvm::enumerate(op.getYieldedValues()))
    if (flags.lookup(value).spoilt)
      yielded.emplace_back(number, flags.at(value));
  Type type = getTensorType(op.getResult(0)).clone(e.getI1Type());
  for (auto &[number, flag] : yielded)
    op = cast<pw::MapOp>(appendResult(op, flag.spoilt, type));
  for (auto [entry, spoilt] :
       llvm::zip_equal(yielded, op.getResults().take_back(yielded.size()))) {
    entry.second.spoilt = spoilt;
    flags[op.getResult(entry.first)] = entry.second;
  }
}

void Guard::run() {
  findGuarded(block);
  for (Operation *op : getOps(block)) {
    e.setInsertionPoint(op);
    e.setLoc(op->getLoc());
    if (auto map = dyn_cast<pw::MapOp>(op)) {
      flagMap(map);
    } else if (isa<ViewOpInterface, fused::ActivationOp>(op)) {
      Flag flag = isa<ViewOpInterface>(op) ? flagView(op)
                                           : flags.lookup(op->getOperand(0));
      flags[op->getResult(0)] = flag;
    }
  }
}

namespace {
struct GuardReadsPass : impl::GuardReadsPassBase<GuardReadsPass> {
  void runOnOperation() override {
    SetVector<Block *> blocks;
    getOperation().walk([&](Operation *op) {
      if (isExcusableRead(op))
        blocks.insert(op->getBlock());
    });
    if (blocks.empty())
      return markAllAnalysesPreserved();
    for (Block *block : blocks)
      Guard(*block).run();
  }
};
} // namespace

} // namespace frit
