// A vocabulary for writing arithmetic.
//
// A `Val` is an SSA value with operators that emit ops, so that
//
//   select(x < 0, -x, fma(x, x, 1))
//
// emits what it says. The same formula serves scalars and vectors: a literal
// takes the type of the value beside it.

#ifndef FRIT_PASSES_MATH_VAL_H
#define FRIT_PASSES_MATH_VAL_H

#include "dialects/kernel/Target.h"
#include "passes/math/Format.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"

#include <concepts>
#include <limits>
#include <variant>

namespace frit::numerics {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

/// Builds ops in the body of one entry.
class Emitter : public mlir::ImplicitLocOpBuilder {
public:
  Emitter(mlir::Block &body, const Target &target);

  /// A constant at the top of the body, made once.
  mlir::Value getConstant(mlir::TypedAttr value);

  /// Whether `math.fma` is one instruction that rounds once.
  bool hasFma() const;

  const Target &target;

private:
  mlir::Block &body;
  llvm::DenseMap<mlir::Attribute, mlir::Value> constants;
};

class Operand;

class Val {
public:
  Val() = default;
  Val(Emitter &emitter, mlir::Value value) : emitter(&emitter), value(value) {}

  mlir::Value get() const { return value; }
  Emitter &getEmitter() const { return *emitter; }
  const Target &getTarget() const { return emitter->target; }
  const Format &getFormat() const { return Format::of(value.getType()); }
  mlir::Type getElementType() const;
  unsigned getWidth() const;
  bool isFloat() const;

  /// A literal as a constant of this value's type. A value stays as it is.
  Val like(Operand operand) const;

  /// Emits `Op` on this value and `others`.
  template <typename Op, typename... Others>
  Val apply(Others... others) const {
    return {*emitter, Op::create(*emitter, value, like(others).get()...)};
  }

  /// Emits the cast `Op` to elements of `type`.
  template <typename Op>
  Val cast(mlir::Type type) const {
    return {*emitter, Op::create(*emitter, withElements(type), value)};
  }

private:
  mlir::Type withElements(mlir::Type type) const;

  Emitter *emitter = nullptr;
  mlir::Value value;
};

/// A value or a literal. Of a function's operands, one must be a value.
class Operand {
public:
  Operand(Val value) : content(value) {}
  Operand(double number) : content(number) {}
  Operand(std::integral auto number) : content(static_cast<int64_t>(number)) {}

  std::variant<Val, double, int64_t> content;
};

/// On floats or integers. A comparison of integers is signed, and one with a
/// NaN is false, but for `!=`.
Val operator+(Operand a, Operand b);
Val operator-(Operand a, Operand b);
Val operator*(Operand a, Operand b);
Val operator-(Val x);
Val operator==(Operand a, Operand b);
Val operator!=(Operand a, Operand b);
Val operator<(Operand a, Operand b);
Val operator<=(Operand a, Operand b);
Val operator>(Operand a, Operand b);
Val operator>=(Operand a, Operand b);
Val select(Val condition, Operand then, Operand otherwise);

/// On integers and booleans. `>>` shifts in zeros.
Val operator&(Operand a, Operand b);
Val operator|(Operand a, Operand b);
Val operator^(Operand a, Operand b);
Val operator~(Val x);
Val operator<<(Operand a, Operand b);
Val operator>>(Operand a, Operand b);
Val isBelowUnsigned(Operand a, Operand b);

/// Between a float and the integer of its width: by bits, and by value.
Val toBits(Val x);
Val fromBits(Val bits);
Val toFloat(Val integer);

/// On floats.
Val operator/(Operand a, Operand b);
Val abs(Val x);
Val sqrt(Val x);
Val isNaN(Val x);
Val hasSignBit(Val x);
Val copySign(Val magnitude, Val sign);
/// Bounds that let a NaN through.
Val atMost(Val x, double bound);
Val atLeast(Val x, double bound);
/// a * b + c, which rounds twice on a target with no such instruction.
Val fma(Operand a, Operand b, Operand c);
/// By Horner's rule. The constant coefficient comes first.
Val polynomial(Val x, llvm::ArrayRef<double> coefficients);

/// Combines the lanes of a vector, in any order. A scalar is its own result.
Val foldLanes(Val x, llvm::function_ref<Val(Val, Val)> combine);
/// A scalar in all lanes of a value shaped like `shape`.
Val spread(Val scalar, Val shape);

using Vals = llvm::SmallVector<Val, 2>;

/// `compute()` in the lanes where `condition` holds, and `otherwise` in the
/// rest. It is skipped when there are no such lanes.
Vals rarely(Val condition, llvm::function_ref<Vals()> compute, Vals otherwise);

/// Applies `step` to the state `count` times. The count, and the step's number
/// that comes with the state, are scalars.
Vals repeat(Val count, Vals state,
            llvm::function_ref<Vals(Val, llvm::ArrayRef<Val>)> step);

/// Whether `op` has all of these fast-math flags.
bool hasFlags(mlir::Operation *op, mlir::arith::FastMathFlags flags);
/// Replaces the fast-math flags of `op`, if it can have any.
void setFlags(mlir::Operation *op, mlir::arith::FastMathFlags flags);
/// Sets `afn` on the op that has just made `x`.
Val approximately(Val x);

/// Gives the replacement of an op with one result, or a null value to keep it.
using Rule = llvm::function_ref<Val(mlir::Operation *, llvm::ArrayRef<Val>)>;

/// Applies `rule` once to each elementwise `arith` and `math` op in the entries
/// of `module`, but not to the ops that it emits. A `math.sincos` comes to it
/// as a sine and a cosine. Fails if the module has no target.
mlir::LogicalResult rewriteEntries(mlir::ModuleOp module, Rule rule);

} // namespace frit::numerics

#endif // FRIT_PASSES_MATH_VAL_H
