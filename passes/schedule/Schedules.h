// The schedules: one for each kind of kernel.
//
// Each launches the entry that the evaluator's emitter is writing, and performs
// the formula's stores in it. A function that returns a bool does nothing, and
// says so, if the kernel is not of its kind; `forced` waives the conditions
// that are only about speed. A schedule that has limits has a `plan` function,
// which fusion asks before it makes such a kernel. Sorts and scatters take
// several launches, and are declared in their own folders.

#ifndef FRIT_PASSES_SCHEDULE_SCHEDULES_H
#define FRIT_PASSES_SCHEDULE_SCHEDULES_H

#include "dialects/kernel/Target.h"
#include "passes/analysis/MatrixScan.h"
#include "passes/analysis/Online.h"
#include "passes/schedule/Refusal.h"

namespace frit {

class Evaluator;

/// A sum of this many steps in order loses no more than a block of a reduction.
constexpr int64_t kLongestPlainSum = 256;

/// For a kernel with no loops within its rows.
void scheduleMap(Evaluator &evaluator);

/// For a map that reads along another range than it writes.
bool scheduleTranspose(Evaluator &evaluator, bool forced);

/// Whether a kernel with loops within its rows is best served with vector lanes
/// across its rows, and not along them.
bool prefersColumns(const Formula &formula);
/// Whether its rows would fill less than half of a CPU's vector.
bool hasTinyRows(const Formula &formula, const Target &target);
void scheduleReduction(Evaluator &evaluator, bool byColumns);

/// On a CPU: for products of matrices with a few vectors, or of quantised
/// matrices with one.
bool scheduleFewVectors(Evaluator &evaluator);

/// For short reductions over windows.
bool scheduleStencil(Evaluator &evaluator);
bool isStencil(const Formula &formula);

/// On a GPU: for a kernel with loops within its rows that also has totals.
Refusal planTotals(const Formula &formula, const Target &target);
void scheduleTotals(Evaluator &evaluator);
/// For a kernel that fusion has not made: whether its totals have a schedule.
Refusal checkTotals(const Formula &formula, const Target &target);

/// For the launch that follows a kernel with `totals`. At each point of `rows`
/// it adds up, over `part`, what lies at their `addresses` in `buffer`.
void scheduleSumsOfParts(Evaluator &evaluator, const Ranges &rows,
                         llvm::ArrayRef<Store> totals,
                         llvm::ArrayRef<IndexExpr> addresses, IndexExpr part,
                         mlir::Value buffer);

/// For a kernel whose rows take steps and carry states.
Refusal planScan(const Formula &formula, const Target &target);
void scheduleScan(Evaluator &evaluator, std::optional<bool> byColumns);

/// For a scan of matrix products.
Refusal planMatrixScan(const Formula &formula, const MatrixScan &scan,
                       const Target &target);
void scheduleMatrixScan(Evaluator &evaluator, const MatrixScan &scan);

/// On a GPU: for contractions of a few vectors with quantised matrices.
bool scheduleThinProduct(Evaluator &evaluator);

/// For one contraction with an epilogue, unless an operand is a mere vector.
bool scheduleContraction(Evaluator &evaluator);

/// For reductions over the results of contractions. A tile holds the whole
/// depth of each score, and the columns of all outputs.
constexpr int64_t kLongestOnlineSide = 256;
Refusal planOnline(const OnlineReduction &online, const Target &target);
void scheduleOnline(Evaluator &evaluator, const OnlineReduction &online);

} // namespace frit

#endif // FRIT_PASSES_SCHEDULE_SCHEDULES_H
