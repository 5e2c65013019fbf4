// The import from upstream's dialects, which Passes.td describes.

#ifndef FRIT_CONVERSIONS_LINALGTOFRIT_PASSES_H
#define FRIT_CONVERSIONS_LINALGTOFRIT_PASSES_H

#include "mlir/Pass/Pass.h"

namespace frit {

/// Registers `linalg`, `affine` and `cf`, and spares the caller their headers.
void registerLinalgDialects(mlir::DialectRegistry &registry);

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "conversions/LinalgToFrit/Passes.h.inc"

} // namespace frit

#endif // FRIT_CONVERSIONS_LINALGTOFRIT_PASSES_H
