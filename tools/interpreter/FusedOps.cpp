// Evaluates the `fused` dialect: reads an op's operands, puts its formula
// together from those in Formulas.h, and rounds its results.

#include "dialects/common/Verify.h"
#include "tools/interpreter/Formulas.h"
#include "tools/interpreter/Fused.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace frit::fused;

namespace frit::interpreter {

namespace {
/// Evaluates one op, computing in `T`.
template <typename T>
class Evaluator : Formulas<T> {
  using Base = Formulas<T>;
  using Array = Dense<T>;
  using Results = SmallVector<Array, 2>;
  using Base::activation, Base::matmul;

public:
  Evaluator(Operation *op, Frame &frame)
      : Base{frame.getRounding(op->getOperand(0).getType()),
             frame.options.sumOrder},
        op(op), frame(frame) {}

  LogicalResult run() {
    Results results =
        llvm::TypeSwitch<Operation *, Results>(op)
            .template Case<ActivationOp, SoftmaxOp, LayerNormOp, RmsNormOp,
                           BatchNormOp, RopeOp, AttentionOp, MatmulBiasActOp,
                           ResidualLayerNormOp, ResidualRmsNormOp, SwigluOp,
                           LoraMatmulOp, AttentionBlockOp, TransformerLayerOp,
                           SelectiveScanOp, GatedDeltaNetOp>(
                [&](auto known) { return evaluate(known); })
            .Default(Results());
    if (results.empty())
      return reportUnknown(op);
    if (misfit)
      return failure();
    for (auto [value, array] : llvm::zip(op->getResults(), results)) {
      ElementType type = frame.getRounding(value.getType());
      const T *next = array.elements.data();
      if (failed(frame.generate(value, array.shape, [&](const Index &) {
            return Scalar::real(type.round(*next++));
          })))
        return failure();
    }
    return success();
  }

private:
  //===--------------------------------------------------------------------===//
  // Operands
  //===--------------------------------------------------------------------===//

  Array read(Value operand) const {
    const Tensor &tensor = frame[operand];
    Array array(tensor.shape);
    for (auto [element, scalar] : llvm::zip(array.elements, tensor.elements))
      element = scalar.asReal();
    return array;
  }

  /// Reads `operand`, which may be absent, as if it were broadcast to `shape`.
  auto broadcast(Value operand, ArrayRef<int64_t> shape, Scalar absent) {
    const Tensor *tensor = operand ? &frame[operand] : nullptr;
    if (tensor)
      for (auto [declared, extent, wanted] :
           llvm::zip(cast<ShapedType>(operand.getType()).getShape(),
                     tensor->shape, shape.take_back(tensor->getRank())))
        if (declared != 1 && extent != wanted && !std::exchange(misfit, true))
          op->emitOpError("expected only axes of the constant extent 1 to "
                          "broadcast, found ")
              << formatList(tensor->shape) << " against " << formatList(shape);
    return [=](ArrayRef<int64_t> index) {
      if (!tensor)
        return absent;
      Index i(index.take_back(tensor->getRank()));
      for (size_t axis = 0; axis < i.size(); ++axis)
        i[axis] = tensor->shape[axis] == 1 ? 0 : i[axis];
      return tensor->at(i);
    };
  }

  /// x · gain + bias. Either may be absent.
  Array affine(const Array &x, Value gain, Value bias) {
    auto gains = broadcast(gain, x.shape, Scalar::real(1));
    auto biases = broadcast(bias, x.shape, Scalar::real(-0.0));
    return Array::generate(x.shape, [&](const Index &i) {
      T scaled = x.at(i) * T(gains(i).asReal());
      return scaled + T(biases(i).asReal());
    });
  }

  static Array add(Array x, const Array &y, T scale = 1) {
    for (auto [a, b] : llvm::zip(x.elements, y.elements))
      a += scale * b;
    return x;
  }

