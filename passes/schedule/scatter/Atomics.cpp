// Scatters on a GPU whose results need no order among the threads.
//
// Sums and extremes of integers are the same in any order, so atomics combine
// them. So is the greatest of the steps that go to a destination, which is the
// one that wins if there is no combiner.

#include "passes/schedule/scatter/Atomics.h"

#include "passes/schedule/emit/Arithmetic.h"
#include "passes/schedule/tiles/Tile.h"

using namespace mlir;

namespace frit {

constexpr int64_t kBlock = 256;

static int64_t countThreads(const Target &target) {
  return std::min(kBlock, target.maxThreads);
}

void combineAtomically(Emitter &e, Combiner combiner, Value value,
                       const Access &access) {
  e.when(access.conditions, [&] {
    e.create<kernel::AtomicOp>(combiner, value, access.buffer,
                               e.indices.emit(access.address));
  });
}

/// The threads of a block run `body` for each number below `count`.
static void shareNumbers(Emitter &e, IndexExpr count, IndexExpr thread,
                         int64_t threads, function_ref<void(IndexExpr)> body) {
  e.loop(ceilDiv(count, threads), [&](IndexExpr round) {
    IndexExpr number = round * threads + thread;
    e.when({count - 1 - number}, [&] { body(e.name(number, count)); });
  });
}

//===----------------------------------------------------------------------===//
// Phases
//===----------------------------------------------------------------------===//

void launchPhases(LaunchSequence &sequence, const Scatter &scatter,
                  ArrayRef<Type> histograms, IndexExpr size,
                  ArrayRef<Phase> phases) {
  IndexExpr batches = scatter.batches, one = sequence.algebra.getConstant(1);
  auto workspaces = llvm::map_to_vector(histograms, [&](Type type) {
    return sequence.reserve(type, batches * size);
  });
  for (const Phase &phase : phases) {
    sequence.launch(phase.name, [&](const Launch &launch) {
      Emitter &e = launch.e;
      int64_t threads = countThreads(e.target);
      IndexExpr count = batches * phase.count;
      auto [block, thread] = e.launch(ceilDiv(count, threads), threads);
      IndexExpr position = block * threads + thread;
      Values buffers = llvm::map_to_vector(
          workspaces, [&](WorkspaceId id) { return launch[id]; });
      // Neighbouring threads take what lies together in memory.
      e.when({count - 1 - position}, [&] {
        IndexExpr n = e.name(position, count);
        if (scatter.hasInnerBatch)
          return phase.body(launch,
                            {n % batches, buffers, n % batches, batches},
                            n / batches);
        IndexExpr batch = n / phase.count;
        phase.body(launch, {batch, buffers, batch * size, one},
                   n % phase.count);
      });
    });
  }
}

/// The words of each of a block's histograms.
static int64_t countCapacity(const Target &target, int64_t histograms,
                             IndexExpr size) {
  // Two blocks of this many bytes fit on any multiprocessor.
  constexpr int64_t kMostBytes = 48 * 1024, kFewestWords = 256;
  int64_t most = std::min(kMostBytes, target.scratchBytes) / histograms / 4;
  int64_t known = size.getInterval().high;
  return known <= most
             ? std::max<int64_t>(known, 1)
             : fitPowerOfTwo(size, std::min(kFewestWords, most), most);
}

Conditions fitInBlocks(const Scatter &scatter, const Target &target,
                       int64_t histograms, IndexExpr size) {
  // One block takes this many updates in less time than a few launches take.
  constexpr int64_t kFewUpdates = 4096;
  IndexExpr updates = scatter.steps * scatter.width;
  if (scatter.hasInnerBatch)
    return {size.getAlgebra().getConstant(-1)};
  return {countCapacity(target, histograms, size) - size,
          kMostBlockUpdates - updates,
          max(scatter.batches - target.processors, kFewUpdates - updates)};
}

void runPhasesInBlocks(LaunchSequence &sequence, const Scatter &scatter,
                       StringRef name, int64_t histograms, IndexExpr size,
                       ArrayRef<Phase> phases) {
  // A thread takes about this many elements or updates in each phase.
  constexpr int64_t kShare = 4, kFewestThreads = 32;
  int64_t capacity = countCapacity(sequence.target, histograms, size);
  int64_t most = sequence.target.maxThreads;
  int64_t threads =
      fitPowerOfTwo(max(size, scatter.steps * scatter.width) / kShare,
                    std::min(kFewestThreads, most), most);
  sequence.launch(name, [&](const Launch &launch) {
    Emitter &e = launch.e;
    auto [batch, thread] = e.launch(scatter.batches, threads);
    BatchHistograms own = {batch, Values(histograms), e.algebra.getConstant(0),
                           e.algebra.getConstant(1)};
    for (Value &buffer : own.buffers)
      buffer = e.allocate(e.builder.getI32Type(), capacity);
    for (const Phase &phase : phases) {
      if (&phase != phases.begin())
        e.barrier();
      shareNumbers(e, phase.count, thread, threads,
                   [&](IndexExpr number) { phase.body(launch, own, number); });
    }
  });
}

/// The step and the vector of columns that have `number` in `batch`.
static Point placeUpdate(Emitter &e, const Scatter &scatter, IndexExpr batch,
                         IndexExpr number, int64_t lanes) {
  IndexExpr vectors = scatter.width / lanes;
  return scatter.place(batch, number % vectors * lanes + e.getLane(lanes))
      .with(scatter.formula.time, number / vectors);
}

//===----------------------------------------------------------------------===//
// Integers
//===----------------------------------------------------------------------===//

bool hasAtomics(const Scatter &scatter, const Target &target) {
  using enum Combiner;
  Type type = scatter.store.value->type;
  return (type.isInteger(32) ||
          (type.isInteger(64) && target.kind == Target::Cuda)) &&
         scatter.store.combiner &&
         llvm::is_contained({Sum, Max, Min, UMax, UMin},
                            *scatter.store.combiner);
}

static void combineInMemory(LaunchSequence &sequence, const Scatter &scatter) {
  auto combine = [&](const Launch &launch, const BatchHistograms &own,
                     IndexExpr number) {
    Point point = placeUpdate(launch.e, scatter, own.batch, number, 1);
    IndexExpr destination = scatter.findDestination(launch.evaluator, point);
    combineAtomically(launch.e, *scatter.store.combiner,
                      launch.evaluator.evaluate(scatter.store.value, point),
                      scatter.locate(launch.evaluator, point, destination));
  };
  launchPhases(
      sequence, scatter, /*histograms=*/{}, scatter.destinations,
      Phase{"scatter by atomics", scatter.steps * scatter.width, combine});
}

/// Each block combines its share of a batch's updates in a histogram in shared
/// memory, of at most `capacity` elements, and then adds that to the result.
static void combineInHistograms(const Launch &launch, const Scatter &scatter,
                                int64_t capacity) {
  // A thread has this many loads under way, and takes this many rounds at most.
  constexpr int64_t kLoads = 4, kMostRounds = 16;
  Emitter &e = launch.e;
  Combiner combiner = *scatter.store.combiner;
  Type type = scatter.store.value->type;
  int64_t threads = countThreads(e.target);
  IndexExpr size = scatter.destinations * scatter.width;
  IndexExpr updates = scatter.steps * scatter.width;
  int64_t share =
      threads * kLoads *
      fitPowerOfTwo(scatter.batches * updates /
                        (4 * e.target.processors * threads * kLoads),
                    1, kMostRounds);
  IndexExpr shares = ceilDiv(updates, share);
  auto [block, thread] = e.launch(scatter.batches * shares, threads);
  IndexExpr batch = block / shares, first = block % shares * share;
  Value histogram = e.allocate(type, capacity);
  Value identity = scatter.getIdentity(e, type, 1);

  shareNumbers(e, size, thread, threads, [&](IndexExpr element) {
    e.write(identity, {histogram, element});
  });
  e.barrier();
  e.loop(share / threads / kLoads, [&](IndexExpr round) {
    SmallVector<std::pair<Value, Access>> loaded;
    for (int64_t k : llvm::seq(kLoads)) {
      IndexExpr number = first + (round * kLoads + k) * threads + thread;
      IndexExpr column = number % scatter.width;
      Point point = scatter.place(batch, column)
                        .with(scatter.formula.time, number / scatter.width);
      IndexExpr destination = scatter.findDestination(launch.evaluator, point);
      loaded.push_back(
          {launch.evaluator.evaluate(scatter.store.value, point),
           {histogram,
            destination * scatter.width + column,
            {updates - 1 - number, scatter.destinations - 1 - destination}}});
    }
    for (const auto &[update, access] : loaded)
      combineAtomically(e, combiner, update, access);
  });
  e.barrier();
  shareNumbers(e, size, thread, threads, [&](IndexExpr element) {
    Value total = e.read({histogram, element});
    Access place = scatter.locate(launch.evaluator,
                                  scatter.place(batch, element % scatter.width),
                                  element / scatter.width);
    place.conditions.push_back(-1 - holds(e, isEqual(e, total, identity)));
    combineAtomically(e, combiner, total, place);
  });
}

void scatterByAtomics(LaunchSequence &sequence, const Scatter &scatter) {
  // Many atomics on few addresses of memory would wait for each other.
  constexpr int64_t kMostElements = 2048, kManyUpdates = 4096;
  IndexExpr size = scatter.destinations * scatter.width;
  int64_t capacity =
      std::min({std::max<int64_t>(size.getInterval().high, 1), kMostElements,
                sequence.target.scratchBytes /
                    kernel::getByteSize(scatter.store.value->type)});
  auto inHistograms = [&] {
    sequence.launch("scatter by atomics in shared memory",
                    [&](const Launch &launch) {
                      combineInHistograms(launch, scatter, capacity);
                    });
  };
  sequence.choose(
      {{{capacity - size, scatter.steps * scatter.width - kManyUpdates},
        inHistograms}},
      [&] { combineInMemory(sequence, scatter); });
}

//===----------------------------------------------------------------------===//
// The last step wins
//===----------------------------------------------------------------------===//

/// Gives `use` the phases, whose one histogram has each destination's last
/// step.
static void withLastStepPhases(const Scatter &scatter, const Target &target,
                               function_ref<void(ArrayRef<Phase>)> use) {
  IndexExpr time = scatter.formula.time;
  int64_t lanes = scatter.countLanes(target);
  auto locateLast = [&](const Launch &launch, const BatchHistograms &own,
                        const Point &point) {
    IndexExpr destination = scatter.findDestination(launch.evaluator, point);
    return own.at(0, destination, {scatter.destinations - 1 - destination});
  };
  auto clear = [&](const Launch &launch, const BatchHistograms &own,
                   IndexExpr destination) {
    launch.e.write(launch.e.zero(launch.e.builder.getI32Type()),
                   own.at(0, destination));
  };
  auto search = [&](const Launch &launch, const BatchHistograms &own,
                    IndexExpr step) {
    Point point = Point().with(scatter.batch, own.batch).with(time, step);
    combineAtomically(launch.e, Combiner::Max, launch.e.word(step),
                      locateLast(launch, own, point));
  };
  auto write = [&](const Launch &launch, const BatchHistograms &own,
                   IndexExpr number) {
    Emitter &e = launch.e;
    Point point = placeUpdate(e, scatter, own.batch, number, lanes);
    Value isLast =
        isEqual(e, e.read(locateLast(launch, own, point)), e.word(point[time]));
    launch.evaluator.store(scatter.store, point, {holds(e, isLast)});
  };
  use({{"clearing of last steps", scatter.destinations, clear},
       {"search for last steps", scatter.steps, search},
       {"scatter of last steps", scatter.steps * (scatter.width / lanes),
        write}});
}

void scatterLastStepsInBlocks(LaunchSequence &sequence,
                              const Scatter &scatter) {
  withLastStepPhases(scatter, sequence.target, [&](ArrayRef<Phase> phases) {
    runPhasesInBlocks(sequence, scatter,
                      "scatter of last steps in shared memory",
                      /*histograms=*/1, scatter.destinations, phases);
  });
}

void scatterLastSteps(LaunchSequence &sequence, const Scatter &scatter) {
  Type word = IntegerType::get(scatter.formula.getContext(), 32);
  withLastStepPhases(scatter, sequence.target, [&](ArrayRef<Phase> phases) {
    launchPhases(sequence, scatter, word, scatter.destinations, phases);
  });
}

} // namespace frit
