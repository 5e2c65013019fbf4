// Sorts rows on a CPU.
//
// Many short rows are sorted side by side, by a network. Otherwise a task is a
// row. If few items are wanted, the least so far are kept in order in a few
// vectors. A vector of keys is compared with the last of those, and only the
// keys that are less are inserted. Otherwise the row takes a radix sort, lowest
// digit first, which skips each digit that all keys share.

#include "passes/analysis/SizeAnalysis.h"
#include "passes/schedule/sort/Sort.h"
#include "passes/schedule/tiles/Tile.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace frit {

/// The items that are compared at once.
static int64_t countItemLanes(const ItemFormat &format, const Target &target) {
  return std::max<int64_t>(
      target.vectorBytes / kernel::getByteSize(format.word), 2);
}

/// The keys that are computed at once.
static int64_t countKeyLanes(const SortProblem &problem) {
  constexpr int64_t kMostLanes = 16;
  return problem.takesVectors ? fitPowerOfTwo(problem.length, 1, kMostLanes)
                              : 1;
}

/// Visits the keys of `row`, a vector at a time.
static Values sweepKeys(const Launch &launch, const SortProblem &problem,
                        IndexExpr row, Values carried,
                        function_ref<Values(Value, IndexExpr, Values)> body) {
  Emitter &e = launch.e;
  int64_t width = countKeyLanes(problem);
  return sweep(
      e, {width}, e.algebra.getConstant(0), problem.length, problem.length,
      std::move(carried), [&](ArrayRef<IndexExpr> positions, Values values) {
        Value keys = problem.getKey(launch, row, positions[0]);
        return body(e.broadcast(keys, width), positions[0], std::move(values));
      });
}

static void storeRow(const Launch &launch, const SortProblem &problem,
                     IndexExpr row, const ItemArray &sorted) {
  launch.e.loop(problem.count, [&](IndexExpr rank) {
    Item item = problem.format.read(launch.e, sorted, rank);
    problem.store(launch, row, RankedItem{rank, item, {}});
  });
}

//===----------------------------------------------------------------------===//
// Short rows
//===----------------------------------------------------------------------===//

/// Each lane of a vector has a row, which a network sorts in registers.
static void sortAcrossRows(const Launch &launch, const SortProblem &problem,
                           int64_t length) {
  Emitter &e = launch.e;
  const ItemFormat &format = problem.format;
  int64_t width = countItemLanes(format, e.target);
  int64_t wanted = std::min(problem.count.getInterval().high, length);
  IndexExpr lane = e.getLane(width);
  ItemArray sorted = format.allocate(e, wanted * width);
  auto sortLanes = [&](IndexExpr first) {
    SmallVector<Item> items;
    for (int64_t k : llvm::seq(length)) {
      IndexExpr position = e.algebra.getConstant(k);
      Value keys = problem.getKey(launch, first + lane, position);
      items.push_back(format.pack(e, e.broadcast(keys, width), position));
    }
    sortByNetwork(e, items);
    for (int64_t rank : llvm::seq(wanted))
      format.write(e, items[rank], sorted, rank * width + lane);
  };
  IndexExpr work = e.algebra.getConstant(4 * length * width);
  e.forEachTask(ceilDiv(problem.rows, width), work, [&](IndexExpr task) {
    IndexExpr first = task * width, left = problem.rows - first;
    // Only the last task has to mask single lanes.
    e.branch(
        left - width, [&] { sortLanes(first); }, [&] { sortLanes(first); });
    e.loop(min(left, width), [&](IndexExpr own) {
      IndexExpr row = e.name(first + own, problem.rows);
      e.loop(problem.count, [&](IndexExpr rank) {
        Item item = format.read(e, sorted, rank * width + own);
        problem.store(launch, row, RankedItem{rank, item, {}});
      });
    });
  });
}

//===----------------------------------------------------------------------===//
// Insertion
//===----------------------------------------------------------------------===//