  Array linear(const Array &x, Value weight, Value bias) {
    return affine(matmul(x, read(weight)), nullptr, bias);
  }

  Array norm(Array x, Value gamma, Value beta, const APFloat &eps,
             bool centred) {
    return affine(Base::normalize(std::move(x), eps.convertToDouble(), centred),
                  gamma, beta);
  }

  template <typename Op>
  T getScale(Op op, double byDefault) const {
    if (Value scale = op.getDynamicScale())
      return frame.getScalar(scale).asReal();
    return op.getScale() ? op.getScale()->convertToDouble() : byDefault;
  }

  //===--------------------------------------------------------------------===//
  // Composites
  //===--------------------------------------------------------------------===//

  Results evaluate(ActivationOp op) {
    return {activation(op.getKind(), read(op.getInput()))};
  }

  Results evaluate(SoftmaxOp op) {
    Array x = read(op.getInput());
    auto swap = llvm::to_vector(llvm::seq(x.getRank()));
    std::swap(swap[op.getAxis()], swap.back());
    x = x.permute(swap);
    Base::forEachRow(x, [&](MutableArrayRef<T> row) { Base::softmax(row); });
    return {x.permute(swap)};
  }

  Results evaluate(LayerNormOp op) {
    return {norm(read(op.getInput()), op.getGamma(), op.getBeta(), op.getEps(),
                 /*centred=*/true)};
  }

  Results evaluate(RmsNormOp op) {
    return {norm(read(op.getInput()), op.getGamma(), op.getBeta(), op.getEps(),
                 /*centred=*/false)};
  }

  Results evaluate(BatchNormOp op) {
    Array x = read(op.getInput());
    int64_t axis = op.getAxis(), channels = x.shape[axis];
    Array mean({channels}), variance({channels});
    if (op.getMean()) {
      mean = read(op.getMean());
      variance = read(op.getVariance());
    } else {
      std::vector<std::vector<T>> members(channels);
      forEachIndex(x.shape, [&](const Index &i) {
        members[i[axis]].push_back(x.at(i));
      });
      for (auto [c, all] : llvm::enumerate(members))
        std::tie(mean.elements[c], variance.elements[c]) = Base::moments(all);
    }
    auto gamma = broadcast(op.getGamma(), mean.shape, Scalar::real(1));
    auto beta = broadcast(op.getBeta(), mean.shape, Scalar::real(-0.0));
    T eps = op.getEps().convertToDouble();
    Array y = Array::generate(x.shape, [&](const Index &i) {
      int64_t c = i[axis];
      T normal = (x.at(i) - mean.at(c)) / std::sqrt(variance.at(c) + eps);
      return normal * T(gamma(c).asReal()) + T(beta(c).asReal());
    });
    return {y, mean, variance};
  }

  Results evaluate(RopeOp op) {
    return {Base::rope(read(op.getInput()), read(op.getCos()),
                       read(op.getSin()), op.getInterleaved())};
  }

  Results evaluate(AttentionOp op) {
    Array q = read(op.getQuery()), k = read(op.getKey());
    Shape scores = {q.shape[0], q.shape[1], q.shape[2], k.shape[2]};
    auto bias = broadcast(op.getBias(), scores, Scalar::real(0));
    auto mask = broadcast(op.getMask(), scores, Scalar::boolean(true));
    T cap = op.getSoftcap() ? op.getSoftcap()->convertToDouble() : 0;
    int64_t window = op.getWindow().value_or(INT64_MAX);
    bool causal = op.getCausal();
    auto score = [&](T s, ArrayRef<int64_t> at) -> T {
      int64_t p = at[2] + k.shape[2] - q.shape[2], j = at[3];
      if (!mask(at).asInteger() || (causal && j > p) || p - j > window)
        return -INFINITY;
      return (cap > 0 ? cap * std::tanh(s / cap) : s) + T(bias(at).asReal());
    };
    return {Base::attention(q, k, read(op.getValue()),
                            getScale(op, 1 / std::sqrt(q.shape[3])), score)};
  }

