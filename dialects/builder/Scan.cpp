// Scans of tensors.

#include "dialects/builder/Scan.h"

#include "dialects/axis/AxisOps.h"

using namespace mlir;

namespace frit::builder {

Tensors scanAll(TensorList inputs, TensorList inits, int64_t axis, bool reverse,
                StepFunction step) {
  Expansion &e = inputs.front().getExpansion();
  auto inputValues = llvm::to_vector_of<Value>(inputs);
  auto initValues = llvm::to_vector_of<Value>(inits);
  Tensors outputs;
  auto body = [&](OpBuilder &, Location, ValueRange now, ValueRange before) {
    Tensors slices, states;
    for (auto [input, value] : llvm::zip_equal(inputs, now))
      slices.emplace_back(e, value, withoutAxis(input.getShape(), axis),
                          input.getDType().isUnsigned);
    for (auto [init, value] : llvm::zip_equal(inits, before))
      states.emplace_back(e, value, init.getShape(),
                          init.getDType().isUnsigned);
    Tensors results = step(slices, states);
    outputs.assign(TensorList(results).drop_back(inits.size()));
    auto yielded = llvm::to_vector_of<Value>(outputs);
    for (auto [next, type] : llvm::zip_equal(
             TensorList(results).take_back(inits.size()), before.getTypes()))
      yielded.push_back(next.get(type));
    return yielded;
  };
  auto op =
      axis::ScanOp::create(e, inputValues, initValues, axis, reverse, body);

  Tensors results;
  for (auto [slice, value] : llvm::zip_equal(outputs, op.getOutputs()))
    results.emplace_back(e, value,
                         withAxis(slice.getShape(), axis, inputs[0].size(axis)),
                         slice.getDType().isUnsigned);
  for (auto [init, value] : llvm::zip_equal(inits, op.getFinalStates()))
    results.emplace_back(e, value, init.getShape(), init.getDType().isUnsigned);
  return results;
}

Step scan(ArrayRef<Tensor> inputs, int64_t axis, const Tensor &initial,
          function_ref<Step(ArrayRef<Tensor>, Tensor)> step, bool reverse) {
  Expansion &e = initial.getExpansion();
  Tensor init = initial.as(e.widen(initial.getDType())).keep();
  Tensors results = scanAll(inputs, init, axis, reverse,
                            [&](TensorList slices, TensorList states) {
                              auto [output, next] = step(slices, states[0]);
                              return Tensors{output, next};
                            });
  return {results[0], results[1]};
}

} // namespace frit::builder
