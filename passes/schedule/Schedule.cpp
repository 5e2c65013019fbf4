// Gives each kernel its variants, and each variant its schedule.

#include "dialects/common/Tf32.h"
#include "dialects/kernel/Tables.h"
#include "passes/schedule/Assumptions.h"
#include "passes/schedule/Launches.h"
#include "passes/schedule/Passes.h"
#include "passes/schedule/ReadKernel.h"
#include "passes/schedule/Schedules.h"
#include "passes/schedule/emit/Accesses.h"
#include "passes/schedule/emit/Tunables.h"
#include "passes/schedule/online/JointCalls.h"
#include "passes/schedule/product/Product.h"
#include "passes/schedule/scan/ScalarScans.h"
#include "passes/schedule/scatter/Scatter.h"
#include "passes/schedule/sort/Sort.h"
#include "passes/schedule/stencil/Correlation.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/CSE.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace frit {

#define GEN_PASS_DEF_SCHEDULEPASS
#include "passes/schedule/Passes.h.inc"

namespace {
/// What a variant takes run-time sizes to be.
enum class Sizes : uint8_t {
  Any,
  /// Not huge, and aligned unless a hint says otherwise.
  AsHinted,
  AlignedAndNotHuge,
  AlignedAndShort,
  AlignedAndSmall,
  ManyShortRows,
  Deep,
};

class Scheduler {
public:
  Scheduler(ModuleOp module, Target target, StringRef force);

  LogicalResult schedule(kernel::FuncOp kernel);
  void schedule(JointKernel &joint);
  void erase(kernel::FuncOp kernel) { symbols.erase(kernel); }
  const Variants &getVariants() const { return variants; }

private:
  FailureOr<Variant> makeVariant(kernel::FuncOp kernel, Sizes assumed);
  FailureOr<bool> assume(Sizes assumed, Variant &variant,
                         std::optional<Formula> &formula,
                         function_ref<LogicalResult()> read);
  void addDeepProduct(Variant &variant, kernel::FuncOp kernel,
                      Formula &formula);
  kernel::EntryOp createEntry(kernel::FuncOp kernel);
  void addEntry(Variant &variant, Sizes assumed, kernel::FuncOp kernel,
                Formula &formula,
                function_ref<StringRef(Evaluator &)> schedule);
  bool addSequence(Variant &variant, Sizes assumed, kernel::FuncOp kernel,
                   Formula &formula);
  StringRef applySchedule(Evaluator &evaluator);

  SymbolTable symbols;
  Target target;
  StringRef force;
  Variants variants;
  /// The kernels that are to start early.
  llvm::StringSet<> followers;
  /// Why each of these kernels shares no pass with others.
  llvm::StringMap<std::string> unjoined;
};
} // namespace

Scheduler::Scheduler(ModuleOp module, Target device, StringRef force)
    : symbols(module), target(std::move(device)), force(force) {
  for (auto program : module.getOps<kernel::ProgramOp>()) {
    SmallVector<StringRef> called;
    program.walk(
        [&](kernel::CallOp call) { called.push_back(call.getCallee()); });
    if (target.warpgroups && called.size() > 1)
      followers.insert_range(called);
  }
}

