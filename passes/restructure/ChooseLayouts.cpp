// Chooses the innermost axis of each tensor that is stored between kernels.
//
// Each kernel's formula is built once, with a symbol for every stride, and
// `Traffic` prices it under any layouts. A first sweep, from the first tensor
// to the last, carries the layouts of the arguments through the graph. Later
// sweeps change one tensor at a time, while that lowers the cost.

#include "passes/restructure/Passes.h"

#include "dialects/common/Tf32.h"
#include "passes/analysis/GroupFormula.h"
#include "passes/analysis/Online.h"
#include "passes/fusion/Plan.h"
#include "passes/restructure/Traffic.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace frit {

#define GEN_PASS_DEF_CHOOSELAYOUTSPASS
#include "passes/restructure/Passes.h.inc"

namespace {
struct Kernel {
  kernel::RegionOp region;
  /// The tensors that it reads and writes.
  SetVector<Value> tensors;
  std::optional<Traffic> traffic = {};
};

/// A stored tensor. The pieces of a concatenation share that of their whole.
struct Variable : Layouts {
  Value tensor;
  SmallVector<Kernel *, 2> kernels = {};
};

class LayoutChooser {
public:
  LayoutChooser(func::FuncOp function, SizeAnalysis &sizes,
                const Target &target, bool remarks)
      : function(function), sizes(sizes), target(target), remarks(remarks) {}
  void run();

private:
  Variable &getVariable(Value tensor);
  bool hasPrice(const Formula &formula);
  void addKernel(kernel::RegionOp region);
  double estimateCost(ArrayRef<Kernel *> some) const;
  bool improve(Variable &variable);
  double descend();
  void choose();
  bool keepsFormula(Kernel &kernel);
  void mark(Value tensor, int64_t innermost);
  void rewrite(Kernel &kernel);

  func::FuncOp function;
  SizeAnalysis &sizes;
  const Target &target;
  bool remarks;
  std::deque<Variable> variables;
  DenseMap<Value, Variable *> variableOf;
  std::deque<Kernel> kernels;
  /// Those of the kernels that have a price.
  SmallVector<Kernel *> priced;
  DenseMap<std::pair<Value, size_t>, Value> copies;
};
} // namespace

//===----------------------------------------------------------------------===//
// The tensors and the kernels
//===----------------------------------------------------------------------===//

/// The concatenation into which `tensor` is stored, or null.
static Operation *getWhole(Value tensor) {
  Operation *user = tensor.hasOneUse() ? *tensor.user_begin() : nullptr;
  return isStoredInPieces(user) && isa<view::ConcatOp>(user) ? user : nullptr;
}

/// Whether `axis` is long enough to be innermost, in each piece too.
static bool canBeInnermost(Value tensor, int64_t axis, const Shape &shape) {
  constexpr double kShortest = 8, kShortestPiece = 16;
  Operation *op = tensor.getDefiningOp();
  bool isJoined = isStoredInPieces(op) && getJoinedAxis(op) == axis;
  return estimate(shape[axis]) >=
         (isJoined ? kShortestPiece * op->getNumOperands() : kShortest);
}

/// Whether kernels alone write and read `tensor`, so that its layout is free.
static bool isBetweenKernels(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  bool isWritten = isa_and_present<kernel::RegionOp>(op) ||
                   (isStoredInPieces(op) && isa<view::ConcatOp>(op));
  return isWritten && llvm::all_of(tensor.getUsers(), [&](Operation *user) {
           return isa<kernel::RegionOp>(
               op->getBlock()->findAncestorOpInBlock(*user));
         });
}

/// Whether `tensor` is a copy that an earlier pass made for the sake of its
/// layout.
static bool isLaidOut(Value tensor) {
  auto region = tensor.getDefiningOp<kernel::RegionOp>();
  Operation *op =
      region ? region.getBody()
                   ->getTerminator()
                   ->getOperand(cast<OpResult>(tensor).getResultNumber())
                   .getDefiningOp()
             : nullptr;
  return op && op->hasAttr(kRowMajorAttr);
}

Variable &LayoutChooser::getVariable(Value tensor) {
  if (Operation *whole = getWhole(tensor))
    tensor = whole->getResult(0);
  Variable *&known = variableOf[tensor];
  if (known)
    return *known;
  Variable &variable = *(known = &variables.emplace_back());
  Shape shape = sizes.getShape(tensor);
  variable.tensor = tensor;
  variable.isFixed = !isBetweenKernels(tensor);
  variable.bytes = estimate(sizes.countElements(tensor)) *
                   double(kernel::getByteSize(getElementTypeOrSelf(tensor)));
  variable.strides = {sizes.getStrides(tensor)};
  variable.innermost = {-1};
  // The first axis, which tends to be a batch, comes last and so loses a tie.
  for (int64_t next : llvm::seq(std::ssize(shape))) {
    int64_t axis = (next + 1) % std::ssize(shape);
    variable.symbols.push_back(sizes.getAlgebra().makeSymbol());
    if (canBeInnermost(tensor, axis, shape) && variable.strides[0][axis] != 1 &&
        !isLaidOut(tensor)) {
      variable.strides.push_back(getStridesWithInnermost(shape, axis));
      variable.innermost.push_back(axis);
    }
  }
  // A whole's strides may have a term for each of its many pieces.
  for (Shape &strides : variable.strides)
    for (IndexExpr &stride : strides)
      stride = sizes.abbreviate(stride);
  return variable;
}

