// What fusion may spend, and what it gains.

#include "passes/fusion/CostModel.h"

#include "dialects/axis/AxisOps.h"
#include "dialects/kernel/KernelOps.h"
#include "dialects/view/ViewOps.h"
#include "passes/schedule/Schedules.h"
#include "passes/schedule/product/Product.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace frit {

static double getElementBytes(Value tensor) {
  return double(kernel::getByteSize(getElementTypeOrSelf(tensor)));
}

double CostModel::countElements(Value tensor) {
  return std::max(estimate(sizes.countElements(tensor)), 0.0);
}

/// Whether `op` is a gather with an index that changes within each matrix.
static bool gathersRows(Operation *op) {
  auto gather = dyn_cast<view::GatherOp>(op);
  return gather && llvm::any_of(gather.getIndices(), [&](Value index) {
           auto expand = index.getDefiningOp<view::ExpandOp>();
           auto countAxes = [](Value tensor) {
             return llvm::count_if(
                 cast<ShapedType>(tensor.getType()).getShape(),
                 [](int64_t extent) { return extent != 1; });
           };
           return !expand ||
                  countAxes(index) - countAxes(expand.getSource()) < 2;
         });
}

void CostModel::account(Operation *op) {
  OpClass opClass = cast<PrimitiveOpInterface>(op).getOpClass();
  if (opClass != OpClass::Map && opClass != OpClass::View)
    return;
  ElementCost cost = {.isPieced = isa<view::ConcatOp, view::StackOp>(op) ||
                                  gathersRows(op)};
  for (Region &region : op->getRegions())
    for (Operation &scalarOp : region.front())
      cost.arithmetic += double(getArithmeticCost(scalarOp.getName()));

  double elements = std::max(countElements(op->getResult(0)), 1.0);
  llvm::SmallSetVector<Value, 4> operands(op->operand_begin(),
                                          op->operand_end());
  for (Value operand : operands) {
    if (!isa<TensorType>(operand.getType()) || isSplat(operand))
      continue;
    auto known = elementCosts.find(operand.getDefiningOp());
    ElementCost own = known != elementCosts.end()
                          ? known->second
                          : ElementCost{0, getElementBytes(operand)};
    // An epilogue with several readers is stored, unless they can read what it
    // reads for less than one write and two reads of it.
    if (own.followsContraction && !operand.hasOneUse() &&
        own.bytes > 3 * getElementBytes(operand))
      own = {0, getElementBytes(operand), /*followsContraction=*/true};
    // What is broadcast stays in the cache.
    double share = std::min(countElements(operand) / elements, 1.0);
    cost.arithmetic += own.arithmetic * share;
    cost.bytes += own.bytes * share;
    bool isIndex = isa<view::GatherOp>(op) && operand != op->getOperand(0);
    cost.isPieced |= own.isPieced && opClass == OpClass::View && !isIndex;
    cost.followsContraction |=
        countElements(operand) == elements &&
        (own.followsContraction || operand.getDefiningOp<axis::ContractOp>());
    cost.followsReduction |=
        countElements(operand) == elements &&
        (own.followsReduction || operand.getDefiningOp<axis::ReduceOp>());
  }
  // These sums count paths and not ops, so they need a ceiling.
  constexpr double kCeiling = 1024;
  cost.arithmetic = std::min(cost.arithmetic, kCeiling);
  cost.bytes = std::min(cost.bytes, kCeiling);
  elementCosts[op] = cost;
}

double CostModel::countUses(OpOperand &operand) {
  auto contract = dyn_cast<axis::ContractOp>(operand.getOwner());
  if (!contract)
    return 1;
  bool isLhs = operand.getOperandNumber() == 0;
  Shape other = sizes.getShape(isLhs ? contract.getRhs() : contract.getLhs());
  double uses = 1;
  for (int64_t axis : isLhs ? contract.getRhsFree() : contract.getLhsFree())
    uses *= estimate(other[axis]);
  return uses;
}

double CostModel::countReads(OpOperand &operand) {
  if (auto scan = dyn_cast<axis::ScanOp>(operand.getOwner())) {
    // Each element of the largest state may read the operand's slice.
    double slice =
        countElements(scan.getBody()->getArgument(operand.getOperandNumber()));
    double reads = 1;
    for (Value state : scan.getStates())
      reads = std::max(reads, countElements(state) / std::max(slice, 1.0));
    return reads;
  }
  double uses = countUses(operand);
  // An element is read once per tile of the other operand. A prologue also
  // costs a large product its asynchronous copies, which counts as more reads.
  constexpr double kTile = 64, kPenalty = 4;
  return uses <= kTile ? 1 : uses / kTile * kPenalty;
}

