// Writing out the steps of a scan.
//
// Slices the inputs, copies the body for each step, and stacks the outputs.

#include "passes/unfuse/UnrollScan.h"

#include "dialects/builder/Tensor.h"
#include "dialects/view/ViewOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace frit::builder;

namespace frit::unfuse {

/// More steps than this would only exhaust the compiler's memory.
constexpr int64_t kMaxSteps = 1 << 16;

static Value retype(const Tensor &x, Type type) {
  return x.get(cast<RankedTensorType>(type));
}

/// The slice of `input` at `step`, or zeros of its shape if there are no steps.
static Tensor getSlice(const Tensor &input, int64_t axis, int64_t step) {
  Expansion &e = input.getExpansion();
  Sizes shape = input.getShape();
  shape.erase(shape.begin() + axis);
  if (input.size(axis) != 0)
    return input.narrow(axis, step, 1).reshape(shape);
  auto scalar = RankedTensorType::get({}, getElementTypeOrSelf(input.get()));
  return e(arith::ConstantOp::create(e.builder, e.loc,
                                     e.builder.getZeroAttr(scalar)))
      .expand(shape);
}

/// Copies the body. Returns the output slices, and advances `states`.
static SmallVector<Tensor> emitStep(Expansion &e, axis::ScanOp scan,
                                    ArrayRef<Tensor> inputs, int64_t step,
                                    SmallVector<Value> &states) {
  IRMapping mapping;
  for (auto [input, slice] : llvm::zip_equal(inputs, scan.getInputSlices()))
    mapping.map(slice,
                retype(getSlice(input, scan.getAxis(), step), slice.getType()));
  mapping.map(scan.getStates(), states);
  for (Operation &op : scan.getBody()->without_terminator())
    e.builder.clone(op, mapping);
  for (auto [state, next] : llvm::zip_equal(states, scan.getNextStates()))
    state = mapping.lookupOrDefault(next);
  SmallVector<Tensor> outputs;
  for (Value output : scan.getOutputSlices())
    outputs.push_back(e(mapping.lookupOrDefault(output)));
  return outputs;
}

LogicalResult unrollScan(axis::ScanOp scan) {
  int64_t axis = scan.getAxis(), length = ShapedType::kDynamic;
  for (Type type : scan.getInputs().getTypes())
    length = std::max(length, cast<ShapedType>(type).getDimSize(axis));
  if (ShapedType::isDynamic(length))
    return emitError(scan.getLoc(), "cannot unroll a scan: expected a static "
                                    "number of steps, found '?'");
  if (length > kMaxSteps)
    return emitError(scan.getLoc(), "cannot unroll a scan: expected at most ")
           << kMaxSteps << " steps, found " << length;

  OpBuilder builder(scan);
  Expansion e{builder, scan.getLoc(), builder.getF32Type(), false};
  SmallVector<Tensor> inputs;
  for (Value value : scan.getInputs()) {
    Tensor input = e(value);
    Sizes shape = input.getShape();
    shape[axis] = length;
    inputs.push_back(input.expand(shape));
  }

  // With no steps, one copy of the body still gives the outputs' other sizes.
  SmallVector<SmallVector<Tensor>> steps(std::max<int64_t>(length, 1));
  SmallVector<Value> states = scan.getInits();
  for (int64_t count : llvm::seq(std::ssize(steps))) {
    int64_t step = scan.getReverse() ? std::ssize(steps) - 1 - count : count;
    steps[step] = emitStep(e, scan, inputs, step, states);
  }
  if (length == 0)
    states = scan.getInits();

  for (auto [index, output] : llvm::enumerate(scan.getOutputs())) {
    SmallVector<Tensor> slices;
    for (ArrayRef<Tensor> step : steps)
      slices.push_back(step[index]);
    Tensor all = stack(slices, axis);
    output.replaceAllUsesWith(
        retype(length ? all : all.narrow(axis, 0, 0), output.getType()));
  }
  for (auto [result, state] : llvm::zip_equal(scan.getFinalStates(), states))
    result.replaceAllUsesWith(retype(e(state), result.getType()));
  scan.erase();
  return success();
}

} // namespace frit::unfuse
