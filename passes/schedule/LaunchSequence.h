// A schedule that takes several launches, which share workspaces.
//
// The host decides from the sizes how often each entry is launched. So a
// sequence can hold a loop over the passes of a merge sort, and also several
// algorithms, of which all but one are launched zero times.

#ifndef FRIT_PASSES_SCHEDULE_LAUNCHSEQUENCE_H
#define FRIT_PASSES_SCHEDULE_LAUNCHSEQUENCE_H

#include "passes/schedule/Launches.h"
#include "passes/schedule/emit/Evaluator.h"

namespace frit {

/// Names one of a sequence's workspaces.
enum class WorkspaceId : uint8_t {};

/// What the code of one entry is given.
struct Launch {
  Evaluator &evaluator;
  Emitter &e;
  /// Counts the launches of this entry, from 0.
  IndexExpr number;
  llvm::ArrayRef<mlir::Value> workspaces;

  mlir::Value operator[](WorkspaceId id) const {
    return workspaces[size_t(id)];
  }
};

class LaunchSequence {
public:
  /// Adds an entry to the variant. The callback writes it and returns its name.
  using AddEntry = llvm::function_ref<void(
      llvm::function_ref<llvm::StringRef(Evaluator &)>)>;

  LaunchSequence(Formula &formula, const Target &target, Variant &variant,
                 AddEntry addEntry)
      : formula(formula), algebra(formula.getAlgebra()), target(target),
        enabled(algebra.getConstant(1)), variant(variant), addEntry(addEntry) {}

  Formula &formula;
  IndexAlgebra &algebra;
  const Target &target;

  /// Whether an entry can have one workspace beside all the kernel's buffers.
  bool hasRoomForWorkspace = true;

  /// A buffer whose contents start undefined, and last from launch to launch.
  WorkspaceId reserve(mlir::Type element, IndexExpr size);

  using Body = llvm::function_ref<void(const Launch &)>;
  void launch(llvm::StringRef name, Body body);
  /// `times` is at most 32.
  void repeat(llvm::StringRef name, IndexExpr times, Body body);

  /// What `add` adds is launched where all the conditions on the sizes hold.
  struct Choice {
    Conditions conditions;
    llvm::function_ref<void()> add;
  };
  /// Launches the first of `choices` that holds, or else what `otherwise` adds.
  /// Writes only those that the sizes may lead to.
  void choose(llvm::ArrayRef<Choice> choices,
              llvm::function_ref<void()> otherwise);

  /// Makes the call fail with `message` if `condition` is negative.
  void check(IndexExpr condition, llvm::StringRef message);

private:
  /// 1 where the choices around the next entry lead to it, and elsewhere 0.
  IndexExpr enabled;
  Variant &variant;
  AddEntry addEntry;
};

/// How often `count` must be divided by `fan`, rounding up, to be at most 1.
/// `count` is less than 2^31.
IndexExpr countLevels(IndexExpr count, int64_t fan);

/// `count` after `level` such divisions, by a `fan` that is a power of two.
IndexExpr countAtLevel(Emitter &e, IndexExpr count, int64_t fan,
                       IndexExpr level);

} // namespace frit

#endif // FRIT_PASSES_SCHEDULE_LAUNCHSEQUENCE_H
