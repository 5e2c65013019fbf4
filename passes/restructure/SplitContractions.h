// Splits a deep contraction with few results, for `--split-reductions`.

#ifndef FRIT_PASSES_RESTRUCTURE_SPLITCONTRACTIONS_H
#define FRIT_PASSES_RESTRUCTURE_SPLITCONTRACTIONS_H

#include "dialects/axis/AxisOps.h"
#include "dialects/kernel/Target.h"
#include "passes/analysis/SizeAnalysis.h"

namespace frit {

/// The number of chunks to cut the depth of `op` into, which is 1 for none.
int64_t countChunks(axis::ContractOp op, SizeAnalysis &sizes,
                    const Target &target, int64_t threshold);
void splitContraction(axis::ContractOp op, int64_t chunks);

} // namespace frit

#endif // FRIT_PASSES_RESTRUCTURE_SPLITCONTRACTIONS_H
