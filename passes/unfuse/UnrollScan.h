// Writing out the steps of a scan.
//
// For consumers that have no loops.

#ifndef FRIT_PASSES_UNFUSE_UNROLLSCAN_H
#define FRIT_PASSES_UNFUSE_UNROLLSCAN_H

#include "dialects/axis/AxisOps.h"

namespace frit::unfuse {

/// Replaces `scan` with one copy of its body a step. Fails, with an error, if
/// the number of steps is not static.
mlir::LogicalResult unrollScan(axis::ScanOp scan);

} // namespace frit::unfuse

#endif // FRIT_PASSES_UNFUSE_UNROLLSCAN_H
