// How reductions and scatters combine two values.

#ifndef FRIT_DIALECTS_COMMON_COMBINER_H
#define FRIT_DIALECTS_COMMON_COMBINER_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinAttributes.h"

#include "dialects/common/Combiner.h.inc"

namespace frit {

/// Whether the result is the position of a value, and not the value.
bool yieldsPosition(Combiner combiner);

/// The combiner of the values among which `combiner` picks: max for argmax.
Combiner getValueCombiner(Combiner combiner);

/// The value of element type `type` that changes nothing it is combined with.
mlir::TypedAttr getIdentity(Combiner combiner, mlir::Type type);

/// Combines two scalars or vectors, by the value combiner.
mlir::Value combine(mlir::OpBuilder &builder, mlir::Location loc,
                    Combiner combiner, mlir::Value a, mlir::Value b);

/// The type in which results of element type `type` are accumulated.
mlir::Type getAccumulatorType(mlir::Type type);

} // namespace frit

#endif // FRIT_DIALECTS_COMMON_COMBINER_H
