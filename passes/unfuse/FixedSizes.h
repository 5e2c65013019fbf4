// Shows the rules the sizes that a function's arguments fix.

#ifndef FRIT_PASSES_UNFUSE_FIXEDSIZES_H
#define FRIT_PASSES_UNFUSE_FIXEDSIZES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace frit::unfuse {

/// If `function` has `frit.fixed_axes`, gives its convolutions static types and
/// constants wherever those decide a size. A rule chooses its form by them:
/// windows of a constant size are views, and others are gathers.
mlir::LogicalResult showFixedSizes(mlir::func::FuncOp function);

} // namespace frit::unfuse

#endif // FRIT_PASSES_UNFUSE_FIXEDSIZES_H