  //===--------------------------------------------------------------------===//
  // Blocks
  //===--------------------------------------------------------------------===//

  Results evaluate(MatmulBiasActOp op) {
    Array y = linear(read(op.getInput()), op.getWeight(), op.getBias());
    return {op.getAct() ? activation(*op.getAct(), y) : y};
  }

  template <typename Op>
  Results residualNorm(Op op, bool centred) {
    Array sum = affine(add(read(op.getInput()), read(op.getResidual())),
                       nullptr, op.getBias());
    return {norm(sum, op.getGamma(), op.getBeta(), op.getEps(), centred), sum};
  }

  Results evaluate(ResidualLayerNormOp op) {
    return residualNorm(op, /*centred=*/true);
  }

  Results evaluate(ResidualRmsNormOp op) {
    return residualNorm(op, /*centred=*/false);
  }

  Results evaluate(SwigluOp op) {
    Array x = read(op.getInput());
    Shape shape = x.shape;
    int64_t half = shape.back() /= 2;
    bool gateFirst = op.getGateFirst();
    return {Array::generate(shape, [&](Index i) {
      T up = x.at(i);
      i.back() += half;
      T gate = x.at(i);
      if (gateFirst)
        std::swap(up, gate);
      return activate(Activation::Silu, gate) * up;
    })};
  }

  Results evaluate(LoraMatmulOp op) {
    Array x = read(op.getInput());
    Array update = matmul(matmul(x, read(op.getDown())), read(op.getUp()));
    return {add(matmul(x, read(op.getWeight())), update, getScale(op, 1))};
  }

  /// Whether a key mask, which may be absent, keeps each key of [B, S].
  Dense<char> readKeyMask(Value mask, ArrayRef<int64_t> shape) const {
    return Dense<char>::generate(shape, [&](const Index &i) {
      if (!mask)
        return true;
      ElementType type = ElementType::of(mask.getType());
      Scalar keep = frame[mask].at(i);
      if (type.isFloat())
        return keep.asReal() >= 0.5;
      return type.width == 1 ? keep.asInteger() != 0 : keep.asInteger() > 0;
    });
  }

  template <typename Op>
  Array attentionBlock(Op op) {
    Array qkv = linear(read(op.getInput()), op.getQkvWeight(), op.getQkvBias());
    int64_t batch = qkv.shape[0], length = qkv.shape[1], heads = op.getHeads();
    int64_t width = qkv.shape[2] / 3, d = width / heads;
    auto split = [&](int64_t part) {
      return Array::generate({batch, heads, length, d}, [&](const Index &i) {
        return qkv.at({i[0], i[2], part * width + i[1] * d + i[3]});
      });
    };
    Array q = split(0), k = split(1), v = split(2);
    if (op.getCos())
      for (Array *x : {&q, &k})
        *x = Base::rope(*x, read(op.getCos()), read(op.getSin()),
                        op.getInterleaved());

    Dense<char> keep = readKeyMask(op.getMask(), {batch, length});
    bool causal = op.getCausal();
    auto score = [&](T s, ArrayRef<int64_t> at) -> T {
      int64_t b = at[0], i = at[2], j = at[3];
      return keep.at({b, j}) && (!causal || j <= i) ? s : -INFINITY;
    };
    Array merged =
        Base::attention(q, k, v, 1 / std::sqrt(d), score).permute({0, 2, 1, 3});
    merged.shape = {batch, length, width};
    return linear(merged, op.getOutWeight(), op.getOutBias());
  }

  Results evaluate(AttentionBlockOp op) { return {attentionBlock(op)}; }

