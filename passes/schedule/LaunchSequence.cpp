// A schedule that takes several launches, which share workspaces.

#include "passes/schedule/LaunchSequence.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace frit {

/// A loop of launches halves some count below 2^31 at least.
constexpr int64_t kMostLaunches = 32;

WorkspaceId LaunchSequence::reserve(Type element, IndexExpr size) {
  variant.workspaces.emplace_back(element, enabled * size);
  return WorkspaceId(variant.workspaces.size() - 1);
}

void LaunchSequence::launch(StringRef name, Body body) {
  repeat(name, algebra.getConstant(1), body);
}

void LaunchSequence::repeat(StringRef name, IndexExpr times, Body body) {
  if (times.getInterval().high <= 0)
    return;
  addEntry([&](Evaluator &evaluator) {
    Emitter &e = evaluator.emitter;
    Values workspaces;
    for (Type element : llvm::make_first_range(variant.workspaces))
      workspaces.push_back(e.addWorkspace(element, /*written=*/true));
    IndexExpr number = algebra.getConstant(0);
    if (enabled * times != 1)
      number = e.addLaunchNumber(enabled * times);
    // The kernel need not compute the choices, or `times`, to bound the number.
    if (number != 0) {
      Value given = e.builder.getBlock()->getArguments().back();
      int64_t most = std::min(times.getInterval().high, kMostLaunches);
      number =
          e.name(e.create<arith::IndexCastOp>(e.builder.getI32Type(), given),
                 algebra.getConstant(most));
    }
    body({evaluator, e, number, workspaces});
    return name;
  });

  // Without the buffers that it leaves alone, an entry fits a target that
  // allows few.
  auto &[entry, work] = variant.entries.back();
  BitVector unused(entry.getNumArguments());
  for (BlockArgument argument : entry.getArguments())
    unused[argument.getArgNumber()] =
        argument.use_empty() && isa<kernel::BufferType>(argument.getType());
  (void)entry.eraseArguments(unused);
  unused.resize(unused.size() - (work.launches ? 1 : 0));
  variant.omittedArguments[entry] = unused;
}

void LaunchSequence::choose(ArrayRef<Choice> choices,
                            function_ref<void()> otherwise) {
  IndexExpr outer = enabled, left = enabled;
  auto restore = llvm::scope_exit([&] { enabled = outer; });
  for (const auto &[conditions, add] : choices) {
    if (llvm::any_of(conditions, std::mem_fn(&IndexExpr::isNegative)))
      continue;
    IndexExpr taken = algebra.getConstant(1);
    for (IndexExpr condition : conditions)
      if (!condition.isNonNegative())
        taken = min(taken, max(condition + 1, 0));
    enabled = min(left, taken);
    add();
    if (taken == 1)
      return;
    left = min(left, 1 - taken);
  }
  enabled = left;
  otherwise();
}

void LaunchSequence::check(IndexExpr condition, StringRef message) {
  if (!condition.isNonNegative())
    variant.checks.emplace_back(enabled * condition, message.str());
}

IndexExpr countLevels(IndexExpr count, int64_t fan) {
  IndexExpr levels = count.getAlgebra().getConstant(0);
  int64_t most = std::min(count.getInterval().high, kMaxNarrow);
  for (int64_t reach = 1; reach < most; reach *= fan)
    levels = levels + min(max(count - 1, 0) / reach, 1);
  return levels;
}

IndexExpr countAtLevel(Emitter &e, IndexExpr count, int64_t fan,
                       IndexExpr level) {
  if (level == 0)
    return count;
  IndexExpr last = max(count - 1, 0);
  Type type = e.indices.getType(last);
  Value shift = e.index(level * llvm::Log2_64(fan), type);
  return e.name(e.apply<arith::ShRUIOp>(e.index(last, type), shift), last + 1) +
         1;
}

} // namespace frit