/// The `i32` whose bit k is lane k of `mask`.
static Value toBits(Emitter &e, Value mask) {
  if (int64_t width = Emitter::getWidth(mask); width > 1)
    mask = e.create<vector::ExtractOp>(
        e.create<vector::BitCastOp>(
            VectorType::get(1, e.builder.getIntegerType(width)), mask),
        0);
  return convertUnsigned(e, mask, e.builder.getI32Type());
}

/// Inserts `item` among the sorted items of `vectors` vectors, and drops the
/// last. Each place takes min(its own, max(the one before it, item)).
static void insert(Emitter &e, const ItemFormat &format, const Item &item,
                   const ItemArray &least, int64_t vectors, int64_t width) {
  auto moveUp = llvm::to_vector(llvm::seq(width - 1, 2 * width - 1));
  Item before(format.words, e.zero(format.word, width));
  for (int64_t vector : llvm::seq(vectors)) {
    IndexExpr places = vector * width + e.getLane(width);
    Item own = format.read(e, least, places), moved;
    for (auto [a, b] : llvm::zip_equal(before, own))
      moved.push_back(e.create<vector::ShuffleOp>(a, b, moveUp));
    Item next = putInOrder(e, own, putInOrder(e, moved, item).second).first;
    format.write(e, next, least, places);
    before = own;
  }
}

static void sortByInsertion(const Launch &launch, const SortProblem &problem,
                            int64_t capacity) {
  Emitter &e = launch.e;
  const ItemFormat &format = problem.format;
  int64_t width = countItemLanes(format, e.target);
  int64_t vectors = llvm::divideCeilSigned(capacity, width);
  IndexExpr lane = e.getLane(countKeyLanes(problem));
  ItemArray least = format.allocate(e, vectors * width);
  Value candidates = e.allocate(format.keyType, countKeyLanes(problem));

  auto offer = [&](Value keys, IndexExpr positions, const Values &) {
    // A later position loses a tie, once `count` items have been seen.
    Value bar = format.getKey(e, format.read(e, least, problem.count - 1));
    Value enters = e.test({problem.count - 1 - positions});
    enters = enters ? e.apply<arith::OrIOp>(enters, isBelow(e, keys, bar))
                    : e.constant(e.builder.getBoolAttr(true),
                                 Emitter::getWidth(keys));
    enters = e.selectWhere({problem.length - 1 - positions}, enters,
                           e.builder.getBoolAttr(false));
    e.write(keys, {candidates, lane});
    e.forEachBit(toBits(e, enters), [&](IndexExpr bit) {
      Item item =
          format.pack(e, e.read({candidates, bit}), positions - lane + bit);
      insert(e, format, item, least, vectors, width);
    });
    return Values();
  };
  IndexExpr work = problem.length + problem.count * vectors * width;
  e.forEachTask(problem.rows * min(problem.count, 1), work, [&](IndexExpr row) {
    for (int64_t vector : llvm::seq(vectors))
      format.write(e, format.getGreatest(e, width), least,
                   vector * width + e.getLane(width));
    sweepKeys(launch, problem, row, {}, offer);
    storeRow(launch, problem, row, least);
  });
}

//===----------------------------------------------------------------------===//
// Radix sort
//===----------------------------------------------------------------------===//

namespace {
class RadixSort {
public:
  /// `halves` has room for two rows.
  RadixSort(const Launch &launch, const SortProblem &problem, ItemArray halves);
  void sortRow(IndexExpr row);

private:
  Value load(IndexExpr row);
  IndexExpr getDigit(const Item &item, Value shift);
  void findPlaces(const ItemArray &items, IndexExpr count, Value shift);
  IndexExpr dropUnwanted(Value varying);

  const Launch &launch;
  Emitter &e;
  const SortProblem &problem;
  const ItemFormat &format;
  ItemArray halves;
  int64_t digitBits, digits;
  /// For each digit, the place of the next item that has it.
  Value places;
  IntegerType placeType;
};
} // namespace