bool CostModel::isProductOrEpilogue(Value tensor) const {
  return tensor.getDefiningOp<axis::ContractOp>() ||
         followsContraction(tensor.getDefiningOp());
}

bool CostModel::isWorthJoiningUp(Operation *op, double reads) {
  constexpr double kFewestReads = 16;
  Value factor = op->getResult(0);
  return target.warpgroups && elementCosts.lookup(op).isPieced &&
         getElementBytes(factor) == 2 &&
         reads >= kFewestReads * countElements(factor);
}

bool CostModel::narrows(Operation *op) const {
  return op->getNumResults() == 1 && op->getNumOperands() == 1 &&
         getElementBytes(op->getResult(0)) < getElementBytes(op->getOperand(0));
}

bool CostModel::isWorthRecomputing(Operation *op, double evaluations,
                                   size_t kernels) {
  double elements = countElements(op->getResult(0));
  if (evaluations <= elements)
    return true;
  ElementCost cost = elementCosts.lookup(op);
  double passes = double(kernels);
  double recomputed = (evaluations - elements) * cost.arithmetic / kOpsPerByte +
                      (passes - 1) * elements * cost.bytes;
  double stored = getLaunchCost(target);
  for (Value result : op->getResults())
    stored += (passes + 1) * elements * getElementBytes(result);
  return recomputed <= stored;
}

int64_t CostModel::getMaxScalars(const Target &target) {
  // CUDA allows 4 KiB of parameters. Vulkan needs a word of its own.
  constexpr int64_t kMostElsewhere = 192;
  return target.kind == Target::Vulkan ? (target.pushConstantBytes - 8) / 8
                                       : kMostElsewhere;
}

size_t CostModel::getMaxRaggedPieces(const Target &target) {
  // Each piece brings its size, and its offset.
  return std::clamp<int64_t>(getMaxScalars(target) / 4, 2, 16);
}

std::string CostModel::findOnlineRefusal(Formula &formula) const {
  std::string refusal;
  std::optional<OnlineReduction> online = matchOnline(formula, refusal);
  if (!online)
    return refusal;
  if (Refusal refused = planOnline(*online, target))
    return *refused;
  auto getLength = [&](ArrayRef<IndexExpr> ranges) {
    return formula.getAlgebra().countPoints(ranges).getInterval().high;
  };
  int64_t longest = getLength(online->columns);
  for (const OnlineReduction::Product &score : online->scores)
    longest = std::max(longest, getLength(score.node->exprs));

  // Two wide outputs would miss wgmma, which is twice as fast as the next path.
  if (target.warpgroups && online->getNarrowType() &&
      online->outputs.size() > 1 && getLength(online->columns) > 64)
    return "each of its outputs is faster in a kernel of its own";

  if (!online->rowMax && online->sums.empty() &&
      getLength(online->keys) < longest / 2)
    return "its scores are smaller than their operands";
  return "";
}

/// Whether a large kernel's rows lie across the memory that it reads, and along
/// that which it writes. No thread can then do both in runs.
static bool readsAcrossItsWrites(const Formula &formula) {
  constexpr double kLarge = 1 << 22;
  IndexAlgebra &algebra = formula.getAlgebra();
  return llvm::any_of(formula.stores, [&](const Store &store) {
    if (store.ranges.empty() ||
        store.address.getStride(store.ranges.back()) != 1 ||
        estimate(algebra.countPoints(formula.rows) *
                 algebra.countPoints(store.ranges)) < kLarge)
      return false;
    int64_t along = 0, across = 0;
    for (const Node *node : Formula::collect(store.value)) {
      if (node->kind != Node::Load || !node->dependsOnAny(store.ranges) ||
          !node->dependsOnAny(formula.rows))
        continue;
      bool isAcross = llvm::any_of(formula.rows, [&](IndexExpr row) {
        return node->exprs[0].getStride(row) == 1;
      });
      ++(isAcross ? across : along);
    }
    return across > along;
  });
}