  Results evaluate(TransformerLayerOp op) {
    Array h = norm(add(read(op.getInput()), attentionBlock(op)), op.getGamma1(),
                   op.getBeta1(), op.getEps1(), /*centred=*/true);
    Array up =
        activation(op.getAct(), linear(h, op.getUpWeight(), op.getUpBias()));
    return {norm(add(h, linear(up, op.getDownWeight(), op.getDownBias())),
                 op.getGamma2(), op.getBeta2(), op.getEps2(),
                 /*centred=*/true)};
  }

  //===--------------------------------------------------------------------===//
  // Recurrences
  //===--------------------------------------------------------------------===//

  Results evaluate(SelectiveScanOp op) {
    Array x = read(op.getInput()), a = read(op.getDecay());
    Array h = op.getInitialState()
                  ? read(op.getInitialState())
                  : Array({x.shape[0], a.shape[0], a.shape[1]});
    Array y = Base::selectiveScan(x, read(op.getDelta()), a,
                                  read(op.getWrite()), read(op.getRead()), h);
    return {y, h};
  }

  Results evaluate(GatedDeltaNetOp op) {
    Array k = read(op.getKey()), v = read(op.getValue());
    Array m = op.getInitialState()
                  ? read(op.getInitialState())
                  : Array({k.shape[0], k.shape[2], k.shape[3], v.shape[3]});
    Array y = Base::gatedDeltaNet(read(op.getQuery()), k, v, read(op.getGate()),
                                  read(op.getBeta()), m);
    return {y, m};
  }

  Operation *op;
  Frame &frame;
  /// An operand's run-time extent of 1 was met where it may not broadcast.
  bool misfit = false;
};
} // namespace

/// Checks the run-time sizes, by verifying a copy of `op` whose operands have
/// them in their types.
static LogicalResult verifySizes(Operation *op, const Frame &frame) {
  Block operands;
  IRMapping mapping;
  for (Value operand : op->getOperands())
    if (auto type = dyn_cast<RankedTensorType>(operand.getType()))
      mapping.map(operand, operands.addArgument(
                               type.clone(frame[operand].shape), op->getLoc()));
  OwningOpRef<Operation *> copy = op->clone(mapping);
  return copy.get()->getName().verifyInvariants(copy.get());
}

bool computesInF64(Operation *op, const Frame &frame) {
  auto holdsF64 = [&](Type type) { return frame.getRounding(type) == kF64; };
  return llvm::any_of(op->getOperandTypes(), holdsF64) ||
         llvm::any_of(op->getResultTypes(), holdsF64);
}

Shape ListReader::read(StringRef name, ArrayRef<int64_t> entries,
                       ValueRange values, size_t count, int64_t least,
                       int64_t fallback) {
  Shape list = entries.empty() ? Shape(count, fallback) : Shape(entries);
  auto next = values.begin();
  for (int64_t &entry : list) {
    if (ShapedType::isDynamic(entry))
      entry = frame.getScalar(*next++).asInteger();
    require(least <= entry && entry <= kMaxStaticSize,
            "'" + name + "' to be from " + Twine(least) + " to 2^48", entry);
    if (hasFailed)
      entry = fallback;
  }
  return list;
}

void ListReader::require(bool holds, const Twine &expected, int64_t found) {
  if (!holds && !std::exchange(hasFailed, true))
    op->emitOpError("expected ") << expected << ", found " << found;
}

LogicalResult evaluateFused(Operation *op, Frame &frame) {
  if (failed(verifySizes(op, frame)))
    return failure();
  return llvm::TypeSwitch<Operation *, LogicalResult>(op)
      .Case<ConvolutionOp, MaxPoolOp, AveragePoolOp, AdaptiveMaxPoolOp,
            AdaptiveAveragePoolOp, ResizeOp, RandomBitsOp>(
          [&](auto known) { return evaluate(known, frame); })
      .Default([&](Operation *) {
        return computesInF64(op, frame) ? Evaluator<double>(op, frame).run()
                                        : Evaluator<float>(op, frame).run();
      });
}

} // namespace frit::interpreter