StringRef Scheduler::applySchedule(Evaluator &evaluator) {
  const Formula &formula = evaluator.formula;
  bool forced = force == "rows" || force == "columns";
  if (formula.hasTotals() && !formula.time) {
    scheduleTotals(evaluator);
    return "rows and totals";
  }
  if (formula.time) {
    if (!forced && schedulePrefixScan(evaluator))
      return evaluator.emitter.getHostWork().secondLaunch ? "totals of chunks"
                                                          : "prefix scan";
    if (!forced && scheduleTiledScan(evaluator))
      return "tiled scan";
    scheduleScan(evaluator,
                 forced ? std::optional(force == "columns") : std::nullopt);
    return "scan";
  }
  bool hasLoops = !formula.getReductions().empty() ||
                  llvm::any_of(formula.stores, [](auto &store) {
                    return !store.ranges.empty();
                  });
  if (!hasLoops) {
    if (force != "map" && scheduleTranspose(evaluator, force == "transpose"))
      return "transpose";
    scheduleMap(evaluator);
    return "map";
  }
  if (!forced && scheduleFewVectors(evaluator))
    return "few vectors";
  if (!forced && scheduleThinProduct(evaluator))
    return "thin contraction";
  if (!forced && scheduleCorrelation(evaluator))
    return "correlation";
  if (!forced && scheduleContraction(evaluator))
    return "contraction";
  if (!forced && scheduleStencil(evaluator))
    return "stencil";
  bool byColumns =
      !formula.rows.empty() &&
      (forced ? force == "columns"
              : prefersColumns(formula) ||
                    hasTinyRows(formula, evaluator.emitter.target));
  scheduleReduction(evaluator, byColumns);
  return byColumns ? "columns" : "rows";
}

kernel::EntryOp Scheduler::createEntry(kernel::FuncOp kernel) {
  OpBuilder builder(kernel.getContext());
  auto entry = kernel::EntryOp::create(
      builder, kernel.getLoc(), kernel.getName(), kernel.getFunctionType(),
      /*sym_visibility=*/nullptr, kernel.getArgAttrsAttr(),
      /*res_attrs=*/nullptr,
      /*threads=*/1, /*scratch_bytes=*/nullptr, kernel.getReportAttr(),
      /*cluster=*/nullptr,
      /*early=*/false, /*span=*/nullptr);
  entry.setEarly(followers.contains(kernel.getName()));
  entry.addEntryBlock();
  for (BlockArgument buffer : kernel.getArguments())
    if (llvm::any_of(buffer.getUsers(),
                     llvm::IsaPred<kernel::StoreOp, kernel::ClampOp>) &&
        isa<kernel::BufferType>(buffer.getType()))
      entry.setArgAttr(buffer.getArgNumber(), kernel::EntryOp::kWritten,
                       builder.getUnitAttr());
  // A joint kernel stands in no module.
  symbols.insert(entry, kernel->getBlock() ? kernel->getIterator()
                                           : Block::iterator());
  return entry;
}

/// `schedule` writes the entry, and returns its own name.
void Scheduler::addEntry(Variant &variant, Sizes assumed, kernel::FuncOp kernel,
                         Formula &formula,
                         function_ref<StringRef(Evaluator &)> schedule) {
  IndexAlgebra &algebra = *variant.algebra;
  kernel::EntryOp entry = createEntry(kernel);
  notePlanKey(entry, kernel, target, int(assumed));
  bool optimistic = assumed != Sizes::Any && assumed != Sizes::Deep;
  Emitter emitter(entry, algebra, target, /*assumeNarrow=*/optimistic);
  emitter.hasFewResults = assumed == Sizes::AlignedAndSmall;
  if (auto refusal = unjoined.find(kernel.getName()); refusal != unjoined.end())
    emitter.miss("one pass with the kernels that share its scores",
                 refusal->second);
  for (auto [position, symbol, multiple] : variant.sizes) {
    Type type = emitter.indices.getType(symbol * multiple);
    Value size =
        emitter.create<arith::IndexCastOp>(type, entry.getArgument(position));
    if (multiple != 1)
      size = emitter.create<arith::ShRSIOp>(
          size,
          emitter.index(algebra.getConstant(llvm::Log2_64(multiple)), type));
    emitter.indices.bind(symbol, size);
  }
  IRMapping arguments;
  arguments.map(kernel.getArguments(), entry.getArguments());
  Evaluator evaluator(emitter, formula, arguments);
  std::string name = schedule(evaluator).str();
  const HostWork &work = emitter.getHostWork();
  variant.entries.emplace_back(entry, work);
  variant.required.append(work.required);
  llvm::append_range(variant.bounds, emitter.indices.getAssumedBounds());

  if (!emitter.instruction.empty())
    name += " on " + emitter.instruction;
  if (emitter.hasFewResults)
    name += " (the variant for few results)";
  else if (assumed == Sizes::AlignedAndShort)
    name += " (the variant for rows that fit in registers)";
  else if (assumed == Sizes::ManyShortRows)
    name += " (the variant for many short rows)";
  else if (assumed == Sizes::Deep)
    name += " (the variant for a great depth)";
  else if (variant.assumesMultiples())
    name += " (the variant for sizes that are multiples of 8)";
  else if (optimistic && target.int64 && !variant.bounds.empty())
    name += " (the variant for 32-bit indices)";
  if (kernel::ReportAttr report = kernel.getReportAttr())
    entry.setReportAttr(kernel::ReportAttr::get(
        report.getContext(), report.getSources(), report.getFormula(),
        report.getBytes(), report.getBoundary(),
        emitter.builder.getStringAttr(name),
        emitter.missed.empty()
            ? StringAttr()
            : emitter.builder.getStringAttr(emitter.missed)));
  IRRewriter rewriter(kernel.getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, entry);
}

