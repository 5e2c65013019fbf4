// Makes one call of many independent calls that are alike.

#include "passes/batch/Passes.h"

#include "dialects/common/SizeHints.h"
#include "dialects/kernel/Tables.h"
#include "passes/analysis/HostSizes.h"
#include "passes/batch/CallOrder.h"
#include "passes/batch/Reports.h"
#include "passes/batch/Skeleton.h"
#include "passes/fusion/CostModel.h"
#include "passes/rangeify/WriteKernel.h"
#include "passes/schedule/Assumptions.h"
#include "passes/schedule/ReadKernel.h"
#include "passes/schedule/emit/Accesses.h"
#include "passes/schedule/product/Product.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

#include <map>

using namespace mlir;

namespace frit {

#define GEN_PASS_DEF_BATCHCALLSPASS
#include "passes/batch/Passes.h.inc"

/// The fewest maps that make a batch.
static constexpr size_t kFewestMaps = 4;

namespace {
/// A kernel that the program calls.
struct Callee {
  kernel::FuncOp kernel;
  SmallVector<SizeArgument> sizes;
  std::unique_ptr<Formula> formula;
  std::optional<Skeleton> skeleton;
  bool isMap = false;
};

/// One kernel, and the arguments of each of a batch's calls.
struct Batch {
  kernel::FuncOp kernel;
  SmallVector<SmallVector<Value>> rows;
};

class Batcher {
public:
  Batcher(kernel::ProgramOp program, SymbolTable &symbols, const Target &target,
          bool remarks)
      : program(program), symbols(symbols), target(target), remarks(remarks),
        prologue(OpBuilder::atBlockEnd(program.getBody())),
        write(prologue, program.getLoc(),
              [this](IndexExpr symbol) { return values.at(symbol); }) {}
  LogicalResult run();

private:
  LogicalResult readCallee(kernel::CallOp call);
  Callee &getCallee(kernel::CallOp call) { return callees[call.getCallee()]; }
  SmallVector<IndexExpr> fillHoles(kernel::CallOp call);
  std::optional<size_t> findKind(kernel::CallOp call);
  Step describe(Operation *op);
  IndexExpr makeSize(ArrayRef<IndexExpr> column, bool isConstant,
                     DenseMap<IndexExpr, SmallVector<IndexExpr>> &columns);
  Batch generalize(ArrayRef<kernel::CallOp> calls);
  kernel::FuncOp addKernel(kernel::FuncOp kernel, size_t rows,
                           ArrayRef<kernel::CallOp> calls);
  SmallVector<Operation *> replace(ArrayRef<kernel::CallOp> calls);

