// The schedule for a few vectors times large or quantised matrices, on a GPU.
//
// Such a product is bound by the weights' bytes, and by the instructions that
// widen them. Each weight is used once, so it goes from global memory to the
// registers of the thread that multiplies it, and never to shared memory.
//
// A sum may take its terms in any order. So whatever run of the depth a lane
// has loaded is its part of a fragment, if it loads the same run of the inputs.
// A group of four lanes takes neighbouring runs of the same rows of weights.
// The warps of a block share the depth, and add up their sums at the end.
//
// A group's runs fill only half a line of the cache. So where the vectors leave
// columns of a fragment free, several groups take neighbouring segments of one
// row. Each segment of the inputs then has a column, and a sum counts only if
// its row and its column are of the same segment. With two segments:
//
//                     x, segment 0   x, segment 1
//   row 0, segment 0      counts
//   row 0, segment 1                     counts
//   row 1, segment 0      counts
//
// Without matrix units the threads stand in the same way, and multiply and add.

#include "passes/analysis/SizeAnalysis.h"
#include "passes/schedule/Schedules.h"
#include "passes/schedule/emit/Tunables.h"
#include "passes/schedule/product/Product.h"
#include "passes/schedule/tiles/Multiplier.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using frit::kernel::FragmentRole;

namespace frit {

/// A warp is so many groups of lanes.
static constexpr int64_t kGroups = 8, kLanesInGroup = 4;
static constexpr int64_t kLanes = kGroups * kLanesInGroup;
static constexpr int64_t kFewestWarps = 4;

namespace {
class ThinProduct {
public:
  explicit ThinProduct(Evaluator &evaluator)
      : evaluator(evaluator), e(evaluator.emitter) {}

  bool match();
  bool plan();
  void schedule();

private:
  struct Contraction {
    const Node *node, *weights, *inputs;
    std::optional<Patch> patch = {};
  };

  bool hasFactors(const Node *weights, const Node *inputs) const;
  bool isQuantized(const Node *weights) const {
    return frit::isQuantized(weights, rows.ranges, depth.ranges);
  }
  bool suitsPlainWeights() const;
  bool isQuickerInSharedMemory() const;
  /// Whether a load has codes of several rows.
  bool loadsAcross() const {
    return llvm::any_of(contractions,
                        [](auto &each) { return each.patch->across > 1; });
  }
  void planPatches();
  void planSegments();
  void planThreads();
  double estimateBlocks() const {
    return estimate(e.algebra.countPoints(batchRanges) * rows.countTiles() *
                    vectors.countTiles());
  }
  /// The lanes of a block that share a row.
  int64_t countSharers() const { return warps * segments * kLanesInGroup; }
  /// The registers that a lane loads for each run.
  int64_t countWords() const;
  /// The fragments that the vectors fill.
  int64_t countFragments() const {
    return llvm::divideCeilSigned(vectors.size, kFragment);
  }
  /// The sums that a thread has for each contraction.
  int64_t countSums() const {
    return isOnMma ? ownRows / 2 * countFragments() : ownRows * vectors.size;
  }
  int64_t countParts() const {
    return countSharers() / (isOnMma ? kLanesInGroup : 1);
  }
  int64_t countResults() const { return rows.size * vectors.size; }
  Type getFactorType(const Node *factor) const;
  /// The offset in the tile of this thread's row `number`.
  IndexExpr getRow(const Patch &patch, int64_t number) const {
    return (number / patch.across * kGroups + group) / segments * patch.across +
           number % patch.across;
  }
  void prefetchFirstRuns(IndexExpr sharer);
  Values readInputs(const Node *inputs, IndexExpr k);
  void multiplyOnMma(const Values &weights, const Values &inputs,
                     MutableArrayRef<Value> sums);
  void multiplyAndAdd(const Values &weights, const Values &inputs,
                      MutableArrayRef<Value> sums);
  Values takeStep(ArrayRef<IndexExpr> positions, Values sums);
  void writeParts(Value buffer, const Contraction &contraction,
                  ArrayRef<Value> sums);
  void finish(const Values &sums);

