// The scalars that tensors hold, and the scalar ops that are combiners.

#include "dialects/common/Scalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace frit {

bool isElementType(Type type) {
  if (type.isSignlessInteger())
    return llvm::is_contained({1U, 8U, 16U, 32U, 64U},
                              type.getIntOrFloatBitWidth());
  return isFp8(type) ||
         isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(type);
}

bool isSupportedType(Type type) {
  if (auto tensor = dyn_cast<RankedTensorType>(type))
    return isElementType(tensor.getElementType()) && !tensor.getEncoding();
  return isElementType(type) || type.isIndex();
}

bool isFp8(Type type) { return isa<Float8E4M3FNType, Float8E5M2Type>(type); }

bool hasInfinity(Type type) { return !isa<Float8E4M3FNType>(type); }

std::optional<Combiner> matchCombiner(Operation *op) {
  using Result = std::optional<Combiner>;
  if (op->getResult(0).getType().isInteger(1))
    // A signed true is -1.
    return TypeSwitch<Operation *, Result>(op)
        .Case<arith::OrIOp, arith::MaxUIOp, arith::MinSIOp>(
            [](auto) { return Combiner::Any; })
        .Case<arith::AndIOp, arith::MinUIOp, arith::MaxSIOp, arith::MulIOp>(
            [](auto) { return Combiner::All; })
        .Default(Result());
  return TypeSwitch<Operation *, Result>(op)
      .Case<arith::AddFOp, arith::AddIOp>([](auto) { return Combiner::Sum; })
      .Case<arith::MulFOp, arith::MulIOp>(
          [](auto) { return Combiner::Product; })
      .Case<arith::MaximumFOp, arith::MaxSIOp>(
          [](auto) { return Combiner::Max; })
      .Case<arith::MinimumFOp, arith::MinSIOp>(
          [](auto) { return Combiner::Min; })
      .Case([](arith::MaxUIOp) { return Combiner::UMax; })
      .Case([](arith::MinUIOp) { return Combiner::UMin; })
      .Default(Result());
}

} // namespace frit
