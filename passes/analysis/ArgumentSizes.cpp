// Writes sizes in terms of a function's arguments, at the start of its body.

#include "passes/analysis/ArgumentSizes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace frit {

ArgumentSizes::ArgumentSizes(func::FuncOp function, SizeAnalysis &sizes)
    : builder(OpBuilder::atBlockBegin(&function.front())), sizes(sizes),
      write(builder, function.getLoc(),
            [this](IndexExpr symbol) { return writeSymbol(symbol); }) {}

Value ArgumentSizes::operator()(IndexExpr size) {
  if (!size)
    return {};
  bool known = true;
  size.walk([&](const Atom *atom) {
    known &= !atom->isVariable() ||
             isa<BlockArgument>(sizes.getSource(atom->expr).value);
  });
  return known ? write(size) : Value();
}

Value ArgumentSizes::writeSymbol(IndexExpr symbol) {
  auto [kind, value, axis, sum] = sizes.getSource(symbol);
  if (kind == SizeAnalysis::Source::Extent)
    return tensor::DimOp::create(builder, value.getLoc(), value, axis);
  if (value.getType().isIndex())
    return value;
  return arith::IndexCastOp::create(builder, value.getLoc(),
                                    builder.getIndexType(), value);
}

} // namespace frit
