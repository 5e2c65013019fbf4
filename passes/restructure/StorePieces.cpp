// Decides which concatenations are stored piece by piece.
//
// As a view, a concatenation costs no memory, but each of its elements computes
// all the pieces and selects one. Stored in pieces, each element is computed
// once, by the kernel of its own piece.

#include "passes/restructure/Passes.h"

#include "dialects/pw/PwOps.h"
#include "passes/fusion/Plan.h"
#include "passes/restructure/Piecewise.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace frit {

#define GEN_PASS_DEF_STOREPIECESPASS
#include "passes/restructure/Passes.h.inc"

/// The most pieces among which one kernel selects.
static constexpr size_t kMostSelected = 16;
/// The bytes that a CPU's cache or a GPU's memory moves at a time.
static constexpr double kCacheLine = 64;

//===----------------------------------------------------------------------===//
// Concatenations of concatenations
//===----------------------------------------------------------------------===//

/// Whether only a concatenation along the same axis reads `op`.
static bool isInner(view::ConcatOp op) {
  SmallVector<OpOperand *, 2> reads = getReads(op);
  auto outer = reads.size() == 1
                   ? dyn_cast<view::ConcatOp>(reads[0]->getOwner())
                   : view::ConcatOp();
  return outer && outer.getAxis() == op.getAxis() &&
         outer->getBlock() == op->getBlock();
}

/// Gives each outermost concatenation the operands of those within it, if that
/// makes many, and bypasses one of a single piece. Returns whether any changed.
static bool flattenConcats(Block &block) {
  bool changed = false;
  for (view::ConcatOp outer : block.getOps<view::ConcatOp>()) {
    if (isInner(outer))
      continue;
    SmallVector<Value> parts, pending = {outer};
    while (!pending.empty()) {
      Value part = pending.pop_back_val();
      auto inner = part.getDefiningOp<view::ConcatOp>();
      if (inner && (inner == outer || isInner(inner)))
        llvm::append_range(pending, llvm::reverse(inner.getInputs()));
      else
        parts.push_back(part);
    }
    if (parts.size() >= kFewPieces && !llvm::equal(parts, outer.getInputs())) {
      outer->setOperands(parts);
      changed = true;
    } else if (parts.size() == 1 && parts[0].getType() == outer.getType()) {
      outer.replaceAllUsesWith(parts[0]);
      changed = true;
    }
  }
  return changed;
}

//===----------------------------------------------------------------------===//
// The choice
//===----------------------------------------------------------------------===//

namespace {
/// How a concatenation or a stack is to be stored in pieces.
struct Storing {
  Operation *op;
  /// Whether the pieces are so thin that they are stored with the joined axis
  /// outermost, and their readers transpose.
  bool isTransposed = false;
  /// How many pieces share a kernel, which selects among them.
  size_t width = 1;
  /// The whole's axes, from the outermost in memory to the innermost.
  SmallVector<int64_t> order = {};
};

class Chooser {
public:
  Chooser(SizeAnalysis &sizes, CostModel &costs)
      : sizes(sizes), costs(costs), target(costs.getTarget()) {}
  std::optional<Storing> choose(Operation *op);

private:
  double estimateSelecting(ValueRange parts, double evaluations);
  double estimateStoring(const Storing &storing);
  double countEvaluations(Value whole);
  bool hasThinPieces(Operation *op);
  size_t chooseWidth(Operation *op);
  SmallVector<int64_t> chooseOrder(const Storing &storing);

  SizeAnalysis &sizes;
  CostModel &costs;
  const Target &target;
};
} // namespace

static double getElementBytes(Value tensor) {
  return double(kernel::getByteSize(getElementTypeOrSelf(tensor)));
}

/// Whether `tensor` is returned, at most in another shape.
static bool isReturned(Value tensor) {
  return llvm::any_of(tensor.getUsers(), [](Operation *user) {
    return isa<func::ReturnOp>(user) ||
           (isa<view::ReshapeOp>(user) && isReturned(user->getResult(0)));
  });
}

/// The cost of computing each piece where another is selected, beyond what
/// hides behind the memory traffic.
double Chooser::estimateSelecting(ValueRange parts, double evaluations) {
  // A piece needs its bounds tested, its loads masked, and a select.
  constexpr double kOpsToSelect = 8;
  double elements = 0, wasted = 0;
  for (Value part : parts)
    elements += costs.countElements(part);
  for (Value part : parts)
    wasted += (costs.getArithmetic(part) + kOpsToSelect) *
              (1 - costs.countElements(part) / std::max(elements, 1.0));
  double hidden = 2 * getElementBytes(parts.front());
  return evaluations * std::max(wasted / CostModel::kOpsPerByte - hidden, 0.0);
}

