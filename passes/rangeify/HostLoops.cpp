// The scans whose steps the host runs.
//
// Such a loop copies nothing. A step's slices are strided parts of the stacked
// tensors, and each state takes turns in the two halves of one buffer.

#include "passes/rangeify/ProgramWriter.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace frit {

void ProgramWriter::layOutLoop(axis::ScanOp scan) {
  int64_t axis = scan.getAxis();
  IndexExpr count = sizes.getShape(scan.getInputs()[0])[axis];
  IndexExpr step = steps[scan] = sizes.makeSymbol(
      {SizeAnalysis::Source::Step, scan.getBody()->getArgument(0)});
  auto placeSlice = [&](Value slice, Value whole) {
    Index corner(sizes.getShape(whole).size(),
                 sizes.getAlgebra().getConstant(0));
    corner[axis] = scan.getReverse() ? count - 1 - step : step;
    Shape strides = sizes.getStrides(whole);
    strides.erase(strides.begin() + axis);
    sizes.setLayout(slice, strides, sizes.getAddress(whole, corner));
    containers[slice] = whole;
  };
  for (auto [slice, input] :
       llvm::zip_equal(scan.getInputSlices(), scan.getInputs()))
    placeSlice(slice, input);
  for (auto [slice, output] :
       llvm::zip_equal(scan.getOutputSlices(), scan.getOutputs()))
    placeSlice(slice, output);

  constexpr int64_t kHalfAlignment = 16;
  for (auto [init, state, next, last] :
       llvm::zip_equal(scan.getInits(), scan.getStates(), scan.getNextStates(),
                       scan.getFinalStates())) {
    IndexExpr half =
        ceilDiv(sizes.countElements(last), kHalfAlignment) * kHalfAlignment;
    capacities[last] = 2 * half;
    Shape strides = sizes.getStrides(last);
    sizes.setLayout(state, strides, step % 2 * half);
    sizes.setLayout(next, strides, (step + 1) % 2 * half);
    sizes.setLayout(last, strides, count % 2 * half);
    for (Value tensor : {init, Value(state), next})
      containers[tensor] = last;
  }
}

/// A size that changes with a step is computed in the loop.
Value ProgramWriter::writeSizeOfStep(IndexExpr size) {
  bool varies = false;
  size.walk([&](const Atom *atom) { varies |= counters.contains(atom->expr); });
  if (!varies)
    return writeSize(size);
  return HostSizes(calls, function.getLoc(), [&](IndexExpr symbol) {
    return counters.contains(symbol) ? counters.at(symbol) : writeSize(symbol);
  })(size);
}

LogicalResult ProgramWriter::writeLoop(axis::ScanOp scan) {
  IndexAlgebra &algebra = sizes.getAlgebra();
  Value count = writeSize(sizes.getShape(scan.getInputs()[0])[scan.getAxis()]);
  auto loop = scf::ForOp::create(calls, scan.getLoc(),
                                 writeSize(algebra.getConstant(0)), count,
                                 writeSize(algebra.getConstant(1)));
  counters[steps.at(scan)] = loop.getInductionVar();
  OpBuilder::InsertionGuard guard(calls);
  calls.setInsertionPointToStart(loop.getBody());
  return writeBlock(*scan.getBody());
}

} // namespace frit
