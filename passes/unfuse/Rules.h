// What each fused op expands to.
//
// One `expand` an op, which mirrors the formula in the op's description. A rule
// returns its results wide, and Rules.cpp rounds them to the op's result types.

#ifndef FRIT_PASSES_UNFUSE_RULES_H
#define FRIT_PASSES_UNFUSE_RULES_H

#include "dialects/builder/Tensor.h"
#include "dialects/fused/FusedOps.h"

#include "mlir/IR/TypeUtilities.h"

namespace frit::unfuse {

using Results = llvm::SmallVector<builder::Tensor, 2>;

// Composites.cpp
Results expand(builder::Expansion &e, fused::ActivationOp op);
Results expand(builder::Expansion &e, fused::SoftmaxOp op);
Results expand(builder::Expansion &e, fused::LayerNormOp op);
Results expand(builder::Expansion &e, fused::RmsNormOp op);
Results expand(builder::Expansion &e, fused::BatchNormOp op);
Results expand(builder::Expansion &e, fused::RopeOp op);

// Attention.cpp
Results expand(builder::Expansion &e, fused::AttentionOp op);

// Blocks.cpp
Results expand(builder::Expansion &e, fused::MatmulBiasActOp op);
Results expand(builder::Expansion &e, fused::ResidualLayerNormOp op);
Results expand(builder::Expansion &e, fused::ResidualRmsNormOp op);
Results expand(builder::Expansion &e, fused::SwigluOp op);
Results expand(builder::Expansion &e, fused::LoraMatmulOp op);
Results expand(builder::Expansion &e, fused::AttentionBlockOp op);
Results expand(builder::Expansion &e, fused::TransformerLayerOp op);

// Recurrences.cpp
Results expand(builder::Expansion &e, fused::SelectiveScanOp op);
Results expand(builder::Expansion &e, fused::GatedDeltaNetOp op);

// Convolution.cpp
Results expand(builder::Expansion &e, fused::ConvolutionOp op);

// Pooling.cpp
Results expand(builder::Expansion &e, fused::MaxPoolOp op);
Results expand(builder::Expansion &e, fused::AveragePoolOp op);
Results expand(builder::Expansion &e, fused::AdaptiveMaxPoolOp op);
Results expand(builder::Expansion &e, fused::AdaptiveAveragePoolOp op);

// Resize.cpp
Results expand(builder::Expansion &e, fused::ResizeOp op);

// RandomBits.cpp
Results expand(builder::Expansion &e, fused::RandomBitsOp op);

builder::Tensor activate(fused::Activation kind, const builder::Tensor &x);

/// The type that the op rounds the operands of its matrix products to.
inline mlir::Type getFactorType(mlir::Operation *op) {
  return mlir::getElementTypeOrSelf(op->getOperand(0));
}

inline mlir::Type getResultElementType(mlir::Operation *op) {
  return mlir::getElementTypeOrSelf(op->getResult(0));
}

/// The op's scale, absent if it has none.
template <typename OpTy>
builder::Tensor getScale(builder::Expansion &e, OpTy op) {
  if (op.getScale())
    return op.getScale()->convertToDouble();
  return e(op.getDynamicScale());
}

} // namespace frit::unfuse

#endif // FRIT_PASSES_UNFUSE_RULES_H
