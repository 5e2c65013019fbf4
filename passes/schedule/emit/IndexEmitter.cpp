// Writes index expressions as the integer arithmetic of a `kernel.entry`.

#include "passes/schedule/emit/IndexEmitter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace frit {

static constexpr auto kNoWrap = arith::IntegerOverflowFlags::nsw;

bool isInScope(Value value, const OpBuilder &builder) {
  return value && value.getParentRegion()->isAncestor(
                      builder.getInsertionBlock()->getParent());
}

void IndexEmitter::bind(IndexExpr variable, Value value) {
  variables[variable] = value;
}

//===----------------------------------------------------------------------===//
// Widths
//===----------------------------------------------------------------------===//

IndexExpr IndexEmitter::getMagnitude(const Atom *atom) {
  auto [low, high] = atom->interval;
  if (low != -Interval::kInfinity && high != Interval::kInfinity &&
      llvm::isInt<24>(low) && llvm::isInt<24>(high))
    return atom->expr.getAlgebra().getConstant(std::max(-low, high));
  switch (atom->kind) {
  case Atom::Symbol:
    return max(atom->expr, -atom->expr);
  case Atom::Range:
  case Atom::Remainder:
    return getMagnitude(atom->rhs);
  case Atom::Quotient:
    return getMagnitude(atom->lhs) / atom->rhs + 1;
  case Atom::Minimum:
    return getMagnitude(atom->lhs) + getMagnitude(atom->rhs);
  }
  llvm_unreachable("each kind is handled");
}

/// A bound, in terms of the sizes, on the magnitude of any partial sum.
IndexExpr IndexEmitter::getMagnitude(IndexExpr expr) {
  if (IndexExpr known = magnitudes.lookup(expr))
    return known;
  IndexAlgebra &algebra = expr.getAlgebra();
  IndexExpr sum = algebra.getConstant(0);
  for (const Term &term : expr.getTerms()) {
    IndexExpr product = algebra.getConstant(std::abs(term.coefficient));
    for (const Atom *atom : term.factors)
      product = product * getMagnitude(atom);
    sum = sum + product;
  }
  return magnitudes[expr] = sum;
}

