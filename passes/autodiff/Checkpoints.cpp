// Gives scans the states that their reverse rule reads.
//
// A scan with a large state becomes a scan over chunks, each step of which is
// the old scan on one chunk. Checkpointing then follows from the rule: the
// outer scan's states are saved, and its reversed step runs the inner scan
// again.

#include "passes/autodiff/Rules.h"

#include "dialects/axis/AxisOps.h"
#include "passes/analysis/SizeAnalysis.h"
#include "passes/support/CloneStep.h"

#include <cmath>

using namespace mlir;
using frit::axis::ScanOp;

namespace frit::autodiff {

/// The steps of a chunk, or 0 if every state may as well be saved.
static int64_t chooseSteps(ScanOp scan, SizeAnalysis &sizes) {
  auto count = [&](ValueRange tensors) {
    double elements = 0;
    for (Value tensor : tensors)
      elements += estimate(sizes.countElements(tensor));
    return elements;
  };
  std::optional<int64_t> length =
      sizes.getShape(scan.getInputs()[0])[scan.getAxis()].getConstant();
  if (count(scan.getStates()) <=
          count(scan.getInputSlices()) + count(scan.getOutputSlices()) ||
      (length && *length <= 4))
    return 0;
  // The states at the checkpoints and in one chunk take the least memory if a
  // chunk has √length steps. But each chunk costs some launches, and a shorter
  // last chunk is a second copy of the code.
  constexpr int64_t kUsualSteps = 64;
  if (!length || *length <= kUsualSteps)
    return length.value_or(kUsualSteps);
  int64_t steps = std::max(kUsualSteps, int64_t(std::sqrt(*length)));
  for (int64_t divisor = steps; divisor > steps / 2; --divisor)
    if (*length % divisor == 0)
      return divisor;
  return steps;
}

/// Copies `scan` for other operands.
static ScanOp rerun(Expansion &e, ScanOp scan, ValueRange inputs,
                    ValueRange inits, int64_t axis) {
  auto body = [&](OpBuilder &, Location, ValueRange slices, ValueRange states) {
    return cloneStep(e, scan, slices, states);
  };
  return ScanOp::create(e, inputs, inits, axis, scan.getReverse(), body);
}

static void replace(Expansion &e, ScanOp scan, ArrayRef<Value> results) {
  for (auto [old, result] : llvm::zip_equal(scan.getResults(), results))
    old.replaceAllUsesWith(e(result).get(old.getType()));
  scan.erase();
}

static void cutIntoChunks(ScanOp scan, int64_t chunkSteps) {
  Expansion e(scan.getLoc(), scan);
  int64_t axis = scan.getAxis();
  SmallVector<Tensor> wholes = e.all(scan.getInputs());
  Size length = wholes.front().size(axis);
  for (const Tensor &input : wholes)
    length = merge(length, input.size(axis));
  struct Part {
    Size start, chunks, steps;
  };
  Size filled = length / chunkSteps, rest = length % chunkSteps;
  SmallVector<Part, 2> parts;
  if (filled != 0)
    parts.push_back({0, filled, chunkSteps});
  if (rest != 0 || parts.empty())
    parts.push_back({filled * chunkSteps, 1, rest});
  if (scan.getReverse())
    std::reverse(parts.begin(), parts.end());

  Values states = scan.getInits();
  SmallVector<SmallVector<Tensor>> outputs(scan.getOutputs().size());
  for (auto [start, chunks, steps] : parts) {
    Values inputs;
    for (const Tensor &input : wholes)
      inputs.push_back(input.expand(withExtent(input.getShape(), axis, length))
                           .narrow(axis, start, chunks * steps)
                           .split(axis, chunks, steps));
    auto body = [&](OpBuilder &, Location, ValueRange chunk, ValueRange inits) {
      return Values(rerun(e, scan, chunk, inits, axis).getResults());
    };
    auto outer =
        ScanOp::create(e, inputs, states, axis, scan.getReverse(), body);
    states = outer.getFinalStates();
    for (auto [pieces, output] : llvm::zip_equal(outputs, outer.getOutputs()))
      pieces.insert(scan.getReverse() ? pieces.begin() : pieces.end(),
                    e(output).flatten(axis));
  }
  Values results;
  for (ArrayRef<Tensor> pieces : outputs)
    results.push_back(concat(pieces, axis));
  results.append(states);
  replace(e, scan, results);
}

static void record(ScanOp scan) {
  Expansion e(scan.getLoc(), scan);
  // A state is stacked along the scan's axis, and so needs that many axes.
  int64_t axis = scan.getAxis();
  for (Value init : scan.getInits())
    axis = std::min(axis, getRank(init));
  Values inputs;
  for (Value input : scan.getInputs())
    inputs.push_back(e(input).moveAxis(scan.getAxis(), axis));
  size_t outputs = scan.getOutputs().size();
  scan.getBody()->getTerminator()->insertOperands(outputs, scan.getStates());
  ScanOp recording = rerun(e, scan, inputs, scan.getInits(), axis);
  Values results;
  for (Value output : recording.getOutputs().take_front(outputs))
    results.push_back(e(output).moveAxis(axis, scan.getAxis()));
  llvm::append_range(results, recording.getFinalStates());
  replace(e, scan, results);
}

void recordStates(Block &body, ValueRange arguments, SizeAnalysis &sizes,
                  int64_t checkpointSteps) {
  DenseSet<Value> active = findActiveValues(body, arguments);
  SmallVector<std::pair<ScanOp, int64_t>> cuts;
  body.walk<WalkOrder::PreOrder>([&](ScanOp scan) {
    if (llvm::any_of(scan.getBody()->getArguments(),
                     [&](Value value) { return active.contains(value); }))
      cuts.emplace_back(scan, checkpointSteps ? checkpointSteps
                                              : chooseSteps(scan, sizes));
    return WalkResult::skip();
  });
  for (auto [scan, steps] : cuts)
    if (steps > 0 && !scan.getInits().empty())
      cutIntoChunks(scan, steps);
  body.walk(record);
}

} // namespace frit::autodiff
