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

static bool isOfArguments(IndexExpr size, const SizeAnalysis &sizes) {
  bool known = true;
  size.walk([&](const Atom *atom) {
    if (!atom->isVariable())
      return;
    const SizeAnalysis::Source &source = sizes.getSource(atom->expr);
    known &= source.sum ? isOfArguments(source.sum, sizes)
                        : isa<BlockArgument>(source.value);
  });
  return known;
}

Value ArgumentSizes::operator()(IndexExpr size) {
  return size && isOfArguments(size, sizes) ? write(size) : Value();
}

Value ArgumentSizes::writeSymbol(IndexExpr symbol) {
  auto [kind, value, axis, sum] = sizes.getSource(symbol);
  if (sum)
    return write(sum);
  if (kind == SizeAnalysis::Source::Extent)
    return tensor::DimOp::create(builder, value.getLoc(), value, axis);
  if (value.getType().isIndex())
    return value;
  return arith::IndexCastOp::create(builder, value.getLoc(),
                                    builder.getIndexType(), value);
}

} // namespace frit