RadixSort::RadixSort(const Launch &launch, const SortProblem &problem,
                     ItemArray halves)
    : launch(launch), e(launch.e), problem(problem), format(problem.format),
      halves(halves) {
  // Wider digits save a pass, once the items far outnumber their counters.
  constexpr double kLongRow = 1 << 14;
  digitBits = estimate(problem.length) >= kLongRow ? 11 : 8;
  digits = int64_t(1) << digitBits;
  placeType = e.builder.getIntegerType(
      problem.length.getInterval().high <= kMaxNarrow ? 32 : 64);
  places = e.allocate(placeType, digits);
}

/// Fills the first half. Returns the bits in which some keys may differ.
Value RadixSort::load(IndexExpr row) {
  int64_t width = countKeyLanes(problem);
  Value first = problem.getKey(launch, row, e.algebra.getConstant(0));
  Value varying =
      sweepKeys(launch, problem, row, {e.zero(format.keyType, width)},
                [&](Value keys, IndexExpr positions, const Values &found) {
                  Conditions exists = {problem.length - 1 - positions};
                  format.write(e, format.pack(e, keys, positions), halves,
                               positions, exists);
                  Value differs =
                      e.selectWhere(exists, e.apply<arith::XOrIOp>(keys, first),
                                    e.builder.getZeroAttr(format.keyType));
                  return Values{e.apply<arith::OrIOp>(found[0], differs)};
                })[0];
  if (width == 1)
    return varying;
  return e.create<vector::ReductionOp>(vector::CombiningKind::OR, varying);
}

IndexExpr RadixSort::getDigit(const Item &item, Value shift) {
  Value high = e.apply<arith::ShRUIOp>(format.getKey(e, item), shift);
  return e.name(
      e.apply<arith::AndIOp>(high, getInteger(e, digits - 1, format.keyType)),
      e.algebra.getConstant(digits));
}

/// Gives each digit the number of items that have a smaller one.
void RadixSort::findPlaces(const ItemArray &items, IndexExpr count,
                           Value shift) {
  e.loop(digits,
         [&](IndexExpr digit) { e.write(e.zero(placeType), {places, digit}); });
  e.loop(count, [&](IndexExpr i) {
    Access counter = {places, getDigit(format.read(e, items, i), shift)};
    e.write(
        e.apply<arith::AddIOp>(e.read(counter), getInteger(e, 1, placeType)),
        counter);
  });
  e.loop(e.algebra.getConstant(digits), {e.zero(placeType)},
         [&](IndexExpr digit, const Values &total) {
           Value own = e.read({places, digit});
           e.write(total[0], {places, digit});
           return Values{e.apply<arith::AddIOp>(total[0], own)};
         });
}

/// Keeps the items whose highest varying digit starts within the ranks that
/// are wanted, and returns their number.
IndexExpr RadixSort::dropUnwanted(Value varying) {
  Type type = format.keyType;
  Value shift = e.apply<arith::MaxSIOp>(
      e.apply<arith::SubIOp>(
          getInteger(e, format.keyType.getWidth() - digitBits, type),
          e.create<math::CountLeadingZerosOp>(varying)),
      e.zero(type));
  findPlaces(halves, problem.length, shift);
  auto keep = [&](IndexExpr i, const Values &kept) {
    Item item = format.read(e, halves, i);
    format.write(e, item, halves, e.name(kept[0], problem.length));
    Value isWanted = isBelow(e, e.read({places, getDigit(item, shift)}),
                             e.index(problem.count, placeType));
    return Values{e.apply<arith::AddIOp>(
        kept[0], convertUnsigned(e, isWanted, placeType))};
  };
  return e.name(e.loop(problem.length, {e.zero(placeType)}, keep)[0],
                problem.length + 1);
}

