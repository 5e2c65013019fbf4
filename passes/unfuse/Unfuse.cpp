// The unfuse pass.
//
// Chooses the ops to expand, and applies their rules until none is left.

#include "passes/unfuse/Passes.h"

#include "dialects/fused/FusedOps.h"
#include "passes/unfuse/ChunkedDelta.h"
#include "passes/unfuse/FixedSizes.h"
#include "passes/unfuse/UnrollScan.h"

namespace frit {
#define GEN_PASS_DEF_UNFUSEPASS
#include "passes/unfuse/Passes.h.inc"
} // namespace frit

using namespace mlir;
using namespace frit;
using fused::UnfusableOpInterface;

/// Stops the expansion of an op that expands to itself.
constexpr int kMaxDepth = 32;

/// The location for what `op` expands to. An op that is itself part of an
/// expansion, perhaps of an earlier run, already names the op that was written.
static Location getSourceLocation(Operation *op) {
  if (auto named = dyn_cast<NameLoc>(op->getLoc())) {
    auto name = RegisteredOperationName::lookup(named.getName().strref(),
                                                op->getContext());
    if (name && name->hasInterface<UnfusableOpInterface>())
      return named;
  }
  return NameLoc::get(op->getName().getIdentifier(), op->getLoc());
}

static void setLocations(Operation &root, Location loc) {
  root.walk([&](Operation *op) { op->setLoc(loc); });
  root.walk([&](Block *block) {
    for (BlockArgument argument : block->getArguments())
      argument.setLoc(loc);
  });
}

namespace {
class UnfusePass : public frit::impl::UnfusePassBase<UnfusePass> {
public:
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    registerUnfuseRules(registry);
  }

  LogicalResult initialize(MLIRContext *context) override;
  void runOnOperation() override;

private:
  bool isChosen(Operation *op) const;
  FailureOr<SmallVector<Value>> applyRule(UnfusableOpInterface op);
  LogicalResult expandWithin(Operation *root, int depth);
  LogicalResult expand(UnfusableOpInterface op, int depth);
  Operation *findUnexpanded();

  /// Empty if all ops are to be expanded.
  DenseSet<OperationName> chosen;
};
} // namespace

LogicalResult UnfusePass::initialize(MLIRContext *context) {
  if (!llvm::is_contained({"auto", "steps", "chunks"}, StringRef(recurrences)))
    return emitError(UnknownLoc::get(context),
                     "--unfuse: expected auto, steps or chunks in option "
                     "'recurrences', found '")
           << StringRef(recurrences) << "'";
  chosen.clear();
  for (StringRef given : ops) {
    std::string full = (given.contains('.') ? given : "fused." + given).str();
    context->getOrLoadDialect(StringRef(full).split('.').first);
    auto name = RegisteredOperationName::lookup(full, context);
    if (name && name->hasInterface<UnfusableOpInterface>()) {
      chosen.insert(*name);
      continue;
    }
    SmallVector<StringRef> known;
    for (RegisteredOperationName other : context->getRegisteredOperations())
      if (other.hasInterface<UnfusableOpInterface>())
        known.push_back(other.getStringRef());
    llvm::sort(known);
    return emitError(UnknownLoc::get(context), "--unfuse: expected one of ")
           << llvm::join(known, ", ") << " in option 'ops', found '" << given
           << "'";
  }
  return success();
}

bool UnfusePass::isChosen(Operation *op) const {
  if (!chosen.empty())
    return chosen.contains(op->getName());
  return isa<UnfusableOpInterface>(op) ||
         isa_and_present<fused::FusedDialect>(op->getDialect());
}

FailureOr<SmallVector<Value>> UnfusePass::applyRule(UnfusableOpInterface op) {
  OpBuilder builder(op);
  auto delta = dyn_cast<fused::GatedDeltaNetOp>(op.getOperation());
  // An empty sequence has no chunk.
  if (!delta || recurrences == "steps" ||
      cast<ShapedType>(delta.getKey().getType()).getDimSize(1) == 0)
    return op.unfuse(builder);
  FailureOr<Target> target = Target::lookUpOrDefault(op);
  if (failed(target))
    return failure();
  return recurrences == "chunks" || unfuse::prefersChunks(delta, *target)
             ? unfuse::unfuseInChunks(delta, builder)
             : op.unfuse(builder);
}

LogicalResult UnfusePass::expandWithin(Operation *root, int depth) {
  SmallVector<UnfusableOpInterface> found;
  root->walk([&](UnfusableOpInterface op) {
    if (op != getOperation() && isChosen(op))
      found.push_back(op);
  });
  return success(llvm::all_of(found, [&](UnfusableOpInterface op) {
    return succeeded(expand(op, depth));
  }));
}

LogicalResult UnfusePass::expand(UnfusableOpInterface op, int depth) {
  if (depth == kMaxDepth)
    return op.emitOpError("is still not expanded after ")
           << depth << " rounds; does it expand to itself?";

  Operation *previous = op->getPrevNode();
  FailureOr<SmallVector<Value>> results = applyRule(op);
  if (failed(results))
    return failure();
  if (!llvm::equal(ValueRange(*results).getTypes(), op->getResultTypes()))
    return op.emitOpError("expected an expansion of types (")
           << op->getResultTypes() << "), found ("
           << ValueRange(*results).getTypes() << ")";
  op->replaceAllUsesWith(*results);

  // Rules ask for sizes that they may not use. Going backwards drops them all.
  Location loc = getSourceLocation(op);
  SmallVector<Operation *> created;
  for (Operation *next = op->getPrevNode(); next != previous;) {
    Operation *current = std::exchange(next, next->getPrevNode());
    if (isOpTriviallyDead(current)) {
      current->erase();
      continue;
    }
    setLocations(*current, loc);
    created.push_back(current);
  }
  op.erase();
  return success(llvm::all_of(llvm::reverse(created), [&](Operation *part) {
    return succeeded(expandWithin(part, depth + 1));
  }));
}

Operation *UnfusePass::findUnexpanded() {
  Operation *found = nullptr;
  getOperation()->walk([&](Operation *op) {
    if (isChosen(op) || (unrollScans && isa<axis::ScanOp>(op)))
      found = op;
    return found ? WalkResult::interrupt() : WalkResult::advance();
  });
  return found;
}

void UnfusePass::runOnOperation() {
  if (!findUnexpanded())
    return markAllAnalysesPreserved();
  auto showSizes = [](func::FuncOp function) -> WalkResult {
    return function.isExternal() ? success() : unfuse::showFixedSizes(function);
  };
  if (getOperation()->walk(showSizes).wasInterrupted() ||
      failed(expandWithin(getOperation(), 0)))
    return signalPassFailure();
  auto unroll = [](axis::ScanOp scan) -> WalkResult {
    return unfuse::unrollScan(scan);
  };
  if (unrollScans && getOperation()->walk(unroll).wasInterrupted())
    return signalPassFailure();
  if (Operation *left = findUnexpanded()) {
    left->emitOpError("is left after --unfuse");
    signalPassFailure();
  }
}
