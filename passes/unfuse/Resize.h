// The gradient of a resize, which reads where a gather's gradient would write.

#ifndef FRIT_PASSES_UNFUSE_RESIZE_H
#define FRIT_PASSES_UNFUSE_RESIZE_H

#include "dialects/builder/Tensor.h"
#include "dialects/fused/FusedOps.h"

namespace frit::unfuse {

/// The cotangent of the input of `op`, given that of its result.
builder::Tensor transpose(builder::Expansion &e, fused::ResizeOp op,
                          builder::Tensor cotangent);

} // namespace frit::unfuse

#endif // FRIT_PASSES_UNFUSE_RESIZE_H
