// Spread blocks over the cores.
//
// A job is offered through a gate. The caller opens it, works, closes it, and
// waits only for the workers that came in: never for one that is still waking.

#include "runtime/cpu/ThreadPool.h"

#include <algorithm>
#include <atomic>
#include <charconv>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <immintrin.h>
#include <linux/futex.h>
#include <memory>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <thread>
#include <unistd.h>
#include <vector>

using namespace frit::runtime;

namespace {

constexpr size_t kCacheLine = 64;
constexpr unsigned kMaxThreads = 1024;
constexpr std::chrono::microseconds kSpinTime{200};
/// Spans the end of one job and a Python caller's way to the next. Waking a
/// worker is slow, most of all on a virtual machine.
constexpr std::chrono::milliseconds kAwakeTime{3};

/// Round to nearest, keep subnormals, mask traps: whatever the host program has
/// set, results must not depend on which thread ran a block.
class DefaultFloatEnvironment {
public:
  DefaultFloatEnvironment() : saved(_mm_getcsr()) { _mm_setcsr(kDefault); }
  ~DefaultFloatEnvironment() { _mm_setcsr(saved); }

private:
  static constexpr unsigned kDefault = _MM_MASK_MASK;
  unsigned saved;
};

/// Memory that only grows.
class Scratch {
public:
  Status reserve(uint64_t bytes) {
    if (bytes <= capacity)
      return {};
    void *grown = nullptr;
    if (posix_memalign(&grown, kCacheLine, bytes) != 0)
      return error(FRIT_OUT_OF_MEMORY, "cannot allocate ", bytes,
                   " bytes of scratch memory for a thread");
    memory.reset(grown);
    capacity = bytes;
    return {};
  }

  void *get() const { return memory.get(); }

private:
  std::unique_ptr<void, decltype(&std::free)> memory{nullptr, std::free};
  uint64_t capacity = 0;
};

/// Waits until `done()` or for kAwakeTime, and tells which. After kSpinTime it
/// gives way to any thread that wants the core.
template <typename Predicate>
bool pollUntil(Predicate done) {
  auto start = std::chrono::steady_clock::now();
  while (true) {
    for (int i = 0; i < 64; ++i) {
      if (done())
        return true;
      _mm_pause();
    }
    auto waited = std::chrono::steady_clock::now() - start;
    if (waited >= kAwakeTime)
      return false;
    if (waited >= kSpinTime)
      sched_yield();
  }
}

/// The blocks from `next` to `end`, which nobody has begun.
struct Queue {
  std::atomic<int64_t> next = 0;
  int64_t end = 0;

  /// Runs blocks until none is left, as one of at most `threads` threads.
  void work(const Job &job, int64_t threads, void *scratch) {
    int64_t block = next.load(std::memory_order_relaxed);
    while (block < end) {
      int64_t count = job.span == 1 ? 1
                                    : std::min(job.span - block % job.span,
                                               (end - block - 1) / threads + 1);
      if (next.compare_exchange_weak(block, block + count,
                                     std::memory_order_relaxed)) {
        job.function(job.arguments, block, scratch, count);
        block = next.load(std::memory_order_relaxed);
      }
    }
  }
};

class ThreadPool {
public:
  /// Starts as many of the `threads - 1` workers as the system allows.
  explicit ThreadPool(unsigned threads);

  /// Runs `newJob` on the caller, who must be alone here, and on the workers.
  Status run(const Job &newJob, void *callerScratch);

private:
  /// The state of one thread. Number 0 is the caller.
  struct alignas(kCacheLine) Share {
    Queue queue;
    Scratch scratch;
  };

  [[noreturn]] void serve(unsigned thread);
  void awaitJob(uint32_t seen);
  void work(unsigned thread, void *scratch);

  static constexpr uint32_t kOpen = 1u << 31;

  std::vector<Share> shares;
  unsigned numThreads = 1;
  uint64_t scratchBytes = 0;
  Job job{};
  /// kOpen, plus the number of workers inside.
  alignas(kCacheLine) std::atomic<uint32_t> gate = 0;
  /// Counts jobs. Workers sleep on it.
  alignas(kCacheLine) std::atomic<uint32_t> epoch = 0;
  std::atomic<uint32_t> sleepers = 0;
};

} // namespace

ThreadPool::ThreadPool(unsigned threads) : shares(threads) {
  // Workers inherit this mask: signals are for the host program's threads. But
  // a fault that is blocked would never reach its handler.
  sigset_t all, previous;
  sigfillset(&all);
  for (int fault : {SIGBUS, SIGFPE, SIGILL, SIGSEGV})
    sigdelset(&all, fault);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  for (; numThreads < threads; ++numThreads) {
    try {
      std::thread(&ThreadPool::serve, this, numThreads).detach();
    } catch (const std::exception &) {
      break;
    }
  }
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
}

