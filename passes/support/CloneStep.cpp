// Copies one step of a scan.

#include "passes/support/CloneStep.h"

#include "dialects/builder/Tensor.h"

using namespace mlir;

namespace frit::support {

Values cloneStep(builder::Expansion &e, axis::ScanOp scan, ValueRange slices,
                 ValueRange states) {
  Block &body = *scan.getBody();
  IRMapping mapping;
  for (auto [argument, value] : llvm::zip_equal(
           body.getArguments(), llvm::concat<Value>(slices, states))) {
    Type type = argument.getType();
    mapping.map(argument, value.getType() == type ? value : e(value).get(type));
  }
  return cloneOps(e, getOps(body), mapping,
                  body.getTerminator()->getOperands());
}

} // namespace frit::support