/// Whether a kernel stores along rows that are too few to share out.
static bool hasFewLongRows(const Formula &formula, const Target &target) {
  // Where lanes lie across the rows, one block takes this many of them.
  constexpr double kColumns = 32, kLongRow = 65536, kLongColumn = 1024;
  IndexAlgebra &algebra = formula.getAlgebra();
  double rows = estimate(algebra.countPoints(formula.rows)), longest = 0;
  for (const Store &store : formula.stores)
    longest = std::max(longest, estimate(algebra.countPoints(store.ranges)));
  auto processors = double(target.processors);
  // Reductions that are far shorter than a GPU's row save it nothing to read.
  auto isShort = [&](const Node *node) {
    return estimate(algebra.countPoints(node->exprs)) * kColumns <= longest;
  };
  SmallVector<const Node *> reductions = formula.getReductions();
  bool gainsNothing = target.isGpu() && !reductions.empty() &&
                      llvm::all_of(reductions, isShort);
  return ((rows < processors || gainsNothing) && longest >= kLongRow) ||
         (rows < processors * kColumns && longest >= kLongColumn &&
          !reductions.empty() && prefersColumns(formula));
}

/// Whether a large product's epilogue has an index from data for each result.
/// The few warps of a kernel on wgmma would wait for each load in turn.
static bool gathersEachResult(const Formula &formula) {
  constexpr double kLarge = 1 << 20;
  std::optional<MatrixProduct> product = matchProduct(formula);
  return product &&
         estimate(formula.getAlgebra().countPoints(formula.rows)) >= kLarge &&
         llvm::any_of(formula.getNodes(), [&](const Node *node) {
           return node->kind == Node::Clamp &&
                  node->dependsOnAny(product->lhs.ranges) &&
                  node->dependsOnAny(product->rhs.ranges);
         });
}

std::string CostModel::findRefusal(Formula &formula) const {
  llvm::SmallDenseSet<Value, 16> inputs;
  llvm::SmallDenseSet<const void *, 16> scalars;
  bool hasStatus = false;
  int64_t accumulators = 0;
  llvm::SmallDenseSet<const Node *, 16> raggedMasks;
  for (const Node *node : formula.getNodes()) {
    if (node->kind == Node::Load)
      inputs.insert(node->source);
    if (node->kind == Node::Argument)
      scalars.insert(node);
    for (IndexExpr expr : node->exprs)
      expr.walk([&](const Atom *atom) {
        if (atom->kind != Atom::Symbol)
          return;
        scalars.insert(atom);
        if (node->kind == Node::Mask)
          raggedMasks.insert(node);
      });
    hasStatus |= node->kind == Node::Clamp;
    accumulators += node->isReduction();
  }
  auto buffers = int64_t(inputs.size() + formula.stores.size()) + hasStatus +
                 formula.hasTotals();
  if (buffers > target.maxBuffers)
    return "the kernel would need " + std::to_string(buffers) +
           " buffers, and the target allows " +
           std::to_string(target.maxBuffers);

  if (std::ssize(scalars) > getMaxScalars(target))
    return "the kernel would take too many scalars and sizes";

  if (raggedMasks.size() > 2 * getMaxRaggedPieces(target))
    return "the kernel would choose among too many pieces of run-time length";

  constexpr int64_t kMaxReductions = 8;
  if (accumulators > kMaxReductions)
    return "the kernel would have too many reductions";

  if (hasNestedReductions(formula))
    return findOnlineRefusal(formula);
  if (std::string refusal; hasLines(formula)) {
    std::optional<MatrixScan> scan = matchMatrixScan(formula, refusal);
    return scan ? planMatrixScan(formula, *scan, target).value_or("") : refusal;
  }

  if (Refusal refusal = formula.time ? planScan(formula, target)
                                     : planTotals(formula, target))
    return *refusal;

  if (target.isGpu() && !formula.time && readsAcrossItsWrites(formula))
    return "it would read across the rows that it writes along";

  if (target.warpgroups && !formula.time && gathersEachResult(formula))
    return "a product's epilogue would gather element by element";

  if (!formula.time && hasFewLongRows(formula, target))
    return "a few long rows would leave most of the device idle";
  return "";
}

double CostModel::countLoadedBytes(const Formula &formula) {
  double bytes = 0;
  for (const Node *node : formula.getNodes())
    if (node->kind == Node::Load)
      bytes += estimate(formula.getAlgebra().countPoints(node->ranges)) *
               double(kernel::getByteSize(node->type));
  return bytes;
}

} // namespace frit