Status ThreadPool::run(const Job &newJob, void *callerScratch) {
  if (newJob.scratchBytes > scratchBytes) {
    for (unsigned thread = 1; thread < numThreads; ++thread)
      FRIT_TRY(shares[thread].scratch.reserve(newJob.scratchBytes));
    scratchBytes = newJob.scratchBytes;
  }
  job = newJob;
  int64_t begin = 0, queues = job.span > 1 ? 1 : numThreads;
  for (unsigned thread = 0; thread < numThreads; ++thread) {
    shares[thread].queue.next.store(begin, std::memory_order_relaxed);
    if (thread < queues)
      begin += job.blocks / queues + (thread < job.blocks % queues);
    shares[thread].queue.end = begin;
  }

  gate.fetch_or(kOpen);
  epoch.fetch_add(1);
  if (sleepers.load() != 0)
    syscall(SYS_futex, &epoch, FUTEX_WAKE_PRIVATE,
            int(std::min<int64_t>(job.blocks - 1, numThreads)));
  work(0, callerScratch);
  gate.fetch_and(~kOpen);

  auto allLeft = [&] { return gate.load() == 0; };
  while (!pollUntil(allLeft))
    continue;
  return {};
}

void ThreadPool::serve(unsigned thread) {
  pthread_setname_np(pthread_self(), "frit-worker");
  DefaultFloatEnvironment environment;
  while (true) {
    uint32_t seen = epoch.load();
    if (gate.fetch_add(1) & kOpen)
      work(thread, shares[thread].scratch.get());
    gate.fetch_sub(1);
    awaitJob(seen);
  }
}

void ThreadPool::awaitJob(uint32_t seen) {
  auto offered = [&] { return epoch.load() != seen; };
  if (pollUntil(offered))
    return;
  sleepers.fetch_add(1);
  while (!offered())
    syscall(SYS_futex, &epoch, FUTEX_WAIT_PRIVATE, seen, nullptr);
  sleepers.fetch_sub(1);
}

void ThreadPool::work(unsigned thread, void *scratch) {
  for (unsigned i = 0; i < numThreads; ++i)
    shares[(thread + i) % numThreads].queue.work(job, numThreads, scratch);
}

/// The cores in the affinity mask, capped by the container's CPU quota.
static unsigned countUsableCores() {
  cpu_set_t mask;
  int64_t cores = sched_getaffinity(0, sizeof(mask), &mask) == 0
                      ? CPU_COUNT(&mask)
                      : std::thread::hardware_concurrency();
  int64_t quota = 0, period = 0;
  if (!(std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period)) {
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  }
  if (quota > 0 && period > 0)
    cores = std::min(cores, (quota + period - 1) / period);
  return std::clamp<int64_t>(cores, 1, kMaxThreads);
}

Status frit::runtime::countThreads(unsigned &threads) {
  const char *text = std::getenv("FRIT_NUM_THREADS");
  if (!text || !*text) {
    threads = countUsableCores();
    return {};
  }
  const char *end = text + std::strlen(text);
  auto [rest, failure] = std::from_chars(text, end, threads);
  if (failure != std::errc() || rest != end || threads < 1 ||
      threads > kMaxThreads)
    return error(FRIT_INVALID_ARGUMENT,
                 "FRIT_NUM_THREADS: expected a number from 1 to ", kMaxThreads,
                 ", found '", text, "'");
  return {};
}

/// Whoever sets `poolTaken` has `pool` to itself. The pool is never destroyed:
/// its workers end with the process.
static std::atomic<bool> poolTaken = false;
static ThreadPool *pool = nullptr;

/// The child of a fork has no workers, so it starts a pool of its own.
[[gnu::constructor]] static void forgetPoolAfterFork() {
  pthread_atfork(nullptr, nullptr, [] {
    pool = nullptr;
    poolTaken = false;
  });
}

static Status runOnPool(const Job &job, void *callerScratch) {
  struct Release {
    ~Release() { poolTaken.store(false, std::memory_order_release); }
  } release;
  if (!pool) {
    unsigned threads = 1;
    FRIT_TRY(countThreads(threads));
    pool = new ThreadPool(threads);
  }
  return pool->run(job, callerScratch);
}

/// That of each thread that is not one of the pool's workers.
static thread_local Scratch ownScratch;

Status frit::runtime::runBlocks(const Job &job) {
  Scratch &scratch = ownScratch;
  FRIT_TRY(scratch.reserve(job.scratchBytes));
  DefaultFloatEnvironment environment;
  if (job.blocks > 1 && !poolTaken.exchange(true, std::memory_order_acquire))
    return runOnPool(job, scratch.get());
  Queue{0, job.blocks}.work(job, 1, scratch.get());
  return {};
}

namespace {
struct SharedJob {
  const Job &job;
  size_t threads;
  Queue queue = {0, job.blocks};

  Status work() {
    FRIT_TRY(ownScratch.reserve(job.scratchBytes));
    DefaultFloatEnvironment environment;
    queue.work(job, int64_t(threads), ownScratch.get());
    return {};
  }
};
} // namespace

Status frit::runtime::runBlocks(const Job &job, const FritThreadPool &threads) {
  SharedJob shared{
      job, std::max<size_t>(std::min<size_t>(job.blocks, threads.threads), 1)};
  // A thread that gets no scratch leaves the blocks to the others, and in the
  // end to this one.
  auto task = [](void *data) noexcept {
    try {
      (void)static_cast<SharedJob *>(data)->work();
    } catch (const std::bad_alloc &) {
    }
  };
  if (shared.threads > 1)
    threads.run(threads.context, task, &shared, shared.threads);
  return shared.work();
}
