// Sums floats into narrow rows on a GPU, by atomics on integers.
//
// Floats may not be added in an order that varies, but integers may. So a first
// phase finds the greatest magnitude among each element's updates. A second
// scales each update by that element's power of two, rounds it to an integer,
// and adds it. A third converts the total back. The roundings together lose at
// most 2^-16 of the greatest update, which is the bound for a block of 256 in
// f32, and far less unless one element takes millions of updates.
//
// Where the greatest magnitude is infinite, the total instead counts the
// positive infinities in its low part, and the negative ones in its high part.

#include "passes/schedule/emit/Arithmetic.h"
#include "passes/schedule/scatter/Atomics.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace frit {

namespace {
class FixedPointSum {
public:
  /// With `hasLimbs`, a total is two i32, since shared memory has no fast
  /// atomic sum of i64.
  FixedPointSum(const Scatter &scatter, int64_t mostSteps, bool hasLimbs);

  /// Gives `use` the phases.
  void withPhases(function_ref<void(ArrayRef<Phase>)> use) const;

private:
  /// The histograms. Without limbs, the low one has the whole total.
  enum Histogram : uint8_t { Peak, Low, High };

  struct Update {
    Value value, bits;
    IndexExpr element;
    Conditions exists;
  };
  Update readUpdate(const Launch &launch, IndexExpr batch,
                    IndexExpr number) const;
  Value getScale(Emitter &e, Value peak, bool inverted) const;
  void clear(Emitter &e, const BatchHistograms &histograms,
             IndexExpr element) const;
  void findPeak(Emitter &e, const BatchHistograms &histograms,
                const Update &x) const;
  void add(Emitter &e, const BatchHistograms &histograms,
           const Update &x) const;
  Value readTotal(Emitter &e, const BatchHistograms &histograms,
                  IndexExpr element, Value peak) const;
  void apply(const Launch &launch, const BatchHistograms &histograms,
             IndexExpr element) const;

  const Scatter &scatter;
  bool hasLimbs;
  /// The bits of a term, and those of the low part of a total.
  int64_t termBits, lowBits;
};
} // namespace

/// The bits of an f32's infinity, and of its fraction.
constexpr int64_t kInfinity = 0x7F800000, kFractionBits = 23;
/// The peak of an element whose updates, if it has any, are all -0.
constexpr int64_t kUntouched = -1;

static Value getWord(Emitter &e, int64_t value) {
  return getInteger(e, value, e.builder.getI32Type());
}

static Value getLong(Emitter &e, int64_t value) {
  return getInteger(e, value, e.builder.getI64Type());
}

static Value getDouble(Emitter &e, double value) {
  return e.constant(e.builder.getF64FloatAttr(value));
}

FixedPointSum::FixedPointSum(const Scatter &scatter, int64_t mostSteps,
                             bool hasLimbs)
    : scatter(scatter), hasLimbs(hasLimbs) {
  int64_t stepBits = llvm::bit_width<uint64_t>(
      std::clamp<int64_t>(scatter.steps.getInterval().high, 1, mostSteps));
  lowBits = hasLimbs ? 31 - stepBits : 32;
  termBits = hasLimbs ? 2 * lowBits : 62 - stepBits;
}

FixedPointSum::Update FixedPointSum::readUpdate(const Launch &launch,
                                                IndexExpr batch,
                                                IndexExpr number) const {
  Emitter &e = launch.e;
  IndexExpr column = number % scatter.width;
  Point point = scatter.place(batch, column)
                    .with(scatter.formula.time, number / scatter.width);
  IndexExpr destination = scatter.findDestination(launch.evaluator, point);
  Value value = e.convert(launch.evaluator.evaluate(scatter.store.value, point),
                          e.builder.getF32Type());
  return {value,
          e.create<arith::BitcastOp>(e.builder.getI32Type(), value),
          destination * scatter.width + column,
          {scatter.destinations - 1 - destination}};
}

/// The f64 power of two that makes `peak` less than 2^termBits, or its inverse.
Value FixedPointSum::getScale(Emitter &e, Value peak, bool inverted) const {
  // An f32 whose exponent field is f is less than 2^(f - 126).
  constexpr int64_t kSingleBias = 126, kDoubleBias = 1023, kDoubleFraction = 52;
  Value field = convertUnsigned(
      e, e.apply<arith::ShRUIOp>(peak, getWord(e, kFractionBits)),
      e.builder.getI64Type());
  Value power =
      e.apply<arith::SubIOp>(getLong(e, termBits + kSingleBias), field);
  Value bias = getLong(e, kDoubleBias);
  Value exponent = inverted ? e.apply<arith::SubIOp>(bias, power)
                            : e.apply<arith::AddIOp>(bias, power);
  return e.create<arith::BitcastOp>(
      e.builder.getF64Type(),
      e.apply<arith::ShLIOp>(exponent, getLong(e, kDoubleFraction)));
}

void FixedPointSum::clear(Emitter &e, const BatchHistograms &histograms,
                          IndexExpr element) const {
  e.write(getWord(e, kUntouched), histograms.at(Peak, element));
  e.write(hasLimbs ? getWord(e, 0) : getLong(e, 0),
          histograms.at(Low, element));
  if (hasLimbs)
    e.write(getWord(e, 0), histograms.at(High, element));
}

void FixedPointSum::findPeak(Emitter &e, const BatchHistograms &histograms,
                             const Update &x) const {
  Value magnitude = e.apply<arith::AndIOp>(x.bits, getWord(e, INT32_MAX));
  Value isMinusZero = isEqual(e, x.bits, getWord(e, INT32_MIN));
  combineAtomically(e, Combiner::Max,
                    select(e, isMinusZero, getWord(e, kUntouched), magnitude),
                    histograms.at(Peak, x.element, x.exists));
}

