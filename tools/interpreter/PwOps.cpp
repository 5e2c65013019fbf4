// Evaluates the `pw` dialect.

#include "dialects/pw/PwOps.h"
#include "tools/interpreter/Frame.h"
#include "tools/interpreter/ScalarOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace frit::interpreter {

namespace {
/// A map's body, made ready once to be run for each element.
class Body {
public:
  explicit Body(Frame &frame) : frame(frame) {}

  LogicalResult prepare(Block &block) {
    for (Value argument : block.getArguments())
      addRegister(argument);
    for (Operation &op : block.without_terminator())
      for (OpResult result : op.getResults()) {
        FailureOr<ScalarFunction> function =
            isa<pw::CheckOp>(op)
                ? ScalarFunction([](const ScalarOperands &x) { return x[0]; })
                : getScalarFunction(result, frame.options);
        if (failed(function))
          return failure();
        Step step{&op, std::move(*function), {}, addRegister(result)};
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

  /// Follows the faults through the element that has just been run. An input
  /// that has none is null.
  void followFaults(ArrayRef<const Tensor *> inputs,
                    MutableArrayRef<Tensor> outputs, int64_t position) {
    faults.resize(registers.size());
    for (size_t i = 0; i < inputs.size(); ++i)
      faults[i] = inputs[i] ? inputs[i]->elements[position] : Fault();
    for (const Step &step : steps)
      faults[step.result] = getFault(step);
    for (size_t i = 0; i < outputs.size(); ++i)
      outputs[i].elements[position] = faults[yielded[i]];
  }

private:
  struct Step {
    Operation *op;
    ScalarFunction function;
    std::array<size_t, 3> operands;
    size_t result;
  };

  Fault getFault(const Step &step) {
    auto [a, b, c] = step.operands;
    if (isa<arith::SelectOp>(step.op))
      return firstOf(faults[a], faults[registers[a].asInteger() ? b : c]);
    Fault fault;
    for (size_t operand :
         ArrayRef(step.operands).take_front(step.op->getNumOperands()))
      fault = firstOf(fault, faults[operand]);
    if (fault == Fault() && isa<pw::CheckOp>(step.op) &&
        !registers[b].asInteger())
      return frame.faults.addFailedCheck(step.op);
    return fault;
  }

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

  Frame &frame;
  DenseMap<Value, size_t> numbers;
  std::vector<Scalar> registers;
  std::vector<Fault> faults;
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

  auto given = llvm::map_to_vector(
      op.getInputs(), [&](Value input) { return frame.faults.find(input); });
  bool mayFault =
      pw::holdsChecks(op) || frame.faults.findFirst(op.getInputs()) != Fault();
  std::vector<Tensor> outputs(op.getNumResults(), Tensor(shape)), faults;
  if (mayFault)
    faults = outputs;
  for (int64_t position = 0; position < outputs[0].size(); ++position) {
    body.run(inputs, outputs, position);
    if (mayFault)
      body.followFaults(given, faults, position);
  }
  for (auto [result, output] : llvm::zip(op.getResults(), outputs))
    if (failed(frame.define(result, std::move(output))))
      return failure();
  for (auto [result, own] : llvm::zip(op.getResults(), faults))
    frame.faults.set(result, std::move(own));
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
