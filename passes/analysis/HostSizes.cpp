// Writes index expressions as the `index` arithmetic of a host program.

#include "passes/analysis/HostSizes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace frit {

template <typename OpTy>
Value HostSizes::apply(Value a, Value b) {
  Value &result = applied[{TypeID::get<OpTy>(), a, b}];
  return result ? result : result = OpTy::create(builder, loc, a, b);
}

Value HostSizes::write(const Atom *atom) {
  if (atom->isVariable())
    return writeSymbol(atom->expr);
  Value lhs = (*this)(atom->lhs), rhs = (*this)(atom->rhs);
  if (atom->kind == Atom::Minimum)
    return arith::MinSIOp::create(builder, loc, lhs, rhs);
  Value quotient = arith::FloorDivSIOp::create(builder, loc, lhs, rhs);
  if (atom->kind == Atom::Quotient)
    return quotient;
  return arith::SubIOp::create(
      builder, loc, lhs, arith::MulIOp::create(builder, loc, quotient, rhs));
}

Value HostSizes::write(const Term &term, IndexAlgebra &algebra) {
  Value product;
  if (term.coefficient != 1 || term.factors.empty())
    product = (*this)(algebra.getConstant(term.coefficient));
  for (const Atom *atom : term.factors) {
    Value factor = (*this)(atom->expr);
    product = product ? apply<arith::MulIOp>(factor, product) : factor;
  }
  return product;
}

Value HostSizes::operator()(IndexExpr expr) {
  Value result = written.lookup(expr);
  if (result)
    return result;
  if (std::optional<int64_t> constant = expr.getConstant()) {
    result = arith::ConstantIndexOp::create(builder, loc, *constant);
  } else if (const Atom *atom = expr.getAtom()) {
    result = write(atom);
  } else {
    // With the constant last, the offsets of many pieces share their sums.
    for (bool isConstant : {false, true}) {
      for (const Term &term : expr.getTerms()) {
        if (term.factors.empty() != isConstant)
          continue;
        Value next = write(term, expr.getAlgebra());
        result = result ? apply<arith::AddIOp>(result, next) : next;
      }
    }
  }
  return written[expr] = result;
}

} // namespace frit
