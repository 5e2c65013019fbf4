// The derivatives of `scf.if`.
//
// In either mode it is a second `scf.if` on the same condition. Each branch of
// that computes again what it needs of the first one's, and so nothing that
// lies in a branch is saved.

#include "passes/autodiff/Rules.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace frit::autodiff {

/// Ends the builder's block with the derivatives of `wanted`. The ops of
/// `branch` lie between those and the derivatives that `d` has.
static LogicalResult writeBranch(Derivatives &d, Block &branch,
                                 ArrayRef<Value> wanted) {
  Expansion &e = d.builder;
  Block aside, *home = e.getInsertionBlock();
  e.setInsertionPointToEnd(&aside);
  Derivatives inner = d.nest();
  Operation *op = branch.getParentOp();
  OperandRange yielded = branch.getTerminator()->getOperands();
  if (d.mode == Derivatives::Reverse)
    for (auto [result, value] : llvm::zip_equal(op->getResults(), yielded))
      inner.add(value, d.get(result));
  else
    for (Value read : getValuesRead(op))
      inner.add(read, d.get(read));
  SmallVector<Operation *> ops = getOps(branch);
  if (failed(inner.sweep(ops)))
    return failure();
  Values derivatives = llvm::map_to_vector(wanted, [&](Value value) {
    return inner.getOrZero(
        d.mode == Derivatives::Reverse
            ? value
            : yielded[cast<OpResult>(value).getResultNumber()]);
  });

  llvm::append_range(ops, llvm::make_pointer_range(aside));
  DenseSet<Value> needed(llvm::from_range, derivatives);
  e.setInsertionPointToEnd(home);
  IRMapping clones;
  scf::YieldOp::create(
      e, cloneOps(e, keepNeeded(ops, needed), clones, derivatives));
  return success();
}

static LogicalResult differentiateBranch(Derivatives &d, scf::IfOp op) {
  Values wanted = llvm::filter_to_vector(
      d.mode == Derivatives::Reverse ? getValuesRead(op)
                                     : Values(op.getResults()),
      [&](Value value) { return d.isActive(value) && isFloat(value); });
  SmallVector<Type> types;
  for (Value value : wanted) {
    Type type = value.getType();
    bool isSum = d.mode == Derivatives::Reverse && !isa<TensorType>(type);
    types.push_back(isSum ? RankedTensorType::get({}, type) : type);
  }
  auto derivative =
      scf::IfOp::create(d.builder, types, op.getCondition(),
                        /*addThenBlock=*/true, /*addElseBlock=*/true);
  for (auto [from, to] :
       llvm::zip_equal(op->getRegions(), derivative->getRegions())) {
    OpBuilder::InsertionGuard guard(d.builder);
    d.builder.setInsertionPointToEnd(&to.front());
    if (failed(writeBranch(d, from.front(), wanted)))
      return failure();
  }
  for (auto [value, term] : llvm::zip_equal(wanted, derivative.getResults()))
    d.add(value, term);
  return success();
}

void registerBranchRules(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, scf::SCFDialect *) {
    attach<scf::IfOp, differentiateBranch>(*context);
  });
}

} // namespace frit::autodiff
