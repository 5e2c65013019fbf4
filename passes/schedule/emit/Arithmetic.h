// Arithmetic on the values of an entry. Where one operand is a vector, the
// others may be scalars.

#ifndef FRIT_PASSES_SCHEDULE_EMIT_ARITHMETIC_H
#define FRIT_PASSES_SCHEDULE_EMIT_ARITHMETIC_H

#include "dialects/common/Combiner.h"
#include "passes/schedule/emit/Emitter.h"

namespace frit {

/// An integer constant, which `value` is truncated to.
mlir::Value getInteger(Emitter &e, int64_t value, mlir::Type type);
/// Zero-extends or truncates.
mlir::Value convertUnsigned(Emitter &e, mlir::Value value, mlir::Type type);
mlir::Value bitcast(Emitter &e, mlir::Value value, mlir::Type element);

/// The bits of a scalar as one `i32`, or as two with the low one first.
Values splitIntoWords(Emitter &e, mlir::Value scalar);
int64_t countWordsOf(mlir::Type scalar);
/// The scalar that was split into `words`.
mlir::Value joinWords(Emitter &e, llvm::ArrayRef<mlir::Value> words,
                      mlir::Type scalar);

mlir::Value isEqual(Emitter &e, mlir::Value a, mlir::Value b);
/// Compares without a sign.
mlir::Value isBelow(Emitter &e, mlir::Value a, mlir::Value b);
mlir::Value select(Emitter &e, mlir::Value condition, mlir::Value a,
                   mlir::Value b);
Values select(Emitter &e, mlir::Value condition, const Values &a,
              const Values &b);
/// The condition that holds where the scalar `i1` is true.
IndexExpr holds(Emitter &e, mlir::Value truth);

mlir::Value combine(Emitter &e, Combiner combiner, mlir::Value a,
                    mlir::Value b);
/// The identity that changes nothing, not even the sign of a zero.
mlir::TypedAttr getExactIdentity(Combiner combiner, mlir::Type type);

} // namespace frit

#endif // FRIT_PASSES_SCHEDULE_EMIT_ARITHMETIC_H
