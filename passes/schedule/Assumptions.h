// What a variant of a kernel may assume of its run-time sizes.

#ifndef FRIT_PASSES_SCHEDULE_ASSUMPTIONS_H
#define FRIT_PASSES_SCHEDULE_ASSUMPTIONS_H

#include "passes/schedule/ReadKernel.h"
#include "passes/schedule/emit/Emitter.h"

namespace frit {

/// Sizes that are multiples of this allow the widest accesses.
constexpr int64_t kAligned = 8;

/// What holds if the smallest tiles of a product fill the device at most twice,
/// or if each processor has only a few rows of known length to reduce; or
/// nothing, if the sizes leave no doubt or the kernel is of another kind.
Conditions leaveFewResults(Formula &formula, const Target &target);

/// Makes the symbol stand for the size over `kAligned`, unless the size is
/// known to be too small for that.
void assumeAligned(SizeArgument &size);

bool isLikelyUnaligned(IndexExpr size);

/// If the passes of a row all run along one symbol, and its hint says that they
/// fit in registers, gives that symbol a bound. Returns what must then hold.
Conditions boundRows(const Formula &formula,
                     llvm::MutableArrayRef<SizeArgument> sizes);

/// Without a hint, a GPU gives each row many threads, which idle if it is
/// short. This hints such a length as short, and returns what holds if it is so
/// and the rows are many; or nothing, for a kernel of another kind.
Conditions leaveManyShortRows(const Formula &formula, const Target &target);

} // namespace frit

#endif // FRIT_PASSES_SCHEDULE_ASSUMPTIONS_H