  Evaluator &evaluator;
  Emitter &e;
  SmallVector<Contraction, 2> contractions;
  Ranges batchRanges;
  /// The rows of the weights, and the vectors of the inputs.
  TileSide rows = {}, vectors = {}, depth = {};
  bool isOnMma = false;
  Type sumType;
  /// A thread's rows, and the length of its runs along the depth.
  int64_t ownRows = 2, run = 0;
  /// The groups of a warp that share a row.
  int64_t segments = 1;
  int64_t warps = 0, unroll = 1;
  IndexExpr thread, group;
  Point batch;
};
} // namespace

//===----------------------------------------------------------------------===//
// Planning
//===----------------------------------------------------------------------===//

bool ThinProduct::hasFactors(const Node *weights, const Node *inputs) const {
  return !weights->dependsOnAny(vectors.ranges) &&
         !inputs->dependsOnAny(rows.ranges) &&
         (weights->kind == Node::Load || isQuantized(weights));
}

/// The kernel may have several contractions, if they have the same sides.
bool ThinProduct::match() {
  const Formula &formula = evaluator.formula;
  SmallVector<const Node *> reductions = formula.getReductions();
  auto isSibling = [&](const Node *node) {
    return node->kind == Node::Contract && !node->exprs.empty() &&
           node->exprs == reductions[0]->exprs &&
           node->type == reductions[0]->type;
  };
  if (reductions.empty() || !llvm::all_of(reductions, isSibling) ||
      hasNestedReductions(formula) ||
      llvm::any_of(formula.stores,
                   [](auto &store) { return !store.ranges.empty(); }))
    return false;
  depth.ranges = Ranges(ArrayRef(reductions[0]->exprs));
  for (IndexExpr range : formula.rows) {
    bool inLhs = reductions[0]->operands[0]->dependsOn(range);
    bool inRhs = reductions[0]->operands[1]->dependsOn(range);
    (inLhs == inRhs ? batchRanges
     : inLhs        ? vectors.ranges
                    : rows.ranges)
        .push_back(range);
  }
  if (estimate(e.algebra.countPoints(rows.ranges)) <
      estimate(e.algebra.countPoints(vectors.ranges)))
    std::swap(rows, vectors);
  if (rows.ranges.empty())
    return false;
  if (vectors.ranges.empty())
    vectors.ranges = {e.algebra.makeDistinctRange(e.algebra.getConstant(1))};
  for (const Node *node : reductions) {
    const Node *weights = node->operands[1], *inputs = node->operands[0];
    if (!hasFactors(weights, inputs))
      std::swap(weights, inputs);
    if (!hasFactors(weights, inputs))
      return false;
    contractions.push_back({node, weights, inputs});
  }
  return true;
}

Type ThinProduct::getFactorType(const Node *factor) const {
  return isOnMma ? getMmaType(e.target, factor->type) : sumType;
}

/// Other schedules share a small or a transposed matrix out better.
bool ThinProduct::suitsPlainWeights() const {
  constexpr double kLeastSide = 1024;
  return isOnMma && vectors.size <= kFragment &&
         estimate(rows.countAll()) >= kLeastSide &&
         estimate(depth.countAll()) >= kLeastSide && !loadsAcross() &&
         llvm::all_of(contractions, [&](const Contraction &each) {
           return each.patch->countLoads() == 1 &&
                  each.patch->countWords() * 4 == e.target.vectorBytes;
         });
}

/// The longer the runs, the more lines of the cache each load of the inputs
/// touches. The bounds are where the two schedules meet on an H200.
bool ThinProduct::isQuickerInSharedMemory() const {
  constexpr int64_t kMostInputs = 1024, kLongestRun = 16;
  if (countFragments() == 1)
    return vectors.size * run > kMostInputs;
  return run > kLongestRun || loadsAcross() ||
         contractions[0].weights->kind == Node::Load;
}

bool ThinProduct::plan() {
  // A thread's sums would drift over a greater depth. Over a shorter one, most
  // of a block would be idle.
  constexpr int64_t kMostDepth = 1 << 20, kLeastDepth = 128;
  constexpr int64_t kMostOnRegisters = 4, kMostOnMma = 2 * kFragment;
  Type type = contractions[0].node->type;
  sumType = widenToWord(type);
  int64_t bytes = kernel::getByteSize(contractions[0].weights->type);
  isOnMma = e.target.kind == Target::Cuda && bytes <= 2 &&
            llvm::all_of(contractions, [&](const Contraction &each) {
              return each.weights->type == contractions[0].weights->type &&
                     hasMma(e.target, each.weights->type, type);
            });
  int64_t most = isOnMma ? kMostOnMma : kMostOnRegisters;
  if (estimate(vectors.countAll()) > double(most) ||
      kernel::getByteSize(sumType) > 4 ||
      estimate(depth.countAll()) < kLeastDepth ||
      depth.countAll().getInterval().high > kMostDepth ||
      e.target.maxThreads < kLanes)
    return false;
  vectors.size = fitPowerOfTwo(vectors.countAll(), 1, most);
  planPatches();
  auto isPlain = [&](const Contraction &each) {
    return !isQuantized(each.weights);
  };
  if (llvm::any_of(contractions, isPlain) && !suitsPlainWeights())
    return false;
  if (contractions.size() == 1 && isQuickerInSharedMemory())
    return false;
  planSegments();
  rows.size = kGroups / segments * ownRows;
  planThreads();
  return warps > 0;
}

void ThinProduct::planPatches() {
  // With more rows a thread, the inputs are read less often, but the blocks are
  // fewer. There must still be one for nearly each processor.
  constexpr double kNearlyAll = 0.9;
  constexpr int64_t kLongestRun = 128;
  double perProcessor =
      estimate(e.algebra.countPoints(batchRanges) * rows.countAll()) /
      (kNearlyAll * double(kGroups * e.target.processors));
  int64_t mostRows = perProcessor >= 8 ? 8 : perProcessor >= 4 ? 4 : 2;
  // One vector costs little to read, so it rather has two blocks a processor.
  if (mostRows >= (vectors.size > 1 ? 4 : 8))
    ownRows = 4;
  // A lane's part of a fragment is two registers of each row.
  run = isOnMma
            ? 8 / kernel::getByteSize(getFactorType(contractions[0].weights))
            : 1;
  for (const Contraction &each : contractions)
    run = Patch::choose(evaluator, each.weights, rows, depth,
                        {mostRows, run, kLongestRun, kLongestRun})
              .deep;
  for (Contraction &each : contractions) {
    each.patch = Patch::choose(evaluator, each.weights, rows, depth,
                               {mostRows, run, run, kLongestRun});
    ownRows = std::max(ownRows, each.patch->across);
  }
}

/// Groups that load across the rows, or very long runs, fill lines already.
void ThinProduct::planSegments() {
  constexpr int64_t kMostSegments = 4, kShortRun = 16, kLongestRun = 32;
  if (!isOnMma || loadsAcross() || run > kLongestRun)
    return;
  while (segments < kMostSegments && 2 * segments * vectors.size <= kGroups &&
         double(2 * segments * kLanesInGroup * run * kFewestWarps) <=
             estimate(depth.countAll()))
    segments *= 2;
  // Small blocks spread best over the processors, but read the inputs often.
  if (segments > 1)
    ownRows = vectors.size * run > kShortRun ? 4 : 2;
}

int64_t ThinProduct::countWords() const {
  int64_t words = 1;
  for (const Contraction &each : contractions)
    words = std::max(words, each.patch->countWords() * ownRows /
                                each.patch->across * std::ssize(contractions));
  return words;
}

void ThinProduct::planThreads() {
  // So many warps on a processor, each lane with so many words on their way,
  // keep an H100's memory busy: 48 KiB against a latency of about 1,000 cycles.
  constexpr int64_t kResidentWarps = 12, kWordsInFlight = 32;
  constexpr int64_t kMostWarps = 16, kMostUnroll = 4;
  IndexExpr steps = ceilDiv(depth.countAll(), segments * kLanesInGroup * run);
  warps = kFewestWarps;
  while (warps < kMostWarps && estimateBlocks() * double(warps) <
                                   double(kResidentWarps * e.target.processors))
    warps *= 2;
  warps = tune(e, "warps", fitPowerOfTwo(steps, 1, warps), 1,
               fitPowerOfTwo(steps, 1, kMostWarps));
  auto countBytes = [&] {
    return std::ssize(contractions) * countParts() * countResults() *
           kernel::getByteSize(sumType);
  };
  while (warps * kLanes > e.target.maxThreads ||
         countBytes() > e.target.scratchBytes / 2)
    warps /= 2;
  int64_t words = countWords();
  while (unroll < kMostUnroll &&
         2 * unroll * words <= kWordsInFlight + words / 2)
    unroll *= 2;
  unroll = tune(e, "unroll", unroll, 1, kMostUnroll);
}

//===----------------------------------------------------------------------===//
// The main loop
//===----------------------------------------------------------------------===//

/// Until the launch before an early one ends, memory is often idle. More than
/// it can deliver by then would only delay that launch's own loads.
void ThinProduct::prefetchFirstRuns(IndexExpr sharer) {
  constexpr double kMostBytes = 8e6;
  auto entry = cast<kernel::EntryOp>(e.builder.getBlock()->getParentOp());
  double bytes = estimateBlocks() * double(warps * kLanes * countWords() * 4);
  if (!entry.getEarly() || bytes > kMostBytes)
    return;
  for (const Contraction &each : contractions)
    for (int64_t row = 0; row < ownRows; row += each.patch->across)
      each.patch->prefetch(batch, getRow(*each.patch, row), sharer * run);
}

/// The run at `k` of each vector that this thread needs.
Values ThinProduct::readInputs(const Node *inputs, IndexExpr k) {
  Values runs;
  for (int64_t first = 0; first < vectors.size;
       first += isOnMma ? kGroups : 1) {
    IndexExpr vector = isOnMma ? first + group / segments % vectors.size
                               : e.algebra.getConstant(first);
    Point point = depth.place(vectors.place(batch, vector), k + e.getLane(run));
    Value value =
        e.convert(evaluator.evaluate(inputs, point), getFactorType(inputs));
    runs.push_back(
        e.broadcast(zeroBeyond(e, depth, point, inputs, value), run));
  }
  return runs;
}

/// With eight vectors or fewer, nothing reads the right half of a sum, and the
/// assembler drops its instruction.
void ThinProduct::multiplyOnMma(const Values &weights, const Values &inputs,
                                MutableArrayRef<Value> sums) {
  int64_t word = 4 / kernel::getByteSize(getElementTypeOrSelf(inputs[0]));
  // Packs the registers that start at these lanes of `a` followed by `b`.
  auto pack = [&](FragmentRole role, Value a, Value b, ArrayRef<int64_t> at) {
    SmallVector<int64_t> lanes;
    for (int64_t first : at)
      llvm::append_range(lanes, llvm::seq(first, first + word));
    return e.create<kernel::FragmentPackOp>(
        e.builder.getType<kernel::FragmentType>(role, getElementTypeOrSelf(a)),
        e.create<vector::ShuffleOp>(a, b, lanes));
  };
  for (int64_t k = 0; k < run; k += 2 * word) {
    Values rights;
    for (size_t first = 0; first < inputs.size(); first += 2)
      rights.push_back(pack(FragmentRole::Rhs, inputs[first],
                            inputs[std::min(first + 1, inputs.size() - 1)],
                            {k, k + word, run + k, run + k + word}));
    Value *sum = sums.begin();
    for (size_t row = 0; row < weights.size(); row += 2) {
      Value left = pack(FragmentRole::Lhs, weights[row], weights[row + 1],
                        {k, run + k, k + word, run + k + word});
      for (Value right : rights) {
        *sum = e.create<kernel::MmaOp>(sum->getType(), left, right, *sum);
        ++sum;
      }
    }
  }
}

/// A run is summed by itself, which shortens the chain of additions.
void ThinProduct::multiplyAndAdd(const Values &weights, const Values &inputs,
                                 MutableArrayRef<Value> sums) {
  Value *sum = sums.begin();
  for (Value row : weights) {
    for (Value vector : inputs) {
      Value part = e.zero(sumType);
      for (int64_t k : llvm::seq(run))
        part = e.multiplyAdd(e.extract(row, k), e.extract(vector, k), part);
      *sum = combine(e.builder, e.loc, Combiner::Sum, *sum, part);
      ++sum;
    }
  }
}

Values ThinProduct::takeStep(ArrayRef<IndexExpr> positions, Values sums) {
  Values loaded;
  for (IndexExpr position : positions)
    for (const Contraction &each : contractions)
      for (int64_t row = 0; row < ownRows; row += each.patch->across)
        each.patch->load(batch, getRow(*each.patch, row),
                         position - e.getLane(run), loaded);
  ArrayRef<Value> unused = loaded;
  for (IndexExpr position : positions) {
    IndexExpr k = position - e.getLane(run);
    for (auto [number, each] : llvm::enumerate(contractions)) {
      Values inputs = readInputs(each.inputs, k), weights;
      for (int64_t row = 0; row < ownRows; row += each.patch->across) {
        Value patch = each.patch->evaluate(batch, getRow(*each.patch, row), k,
                                           unused, getFactorType(each.weights));
        for (int64_t within : llvm::seq(each.patch->across))
          weights.push_back(e.slice(patch, within * run, run));
      }
      auto own = MutableArrayRef(sums).slice(number * countSums(), countSums());
      isOnMma ? multiplyOnMma(weights, inputs, own)
              : multiplyAndAdd(weights, inputs, own);
    }
  }
  return sums;
}

//===----------------------------------------------------------------------===//
// The epilogue
//===----------------------------------------------------------------------===//

/// `buffer` holds, for each part of the depth, each vector's results.
void ThinProduct::writeParts(Value buffer, const Contraction &contraction,
                             ArrayRef<Value> sums) {
  IndexExpr inGroup = thread % kLanesInGroup, segment = group % segments;
  IndexExpr part = isOnMma ? thread / kLanes * segments + segment
                           : thread / kLanes * kLanesInGroup + inGroup;
  auto write = [&](Value sum, int64_t row, IndexExpr column) {
    IndexExpr vector = column / segments, apart = column % segments - segment;
    e.write(sum, {buffer,
                  part * countResults() + vector * rows.size +
                      getRow(*contraction.patch, row),
                  {vectors.size - 1 - vector, apart, -apart}});
  };
  for (int64_t k : llvm::seq(countSums())) {
    if (!isOnMma) {
      write(sums[k], k / vectors.size, e.algebra.getConstant(k % vectors.size));
      continue;
    }
    constexpr int64_t kElements = 8;
    Value all = e.create<kernel::FragmentUnpackOp>(
        VectorType::get(kElements, sumType), sums[k]);
    for (int64_t at : llvm::seq(kElements))
      write(e.extract(all, at), k / countFragments() * 2 + at / 2 % 2,
            k % countFragments() * kFragment + at / 4 * kGroups + 2 * inGroup +
                at % 2);
  }
}

void ThinProduct::finish(const Values &sums) {
  Values buffers;
  for (auto [number, each] : llvm::enumerate(contractions)) {
    buffers.push_back(e.allocate(sumType, countParts() * countResults()));
    writeParts(buffers.back(), each,
               ArrayRef(sums).slice(number * countSums(), countSums()));
  }
  e.barrier();
  int64_t threads = warps * kLanes;
  e.loop(llvm::divideCeilSigned(countResults(), threads), [&](IndexExpr step) {
    IndexExpr result = step * threads + thread;
    e.when({countResults() - 1 - result}, [&] {
      Point point = rows.place(vectors.place(batch, result / rows.size),
                               result % rows.size);
      for (auto [buffer, each] : llvm::zip_equal(buffers, contractions)) {
        Value total = e.read({buffer, result});
        for (int64_t part = 1; part < countParts(); ++part)
          total = combine(e.builder, e.loc, Combiner::Sum, total,
                          e.read({buffer, part * countResults() + result}));
        evaluator.define(each.node, point, e.convert(total, each.node->type));
      }
      evaluator.store(evaluator.formula.stores, point);
    });
  });
}

void ThinProduct::schedule() {
  Shape counts = {e.algebra.countPoints(batchRanges), rows.countTiles(),
                  vectors.countTiles()};
  IndexExpr block;
  std::tie(block, thread) =
      e.launch(e.algebra.getProduct(counts), warps * kLanes);
  Index at = e.algebra.unflatten(block, counts);
  batch = Point().with(batchRanges, at[0]);
  rows.first = at[1] * rows.size;
  vectors.first = at[2] * vectors.size;
  depth.first = e.algebra.getConstant(0);
  group = thread / kLanesInGroup % kGroups;

  Value zero = e.zero(sumType);
  if (isOnMma) {
    e.instruction = "mma.sync";
    zero = e.create<kernel::FragmentZeroOp>(
        e.builder.getType<kernel::FragmentType>(FragmentRole::Sum, sumType));
  }
  int64_t inWarp = segments * kLanesInGroup;
  IndexExpr sharer = thread / kLanes * inWarp + thread % inWarp;
  prefetchFirstRuns(sharer);
  finish(sweep(e, {run, unroll, countSharers(), sharer}, depth.first,
               depth.countAll(), depth.countAll(),
               Values(contractions.size() * countSums(), zero),
               [&](ArrayRef<IndexExpr> positions, Values sums) {
                 return takeStep(positions, std::move(sums));
               }));
}

bool scheduleThinProduct(Evaluator &evaluator) {
  ThinProduct product(evaluator);
  if (!evaluator.emitter.target.isGpu() || !product.match() || !product.plan())
    return false;
  product.schedule();
  return true;
}

} // namespace frit
