// Writing out the steps of a scan.
//
// Slices the inputs, copies the body for each step, and stacks the outputs.

#include "passes/unfuse/UnrollScan.h"

#include "dialects/builder/Tensor.h"
#include "passes/support/CloneStep.h"

using namespace mlir;
using namespace frit::builder;

namespace frit::unfuse {

/// More steps than this would only exhaust the compiler's memory.
constexpr int64_t kMaxSteps = 1 << 16;

/// The slice of `input` at `step`, or zeros of its shape if there are no steps.
static Tensor getSlice(const Tensor &input, int64_t axis, int64_t step) {
  Sizes shape = withoutAxis(input.getShape(), axis);
  if (input.size(axis) != 0)
    return input.narrow(axis, step, 1).reshape(shape);
  return input.getExpansion().constant(0, input.getDType()).expand(shape);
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

  Expansion e(scan.getLoc(), scan);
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
    auto slices = llvm::map_to_vector(inputs, [&](const Tensor &input) {
      return getSlice(input, axis, step).get();
    });
    SmallVector<Value> yielded = support::cloneStep(e, scan, slices, states);
    steps[step] = e.all(ValueRange(yielded).drop_back(states.size()));
    states = ValueRange(yielded).take_back(states.size());
  }
  if (length == 0)
    states = scan.getInits();

  for (auto [index, output] : llvm::enumerate(scan.getOutputs())) {
    SmallVector<Tensor> slices;
    for (ArrayRef<Tensor> step : steps)
      slices.push_back(step[index]);
    Tensor all = stack(slices, axis);
    output.replaceAllUsesWith(
        (length ? all : all.narrow(axis, 0, 0)).get(output.getType()));
  }
  for (auto [result, state] : llvm::zip_equal(scan.getFinalStates(), states))
    result.replaceAllUsesWith(e(state).get(result.getType()));
  scan.erase();
  return success();
}

} // namespace frit::unfuse
