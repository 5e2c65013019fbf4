// Gated delta as matrix products.
//
// Within a chunk that starts from the state M, let G be the running sum of g,
// and Γ[i,j] = exp(G[i] - G[j]). The corrections d of its steps then satisfy
//
//   d[i] = β[i] (v[i] - exp(G[i]) k[i] M) + sum over j < i of A[i,j] d[j]
//   A[i,j] = -β[i] Γ[i,j] (k[i] · k[j])
//
// So d is (I - A)⁻¹ times the first term, and that inverse needs no state. What
// is left to take in turn is d, the state at the chunk's end, and the outputs:
//
//   y[i] = exp(G[i]) q[i] M + sum over j <= i of Γ[i,j] (q[i] · k[j]) d[j]
//
// Products take factors of the operands' type. The state itself stays wide.
//
// A sum over j <= i is a product with zeros where j > i, and 0 · NaN is NaN. So
// such a product takes only finite numbers from later steps, and what was not
// finite is put back afterwards, from its own step on.

#include "passes/unfuse/ChunkedDelta.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace frit::builder;

namespace frit::unfuse {

constexpr int64_t kChunk = 64;

bool prefersChunks(fused::GatedDeltaNetOp op, const Target &target) {
  constexpr int64_t kNarrowest = 32;
  auto key = cast<RankedTensorType>(op.getKey().getType());
  Type type = key.getElementType();
  // A Vulkan device has too little shared memory for a chunk's operands.
  return target.kind == Target::Cuda && target.chainsMma(type) &&
         getElementTypeOrSelf(op.getQuery()) == type &&
         getElementTypeOrSelf(op.getValue()) == type &&
         getElementTypeOrSelf(op->getResult(0)) == type &&
         key.getDimSize(1) >= 4 * kChunk && key.getDimSize(3) >= kNarrowest;
}

/// Exchanges the last two axes.
static Tensor transpose(const Tensor &x) {
  return x.moveAxis(x.getLastAxis(), x.getLastAxis() - 1);
}

/// a · b, and a · bᵀ, in the last two axes.
static Tensor times(const Tensor &a, const Tensor &b) {
  return contract(a, b, b.getLastAxis() - 1, b.getRank() - 2);
}
static Tensor timesTransposed(const Tensor &a, const Tensor &b) {
  return contract(a, b, b.getLastAxis(), b.getRank() - 2);
}

static double getLargest(Type type) {
  return APFloat::getLargest(cast<FloatType>(type).getFloatSemantics())
      .convertToDouble();
}

/// Rounds `x` to `type`, whose largest number stands for what it cannot hold.
static Tensor saturate(const Tensor &x, Type type) {
  double largest = getLargest(type);
  return select(abs(x) <= largest, x, largest).as(type).keep();
}

/// Whether the sum `x` has no saturated term, and is finite.
static Tensor isModerate(const Tensor &x, Type type) {
  return abs(x) <= getLargest(type) / 2;
}

/// Whether positions `i` and `j` lie in one block of `size`.
static Tensor inOneBlock(const Tensor &i, const Tensor &j, int64_t size) {
  return (i ^ j).to({i.getDType().type, /*isUnsigned=*/true}) < double(size);
}

/// (I - a)⁻¹, for `a` that is zero on and above its diagonal. If t inverts the
/// diagonal blocks of one size, and b is the part of `a` that joins them in
/// pairs, then (I + t b) t inverts those of twice that size. No power of `a` is
/// formed, whose elements could dwarf the inverse's. An element that overflows
/// is NaN, and does no harm to the rows above it.
static Tensor invert(const Tensor &a, const Tensor &i, const Tensor &j,
                     Type type) {
  Tensor rounded = saturate(a, type);
  Tensor t =
      select(inOneBlock(i, j, 1), 1, select(inOneBlock(i, j, 2), rounded, 0));
  for (int64_t size = 2; size < kChunk; size *= 2) {
    t = saturate(t, type);
    Tensor joined = select(inOneBlock(i, j, size), 0, times(t, rounded));
    t = times(select(inOneBlock(i, j, 1), 1,
                     select(inOneBlock(i, j, 2 * size), joined, 0))
                  .as(type),
              t);
  }
  return select(isModerate(t, type), t, NAN).as(type).keep();
}

Step expandInChunks(Expansion &e, fused::GatedDeltaNetOp op) {
  Type type = getElementTypeOrSelf(op.getKey());
  e.approximate = type.getIntOrFloatBitWidth() == 16;
  Tensor key = e(op.getKey());
  Size batch = key.size(0), length = key.size(1), heads = key.size(2);
  // There is one chunk at least, in which steps of zeros change nothing.
  Size chunks = length.isStatic() && length != 0
                    ? (length + (kChunk - 1)) / kChunk
                    : length / kChunk + 1;
  auto inChunks = [&](Value operand) {
    Tensor x = e(operand);
    if (x.getRank() == 3)
      x = x.unsqueeze(3);
    return x.expand({batch, length, heads, x.size(3)})
        .pad(1, 0, chunks * kChunk - length)
        .reshape({batch, chunks, kChunk, heads, x.size(3)})
        .permute({0, 3, 1, 2, 4});
  };
  // Each is [batch, head, chunk, step, feature], with one feature for a gate.
  Tensor q = inChunks(op.getQuery()).as(type), k = inChunks(op.getKey());
  Tensor v = inChunks(op.getValue());
  Tensor beta = inChunks(op.getBeta()).as(e.wide).keep();

  // A gate of -inf forgets as well as this does, and differences stay finite.
  double closed = e.wide.isF64() ? -1024 : -128;
  auto [logs, lastLog] =
      scan(max(inChunks(op.getGate()), closed), 3,
           e.constant(0).expand({batch, heads, chunks, 1}),
           [](ArrayRef<Tensor> at, const Tensor &before) -> Step {
             Tensor total = (before + at[0]).keep();
             return {total, total};
           });
  Tensor log = transpose(logs);
  Sizes square = {batch, heads, chunks, kChunk, kChunk};
  Type i32 = e.getI32Type();
  Tensor i = iota(e, square, 3, i32), j = iota(e, square, 4, i32);
  Tensor inverse =
      invert(select(i <= j, 0, -beta * exp(logs - log) * timesTransposed(k, k)),
             i, j, type);

  // The state and the corrections are transposed: a line for each value
  // feature.
  Tensor initial =
      op.getInitialState()
          ? transpose(e(op.getInitialState()))
          : e.constant(0).expand({batch, heads, v.size(4), k.size(4)});
  Tensor last = lastLog.unsqueeze(4), scale = inverseRoot(e, k.size(4));
  Tensor weights = select(j <= i, exp(logs - log) * timesTransposed(q, k), 0);
  auto takeChunk = [&](ArrayRef<Tensor> at, const Tensor &m) -> Step {
    const Tensor &queries = at[0], &keys = at[1], &values = at[2],
                 &rates = at[3], &solver = at[4], &scores = at[5],
                 &triangle = at[9];
    // How much the state has decayed at each step, will yet, and does in all.
    const Tensor &soFar = at[6], &toEnd = at[7], &whole = at[8];
    Tensor rounded = m.as(type).keep();
    Tensor error = rates * multiplyAdd(-soFar, timesTransposed(rounded, keys),
                                       values.as(e.wide));
    Tensor d = timesTransposed(saturate(error, type), solver);
    Tensor isSound = isModerate(d, type).keep();
    Tensor y = multiplyAdd(soFar, timesTransposed(rounded, queries),
                           timesTransposed(saturate(d, type), scores));
    Tensor unsoundSoFar =
        timesTransposed(select(isSound, 0, 1).as(type), triangle);
    Tensor output = y * select(unsoundSoFar <= 0, scale, NAN);
    Tensor written = times(select(isSound, toEnd * d, NAN).as(type), keys);
    return {
        output.as(getElementTypeOrSelf(op->getResult(0))).permute({0, 3, 1, 2}),
        multiplyAdd(whole, m, written).keep()};
  };
  // With the chunks before the heads, the scan writes the result as it lies.
  SmallVector<Tensor> inputs = {q,
                                k,
                                transpose(v),
                                transpose(beta),
                                inverse,
                                weights.as(type),
                                exp(log),
                                exp(last - log),
                                exp(last),
                                select(j <= i, 1, 0).as(type)};
  for (Tensor &input : inputs)
    input = input.permute({0, 2, 1, 3, 4});
  auto [y, state] = scan(inputs, 1, initial, takeChunk);
  Size padded = chunks * kChunk;
  y = y.reshape({batch, padded, heads, v.size(4)});
  return {padded - length == 0 ? y : y.narrow(1, 0, length), transpose(state)};
}

} // namespace frit::unfuse