void FixedPointSum::add(Emitter &e, const BatchHistograms &histograms,
                        const Update &x) const {
  Value peak = e.read(histograms.at(Peak, x.element, x.exists));
  Value scaled =
      e.apply<arith::MulFOp>(e.convert(x.value, e.builder.getF64Type()),
                             getScale(e, peak, /*inverted=*/false));
  Value rounded = e.create<arith::FPToSIOp>(
      e.builder.getI64Type(), e.create<math::RoundEvenOp>(scaled));
  Value counted =
      select(e, isEqual(e, x.bits, getWord(e, kInfinity)), getLong(e, 1),
             select(e, isEqual(e, x.bits, getWord(e, INT32_MIN + kInfinity)),
                    getLong(e, int64_t(1) << lowBits), getLong(e, 0)));
  Value term =
      select(e, isBelow(e, peak, getWord(e, kInfinity)), rounded, counted);
  auto addTo = [&](Histogram histogram, Value part) {
    combineAtomically(e, Combiner::Sum, part,
                      histograms.at(histogram, x.element, x.exists));
  };
  if (!hasLimbs)
    return addTo(Low, term);
  Type word = e.builder.getI32Type();
  addTo(Low, e.apply<arith::AndIOp>(e.convert(term, word),
                                    getWord(e, (int64_t(1) << lowBits) - 1)));
  addTo(High,
        e.convert(e.apply<arith::ShRSIOp>(term, getLong(e, lowBits)), word));
}

/// The sum of the updates of `element`, in f64.
Value FixedPointSum::readTotal(Emitter &e, const BatchHistograms &histograms,
                               IndexExpr element, Value peak) const {
  auto read = [&](Histogram histogram) {
    return e.convert(e.read(histograms.at(histogram, element)),
                     e.builder.getI64Type());
  };
  Value total = read(Low), lowMask = getLong(e, (int64_t(1) << lowBits) - 1);
  if (hasLimbs)
    total = e.apply<arith::AddIOp>(
        total, e.apply<arith::ShLIOp>(read(High), getLong(e, lowBits)));
  Value finite = e.apply<arith::MulFOp>(
      e.create<arith::SIToFPOp>(e.builder.getF64Type(), total),
      getScale(e, peak, /*inverted=*/true));

  Value infinity = getWord(e, kInfinity), special = getDouble(e, 0);
  for (auto [isThere, term] :
       {std::pair(isBelow(e, infinity, peak), NAN),
        std::pair(
            isBelow(e, getLong(e, 0), e.apply<arith::AndIOp>(total, lowMask)),
            INFINITY),
        std::pair(isBelow(e, lowMask, total), -INFINITY)})
    special = e.apply<arith::AddFOp>(
        special, select(e, isThere, getDouble(e, term), getDouble(e, 0)));
  return select(e, isBelow(e, peak, infinity), finite, special);
}

void FixedPointSum::apply(const Launch &launch,
                          const BatchHistograms &histograms,
                          IndexExpr element) const {
  Emitter &e = launch.e;
  Value peak = e.read(histograms.at(Peak, element));
  e.when({holds(e, isBelow(e, peak, getWord(e, kUntouched)))}, [&] {
    Access place =
        scatter.locate(launch.evaluator,
                       scatter.place(histograms.batch, element % scatter.width),
                       element / scatter.width);
    e.write(scatter.apply(e, e.read(place),
                          readTotal(e, histograms, element, peak)),
            place);
  });
}

void FixedPointSum::withPhases(function_ref<void(ArrayRef<Phase>)> use) const {
  IndexExpr size = scatter.destinations * scatter.width;
  IndexExpr updates = scatter.steps * scatter.width;
  use({{"clearing of totals", size,
        [&](const Launch &launch, const BatchHistograms &histograms,
            IndexExpr element) { clear(launch.e, histograms, element); }},
       {"search for scales", updates,
        [&](const Launch &launch, const BatchHistograms &histograms,
            IndexExpr number) {
          findPeak(launch.e, histograms,
                   readUpdate(launch, histograms.batch, number));
        }},
       {"scatter in fixed point", updates,
        [&](const Launch &launch, const BatchHistograms &histograms,
            IndexExpr number) {
          add(launch.e, histograms,
              readUpdate(launch, histograms.batch, number));
        }},
       {"scatter of totals", size,
        [&](const Launch &launch, const BatchHistograms &histograms,
            IndexExpr element) { apply(launch, histograms, element); }}});
}

void sumInBlocksInFixedPoint(LaunchSequence &sequence, const Scatter &scatter) {
  FixedPointSum sum(scatter, kMostBlockUpdates, /*hasLimbs=*/true);
  sum.withPhases([&](ArrayRef<Phase> phases) {
    runPhasesInBlocks(
        sequence, scatter, "scatter in fixed point in shared memory",
        kFixedPointHistograms, scatter.destinations * scatter.width, phases);
  });
}

void sumInFixedPoint(LaunchSequence &sequence, const Scatter &scatter) {
  Builder builder(scatter.formula.getContext());
  FixedPointSum sum(scatter, kMostFixedPointSteps, /*hasLimbs=*/false);
  sum.withPhases([&](ArrayRef<Phase> phases) {
    launchPhases(sequence, scatter,
                 {builder.getI32Type(), builder.getI64Type()},
                 scatter.destinations * scatter.width, phases);
  });
}

} // namespace frit
