// The export to upstream's dialects, which Passes.td describes.

#ifndef FRIT_CONVERSIONS_FRITTOLINALG_PASSES_H
#define FRIT_CONVERSIONS_FRITTOLINALG_PASSES_H

#include "mlir/Pass/Pass.h"

namespace frit {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "conversions/FritToLinalg/Passes.h.inc"

} // namespace frit

#endif // FRIT_CONVERSIONS_FRITTOLINALG_PASSES_H
