// Counts the least work that a function's ops need.
//
// A walk forwards finds how many elements of each tensor are more than padding
// or repeats. A walk backwards finds how many are needed, and what they cost.
// Where an exact count would take the positions of elements, the greater bound
// is taken: a kernel is blamed only for work that is surely not needed.

#include "passes/work/Passes.h"

#include "dialects/axis/AxisOps.h"
#include "dialects/pw/PwOps.h"
#include "dialects/view/ViewOps.h"
#include "passes/support/Dataflow.h"
#include "passes/unfuse/Passes.h"
#include "passes/work/Meaning.h"

#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

namespace frit {
#define GEN_PASS_DEF_COUNTWORKPASS
#include "passes/work/Passes.h.inc"
} // namespace frit

using namespace mlir;
using namespace frit;
using namespace frit::work;
using frit::support::isTensor;

namespace {
/// Counts of a tensor's elements. In a scan's body they are those of one step.
struct Elements {
  double all = 0;
  /// Those that are no copies of others, and those that may differ from zero.
  double distinct = 0, nonzero = 0;
  /// Those that some result of the function depends on.
  double needed = 0;
  /// Whether a live op reads the tensor. At these sizes that op may be empty.
  bool isLive = false;
  /// How often the tensor is computed.
  double steps = 1;

  double getDensity() const { return all > 0 ? nonzero / all : 0; }
};

class Counter {
public:
  explicit Counter(Meaning &meaning) : meaning(meaning) {}

  Least count();

private:
  void describe(Block &block, double steps);
  double countNonzero(Operation *view, double all);
  void demand(Block &block, double steps);
  double countOperations(Operation *op, double needed);
  void use(Value tensor, Operation *reader, double count, double steps);
  int64_t getPlace(Operation *op);
  int64_t getProducer(Value tensor);

  Meaning &meaning;
  DenseMap<Value, Elements> elements;
  DenseMap<Value, int64_t> tensorNumbers;
  DenseMap<Attribute, int64_t> placeNumbers;
  Least least;
};
} // namespace

static bool isZero(Value value) {
  return matchPattern(value, m_AnyZeroFloat()) || matchPattern(value, m_Zero());
}

static bool isView(Operation *op) {
  return op && (isa<ViewOpInterface>(op) || isa<CastOpInterface>(op));
}

/// Adds to a count, which stops far above any work that a device can finish.
static void add(int64_t &count, double more) {
  constexpr double kMost = 0x1p62;
  double sum = double(count) + more;
  count = int64_t(sum < kMost ? std::ceil(sum) : kMost);
}

//===----------------------------------------------------------------------===//
// Forwards
//===----------------------------------------------------------------------===//

double Counter::countNonzero(Operation *view, double all) {
  Elements source = elements.lookup(view->getOperand(0));
  if (auto pad = dyn_cast<view::PadOp>(view))
    return isZero(pad.getFill()) ? source.nonzero : all;
  if (isa<view::ExpandOp>(view))
    return source.getDensity() * all;
  if (auto window = dyn_cast<view::WindowOp>(view)) {
    // An element lies in at most this many windows.
    double span = double(window.getSize() - 1) * window.getDilation() + 1;
    return source.nonzero *
           std::min<double>(std::ceil(span / window.getStride()),
                            window.getSize());
  }
  if (isa<view::GatherOp>(view))
    return all;
  double sum = 0;
  for (Value operand : view->getOperands())
    sum += elements.lookup(operand).nonzero;
  return sum;
}

void Counter::describe(Block &block, double steps) {
  auto define = [&](Value tensor, Operation *op) {
    double all = meaning.countElements(tensor), distinct = all, nonzero = all;
    if (isView(op)) {
      distinct = 0;
      for (Value operand : op->getOperands())
        distinct += elements.lookup(operand).distinct;
      distinct = isa<view::GatherOp>(op) ? all : distinct;
      nonzero = countNonzero(op, all);
    } else if (SplatElementsAttr splat;
               matchPattern(tensor, m_Constant(&splat))) {
      distinct = 0;
      nonzero = isZero(tensor) ? 0 : all;
    }
    elements[tensor] = {.all = all,
                        .distinct = std::min(distinct, all),
                        .nonzero = std::min(nonzero, all),
                        .steps = steps};
  };
  for (Value argument : llvm::make_filter_range(block.getArguments(), isTensor))
    define(argument, nullptr);
  for (Operation &op : block) {
    if (auto scan = dyn_cast<axis::ScanOp>(op))
      describe(*scan.getBody(),
               steps * meaning.getExtents(scan.getInputs()[0])[scan.getAxis()]);
    for (Value result : llvm::make_filter_range(op.getResults(), isTensor))
      define(result, &op);
  }
}

//===----------------------------------------------------------------------===//
// Backwards
//===----------------------------------------------------------------------===//