/// Adds nothing unless the kernel is a product whose sizes at run time decide
/// whether it is deep.
void Scheduler::addDeepProduct(Variant &variant, kernel::FuncOp kernel,
                               Formula &formula) {
  std::optional<MatrixProduct> product = matchProduct(formula);
  if (!product || formula.time || formula.hasTotals())
    return;
  IndexExpr excess = countExcessDepth(*product, target);
  if (excess.isNegative() || excess.getInterval().low >= 0)
    return;
  product->isDeep = true;
  variant.required = {excess};
  addEntry(variant, Sizes::Deep, kernel, formula, [&](Evaluator &evaluator) {
    scheduleProductOnGpu(evaluator, *product);
    return StringRef("contraction");
  });
}

/// Adds the entries of a sort or a scatter. Returns false for another kernel.
bool Scheduler::addSequence(Variant &variant, Sizes assumed,
                            kernel::FuncOp kernel, Formula &formula) {
  std::optional<Scatter> scatter = Scatter::match(formula, target);
  if (!scatter && !formula.order)
    return false;
  auto add = [&](function_ref<StringRef(Evaluator &)> schedule) {
    addEntry(variant, assumed, kernel, formula, schedule);
    // Each later entry starts while the one before it still runs.
    if (target.warpgroups)
      followers.insert(kernel.getName());
  };
  LaunchSequence sequence(formula, target, variant, add);
  sequence.hasRoomForWorkspace =
      llvm::count_if(kernel.getArgumentTypes(),
                     llvm::IsaPred<kernel::BufferType>) < target.maxBuffers;
  if (scatter)
    scheduleScatter(sequence, *scatter);
  else
    scheduleSort(sequence);
  return true;
}

/// Notes in `variant` what it takes for granted, and has `read` renew `formula`
/// when a symbol changes. Returns whether the kernel needs such a variant.
FailureOr<bool> Scheduler::assume(Sizes assumed, Variant &variant,
                                  std::optional<Formula> &formula,
                                  function_ref<LogicalResult()> read) {
  if (assumed == Sizes::Any)
    return true;
  if (assumed == Sizes::ManyShortRows)
    return !(variant.required = leaveManyShortRows(*formula, target)).empty();
  SmallVector<IndexExpr> aligning = findAligningSymbols(*formula, kAligned);
  // The variant for a short online kernel assumes no multiples: it gains little
  // from whole vectors of keys, and should serve all other lengths too.
  if (assumed == Sizes::AlignedAndSmall && hasNestedReductions(*formula))
    aligning.clear();
  if (assumed == Sizes::AsHinted) {
    if (llvm::none_of(aligning, isLikelyUnaligned))
      return false;
    llvm::erase_if(aligning, isLikelyUnaligned);
  }
  for (SizeArgument &size : variant.sizes)
    if (llvm::is_contained(aligning, size.symbol))
      assumeAligned(size);
  if (variant.assumesMultiples() && failed(read()))
    return failure();
  if (assumed == Sizes::AlignedAndSmall)
    return !(variant.required = leaveFewResults(*formula, target)).empty();
  if (assumed != Sizes::AlignedAndShort)
    return true;
  if ((variant.required = boundRows(*formula, variant.sizes)).empty())
    return false;
  if (failed(read()))
    return failure();
  return true;
}

