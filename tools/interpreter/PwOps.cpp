// Evaluates the `pw` dialect.

#include "dialects/pw/PwOps.h"
#include "tools/interpreter/Frame.h"
#include "tools/interpreter/ScalarOps.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace frit::interpreter {

namespace {
/// A map's body, made ready once to be run for each element.
class Body {
public:
  explicit Body(const Frame &frame) : frame(frame) {}

  LogicalResult prepare(Block &block) {
    for (Value argument : block.getArguments())
      addRegister(argument);
    for (Operation &op : block.without_terminator())
      for (OpResult result : op.getResults()) {
        FailureOr<ScalarFunction> function =
            getScalarFunction(result, frame.options);
        if (failed(function))
          return failure();
        Step step{std::move(*function), {}, addRegister(result)};
        for (auto [slot, operand] : llvm::zip(step.operands, op.getOperands()))
          slot = getRegister(operand);
        steps.push_back(std::move(step));
      }
    for (Value value : block.getTerminator()->getOperands())
      yielded.push_back(getRegister(value));
    return success();
  }

  void run(ArrayRef<const Tensor *> inputs, MutableArrayRef<Tensor> outputs,
           int64_t position) {
    for (size_t i = 0; i < inputs.size(); ++i)
      registers[i] = inputs[i]->elements[position];
    for (const Step &step : steps) {
      auto [a, b, c] = step.operands;
      registers[step.result] =
          step.function({registers[a], registers[b], registers[c]});
    }
    for (size_t i = 0; i < outputs.size(); ++i)
      outputs[i].elements[position] = registers[yielded[i]];
  }

private:
  struct Step {
    ScalarFunction function;
    std::array<size_t, 3> operands;
    size_t result;
  };

  size_t addRegister(Value value, Scalar contents = {}) {
    registers.push_back(contents);
    return numbers[value] = registers.size() - 1;
  }

  /// A value that has no register yet is a scalar from above.
  size_t getRegister(Value value) {
    auto found = numbers.find(value);
    return found != numbers.end() ? found->second
                                  : addRegister(value, frame.getScalar(value));
  }

  const Frame &frame;
  DenseMap<Value, size_t> numbers;
  std::vector<Scalar> registers;
  std::vector<Step> steps;
  SmallVector<size_t> yielded;
};
} // namespace

static LogicalResult evaluate(pw::MapOp op, Frame &frame) {
  SmallVector<const Tensor *> inputs;
  for (Value input : op.getInputs())
    inputs.push_back(&frame[input]);
  Shape shape(inputs.empty() ? cast<ShapedType>(op.getType(0)).getShape()
                             : inputs[0]->shape);
  Body body(frame);
  if (failed(frame.checkSameShape(op, op.getInputs())) ||
      failed(Frame::checkShape(op.getResult(0), shape)) ||
      failed(body.prepare(*op.getBody())))
    return failure();

  std::vector<Tensor> outputs;
  while (outputs.size() < op.getNumResults())
    outputs.emplace_back(shape);
  for (int64_t position = 0; position < outputs[0].size(); ++position)
    body.run(inputs, outputs, position);
  for (auto [result, output] : llvm::zip(op.getResults(), outputs))
    if (failed(frame.define(result, std::move(output))))
      return failure();
  return success();
}

static LogicalResult evaluate(pw::IotaOp op, Frame &frame) {
  ElementType type = frame.getRounding(op.getType());
  int64_t axis = op.getAxis();
  return frame.generate(
      op, frame.getIntegers(op.getMixedSizes()), [&](const Index &o) {
        return type.isFloat() ? convertToFloat(type, o[axis], false)
                              : type.wrap(o[axis]);
      });
}

LogicalResult evaluatePointwise(Operation *op, Frame &frame) {
  return llvm::TypeSwitch<Operation *, LogicalResult>(op)
      .Case<pw::MapOp, pw::IotaOp>(
          [&](auto known) { return evaluate(known, frame); })
      .Default(reportUnknown);
}

} // namespace frit::interpreter
