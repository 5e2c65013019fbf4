// Evaluates the `view` dialect, by copying. `o` is an index of the result, and
// `i` the index of the source that is read there.

#include "dialects/view/ViewOps.h"
#include "tools/interpreter/Frame.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace frit::interpreter {

/// Holds any sum or product of two sizes.
using Wide = __int128;

/// A size, or where it is not an int64_t one that no tensor can have.
static int64_t toSize(Wide size) {
  return int64_t(std::clamp<Wide>(size, INT64_MIN, INT64_MAX));
}

/// Where a slice that spans `span` of `extent` elements starts.
template <typename Op>
static FailureOr<int64_t> getStart(Op op, Wide span, int64_t extent,
                                   Frame &frame, Fault &fault) {
  int64_t start = frame.getInteger(op.getMixedStart());
  if (op.hasDataStart() && span <= extent)
    return frame.clamp(op, start, toSize(extent - span), fault);
  if (start < 0 || start + span > extent || op.hasDataStart())
    return op.emitOpError("expected a slice within the extent ")
           << extent << ", found one that starts at " << start << " and spans "
           << toSize(span);
  return start;
}

static LogicalResult evaluate(view::ReshapeOp op, Frame &frame) {
  Tensor result = frame[op.getSource()];
  Shape shape = frame.getIntegers(op.getMixedSizes());
  if (countElements(shape) != result.size())
    return op.emitOpError("expected a shape of ")
           << result.size() << " elements, found " << formatList(shape);
  result.shape = shape;
  return frame.define(op, std::move(result));
}

static LogicalResult evaluate(view::ExpandOp op, Frame &frame) {
  const Tensor &source = frame[op.getSource()];
  ArrayRef<int64_t> declared = op.getSource().getType().getShape();
  Shape shape = frame.getIntegers(op.getMixedSizes());
  size_t added = shape.size() - declared.size();
  for (size_t axis = 0; axis < declared.size(); ++axis)
    if (declared[axis] != 1 && source.shape[axis] != shape[added + axis])
      return op.emitOpError("expected only axes of the constant extent 1 to "
                            "change, found ")
             << formatList(source.shape) << " expanded to "
             << formatList(shape);
  Index i(declared.size());
  return frame.generate(op, shape, [&](const Index &o) {
    for (size_t axis = 0; axis < i.size(); ++axis)
      i[axis] = declared[axis] == 1 ? 0 : o[added + axis];
    return source.at(i);
  });
}

static LogicalResult evaluate(view::PermuteOp op, Frame &frame) {
  return frame.define(op, frame[op.getSource()].permute(op.getPermutation()));
}

static LogicalResult evaluate(view::FlipOp op, Frame &frame) {
  const Tensor &source = frame[op.getSource()];
  ArrayRef<int64_t> axes = op.getAxes();
  return frame.generate(op, source.shape, [&](Index i) {
    for (int64_t axis : axes)
      i[axis] = source.shape[axis] - 1 - i[axis];
    return source.at(i);
  });
}

static LogicalResult evaluate(view::NarrowOp op, Frame &frame) {
  const Tensor &source = frame[op.getSource()];
  int64_t axis = op.getAxis(), step = op.getStep();
  int64_t size = frame.getInteger(op.getMixedSize());
  Wide span = size > 0 ? Wide(size - 1) * step + 1 : 0;
  Fault fault;
  FailureOr<int64_t> start =
      getStart(op, span, source.shape[axis], frame, fault);
  if (failed(start))
    return failure();
  Shape shape = source.shape;
  shape[axis] = size;
  if (failed(frame.generate(op, shape, [&](Index i) {
        i[axis] = *start + i[axis] * step;
        return source.at(i);
      })))
    return failure();
  frame.spoilResults(op, fault);
  return success();
}

static LogicalResult evaluate(view::PadOp op, Frame &frame) {
  const Tensor &source = frame[op.getSource()];
  Scalar fill = frame.getScalar(op.getFill());
  Shape low = frame.getIntegers(op.getMixedLow());
  Shape high = frame.getIntegers(op.getMixedHigh());
  Shape shape = source.shape;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    shape[axis] = toSize(Wide(low[axis]) + shape[axis] + high[axis]);
  return frame.generate(op, shape, [&](Index i) {
    for (size_t axis = 0; axis < i.size(); ++axis) {
      i[axis] = toSize(Wide(i[axis]) - low[axis]);
      if (i[axis] < 0 || i[axis] >= source.shape[axis])
        return fill;
    }
    return source.at(i);
  });
}

/// Copies `slice` into `destination`, from `start` on along `axis`.
static void place(Tensor &destination, const Tensor &slice, int64_t axis,
                  int64_t start) {
  const Scalar *next = slice.elements.data();
  forEachIndex(slice.shape, [&](Index o) {
    o[axis] += start;
    destination.at(o) = *next++;
  });
}

static LogicalResult evaluate(view::ConcatOp op, Frame &frame) {
  int64_t axis = op.getAxis();
  Shape shape = frame[op.getInputs()[0]].shape;
  for (Value input : op.getInputs().drop_front())
    shape[axis] += frame[input].shape[axis];
  if (failed(frame.checkSameShape(op, op.getInputs(), axis)) ||
      failed(Frame::checkShape(op, shape)))
    return failure();
  Tensor result(shape);
  int64_t start = 0;
  for (Value input : op.getInputs()) {
    place(result, frame[input], axis, start);
    start += frame[input].shape[axis];
  }
  return frame.define(op, std::move(result));
}

