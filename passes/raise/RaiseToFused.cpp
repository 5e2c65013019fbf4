// Tries the patterns at each tensor, from the last to the first, so that the
// largest group wins. Rewrites those whose insides no other op uses.

#include "passes/raise/Passes.h"

#include "dialects/axis/AxisOps.h"
#include "dialects/fused/FusedOps.h"
#include "dialects/pw/PwOps.h"
#include "dialects/view/ViewOps.h"
#include "passes/analysis/SizeAnalysis.h"
#include "passes/raise/Match.h"
#include "passes/support/Tidy.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace frit {
#define GEN_PASS_DEF_RAISETOFUSEDPASS
#include "passes/raise/Passes.h.inc"
} // namespace frit

namespace frit::raising {

namespace {
struct Pattern {
  StringRef name;
  std::optional<Match> (*match)(const Element &);
};

struct Group {
  Match match;
  /// The first is the root's.
  Values results;
  /// The ops that compute from the operands, and so go away.
  SetVector<Operation *> inside;
};
} // namespace

template <bool centred, bool residual>
static std::optional<Match> norm(const Element &y) {
  return matchNorm(y, centred, residual);
}

static const Pattern kPatterns[] = {
    {"attention", matchAttention},
    {"lora_matmul", matchLoraMatmul},
    {"matmul_bias_act", matchMatmulBiasAct},
    {"residual_layer_norm", norm<true, true>},
    {"layer_norm", norm<true, false>},
    {"residual_rms_norm", norm<false, true>},
    {"rms_norm", norm<false, false>},
    {"softmax", matchSoftmax},
    {"swiglu", matchSwiglu},
};

/// Collects the ops between the operands and the root. Views and casts of the
/// operands, and what is made of constants and iotas, may have other users.
static SetVector<Operation *> findInside(Operation *root, const Match &match) {
  DenseSet<Value> operands;
  for (const Element &operand : match.operands)
    operands.insert(operand.value);
  SetVector<Operation *> reached;
  reached.insert(root);
  for (size_t next = 0; next < reached.size(); ++next)
    for (Value read : reached[next]->getOperands())
      if (Operation *op = read.getDefiningOp();
          op && isa<TensorType>(read.getType()) && !operands.contains(read))
        reached.insert(op);

  auto ops = llvm::to_vector(reached);
  DenseSet<Operation *> varying;
  SetVector<Operation *> inside;
  for (bool changed = true; std::exchange(changed, false);) {
    for (Operation *op : llvm::reverse(ops)) {
      bool computes = !isa<ViewOpInterface>(op) &&
                      !support::getCastSource(op->getResult(0));
      for (Value read : op->getOperands()) {
        if (operands.contains(read) || varying.contains(read.getDefiningOp())) {
          changed |= varying.insert(op).second;
          if (computes || inside.contains(read.getDefiningOp()))
            changed |= inside.insert(op);
        }
      }
    }
  }
  inside.insert(root);
  return inside;
}

/// The group of `match`, if only its results are used outside it.
static std::optional<Group> closeGroup(Operation *root, Match match) {
  SetVector<Operation *> inside = findInside(root, match);
  Values results = {root->getResult(0)};
  auto getUsersOutside = [&](Value value) {
    return llvm::filter_to_vector(value.getUsers(), [&](Operation *user) {
      return !inside.contains(user);
    });
  };
  if (Value inner = match.inner; inner && !getUsersOutside(inner).empty()) {
    // What is used may be a rounded copy.
    SmallVector<Operation *> users = getUsersOutside(inner);
    if (users.size() == 1 && isa<pw::MapOp>(users[0]) &&
        support::getCastSource(users[0]->getResult(0))) {
      inside.insert(users[0]);
      inner = users[0]->getResult(0);
    }
    for (Operation *user : getUsersOutside(inner)) {
      user = root->getBlock()->findAncestorOpInBlock(*user);
      if (!user || user->isBeforeInBlock(root))
        return std::nullopt;
    }
    results.push_back(inner);
  }
  if (llvm::any_of(results, holdsFp8))
    return std::nullopt;
  for (Operation *op : inside)
    for (Value value : op->getResults())
      if (!llvm::is_contained(results, value) &&
          !getUsersOutside(value).empty())
        return std::nullopt;
  return Group{std::move(match), results, std::move(inside)};
}

/// Whether a fused op could stand for `op`. It cannot round and widen again.
static bool canBeRoot(Operation *op) {
  auto map = dyn_cast<pw::MapOp>(op);
  if (map && map.getYieldedValues().front().getDefiningOp<arith::ExtFOp>())
    return false;
  return (map || isa<axis::ContractOp>(op)) && op->getNumResults() == 1 &&
         support::isFloat(op->getResult(0));
}

static void raiseGroups(func::FuncOp function, SizeAnalysis &sizes,
                        ArrayRef<Pattern> patterns) {
  SmallVector<Operation *> roots;
  function.walk([&](Operation *op) {
    if (canBeRoot(op))
      roots.push_back(op);
  });
  // All is matched before anything changes, as the sizes are those of the old
  // ops.
  SmallVector<Group, 0> groups;
  DenseSet<Operation *> taken;
  for (Operation *root : llvm::reverse(roots)) {
    Element y = taken.contains(root) ? Element()
                                     : Element::of(root->getResult(0), sizes);
    for (const Pattern &pattern : y ? patterns : ArrayRef<Pattern>()) {
      std::optional<Match> match = pattern.match(y);
      std::optional<Group> group =
          match ? closeGroup(root, *match) : std::nullopt;
      if (group && llvm::none_of(group->inside, [&](Operation *op) {
            return taken.contains(op);
          })) {
        taken.insert_range(group->inside);
        groups.push_back(std::move(*group));
        break;
      }
    }
  }

  // Later groups go first, so that their operands are replaced in their turn.
  for (Group &group : groups) {
    Expansion e(group.results[0].getLoc(), group.results[0].getDefiningOp());
    Arranger arrange(e);
    Values built =
        group.match.build(arrange, ValueRange(group.results).getTypes());
    for (auto [old, result] : llvm::zip_equal(group.results, built))
      old.replaceAllUsesWith(result);
  }
  support::eraseDeadCode(function.front());
}

} // namespace frit::raising

namespace frit {
namespace {
struct RaiseToFusedPass : impl::RaiseToFusedPassBase<RaiseToFusedPass> {
  using Base::Base;

  LogicalResult initialize(MLIRContext *context) override {
    auto known =
        llvm::map_to_vector(raising::kPatterns, [](auto &p) { return p.name; });
    for (StringRef given : ops)
      if (!llvm::is_contained(known, given))
        return emitError(UnknownLoc::get(context),
                         "--raise-to-fused: expected one of ")
               << llvm::join(known, ", ") << " in option 'ops', found '"
               << given << "'";
    return success();
  }

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (function.isExternal())
      return;
    // A tensor that is asked for its size is not thereby used.
    std::unique_ptr<SizeAnalysis> sizes =
        succeeded(support::resolveSizes(function)) ? SizeAnalysis::run(function)
                                                   : nullptr;
    if (!sizes)
      return signalPassFailure();
    raising::raiseGroups(
        function, *sizes,
        llvm::filter_to_vector(raising::kPatterns, [&](auto &pattern) {
          return ops.empty() || llvm::is_contained(ops, pattern.name);
        }));
  }
};
} // namespace
} // namespace frit