/// An online kernel keeps the layouts of its operands. Its result may have
/// another if it is permuted, so that its columns are not the last axis.
bool LayoutChooser::hasPrice(const Formula &formula) {
  if (formula.stores.empty() || !hasNestedReductions(formula))
    return !formula.stores.empty();
  // The other stores may be a row's maximum and sum, for a gradient.
  auto hasColumns = [](const Store &store) { return !store.ranges.empty(); };
  if (llvm::count_if(formula.stores, hasColumns) != 1)
    return false;
  const Store &store = *llvm::find_if(formula.stores, hasColumns);
  if (store.ranges.size() != 1 ||
      store.address.getStride(store.ranges.front()) ==
          getVariable(store.target).symbols.back())
    return false;
  for (const Node *node : Formula::collect(formula.getReductions()))
    if (node->kind == Node::Load)
      getVariable(node->source).isFixed = true;
  return true;
}

/// A kernel gets no price if its schedule has needs of its own.
void LayoutChooser::addKernel(kernel::RegionOp region) {
  Kernel &kernel = kernels.emplace_back(region, SetVector<Value>());
  getUsedValuesDefinedAbove(region.getRegion(), kernel.tensors);
  kernel.tensors.remove_if(
      [](Value v) { return !isa<TensorType>(v.getType()); });
  kernel.tensors.insert_range(region.getResults());
  bool hasChoice = false;
  bool mayCopy = !region.getOps<axis::ContractOp>().empty();
  for (Value tensor : kernel.tensors) {
    Variable &variable = getVariable(tensor);
    sizes.setLayout(tensor, variable.symbols,
                    sizes.getAlgebra().getConstant(0));
    hasChoice |= variable.strides.size() > 1 && (mayCopy || !variable.isFixed);
  }
  GroupFormula built;
  if (hasChoice && region.getNumResults() > 0 && computesEachElement(region))
    built = buildFormula(region, sizes, target.int64);
  if (built.formula && hasPrice(*built.formula)) {
    kernel.traffic.emplace(
        *built.formula, [&](Value tensor) { return &getVariable(tensor); },
        target,
        target.tf32 ||
            llvm::any_of(region.getOps<axis::ContractOp>(), allowsTf32));
    priced.push_back(&kernel);
  }
  for (Value tensor : kernel.tensors) {
    Variable &variable = getVariable(tensor);
    variable.isFixed |= !kernel.traffic;
    if (kernel.traffic &&
        (variable.kernels.empty() || variable.kernels.back() != &kernel))
      variable.kernels.push_back(&kernel);
  }
}

//===----------------------------------------------------------------------===//
// The choice
//===----------------------------------------------------------------------===//

double LayoutChooser::estimateCost(ArrayRef<Kernel *> some) const {
  double cost = 0;
  for (const Kernel *kernel : some)
    cost += kernel->traffic->plan().cost;
  return cost;
}

/// Chooses the first of the best layouts. Returns whether that is a change.
bool LayoutChooser::improve(Variable &variable) {
  if (variable.isFixed || variable.strides.size() == 1)
    return false;
  std::optional<size_t> before = variable.chosen;
  std::pair<double, size_t> best = {HUGE_VAL, 0};
  for (size_t layout : llvm::seq(variable.strides.size())) {
    variable.chosen = layout;
    best = std::min(best, {estimateCost(variable.kernels), layout});
  }
  variable.chosen = best.second;
  return variable.chosen != before;
}

/// Sweeps to and fro from the layouts as they are. Returns the final cost.
double LayoutChooser::descend() {
  constexpr int kMostRounds = 3;
  bool changed = true;
  for (int round = 0; round < kMostRounds && std::exchange(changed, false);
       ++round) {
    for (Variable &variable : variables)
      changed |= improve(variable);
    for (Variable &variable : llvm::reverse(variables))
      changed |= improve(variable);
  }
  return estimateCost(priced);
}

/// Descends from row-major layouts and from none, and keeps the better.
void LayoutChooser::choose() {
  if (estimateCost(priced) == 0)
    return;
  double plain = descend();
  auto kept = llvm::map_to_vector(variables, std::mem_fn(&Variable::chosen));
  for (Variable &variable : variables)
    if (!variable.isFixed && variable.strides.size() > 1)
      variable.chosen.reset();
  if (descend() >= plain)
    for (auto [variable, chosen] : llvm::zip_equal(variables, kept))
      variable.chosen = chosen;
}