/// The traffic and the launches that storing adds. It is negative if pieces
/// that have to be stored anyway are spared a copy.
double Chooser::estimateStoring(const Storing &storing) {
  Value whole = storing.op->getResult(0);
  double elements = 0, launches = 0;
  for (Value part : storing.op->getOperands()) {
    if (costs.isProductOrEpilogue(part))
      elements -= costs.countElements(part);
    else
      launches += 1;
  }
  if (launches >= kFewPieces && target.kind != Target::Vulkan)
    launches = 1;
  if (isReturned(whole) && !storing.isTransposed)
    launches -= 1;
  else
    elements += costs.countElements(whole);
  return 2 * elements * getElementBytes(whole) +
         launches * CostModel::getLaunchCost(target);
}

/// How many elements of `whole` its readers need, but no more than all.
double Chooser::countEvaluations(Value whole) {
  double all = costs.countElements(whole), needed = 0;
  for (OpOperand *read : getReads(whole))
    needed += isa<ViewOpInterface>(read->getOwner())
                  ? costs.countElements(read->getOwner()->getResult(0))
                  : all;
  return std::min(needed, all);
}

/// Whether the pieces, each written by itself, would touch several times the
/// memory that they fill.
bool Chooser::hasThinPieces(Operation *op) {
  constexpr double kMostWaste = 3;
  Value whole = op->getResult(0);
  int64_t axis = getJoinedAxis(op);
  double extent = estimate(sizes.getShape(whole)[axis]);
  double stride = estimate(sizes.getStrides(whole)[axis]);
  if (costs.countElements(whole) < kCacheLine * extent * stride)
    return false;
  double step = stride * getElementBytes(whole), touched = 0;
  for (Value part : op->getOperands()) {
    double length =
        isa<view::StackOp>(op) ? 1 : estimate(sizes.getShape(part)[axis]);
    touched += length > 0 ? std::max(length * step, kCacheLine) : 0;
  }
  return touched > kMostWaste * extent * step;
}

/// Vulkan has no tables, and so launches each kernel by itself.
size_t Chooser::chooseWidth(Operation *op) {
  if (target.kind != Target::Vulkan)
    return 1;
  size_t count = op->getNumOperands();
  size_t width =
      std::min({kMostSelected, size_t(target.maxBuffers - 1), count});
  if (countRaggedPieces(op) > 0)
    width = std::min(width, CostModel::getMaxRaggedPieces(target));
  double each = costs.countElements(op->getResult(0)) / double(count);
  while (width > 1 && estimateSelecting(op->getOperands().take_front(width),
                                        each * double(width)) >
                          double(width - 1) * CostModel::getLaunchCost(target))
    width /= 2;
  return width < count ? width : 1;
}

/// A whole that is only read permuted is stored so, if the pieces keep their
/// runs. A reshape after that then leaves a plain matrix for a product.
SmallVector<int64_t> Chooser::chooseOrder(const Storing &storing) {
  Value whole = storing.op->getResult(0);
  const Shape &shape = sizes.getShape(whole);
  int64_t axis = getJoinedAxis(storing.op), last = std::ssize(shape) - 1;
  auto order = llvm::to_vector(llvm::seq(last + 1));
  if (storing.isTransposed) {
    std::rotate(order.begin(), order.begin() + axis, order.end());
    return order;
  }
  SmallVector<OpOperand *, 2> reads = getReads(whole);
  auto permute = reads.size() == 1
                     ? dyn_cast<view::PermuteOp>(reads[0]->getOwner())
                     : view::PermuteOp();
  if (permute && permute.getPermutation().back() == last &&
      estimate(shape[last]) * getElementBytes(whole) >= kCacheLine)
    return llvm::to_vector(permute.getPermutation());
  return order;
}

std::optional<Storing> Chooser::choose(Operation *op) {
  Value whole = op->getResult(0);
  if (op->getNumOperands() < 2 || isStoredInPieces(op) ||
      costs.countElements(whole) == 0)
    return std::nullopt;
  Storing storing = {op, hasThinPieces(op), chooseWidth(op)};
  if (op->getNumOperands() <= kMostSelected && !isTooWide(op, target) &&
      estimateStoring(storing) >
          estimateSelecting(op->getOperands(), countEvaluations(whole)))
    return std::nullopt;
  storing.order = chooseOrder(storing);
  return storing;
}

//===----------------------------------------------------------------------===//
// The rewrite
//===----------------------------------------------------------------------===//

/// The order of the axes of each piece, which in a stack lacks the joined one.
static SmallVector<int64_t> getPieceOrder(const Storing &storing) {
  if (!isa<view::StackOp>(storing.op))
    return storing.order;
  int64_t joined = getJoinedAxis(storing.op);
  SmallVector<int64_t> order;
  for (int64_t axis : storing.order)
    if (axis != joined)
      order.push_back(axis - (axis > joined));
  return order;
}

