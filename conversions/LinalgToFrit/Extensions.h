// An op of `tm_tensor` or `iree_linalg_ext`, read by its operands, attributes
// and body alone. No verifier has seen it, so each rule checks what it relies
// on.

#ifndef FRIT_CONVERSIONS_LINALGTOFRIT_EXTENSIONS_H
#define FRIT_CONVERSIONS_LINALGTOFRIT_EXTENSIONS_H

#include "conversions/LinalgToFrit/Domain.h"

#include "dialects/common/Verify.h"
#include "passes/support/Dataflow.h"

namespace frit::importer {

using support::getRank, support::isTensor;

class ExtensionOp {
public:
  ExtensionOp(Expansion &e, mlir::Operation *op);

  Results run();

private:
  mlir::LogicalResult expect(bool holds, const llvm::Twine &what);
  mlir::LogicalResult checkBody(mlir::TypeRange arguments, mlir::Type yielded);
  mlir::FailureOr<int64_t> getAxis(mlir::Value tensor);
  mlir::Value getYielded() { return body->back().getOperand(0); }
  std::optional<Combiner> matchCombinerOfArguments();

  Results scatter();
  Results scan();

  Results sortAll(mlir::ValueRange tensors, int64_t axis,
                  std::optional<Size> first);
  Results sort();
  Results topK();

  mlir::FailureOr<llvm::SmallVector<Factor>>
  labelAttention(mlir::ValueRange tensors);
  Results attention();

  Expansion &e;
  mlir::Operation *op;
  mlir::NamedAttrList attributes;
  /// The outputs are the last operands, one for each result.
  llvm::SmallVector<mlir::Value> inputs, outputs;
  /// Null unless the op has one region of one block.
  mlir::Block *body = nullptr;
};

} // namespace frit::importer

#endif // FRIT_CONVERSIONS_LINALGTOFRIT_EXTENSIONS_H
