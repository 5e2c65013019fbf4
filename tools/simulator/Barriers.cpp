// What makes threads wait for one another: barriers, mbarriers and fences.

#include "tools/simulator/Machine.h"

#include "llvm/ADT/MapVector.h"

using namespace llvm;

namespace frit::simulator {

//===----------------------------------------------------------------------===//
// Barriers of a warp, a block and a cluster
//===----------------------------------------------------------------------===//

static Action syncWarp(Statement &statement) {
  Register members = statement.takeRegister();
  return [=](Warp &warp) {
    if (!warp.converge(warp[members][*warp.getLanes()]))
      return;
    Clock clock;
    warp.release(clock, warp.active);
    warp.acquire(clock, warp.active);
  };
}

/// A barrier for all warps does not wait for those that have ended.
static bool isComplete(Rendezvous &barrier, uint64_t liveWarps) {
  barrier.isComplete |= barrier.arrived >= barrier.expected.value_or(liveWarps);
  return barrier.isComplete;
}

/// Counts the warp at the use of a barrier that is open, or else at a new one.
static void arrive(Warp &warp, std::shared_ptr<Rendezvous> &barrier,
                   std::optional<uint64_t> expected, uint64_t liveWarps) {
  if (!barrier || isComplete(*barrier, liveWarps)) {
    barrier = std::make_shared<Rendezvous>();
    barrier->expected = expected;
  }
  if (barrier->expected != expected)
    warp.fail(*warp.getLanes(), "another warp has come to this barrier with "
                                "another count of threads");
  ++barrier->arrived;
  warp.release(barrier->clock, warp.active);
  isComplete(*barrier, liveWarps);
}

static void await(Warp &warp, std::shared_ptr<Rendezvous> &barrier,
                  uint64_t liveWarps) {
  if (!isComplete(*barrier, liveWarps))
    return warp.stall("warps that never come to the barrier");
  warp.acquire(barrier->clock, warp.active);
  barrier.reset();
}

template <bool Waits>
static Action namedBarrier(Statement &statement) {
  Register name = statement.takeRegister();
  std::optional<Register> threads;
  if (statement.hasOperand())
    threads = statement.takeRegister();
  return [=](Warp &warp) {
    if (!warp.converge())
      return;
    Block &block = warp.block;
    if (!warp.blockBarrier) {
      unsigned lane = *warp.getLanes();
      auto number = uint32_t(warp[name][lane]);
      uint32_t count = threads ? warp[*threads][lane] : 0;
      if (number >= Block::kNamedBarriers || count % kWarpSize != 0)
        return warp.fail(lane, formatv("a block has barriers 0 to 15 for whole "
                                       "warps, not barrier {0} for {1} threads",
                                       number, count));
      arrive(warp, block.barriers[number],
             count ? std::optional(count / kWarpSize) : std::nullopt,
             block.liveWarps);
      if (!Waits)
        return;
      warp.blockBarrier = block.barriers[number];
    }
    await(warp, warp.blockBarrier, block.liveWarps);
  };
}

static uint64_t countLiveWarps(const Cluster &cluster) {
  return sum_of(map_range(cluster.blocks, std::mem_fn(&Block::liveWarps)));
}

static Action arriveInCluster(Statement &statement) {
  statement.take("aligned");
  return [](Warp &warp) {
    if (!warp.converge())
      return;
    if (warp.clusterBarrier)
      return warp.fail(*warp.getLanes(), "it arrives twice without a wait");
    Cluster &cluster = warp.cluster;
    arrive(warp, cluster.barrier, std::nullopt, countLiveWarps(cluster));
    warp.clusterBarrier = cluster.barrier;
  };
}

static Action waitInCluster(Statement &statement) {
  statement.take("aligned");
  return [](Warp &warp) {
    if (!warp.clusterBarrier)
      warp.stall("its own arrival");
    else if (warp.converge())
      await(warp, warp.clusterBarrier, countLiveWarps(warp.cluster));
  };
}

//===----------------------------------------------------------------------===//
// mbarriers
//===----------------------------------------------------------------------===//

/// The most arrivals, and the most bytes, that a phase can have pending.
constexpr int64_t kMostPending = (1 << 20) - 1;

/// A use counts as a read of what `mbarrier.init` wrote.
Mbarrier *findMbarrier(Warp &warp, unsigned lane, SharedPlace place) {
  warp.record(lane, place, kMbarrierBytes, kRead);
  auto found = place.block->mbarriers.find(place.offset);
  if (found != place.block->mbarriers.end())
    return &found->second;
  warp.fail(lane, formatv("race: no mbarrier.init at byte {0} of block {1}'s "
                          "shared memory is ordered before this",
                          place.offset, place.block->index));
  return nullptr;
}

void updateMbarrier(Warp &warp, unsigned lane, Mbarrier &mbarrier,
                    int64_t arrivals, int64_t bytes) {
  // Otherwise, in another order of the warps, it would count for that phase.
  if (warp.getViewpoint(lane)[mbarrier.agent].seen < mbarrier.phase)
    return warp.fail(lane, "race: no wait orders this after the end of the "
                           "mbarrier's previous phase");
  warp.release(mbarrier.arrivals, Mask(1) << lane);
  mbarrier.pendingArrivals += arrivals;
  mbarrier.pendingBytes += bytes;
  if (mbarrier.pendingArrivals < 0 ||
      std::abs(mbarrier.pendingBytes) > kMostPending)
    return warp.fail(lane,
                     formatv("the mbarrier is left with {0} arrivals and "
                             "{1} bytes pending, which is out of range",
                             mbarrier.pendingArrivals, mbarrier.pendingBytes));
  if (mbarrier.pendingArrivals > 0 || mbarrier.pendingBytes != 0)
    return;
  mbarrier.pendingArrivals = mbarrier.expectedArrivals;
  mbarrier.arrivals.learn(mbarrier.agent, {++mbarrier.phase});
  mbarrier.completed = mbarrier.arrivals;
}

namespace {
/// The operand that names an mbarrier.
struct MbarrierOperand {
  explicit MbarrierOperand(Statement &statement)
      : space(statement.takeSpace()), address(statement.takeAddress()) {
    statement.require("b64");
  }

