// Splits a deep contraction with few results, for `--split-reductions`.

#ifndef FRIT_PASSES_RESTRUCTURE_SPLITCONTRACTIONS_H
#define FRIT_PASSES_RESTRUCTURE_SPLITCONTRACTIONS_H

#include "dialects/axis/AxisOps.h"
#include "dialects/kernel/Target.h"
#include "passes/analysis/SizeAnalysis.h"

namespace frit {

/// How to cut the depth of `op`. One chunk means not at all.
struct DepthSplit {
  axis::ContractOp op;
  int64_t chunks = 1;
  /// Which of the contracted axes is cut, and of what each chunk is a multiple.
  size_t position = 0;
  int64_t multiple = 1;
};

DepthSplit planSplit(axis::ContractOp op, SizeAnalysis &sizes,
                     const Target &target, int64_t threshold);
void split(const DepthSplit &plan);

} // namespace frit

#endif // FRIT_PASSES_RESTRUCTURE_SPLITCONTRACTIONS_H
