// Copies one step of a scan, for a rewrite that runs the steps in another way.

#ifndef FRIT_PASSES_SUPPORT_CLONESTEP_H
#define FRIT_PASSES_SUPPORT_CLONESTEP_H

#include "dialects/axis/AxisOps.h"
#include "dialects/builder/Expansion.h"
#include "passes/support/Dataflow.h"

namespace frit::support {

/// Copies the body of `scan` for these input slices and states, whose types may
/// be more or less static than the body's own. Returns the output slices, and
/// then the next states.
Values cloneStep(builder::Expansion &e, axis::ScanOp scan,
                 mlir::ValueRange slices, mlir::ValueRange states);

} // namespace frit::support

#endif // FRIT_PASSES_SUPPORT_CLONESTEP_H
