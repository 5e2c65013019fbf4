// The unfuse rules that have a file of their own.
//
// A rule returns its results wide, and its caller rounds them to the op's
// result types.

#ifndef FRIT_PASSES_UNFUSE_RULES_H
#define FRIT_PASSES_UNFUSE_RULES_H

#include "dialects/builder/Tensor.h"
#include "dialects/fused/FusedOps.h"

namespace frit::unfuse {

using Results = llvm::SmallVector<builder::Tensor, 2>;

Results expand(builder::Expansion &e, fused::ConvolutionOp op);
Results expand(builder::Expansion &e, fused::MaxPoolOp op);
Results expand(builder::Expansion &e, fused::AveragePoolOp op);
Results expand(builder::Expansion &e, fused::AdaptiveMaxPoolOp op);
Results expand(builder::Expansion &e, fused::AdaptiveAveragePoolOp op);
Results expand(builder::Expansion &e, fused::ResizeOp op);
Results expand(builder::Expansion &e, fused::RandomBitsOp op);

} // namespace frit::unfuse

#endif // FRIT_PASSES_UNFUSE_RULES_H