int64_t Counter::getPlace(Operation *op) {
  if (isa<func::FuncOp, func::ReturnOp>(op) ||
      op->hasTrait<OpTrait::ConstantLike>())
    return Least::kOutside;
  if (isa<axis::YieldOp>(op))
    op = op->getParentOp();
  LocationAttr place = getPlaces(op->getLoc()).front();
  auto [found, isNew] = placeNumbers.try_emplace(place, least.places.size());
  if (isNew) {
    least.places.push_back(place);
    least.operations.push_back(0);
  }
  return found->second;
}

int64_t Counter::getProducer(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  return getPlace(op ? op : tensor.getParentBlock()->getParentOp());
}

/// Notes that `reader` needs `count` elements of `tensor` at each of its steps.
void Counter::use(Value tensor, Operation *reader, double count, double steps) {
  Elements &known = elements[tensor];
  count = std::min(count * steps / std::max(known.steps, 1.0), known.all);
  known.needed = std::min(known.needed + count, known.all);
  known.isLive = true;

  // A view needs no memory of its own, unless it is returned.
  int64_t producer = getProducer(tensor), place = getPlace(reader);
  bool isReturned = isa<func::ReturnOp>(reader);
  bool isViewed = isView(tensor.getDefiningOp());
  if ((producer == place && !isReturned) || (isViewed && isView(reader)))
    return;
  auto [found, isNew] = tensorNumbers.try_emplace(tensor, least.tensors.size());
  if (isNew)
    least.tensors.push_back(
        {producer, kernel::getByteSize(getElementTypeOrSelf(tensor)), 0, 0});
  Least::Tensor &entry = least.tensors[found->second];
  entry.read = 0;
  add(entry.read, std::min(known.needed, known.distinct) * known.steps);
  if (isReturned || !isViewed) {
    entry.written = 0;
    add(entry.written, known.needed * known.steps);
  }
  least.uses.push_back({found->second, place, 0});
  add(least.uses.back().elements,
      std::min(count, known.distinct) * known.steps);
}

double Counter::countOperations(Operation *op, double needed) {
  if (slidesOrSamples(op))
    return countFusedOperations(op, meaning);
  return llvm::TypeSwitch<Operation *, double>(op)
      .Case([&](pw::MapOp map) {
        return needed *
               double(llvm::count_if(
                   map.getBody()->without_terminator(),
                   [](Operation &x) { return isOperation(x.getName()); }));
      })
      .Case([&](axis::ReduceOp reduce) {
        double terms = 0;
        for (Value input : reduce.getInputs())
          terms += reduce.getCombiner() == Combiner::Sum
                       ? elements[input].nonzero
                       : elements[input].all;
        return terms;
      })
      .Case([&](axis::ContractOp contract) {
        Elements lhs = elements[contract.getLhs()];
        Elements rhs = elements[contract.getRhs()];
        Extents extents = meaning.getExtents(contract.getRhs());
        double terms = lhs.all * std::min(lhs.getDensity(), rhs.getDensity());
        for (int64_t axis : contract.getRhsFree())
          terms *= extents[axis];
        return terms;
      })
      .Case([&](axis::ScatterOp scatter) {
        return elements[scatter.getUpdates()].all;
      })
      .Case([&](axis::SortOp sort) { return elements[sort.getInput()].all; })
      .Default(0.0);
}

void Counter::demand(Block &block, double steps) {
  for (Operation &op : llvm::reverse(block)) {
    double needed = 0;
    bool isLive = &op == block.getTerminator();
    for (Value result : op.getResults()) {
      needed = std::max(needed, elements.lookup(result).needed);
      isLive |= elements.lookup(result).isLive;
    }
    if (!isLive)
      continue;
    if (auto scan = dyn_cast<axis::ScanOp>(op))
      demand(*scan.getBody(), elements[scan.getBody()->getArgument(0)].steps);
    if (double count = countOperations(&op, needed) * steps; count > 0)
      add(least.operations[getPlace(&op)], count);
    bool readsOneForOne = isView(&op) || isa<pw::MapOp>(op);
    for (Value operand : llvm::make_filter_range(op.getOperands(), isTensor))
      use(operand, &op, readsOneForOne ? needed : elements[operand].all, steps);
  }
}

Least Counter::count() {
  describe(meaning.getBody(), 1);
  demand(meaning.getBody(), 1);
  least.basis = meaning.getBasis();
  return std::move(least);
}

namespace {
struct CountWorkPass : frit::impl::CountWorkPassBase<CountWorkPass> {
  void getDependentDialects(DialectRegistry &registry) const override {
    registerUnfuseRules(registry);
  }

  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (!function->hasAttr(Least::kName))
        if (std::unique_ptr<Meaning> meaning = Meaning::of(function))
          function->setAttr(Least::kName, Counter(*meaning).count().toAttribute(
                                              &getContext()));
  }
};
} // namespace