/// The variant has no entries if the kernel needs none of its kind.
FailureOr<Variant> Scheduler::makeVariant(kernel::FuncOp kernel,
                                          Sizes assumed) {
  Variant variant;
  IndexAlgebra &algebra = *(variant.algebra = std::make_unique<IndexAlgebra>());
  variant.sizes = makeSizeArguments(kernel, algebra);
  std::optional<Formula> formula;
  auto read = [&] {
    formula.emplace(algebra, kernel.getContext());
    if (failed(readKernel(kernel, variant.sizes, *formula)))
      return failure();
    normalizeLoops(*formula);
    return success();
  };
  if (failed(read()))
    return failure();
  if (assumed == Sizes::Deep) {
    addDeepProduct(variant, kernel, *formula);
    return variant;
  }
  FailureOr<bool> isNeeded = assume(assumed, variant, formula, read);
  if (failed(isNeeded))
    return failure();
  if (!*isNeeded)
    return variant;

  std::optional<OnlineReduction> online;
  std::optional<MatrixScan> scan;
  std::string refusal = checkTotals(*formula, target).value_or("");
  if (hasLines(*formula)) {
    if ((scan = matchMatrixScan(*formula, refusal)))
      refusal = planMatrixScan(*formula, *scan, target).value_or(refusal);
  } else if (hasNestedReductions(*formula)) {
    if ((online = matchOnline(*formula, refusal)))
      refusal = planOnline(*online, target).value_or(refusal);
  }
  if (!refusal.empty())
    return emitError(kernel.getLoc(), "this kernel has no schedule: ")
           << refusal;
  if (!addSequence(variant, assumed, kernel, *formula))
    addEntry(variant, assumed, kernel, *formula,
             [&](Evaluator &evaluator) -> StringRef {
               if (scan) {
                 scheduleMatrixScan(evaluator, *scan);
                 return "matrix scan";
               }
               if (!online)
                 return applySchedule(evaluator);
               scheduleOnline(evaluator, *online);
               return "online";
             });
  if (auto secondLaunch = variant.entries.front().second.secondLaunch)
    addEntry(variant, assumed, kernel, *formula, [&](Evaluator &evaluator) {
      secondLaunch(evaluator, evaluator.emitter.addPartials(/*written=*/false));
      return StringRef(formula->time && !formula->hasTotals()
                           ? "prefix scan"
                           : "partial results");
    });

  if (algebra.hasOverflowed())
    return emitError(kernel.getLoc(), "this kernel's indices overflow 64 bits");
  for (IndexExpr bound : variant.bounds)
    if (bound.getInterval().low > kMaxNarrow)
      return emitError(kernel.getLoc(), "this kernel's indices need 64 bits, "
                                        "and the target has int64=false");
  return variant;
}

/// Only a lone product may, since fusion has planned the other schedules
/// without.
static bool asksForTf32(kernel::FuncOp kernel) {
  SmallVector<Operation *> loops;
  kernel.walk([&](Operation *op) {
    if (isa<kernel::ContractOp, kernel::ScanOp>(op))
      loops.push_back(op);
  });
  return loops.size() == 1 && allowsTf32(loops.front());
}