  kernel::ProgramOp program;
  SymbolTable &symbols;
  const Target &target;
  bool remarks;
  OpBuilder prologue;
  IndexAlgebra algebra;
  llvm::MapVector<StringRef, Callee> callees;
  /// A symbol for each run-time size that the program passes, and the reverse.
  DenseMap<std::pair<Value, int>, IndexExpr> passed;
  DenseMap<IndexExpr, Value> values;
  HostSizes write;
  std::map<std::vector<uintptr_t>, size_t> kinds;
  /// The kernels that have been added, by the hash of their type.
  std::unordered_multimap<size_t, kernel::FuncOp> added;
};
} // namespace

//===----------------------------------------------------------------------===//
// The steps
//===----------------------------------------------------------------------===//

LogicalResult Batcher::readCallee(kernel::CallOp call) {
  Callee &callee = getCallee(call);
  if (callee.kernel)
    return success();
  callee.kernel = symbols.lookup<kernel::FuncOp>(call.getCallee());
  callee.sizes = makeSizeArguments(callee.kernel, algebra);
  callee.formula = std::make_unique<Formula>(algebra, call.getContext());
  if (failed(readKernel(callee.kernel, callee.sizes, *callee.formula)))
    return failure();
  callee.isMap = isPlainMap(*callee.formula);
  if (callee.isMap)
    normalizeLoops(*callee.formula);
  callee.skeleton = getSkeleton(callee.kernel, *callee.formula);
  return success();
}

/// What fills the holes of the callee's skeleton in this call.
SmallVector<IndexExpr> Batcher::fillHoles(kernel::CallOp call) {
  const Callee &callee = getCallee(call);
  DenseMap<IndexExpr, IndexExpr> given;
  for (const SizeArgument &size : callee.sizes) {
    Value operand = call.getOperand(size.position);
    if (std::optional<int64_t> constant = getConstantIntValue(operand)) {
      given[size.symbol] = algebra.getConstant(*constant);
      continue;
    }
    IndexExpr &symbol = passed[{operand, size.symbol.isNonNegative()}];
    if (!symbol) {
      symbol = algebra.makeSymbol(size.symbol.getInterval());
      values[symbol] = operand;
      if (std::optional<int64_t> likely = getLikelyValue(size.symbol))
        setHint(symbol, *likely);
    }
    given[size.symbol] = symbol;
  }
  return llvm::map_to_vector(callee.skeleton->holes, [&](IndexExpr hole) {
    return hole.substitute([&](IndexExpr size) { return given.lookup(size); });
  });
}

/// Whether calls of a kernel that is no plain map gain from sharing a launch.
/// A small one fills little of the device, and so may a product's last tiles.
static bool gainsFromTable(const Formula &formula, const Target &target) {
  constexpr double kFewLaunches = 64;
  return target.kind != Target::Vulkan && !formula.time &&
         (matchProduct(formula) ||
          CostModel::countLoadedBytes(formula) <
              kFewLaunches * CostModel::getLaunchCost(target));
}

/// Whether `call` may report a fault in its data. Such a call keeps its place.
static bool takesStatus(kernel::CallOp call) {
  return llvm::any_of(call.getOperands(), [](Value operand) {
    return operand.getDefiningOp<kernel::StatusOp>();
  });
}

std::optional<size_t> Batcher::findKind(kernel::CallOp call) {
  const Callee &callee = getCallee(call);
  if (!callee.isMap &&
      (!gainsFromTable(*callee.formula, target) || takesStatus(call)))
    return std::nullopt;
  std::vector<uintptr_t> key = {
      reinterpret_cast<uintptr_t>(callee.formula.get())};
  if (callee.skeleton) {
    // One call with odd sizes must not cost all others their wide accesses.
    bool isAligned = true;
    for (auto [hole, isConstant] :
         llvm::zip_equal(fillHoles(call), callee.skeleton->isConstant))
      isAligned &= isConstant || hole.isMultipleOf(kAligned);
    key = callee.skeleton->key;
    key.push_back(isAligned &&
                  (!callee.isMap || callee.formula->rows.size() > 1));
  }
  return kinds.try_emplace(key, kinds.size()).first->second;
}

/// The bytes of `buffer`, if it is an intermediate of which `callee` reads or
/// writes about an element a row.
static double estimateBytes(Value buffer, const Callee &callee) {
  auto alloc = buffer.getDefiningOp<kernel::AllocOp>();
  if (!alloc)
    return 0;
  const Formula &formula = *callee.formula;
  std::optional<int64_t> size = getConstantIntValue(alloc.getSize());
  return double(kernel::getByteSize(alloc.getType().getElementType())) *
         (size ? double(*size)
               : estimate(formula.getAlgebra().countPoints(formula.rows)));
}

Step Batcher::describe(Operation *op) {
  llvm::MapVector<Value, Step::Access> accesses;
  op->walk([&](kernel::CallOp call) {
    Callee &callee = getCallee(call);
    for (auto [operand, argument] :
         llvm::zip(call.getOperands(), callee.kernel.getArguments())) {
      if (!isa<kernel::BufferType>(operand.getType()))
        continue;
      auto result = operand.getDefiningOp<kernel::ResultOp>();
      Value buffer = result && result.getDonor() ? result.getDonor() : operand;
      Step::Access first = {buffer, false, estimateBytes(buffer, callee)};
      accesses.try_emplace(buffer, first).first->second.isWrite |=
          !llvm::all_of(argument.getUsers(), llvm::IsaPred<kernel::LoadOp>);
    }
  });
  Step step = {op, llvm::to_vector(llvm::make_second_range(accesses))};
  if (auto call = dyn_cast<kernel::CallOp>(op)) {
    step.kind = findKind(call);
    // A map with holes loses what its schedule would have made of its numbers.
    step.fewest = getCallee(call).isMap ? kFewestMaps : 2;
  }
  return step;
}

//===----------------------------------------------------------------------===//
// One kernel for a batch
//===----------------------------------------------------------------------===//

/// An expression for a hole that the calls fill with the values in `column`.
/// `columns` has the value in each call of each new symbol.
IndexExpr
Batcher::makeSize(ArrayRef<IndexExpr> column, bool isConstant,
                  DenseMap<IndexExpr, SmallVector<IndexExpr>> &columns) {
  if (column.front().getConstant() && llvm::all_equal(column))
    return column.front();
  int64_t multiple = isConstant ? 1 : kAligned;
  for (IndexExpr value : column)
    while (!value.isMultipleOf(multiple))
      multiple /= 2;
  auto factors = llvm::map_to_vector(
      column, [&](IndexExpr value) { return value / multiple; });
  for (auto &[symbol, known] : columns)
    if (known == factors)
      return symbol * multiple;
  IndexExpr symbol =
      llvm::all_of(column, std::mem_fn(&IndexExpr::isNonNegative))
          ? algebra.makeSymbol()
          : algebra.makeSymbol({});
  // The largest call takes the most time. Rounding lets batches share kernels.
  int64_t largest = 0;
  for (IndexExpr factor : factors)
    largest = std::max(largest, getLikelyValue(factor).value_or(0));
  if (largest > 0 && !isConstant)
    setHint(symbol, int64_t(llvm::bit_floor(uint64_t(largest))));
  columns[symbol] = std::move(factors);
  return symbol * multiple;
}

template <typename Kept>
static SmallVector<Value> filterByType(ValueRange values, Kept isKept) {
  return llvm::filter_to_vector(
      values, [&](Value value) { return isKept(value.getType()); });
}
static SmallVector<Value> getBuffers(ValueRange values) {
  return filterByType(values, llvm::IsaPred<kernel::BufferType>);
}
static SmallVector<Value> getScalars(ValueRange values) {
  return filterByType(values, [](Type type) { return type.isIntOrFloat(); });
}

/// The kernel is null if it would take too many sizes.
Batch Batcher::generalize(ArrayRef<kernel::CallOp> calls) {
  Callee &model = getCallee(calls.front());
  auto filled = llvm::map_to_vector(
      calls, [&](kernel::CallOp call) { return fillHoles(call); });
  DenseMap<IndexExpr, SmallVector<IndexExpr>> columns;
  SmallVector<IndexExpr> holes;
  for (auto [hole, isConstant] : llvm::enumerate(model.skeleton->isConstant)) {
    auto column = llvm::map_to_vector(
        filled, [&](ArrayRef<IndexExpr> row) { return row[hole]; });
    holes.push_back(makeSize(column, isConstant, columns));
  }
  Formula formula(algebra, program.getContext());
  fillSkeleton(*model.formula, holes, formula);

  KernelArguments arguments;
  arguments.tensors = getBuffers(model.kernel.getArguments());
  arguments.scalars.insert_range(getScalars(model.kernel.getArguments()));
  arguments.collectScalars(formula);
  if (int64_t(arguments.sizes.size() + arguments.scalars.size()) >
      CostModel::getMaxScalars(target))
    return {};
  Batch batch = {writeKernel(formula, arguments, model.kernel.getLoc()), {}};
  for (auto [position, buffer] : llvm::enumerate(arguments.tensors))
    batch.kernel.setArgAttrs(position,
                             model.kernel.getArgAttrDict(
                                 cast<BlockArgument>(buffer).getArgNumber()));

  for (auto [number, each] : llvm::enumerate(calls)) {
    kernel::CallOp call = each;
    SmallVector<Value> &row =
        batch.rows.emplace_back(getBuffers(call.getOperands()));
    for (IndexExpr size : arguments.sizes)
      row.push_back(write(size.substitute(
          [&](IndexExpr symbol) { return columns.at(symbol)[number]; })));
    row.append(getScalars(call.getOperands()));
  }
  return batch;
}

/// Puts a copy of `kernel` into the module, with a table if there are several
/// `rows`, unless an equal one is there. Its report names the ops of `calls`.
kernel::FuncOp Batcher::addKernel(kernel::FuncOp kernel, size_t rows,
                                  ArrayRef<kernel::CallOp> calls) {
  size_t hash = llvm::hash_combine(kernel.getFunctionType(), rows);
  for (auto [key, known] : llvm::make_range(added.equal_range(hash)))
    if (std::max<size_t>(kernel::countTableRows(known), 1) == rows &&
        isSameKernel(known, kernel))
      return known;
  kernel::FuncOp copy = kernel.clone();
  copy.setName((getCallee(calls.front()).kernel.getName() + "_batch").str());
  if (rows > 1)
    copy->setAttr(kernel::kTableAttr,
                  prologue.getI64IntegerAttr(int64_t(rows)));
  auto getReport = [&](kernel::CallOp call) {
    return getCallee(call).kernel.getReportAttr();
  };
  copy.setReportAttr(joinReports(llvm::map_to_vector(calls, getReport), rows));
  symbols.insert(copy, program->getIterator());
  added.emplace(hash, copy);
  return copy;
}

/// How many calls of so many `operands` one launch has room for.
static size_t countMostRows(const Callee &callee, size_t operands,
                            const Target &target) {
  if (target.kind == Target::Vulkan)
    return 1;
  // A row has its first block too. A schedule may add a buffer of partial sums,
  // and for a product the tensor maps of both factors and of each result.
  size_t bytes = (operands + 1 + !callee.isMap) * kernel::kSlotBytes;
  if (target.warpgroups && matchProduct(*callee.formula))
    bytes += (2 + callee.formula->stores.size()) * kernel::kMapBytes;
  return std::max<size_t>(kernel::kMostParameterBytes / bytes, 1);
}

/// Returns the calls that do the work of `calls`, in no block.
SmallVector<Operation *> Batcher::replace(ArrayRef<kernel::CallOp> calls) {
  Callee &model = getCallee(calls.front());
  Batch batch;
  if (model.skeleton)
    batch = generalize(calls);
  else
    batch = {model.kernel.clone(),
             llvm::map_to_vector(calls, [](kernel::CallOp call) {
               return SmallVector<Value>(call.getOperands());
             })};
  if (!batch.kernel)
    return llvm::map_to_vector(
        calls, [](kernel::CallOp call) { return call->clone(); });

  size_t most = countMostRows(model, batch.rows.front().size(), target);
  size_t launches = llvm::divideCeil(calls.size(), most);
  SmallVector<Operation *> made;
  OpBuilder builder(program.getContext());
  ArrayRef<SmallVector<Value>> rest = batch.rows;
  for (size_t left = launches; left > 0; --left) {
    size_t rows = llvm::divideCeil(rest.size(), left);
    Location loc = calls[calls.size() - rest.size()]->getLoc();
    SmallVector<Value> operands;
    for (ArrayRef<Value> row : rest.take_front(rows))
      llvm::append_range(operands, row);
    rest = rest.drop_front(rows);
    made.push_back(kernel::CallOp::create(
        builder, loc, addKernel(batch.kernel, rows, calls).getName(),
        operands));
  }
  batch.kernel.erase();
  if (remarks)
    emitRemark(calls.front()->getLoc())
        << calls.size() << " calls share one kernel, in " << launches
        << (launches == 1 ? " launch" : " launches");
  return made;
}

//===----------------------------------------------------------------------===//
// The program
//===----------------------------------------------------------------------===//

LogicalResult Batcher::run() {
  if (program
          .walk([&](kernel::CallOp call) -> WalkResult {
            return readCallee(call);
          })
          .wasInterrupted())
    return failure();
  SmallVector<Step> steps;
  for (Operation &op : *program.getBody())
    if (isa<kernel::CallOp>(op) || op.getNumRegions() != 0)
      steps.push_back(describe(&op));
  // About what the last cache holds.
  double budget = target.isGpu() ? 1 << 25 : 1 << 22;
  std::vector<SmallVector<size_t, 1>> groups = orderSteps(steps, budget);
  if (groups.size() == steps.size())
    return success();

  SmallVector<Operation *> ordered;
  for (ArrayRef<size_t> group : groups) {
    if (group.size() == 1) {
      ordered.push_back(steps[group.front()].op);
      ordered.back()->remove();
      continue;
    }
    auto calls = llvm::map_to_vector(group, [&](size_t step) {
      return cast<kernel::CallOp>(steps[step].op);
    });
    ordered.append(replace(calls));
    for (kernel::CallOp call : calls)
      call.erase();
  }
  for (Operation *op : ordered)
    program.getBody()->push_back(op);
  return success();
}

/// Whether `program` is as rangeify leaves it, and has enough calls for a
/// batch.
static bool mayHaveBatches(kernel::ProgramOp program, SymbolTable &symbols) {
  size_t calls = 0;
  WalkResult result = program.walk([&](Operation *op) {
    auto call = dyn_cast<kernel::CallOp>(op);
    calls += call && op->getParentOp() == program;
    bool isLater =
        isa<kernel::LaunchOp, kernel::SliceOp>(op) ||
        (op->getNumRegions() != 0 && op->getNumResults() != 0) ||
        (call && symbols.lookup(call.getCallee())->hasAttr(kernel::kTableAttr));
    return isLater ? WalkResult::interrupt() : WalkResult::advance();
  });
  return !result.wasInterrupted() && calls > 1;
}

static DenseSet<Attribute> findCalled(ModuleOp module) {
  DenseSet<Attribute> names;
  for (auto program : module.getOps<kernel::ProgramOp>())
    program.walk([&](kernel::CallOp call) {
      names.insert(call.getCalleeAttr().getAttr());
    });
  return names;
}

namespace {
struct BatchCallsPass : impl::BatchCallsPassBase<BatchCallsPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    FailureOr<Target> target = Target::lookUpOrDefault(module);
    if (failed(target))
      return signalPassFailure();
    SymbolTable symbols(module);
    DenseSet<Attribute> before = findCalled(module);
    for (auto program : module.getOps<kernel::ProgramOp>())
      if (mayHaveBatches(program, symbols) &&
          failed(Batcher(program, symbols, *target, remarks).run()))
        return signalPassFailure();
    DenseSet<Attribute> after = findCalled(module);
    for (Attribute name : before)
      if (!after.contains(name))
        symbols.erase(symbols.lookup(cast<StringAttr>(name)));
  }
};
} // namespace

} // namespace frit