/// The ranges of a formula follow its addresses, so other strides could lead to
/// a refusal.
bool LayoutChooser::keepsFormula(Kernel &kernel) {
  Traffic::Plan plan = kernel.traffic->plan();
  bool changed = false;
  for (Value tensor : kernel.tensors) {
    Variable &variable = getVariable(tensor);
    size_t layout = variable.chosen.value_or(0);
    for (auto [copied, other] : plan.copies)
      layout = copied == tensor ? other : layout;
    sizes.setLayout(tensor, variable.strides[layout],
                    sizes.getAlgebra().getConstant(0));
    changed |= layout != 0;
  }
  return !changed || buildFormula(kernel.region, sizes, target.int64).formula;
}

//===----------------------------------------------------------------------===//
// The rewrite
//===----------------------------------------------------------------------===//

void LayoutChooser::mark(Value tensor, int64_t innermost) {
  Operation *op = tensor.getDefiningOp();
  auto known = op->getAttrOfType<DenseI64ArrayAttr>(kInnermostAttr);
  SmallVector<int64_t> axes(op->getNumResults(), -1);
  if (known)
    axes.assign(known.asArrayRef());
  axes[cast<OpResult>(tensor).getResultNumber()] = innermost;
  op->setAttr(kInnermostAttr, DenseI64ArrayAttr::get(op->getContext(), axes));
}

/// Makes the depth range at `position` the last of `contract`. An axis of one
/// element has no range. Returns whether it was not the last.
static bool makeDepthInnermost(axis::ContractOp contract, size_t position,
                               SizeAnalysis &sizes) {
  auto lhs = llvm::to_vector(contract.getLhsContracted());
  auto rhs = llvm::to_vector(contract.getRhsContracted());
  Shape shape = sizes.getShape(contract.getLhs());
  auto pairs = llvm::filter_to_vector(llvm::seq(lhs.size()), [&](size_t pair) {
    return shape[lhs[pair]] != 1;
  });
  if (position + 1 >= pairs.size())
    return false;
  for (SmallVector<int64_t> *axes : {&lhs, &rhs}) {
    int64_t *moved = axes->begin() + pairs[position];
    std::rotate(moved, moved + 1, axes->end());
  }
  contract.setLhsContracted(lhs);
  contract.setRhsContracted(rhs);
  return true;
}

void LayoutChooser::rewrite(Kernel &kernel) {
  Traffic::Plan plan = kernel.traffic->plan();
  kernel::RegionOp region = kernel.region;
  Location loc = region.getLoc();
  if (auto contracts = region.getOps<axis::ContractOp>();
      plan.depth && llvm::hasSingleElement(contracts) &&
      makeDepthInnermost(*contracts.begin(), *plan.depth, sizes) && remarks)
    emitRemark(loc, "the depth is summed in the order of memory");
  for (auto [tensor, layout] : plan.copies) {
    int64_t innermost = getVariable(tensor).innermost[layout];
    Value &copy = copies[{tensor, layout}];
    if (!copy) {
      OpBuilder builder(region);
      auto copier = kernel::RegionOp::create(
          builder, loc, tensor.getType(),
          builder.getStringAttr("a product reads it faster in this layout"));
      builder.createBlock(&copier.getRegion());
      kernel::YieldOp::create(builder, loc, copyTensor(builder, loc, tensor));
      mark(copy = copier.getResult(0), innermost);
    }
    replaceAllUsesInRegionWith(tensor, copy, region.getRegion());
    if (remarks)
      emitRemark(loc) << "a factor is copied, with axis " << innermost
                      << " innermost";
  }
}

void LayoutChooser::run() {
  for (auto region : function.getOps<kernel::RegionOp>())
    addKernel(region);
  choose();
  for (Kernel *kernel : priced) {
    if (keepsFormula(*kernel))
      continue;
    if (remarks)
      emitRemark(kernel->region.getLoc(),
                 "all layouts stay, as this would be no kernel in the others");
    return;
  }
  for (Variable &variable : variables) {
    int64_t innermost = variable.innermost[variable.chosen.value_or(0)];
    if (innermost < 0)
      continue;
    mark(variable.tensor, innermost);
    if (remarks)
      emitRemark(variable.tensor.getLoc())
          << "this is stored with axis " << innermost << " innermost";
  }
  for (Kernel *kernel : priced)
    rewrite(*kernel);
}

namespace {
struct ChooseLayoutsPass : impl::ChooseLayoutsPassBase<ChooseLayoutsPass> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (function.isExternal() || function.getOps<kernel::RegionOp>().empty() ||
        llvm::any_of(function.front(),
                     [](Operation &op) { return op.hasAttr(kInnermostAttr); }))
      return;
    FailureOr<Target> target = Target::lookUpOrDefault(function);
    std::unique_ptr<SizeAnalysis> sizes = SizeAnalysis::run(function);
    if (failed(target) || !sizes)
      return signalPassFailure();
    LayoutChooser(function, *sizes, *target, remarks).run();
  }
};
} // namespace

} // namespace frit