LogicalResult Scheduler::schedule(kernel::FuncOp kernel) {
  if (target.kind == Target::Vulkan && kernel::countTableRows(kernel) > 0)
    return kernel.emitOpError("has a table, which Vulkan cannot index");
  llvm::SaveAndRestore rounds(
      target.tf32,
      target.tf32 || (target.kind == Target::Cuda && asksForTf32(kernel)));
  // The first entry takes over the kernel's name.
  symbols.remove(kernel);
  SmallVector<Variant, 2> &own = variants[kernel.getName()];
  for (Sizes assumed :
       {Sizes::Deep, Sizes::ManyShortRows, Sizes::AlignedAndSmall,
        Sizes::AlignedAndShort, Sizes::AlignedAndNotHuge, Sizes::AsHinted,
        Sizes::Any}) {
    if (assumed != Sizes::Any && !target.isGpu())
      continue;
    FailureOr<Variant> variant = makeVariant(kernel, assumed);
    if (failed(variant))
      return failure();
    if (variant->entries.empty())
      continue;
    variant->rows = std::max<int64_t>(kernel::countTableRows(kernel), 1);
    own.push_back(std::move(*variant));
    if (!own.back().assumesMultiples() && own.back().required.empty() &&
        (own.back().bounds.empty() || !target.int64))
      break;
  }
  kernel.erase();
  return success();
}

/// Unless it is refused, the joint kernel takes the calls of its parts. It has
/// one variant, and the parts serve the sizes that this leaves.
void Scheduler::schedule(JointKernel &joint) {
  kernel::FuncOp kernel = *joint.kernel;
  std::string name = kernel.getName().str();
  while (variants.contains(name) || symbols.lookup(name))
    name += "_";
  kernel.setName(name);
  followers.insert(name);

  Variant variant;
  IndexAlgebra &algebra = *(variant.algebra = std::make_unique<IndexAlgebra>());
  variant.sizes = makeSizeArguments(kernel, algebra);
  Formula formula(algebra, kernel.getContext());
  std::string refusal;
  if (std::optional<TwoWayReduction> both =
          joint.read(variant, formula, refusal))
    refusal =
        scheduleTwoWay(*both, variant, [&](auto write) {
          addEntry(variant, Sizes::AlignedAndNotHuge, kernel, formula, write);
        }).value_or("");
  if (refusal.empty() && algebra.hasOverflowed())
    refusal = "its indices overflow 64 bits";
  if (refusal.empty()) {
    joint.replaceCalls(variants[name].emplace_back(std::move(variant)));
    return;
  }
  for (auto &[entry, work] : variant.entries)
    symbols.erase(entry);
  for (kernel::FuncOp part : joint.parts)
    unjoined[part.getName()] = refusal;
}

/// Schedules the joint kernels, and erases the parts that are left uncalled.
static void scheduleJointKernels(ModuleOp module, Scheduler &scheduler) {
  SetVector<kernel::FuncOp> parts;
  for (JointKernel &joint : findJointKernels(module)) {
    scheduler.schedule(joint);
    parts.insert_range(joint.parts);
  }
  llvm::StringSet<> called;
  for (auto program : module.getOps<kernel::ProgramOp>())
    program.walk([&](kernel::CallOp call) { called.insert(call.getCallee()); });
  for (kernel::FuncOp part : parts)
    if (!called.contains(part.getName()))
      scheduler.erase(part);
}

namespace {
struct SchedulePass : impl::SchedulePassBase<SchedulePass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (!llvm::is_contained({"", "map", "transpose", "rows", "columns"},
                            StringRef(force))) {
      emitError(module.getLoc(), "unknown schedule '")
          << force << "': expected map, transpose, rows or columns";
      return signalPassFailure();
    }
    FailureOr<Target> target = Target::lookUp(module);
    if (failed(target))
      return signalPassFailure();
    Scheduler scheduler(module, *target, force);
    if (target->warpgroups)
      scheduleJointKernels(module, scheduler);
    for (auto kernel : llvm::to_vector(module.getOps<kernel::FuncOp>()))
      if (failed(scheduler.schedule(kernel)))
        return signalPassFailure();
    for (auto program : module.getOps<kernel::ProgramOp>())
      launchKernels(program, scheduler.getVariants());
  }
};
} // namespace

} // namespace frit