  std::optional<SharedPlace> locate(Warp &warp, unsigned lane) const {
    return warp.locateShared(lane, space, warp.evaluate(address, lane),
                             kMbarrierBytes, kMbarrierBytes);
  }

  Mbarrier *find(Warp &warp, unsigned lane) const {
    std::optional<SharedPlace> place = locate(warp, lane);
    return place ? findMbarrier(warp, lane, *place) : nullptr;
  }

  Space space;
  Address address;
};
} // namespace

static Action initializeMbarrier(Statement &statement) {
  MbarrierOperand operand(statement);
  Register count = statement.takeRegister();
  return [=](Warp &warp) {
    for (unsigned lane : warp.getLanes()) {
      std::optional<SharedPlace> place = operand.locate(warp, lane);
      if (!place)
        return;
      int64_t arrivals = uint32_t(warp[count][lane]);
      if (arrivals == 0 || arrivals > kMostPending)
        return warp.fail(
            lane, formatv("an mbarrier cannot expect {0} arrivals", arrivals));
      warp.record(lane, *place, kMbarrierBytes, kWrite);
      place->block->mbarriers[place->offset] = {warp.cluster.numAgents++,
                                                arrivals, arrivals};
    }
  };
}

/// The state that it returns is of use only to waits without `.parity`, which
/// the simulator does not know.
static Action arriveAtMbarrier(Statement &statement) {
  statement.takeRegister();
  MbarrierOperand operand(statement);
  std::optional<Register> bytes, count;
  if (statement.take("expect_tx"))
    bytes = statement.takeRegister();
  else if (statement.hasOperand())
    count = statement.takeRegister();
  return [=](Warp &warp) {
    for (unsigned lane : warp.getLanes()) {
      Mbarrier *mbarrier = operand.find(warp, lane);
      if (!mbarrier)
        return;
      int64_t arrivals = count ? uint32_t(warp[*count][lane]) : 1;
      updateMbarrier(warp, lane, *mbarrier, -arrivals,
                     bytes ? uint32_t(warp[*bytes][lane]) : 0);
    }
  };
}

/// It waits until the phase of that parity is complete, and never times out.
static Action waitAtMbarrier(Statement &statement) {
  Register isComplete = statement.takeRegister();
  MbarrierOperand operand(statement);
  Register parity = statement.takeRegister();
  return [=](Warp &warp) {
    SmallMapVector<Mbarrier *, Mask, 1> waiters;
    for (unsigned lane : warp.getLanes()) {
      Mbarrier *mbarrier = operand.find(warp, lane);
      if (!mbarrier)
        return;
      if (mbarrier->phase % 2 == warp[parity][lane] % 2)
        return warp.stall(
            mbarrier->pendingArrivals > 0
                ? StringLiteral("arrivals at the mbarrier")
                : StringLiteral("the bytes that the mbarrier expects"));
      waiters[mbarrier] |= Mask(1) << lane;
    }
    for (auto [mbarrier, lanes] : waiters)
      warp.acquire(mbarrier->completed, lanes);
    for (unsigned lane : warp.getLanes())
      warp[isComplete][lane] = 1;
  };
}

//===----------------------------------------------------------------------===//
// Fences, launches and registers
//===----------------------------------------------------------------------===//

static Action fenceAsyncProxy(Statement &statement) {
  statement.take("shared::cta");
  return &Warp::fenceAsyncProxy;
}

static Action waitForEarlierLaunch(Statement &) {
  return [](Warp &warp) { warp.afterEarlierLaunch |= warp.active; };
}

static Action doNothing(Statement &) {
  return [](Warp &) {};
}

/// A prefetch is no access: it cannot race, and any address will do.
static Action prefetch(Statement &statement) {
  statement.takeAddress();
  return doNothing(statement);
}

/// A block that is alone on its multiprocessor starts with all the registers,
/// and a warp can take only what others have given up.
template <bool Increases>
static Action setRegisterLimit(Statement &statement) {
  constexpr int64_t kRegisterFile = 64 << 10, kStep = 8;
  constexpr int64_t kFewest = 24, kMost = 256;
  statement.require("sync.aligned.u32");
  int64_t limit = statement.takeConstant();
  if (limit < kFewest || limit > kMost || limit % kStep != 0)
    return statement.refuse("expected a multiple of 8 from 24 to 256");
  return [=](Warp &warp) {
    if (!warp.convergeWhole())
      return;
    int64_t before = warp.registerLimit.value_or(std::min<int64_t>(
        alignDown(kRegisterFile / warp.grid.threads, kStep), kMost));
    if (Increases ? limit < before : limit > before)
      return warp.fail(0, formatv("it has {0} registers before", before));
    if (limit - before > warp.block.spareRegisters)
      return warp.stall("registers that no warp gives up");
    warp.block.spareRegisters -= limit - before;
    warp.registerLimit = limit;
  };
}

ArrayRef<Opcode> getBarrierOpcodes() {
  static constexpr Opcode kOpcodes[] = {
      {"bar.warp.sync", syncWarp},
      {"bar.sync", namedBarrier</*Waits=*/true>},
      {"bar.arrive", namedBarrier</*Waits=*/false>},
      {"barrier.cluster.arrive", arriveInCluster},
      {"barrier.cluster.wait", waitInCluster},
      {"mbarrier.init", initializeMbarrier},
      {"mbarrier.arrive", arriveAtMbarrier},
      {"mbarrier.try_wait.parity", waitAtMbarrier},
      {"fence.proxy.async", fenceAsyncProxy},
      // No kernel hands TMA global memory that its threads have written.
      {"fence.proxy.async.global", doNothing},
      // The barrier that must follow it is taken to order the initialisation.
      {"fence.mbarrier_init.release.cluster", doNothing},
      {"griddepcontrol.wait", waitForEarlierLaunch},
      {"griddepcontrol.launch_dependents", doNothing},
      {"prefetch.global.L2", prefetch},
      {"setmaxnreg.inc", setRegisterLimit</*Increases=*/true>},
      {"setmaxnreg.dec", setRegisterLimit</*Increases=*/false>},
  };
  return kOpcodes;
}

} // namespace frit::simulator