IntegerType IndexEmitter::getType(IndexExpr expr) {
  constexpr int64_t kLimit = std::numeric_limits<int32_t>::max();
  if (!target.isGpu())
    return builder.getI64Type();
  IndexExpr bound = getMagnitude(expr);
  auto [low, high] = bound.getInterval();
  if (high <= kLimit)
    return builder.getI32Type();
  if (target.int64 && (!assumeNarrow || low > kLimit))
    return builder.getI64Type();

  auto covers = [](IndexExpr a, IndexExpr b) {
    return (a - b).isNonNegative();
  };
  if (llvm::none_of(assumedBounds,
                    [&](IndexExpr b) { return covers(b, bound); })) {
    llvm::erase_if(assumedBounds,
                   [&](IndexExpr b) { return covers(bound, b); });
    assumedBounds.push_back(bound);
  }
  return builder.getI32Type();
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

Value IndexEmitter::constant(int64_t value, Type type) {
  return arith::ConstantOp::create(
      builder, loc,
      IntegerAttr::get(type,
                       APInt(64, value).trunc(type.getIntOrFloatBitWidth())));
}

Value IndexEmitter::convert(Value value, Type type) {
  Type from = value.getType();
  if (from == type)
    return value;
  if (from.isIndex())
    return arith::IndexCastOp::create(builder, loc, type, value);
  if (from.getIntOrFloatBitWidth() < type.getIntOrFloatBitWidth())
    return arith::ExtSIOp::create(builder, loc, type, value);
  return arith::TruncIOp::create(builder, loc, type, value);
}

Value IndexEmitter::emit(IndexExpr expr, Type type) {
  if (Value known = emitted.lookup({expr, type}); isInScope(known, builder))
    return known;
  Value value = expr.getConstant()
                    ? constant(*expr.getConstant(), type)
                    : convert(emitSum(expr, getType(expr)), type);
  return emitted[{expr, type}] = value;
}

/// Adds the term that changes most often last, so that the sum of the others is
/// shared and leaves the loop.
Value IndexEmitter::emitSum(IndexExpr expr, Type type) {
  if (Value known = emitted.lookup({expr, type}); isInScope(known, builder))
    return known;
  auto getLateness = [](const Term &term) {
    unsigned age = term.factors.empty() ? ~0u : 0;
    for (const Atom *atom : term.factors)
      for (const Atom *range : atom->expr.getRanges())
        age = std::max(age, range->age);
    return age;
  };
  IndexAlgebra &algebra = expr.getAlgebra();
  SmallVector<Term> others(expr.getTerms());
  Value value;
  if (others.size() == 1 && !expr.getAtom()) {
    value = emitTerm(others.front(), type);
  } else if (others.size() == 1) {
    value = convert(emitAtom(expr.getAtom()), type);
  } else {
    Term *latest = llvm::max_element(others, [&](const Term &a, const Term &b) {
      return getLateness(a) < getLateness(b);
    });
    IndexExpr last = algebra.getSum(*latest);
    others.erase(latest);
    IndexExpr rest = algebra.getSum(others);
    Value sum = rest.getConstant() ? emit(rest, type) : emitSum(rest, type);
    value =
        arith::AddIOp::create(builder, loc, sum, emitSum(last, type), kNoWrap);
  }
  return emitted[{expr, type}] = value;
}

Value IndexEmitter::emitTerm(const Term &term, Type type) {
  Value product;
  if (term.coefficient != 1 || term.factors.empty())
    product = constant(term.coefficient, type);
  for (const Atom *atom : term.factors) {
    Value factor = emitSum(atom->expr, type);
    // A partial product may wrap if a later factor is zero.
    auto flags =
        term.factors.size() == 1 ? kNoWrap : arith::IntegerOverflowFlags::none;
    product = product
                  ? arith::MulIOp::create(builder, loc, factor, product, flags)
                  : factor;
  }
  return product;
}

Value IndexEmitter::emitAtom(const Atom *atom) {
  if (atom->isVariable())
    return variables.at(atom->expr);
  Type type = getType(atom->lhs);
  if (getType(atom->rhs) != type)
    type = builder.getI64Type();
  Value lhs = emit(atom->lhs, type), rhs = emit(atom->rhs, type);
  if (atom->kind == Atom::Minimum)
    return arith::MinSIOp::create(builder, loc, lhs, rhs);
  return emitDivision(atom, lhs, rhs);
}

Value IndexEmitter::emitDivision(const Atom *atom, Value x, Value d) {
  Type type = x.getType();
  bool isQuotient = atom->kind == Atom::Quotient;
  int64_t divisor = atom->rhs.getConstant().value_or(0);
  if (llvm::isPowerOf2_64(divisor)) {
    if (isQuotient)
      return arith::ShRSIOp::create(builder, loc, x,
                                    constant(llvm::Log2_64(divisor), type));
    return arith::AndIOp::create(builder, loc, x, constant(divisor - 1, type));
  }
  if (atom->rhs.getInterval().low < 1)
    d = arith::MaxSIOp::create(builder, loc, d, constant(1, type));
  Value quotient;
  if (atom->lhs.isNonNegative()) {
    quotient = arith::DivUIOp::create(builder, loc, x, d);
  } else {
    // Below zero, x / d is ~(~x / d).
    Value sign = arith::ShRSIOp::create(
        builder, loc, x, constant(type.getIntOrFloatBitWidth() - 1, type));
    quotient = arith::DivUIOp::create(
        builder, loc, arith::XOrIOp::create(builder, loc, x, sign), d);
    quotient = arith::XOrIOp::create(builder, loc, quotient, sign);
  }
  if (isQuotient)
    return quotient;
  return arith::SubIOp::create(
      builder, loc, x, arith::MulIOp::create(builder, loc, quotient, d));
}

} // namespace frit
