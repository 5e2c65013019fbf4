// Gated delta as matrix products.
//
// The other expansion of `fused.gated_delta_net`, for matrix units.

#ifndef FRIT_PASSES_UNFUSE_CHUNKEDDELTA_H
#define FRIT_PASSES_UNFUSE_CHUNKEDDELTA_H

#include "dialects/builder/Tensor.h"
#include "dialects/fused/FusedOps.h"
#include "dialects/kernel/Target.h"

namespace frit::unfuse {

/// Whether chunks are faster than steps on `target`.
bool prefersChunks(fused::GatedDeltaNetOp op, const Target &target);

/// The outputs and the final state.
builder::Step expandInChunks(builder::Expansion &e, fused::GatedDeltaNetOp op);

/// As `UnfusableOpInterface::unfuse`, but by `expandInChunks`.
mlir::FailureOr<llvm::SmallVector<mlir::Value>>
unfuseInChunks(fused::GatedDeltaNetOp op, mlir::OpBuilder &builder);

} // namespace frit::unfuse

#endif // FRIT_PASSES_UNFUSE_CHUNKEDDELTA_H