static void storeInPieces(const Storing &storing) {
  Operation *op = storing.op;
  ImplicitLocOpBuilder builder(op->getLoc(), op->getContext());
  builder.setInsertionPointAfter(op);
  SmallVector<int64_t> inverse = invertPermutationVector(storing.order);
  int64_t axis = inverse[getJoinedAxis(op)];
  bool isPermuted = !isIdentityPermutation(storing.order);
  SmallVector<Value> parts(op->getOperands());
  if (isPermuted)
    for (Value &part : parts)
      part =
          builder.createOrFold<view::PermuteOp>(part, getPieceOrder(storing));

  auto join = [&](ValueRange some, bool stacks) -> Value {
    if (stacks)
      return view::StackOp::create(builder, some, axis);
    return view::ConcatOp::create(builder, some, axis);
  };
  bool stacks = isa<view::StackOp>(op);
  if (storing.width > 1) {
    SmallVector<Value> runs;
    for (size_t first = 0; first < parts.size(); first += storing.width)
      runs.push_back(join(
          ArrayRef(parts).drop_front(first).take_front(storing.width), stacks));
    parts = std::move(runs);
    stacks = false;
  }
  Value whole = join(parts, stacks);
  whole.getDefiningOp()->setAttr(kPiecesAttr, builder.getUnitAttr());
  if (isPermuted)
    whole = view::PermuteOp::create(builder, whole, inverse);
  whole.setType(op->getResult(0).getType());
  op->getResult(0).replaceAllUsesWith(whole);
  op->erase();
}

//===----------------------------------------------------------------------===//
// The pass
//===----------------------------------------------------------------------===//

namespace {
struct StorePiecesPass : impl::StorePiecesPassBase<StorePiecesPass> {
  using Base::Base;

  FailureOr<bool> join(func::FuncOp function);
  LogicalResult findConcats(func::FuncOp function);
  LogicalResult chooseStorage(func::FuncOp function);

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (!function.isExternal() &&
        (failed(findConcats(function)) || failed(chooseStorage(function))))
      signalPassFailure();
  }
};
} // namespace

/// Returns whether a chain or a sum has become a concatenation.
FailureOr<bool> StorePiecesPass::join(func::FuncOp function) {
  Block &block = function.front();
  auto mayBeJoined = llvm::IsaPred<view::UpdateOp, view::PadOp>;
  if (size_t(llvm::count_if(block, mayBeJoined)) < kFewPieces)
    return false;
  std::unique_ptr<SizeAnalysis> sizes = SizeAnalysis::run(function);
  if (!sizes)
    return failure();
  size_t opsBefore = block.getOperations().size();
  PiecewiseContext context(function, *sizes, remarks);
  joinPaddedSums(block, context);
  joinUpdates(block, context);
  // The old ops stay until their checks are spelled out, by their own extents.
  for (auto [old, value] : context.replacements)
    for (OpOperand *read : getReads(old))
      read->set(value);
  if (block.getOperations().size() != opsBefore &&
      failed(eraseDeadOpsButTheirChecks(function)))
    return failure();
  return !context.replacements.empty();
}

/// Updates of blocks nest, one level for each axis. Joining the outer level
/// leaves the next as chains or sums of their own, for the next round.
LogicalResult StorePiecesPass::findConcats(func::FuncOp function) {
  constexpr int kMostRounds = 4;
  for (int round = 0; round < kMostRounds; ++round) {
    FailureOr<bool> joined = join(function);
    if (failed(joined) || (flattenConcats(function.front()) &&
                           failed(eraseDeadOpsButTheirChecks(function))))
      return failure();
    if (!*joined)
      break;
  }
  return success();
}

LogicalResult StorePiecesPass::chooseStorage(func::FuncOp function) {
  auto joins = llvm::IsaPred<view::ConcatOp, view::StackOp>;
  if (llvm::none_of(function.front(), joins))
    return success();
  FailureOr<Target> target = Target::lookUpOrDefault(function);
  std::unique_ptr<SizeAnalysis> sizes = SizeAnalysis::run(function);
  if (failed(target) || !sizes)
    return failure();
  CostModel costs(*sizes, *target);
  SmallVector<Storing> chosen;
  for (Operation &op : function.front()) {
    std::optional<Storing> storing =
        joins(op) ? Chooser(*sizes, costs).choose(&op) : std::nullopt;
    if (storing)
      chosen.push_back(*storing);
    else if (isFusible(&op))
      costs.account(&op);
  }
  for (const Storing &storing : chosen) {
    if (remarks)
      emitRemark(storing.op->getLoc())
          << "each of " << storing.op->getNumOperands()
          << " pieces is stored into the whole"
          << (storing.isTransposed ? ", which is transposed as they are thin"
                                   : "");
    storeInPieces(storing);
  }
  return success();
}

} // namespace frit