void RadixSort::sortRow(IndexExpr row) {
  Value varying = load(row);
  IndexExpr count =
      problem.count == problem.length ? problem.length : dropUnwanted(varying);
  IndexExpr two = e.algebra.getConstant(2);
  auto sortByDigit = [&](IndexExpr pass, const Values &half) {
    Value shift = e.index(pass * digitBits, format.keyType);
    IndexExpr source = e.name(half[0], two);
    auto distribute = [&] {
      ItemArray from = halves + source * problem.length;
      ItemArray to = halves + (1 - source) * problem.length;
      findPlaces(from, count, shift);
      e.loop(count, [&](IndexExpr i) {
        Item item = format.read(e, from, i);
        Access counter = {places, getDigit(item, shift)};
        IndexExpr place = e.name(e.read(counter), problem.length);
        e.write(e.index(place + 1, placeType), counter);
        format.write(e, item, to, place);
      });
      return Values{e.word(1 - source)};
    };
    Value differs =
        e.apply<arith::AndIOp>(e.apply<arith::ShRUIOp>(varying, shift),
                               getInteger(e, digits - 1, format.keyType));
    return e.choose({holds(e, isBelow(e, e.zero(format.keyType), differs))},
                    distribute, [&] { return half; });
  };
  IndexExpr passes =
      e.algebra.getConstant(llvm::divideCeilSigned(format.keyBits, digitBits));
  Value last = e.loop(passes, {e.word(two - 2)}, sortByDigit)[0];
  storeRow(launch, problem, row, halves + e.name(last, two) * problem.length);
}

static void sortByRadix(LaunchSequence &sequence, const SortProblem &problem) {
  const ItemFormat &format = problem.format;
  IndexExpr rows = problem.rows * min(problem.count, 1),
            length = problem.length;
  // A radix sort of an item takes as long as a map of about this many.
  constexpr int64_t kWork = 16;
  int64_t longest = length.getInterval().high;
  if (longest <= sequence.target.scratchBytes / 4 / format.getBytes())
    return sequence.launch("radix sort", [&](const Launch &launch) {
      RadixSort sort(launch, problem, format.allocate(launch.e, 2 * longest));
      launch.e.forEachTask(rows, length * kWork,
                           [&](IndexExpr row) { sort.sortRow(row); });
    });

  // Each block has its own part of a workspace, and takes rows in turn.
  constexpr int64_t kBlockItems = 2048;
  IndexExpr blocks = min(min(rows, 4 * sequence.target.processors),
                         ceilDiv(rows * length, kBlockItems));
  IndexExpr each = 2 * length * format.words;
  WorkspaceId halves = sequence.reserve(format.word, blocks * each);
  sequence.launch("radix sort", [&](const Launch &launch) {
    Emitter &e = launch.e;
    IndexExpr block = e.launch(blocks, 1).first;
    RadixSort sort(launch, problem, {launch[halves], block * each, 2 * length});
    IndexExpr first = rows * block / blocks;
    e.loop(rows * (block + 1) / blocks - first, [&](IndexExpr step) {
      sort.sortRow(e.name(first + step, problem.rows));
    });
  });
}

void sortOnCpu(LaunchSequence &sequence, const SortProblem &problem) {
  // Beyond this many vectors, the insertions of a whole sort cost more than the
  // counters of a radix sort.
  constexpr int64_t kMostVectors = 16, kShortRow = 32;
  std::optional<int64_t> length = problem.length.getConstant();
  if (length > 0 && length <= kShortRow && problem.takesVectors &&
      estimate(problem.rows) >= double(getCpuLanes(sequence.target)))
    return sequence.launch("sorting network", [&](const Launch &launch) {
      sortAcrossRows(launch, problem, *length);
    });
  int64_t most =
      kMostVectors * sequence.target.vectorBytes / problem.format.getBytes();
  int64_t capacity = problem.count.getInterval().high;
  if (capacity > most)
    capacity = estimate(problem.count) <= double(most)
                   ? fitPowerOfTwo(problem.count, 1, most)
                   : std::min(kShortRow, most);
  auto byInsertion = [&] {
    sequence.launch("insertion sort", [&](const Launch &launch) {
      sortByInsertion(launch, problem, capacity);
    });
  };
  sequence.choose({{{capacity - problem.count}, byInsertion}},
                  [&] { sortByRadix(sequence, problem); });
}

} // namespace frit
