// The reverse rule of a softmax that is written out in primitives.
//
// The scores of p = softmax(s) get p · (g − Σ g·p). Nothing goes through the
// row maximum, on which p does not depend.

#include "passes/autodiff/Rules.h"

#include "dialects/axis/AxisOps.h"
#include "dialects/common/Verify.h"
#include "dialects/pw/PwOps.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace frit::autodiff {

/// Σ g·p along the axis of a softmax that feeds attention's second product. It
/// equals Σ dO·O along the features, which needs no pass over the scores.
static Tensor sumOverFeatures(Derivatives &d, OpOperand &weights, Type wide) {
  Expansion &e = d.builder;
  auto pv = cast<axis::ContractOp>(weights.getOwner());
  Value output = pv.getResult();
  // The rounded output is the one that is stored anyway.
  for (Operation *user : pv->getUsers())
    if (isa<pw::MapOp>(user) && d.isActive(user->getResult(0)) &&
        user->getBlock() == pv->getBlock() && getCastSource(user->getResult(0)))
      output = user->getResult(0);
  Tensor products = e(d.get(pv.getResult())).to(wide) * e(output).to(wide);

  bool isLhs = weights.getOperandNumber() == 0;
  auto kept = llvm::to_vector(isLhs ? pv.getLhsBatch() : pv.getRhsBatch());
  int64_t first = std::ssize(kept), middle = first + pv.getLhsFree().size();
  auto features = llvm::to_vector(isLhs ? llvm::seq(middle, getRank(output))
                                        : llvm::seq(first, middle));
  kept.append(isLhs ? pv.getLhsFree() : pv.getRhsFree());
  SmallVector<int64_t> order = getOtherAxes(std::ssize(kept), {});
  llvm::sort(order, [&](int64_t i, int64_t j) { return kept[i] < kept[j]; });
  return sumOut(products, features).permute(order);
}

void pullBackSoftmax(Derivatives &d, const Primal::Softmax &softmax) {
  Expansion &e = d.builder;
  Tensor p = e(softmax.weights), rowTerm;
  Value g = d.get(p);
  Type wide = getWideType(p);
  if (softmax.productUse) {
    rowTerm = sumOverFeatures(d, *softmax.productUse, wide);
    // The difference cancels, so its first term is not rounded.
    if (auto product = g.getDefiningOp<axis::ContractOp>()) {
      g = e.clone(*product)->getResult(0);
      g.setType(getTensorType(g).clone(wide));
    }
  } else {
    rowTerm = sumOut(e(g).to(wide) * p.to(wide), softmax.axis);
  }
  rowTerm = rowTerm.unsqueeze(softmax.axis).expand(p.getShape());
  Tensor term = p.to(wide) * (e(g).to(wide) - rowTerm);
  d.add(softmax.scores, term.to(getElementTypeOrSelf(softmax.scores)));
}

} // namespace frit::autodiff