static LogicalResult evaluate(view::StackOp op, Frame &frame) {
  OperandRange inputs = op.getInputs();
  if (failed(frame.checkSameShape(op, inputs)))
    return failure();
  int64_t axis = op.getAxis();
  Shape shape = frame[inputs[0]].shape;
  shape.insert(shape.begin() + axis, int64_t(inputs.size()));
  return frame.generate(op, shape, [&](Index i) {
    const Tensor &input = frame[inputs[i[axis]]];
    i.erase(i.begin() + axis);
    return input.at(i);
  });
}

static LogicalResult evaluate(view::WindowOp op, Frame &frame) {
  const Tensor &source = frame[op.getSource()];
  int64_t axis = op.getAxis(), stride = op.getStride(),
          dilation = op.getDilation();
  int64_t span = toSize(Wide(op.getSize() - 1) * dilation + 1);
  Shape shape = source.shape;
  if (shape[axis] < span)
    return op.emitOpError("expected an extent of at least the window's span ")
           << span << ", found " << shape[axis];
  shape[axis] = (shape[axis] - span) / stride + 1;
  shape.push_back(op.getSize());
  return frame.generate(op, shape, [&](Index i) {
    int64_t w = i.pop_back_val();
    i[axis] = i[axis] * stride + w * dilation;
    return source.at(i);
  });
}

static LogicalResult evaluate(view::GatherOp op, Frame &frame) {
  ArrayRef<int64_t> axes = op.getAxes();
  OperandRange indices = op.getIndices();
  if (failed(frame.checkSameShape(op, indices)) ||
      failed(frame.checkSameShape(op, op.getOperands(), axes)))
    return failure();
  const Tensor &source = frame[op.getSource()];
  const Tensor &first = frame[indices[0]];
  if (source.size() == 0 && first.size() > 0)
    return op.emitOpError("expected elements to read, found the shape ")
           << formatList(source.shape);
  if (failed(Frame::checkShape(op, first.shape)))
    return failure();
  auto getFault = [&](Value tensor, const Index &at) {
    const Tensor *faults = frame.faults.find(tensor);
    return faults ? faults->at(at) : Fault();
  };
  Tensor result(first.shape), faults(first.shape);
  forEachIndex(first.shape, [&](const Index &o) {
    Index i = o;
    Fault &fault = faults.at(o);
    for (auto [axis, index] : llvm::zip(axes, indices)) {
      fault = firstOf(fault, getFault(index, o));
      i[axis] = frame.clamp(op, frame[index].at(o).asInteger(),
                            source.shape[axis] - 1, fault);
    }
    fault = firstOf(fault, getFault(op.getSource(), i));
    result.at(o) = source.at(i);
  });
  LogicalResult defined = frame.define(op, std::move(result));
  frame.faults.set(op, std::move(faults));
  return defined;
}

static LogicalResult evaluate(view::UpdateOp op, Frame &frame) {
  int64_t axis = op.getAxis();
  if (failed(frame.checkSameShape(op, {op.getDest(), op.getSlice()}, axis)))
    return failure();
  Tensor result = frame[op.getDest()];
  const Tensor &slice = frame[op.getSlice()];
  Fault fault;
  FailureOr<int64_t> start =
      getStart(op, slice.shape[axis], result.shape[axis], frame, fault);
  if (failed(start))
    return failure();
  if (fault == Fault())
    place(result, slice, axis, *start);
  if (failed(frame.define(op, std::move(result))))
    return failure();
  if (slice.size() > 0)
    frame.spoilResults(op, fault);
  return success();
}

static LogicalResult dispatch(Operation *op, Frame &frame) {
  using namespace view;
  return llvm::TypeSwitch<Operation *, LogicalResult>(op)
      .Case<ReshapeOp, ExpandOp, PermuteOp, FlipOp, NarrowOp, PadOp, ConcatOp,
            StackOp, WindowOp, GatherOp, UpdateOp>(
          [&](auto known) { return evaluate(known, frame); })
      .Default(reportUnknown);
}

/// The start of a narrow or an update, if it is data.
static Value getDataStart(Operation *op) {
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case<view::NarrowOp, view::UpdateOp>([](auto known) {
        return known.hasDataStart() ? known.getStart() : Value();
      })
      .Default(Value());
}

/// Moves the faults of the operands as `op` has moved their elements.
static LogicalResult moveFaults(Operation *op, Frame &frame) {
  Value start = getDataStart(op), result = op->getResult(0);
  Frame shadow(frame.options);
  for (Value operand : op->getOperands()) {
    const Tensor *faults = frame.faults.find(operand);
    bool isMoved = operand != start && !operand.getType().isIndex();
    if (failed(shadow.define(operand, !isMoved ? frame[operand]
                                      : faults ? *faults
                                               : Tensor(frame[operand].shape))))
      return failure();
  }
  if (failed(dispatch(op, shadow)))
    return failure();
  Fault ofStart = frame.faults.findFirst(result);
  if (start)
    ofStart = firstOf(frame.faults.findFirst(start), ofStart);
  frame.faults.set(result, shadow[result]);
  frame.spoilResults(op, ofStart);
  return success();
}

LogicalResult evaluateView(Operation *op, Frame &frame) {
  if (failed(dispatch(op, frame)))
    return failure();
  // A gather has moved the faults along with the elements.
  if (isa<view::GatherOp>(op) ||
      frame.faults.findFirst(op->getOperands()) == Fault())
    return success();
  return moveFaults(op, frame);
}

} // namespace frit::interpreter
