// What the math functions know of f32 and f64.

#include "passes/math/Format.h"

#include "mlir/IR/TypeUtilities.h"

using namespace frit::numerics;

#include "passes/math/Constants.inc"

const Format &Format::of(mlir::Type type) {
  return mlir::getElementTypeOrSelf(type).isF64() ? kF64 : kF32;
}

llvm::ArrayRef<double> frit::numerics::getCheapErf() { return kCheapErf; }
