// A module on a device.
//
// Faults.h says where the status word of a call lies, and who reads it.

#include "runtime/Instance.h"

#include "runtime/Interruption.h"

#include <algorithm>

using namespace frit;
using namespace frit::runtime;

namespace {
/// Each thread keeps its frames, so that a warm call allocates nothing. It has
/// several if a caller's thread pool starts a call while it waits for another.
class BorrowedFrame {
public:
  BorrowedFrame() {
    if (spares.empty())
      held.emplace_back();
    else
      held.splice(held.end(), spares, spares.begin());
  }
  ~BorrowedFrame() { spares.splice(spares.begin(), held); }

  Frame &operator*() { return held.front(); }

private:
  static inline thread_local std::list<Frame> spares;
  std::list<Frame> held;
};
} // namespace

/// What the work of a call uses, even after the call has returned.
struct Instance::Loaded {
  Loaded(std::shared_ptr<const Module> module, FaultLog *faults)
      : module(std::move(module)), faults(faults) {}
  ~Loaded() {
    executable.reset();
    if (faults)
      faults->forget(this);
    workspaces->trim();
  }

  std::shared_ptr<const Module> module;
  FaultLog *faults;
  std::shared_ptr<WorkspacePool> workspaces;
  std::unique_ptr<Executable> executable;
  /// The device's copy; a CPU reads the module's.
  Memory constants;
  /// On a device with streams, one for each function.
  std::vector<AssertionTable> assertions;
};

/// The workspace and the status word that one call borrows.
class Instance::Loan {
public:
  Loan(Instance &instance, const FritCall &call, Queue queue, int64_t report)
      : instance(instance), loaded(*instance.loaded), call(call), queue(queue),
        function(*loaded.module->getTables().functions[call.function]),
        workspace(*loaded.workspaces) {
    if (!function.faults.empty())
      way = instance.device.streams ? FritReport(report) : FRIT_REPORT_AT_ONCE;
  }

  /// Borrows, and lists the launches of the call.
  Status plan(Frame &frame) {
    bool onHost = instance.device.info.backend == FRIT_BACKEND_CPU;
    resources.constants =
        (onHost ? loaded.module->getConstants() : loaded.constants).at(0);
    resources.workspace = {call.workspace, 0};
    uint64_t bytes = call.workspace ? 0 : frame.getWorkspaceBytes();
    if (bytes > 0 || way == FRIT_REPORT_AT_ONCE)
      FRIT_TRY(workspace.acquire(call.stream, queue, bytes, instance.identity));
    if (bytes > 0)
      resources.workspace = workspace->memory.at(0);
    if (way)
      FRIT_TRY(findStatusWord());

    FRIT_TRY(frame.plan(resources));
    auto needsGuard = [&](const Launch &launch) {
      return loaded.executable->needsGuard(launch.kernel);
    };
    if (way == FRIT_REPORT_BY_ASSERTION &&
        std::ranges::any_of(frame.getLaunches(), needsGuard)) {
      guardArgument = {Access::ReadWrite, 0, resources.status};
      frame.addGuard(guardArgument);
    }
    return {};
  }

  /// The status of the call, given that of its launches.
  Status conclude(Status issued) {
    if (way != FRIT_REPORT_AT_ONCE)
      return issued;
    uint32_t code = kNoFault;
    if (issued.ok())
      issued = instance.heap.device->read(resources.status, &code, sizeof(code),
                                          call.stream);
    // The next call needs a word that is clear.
    if (!issued.ok() || code != kNoFault)
      workspace->status = Memory();
    return issued.ok() ? explainFault(function, code) : issued;
  }

private:
  Status findStatusWord() {
    if (way == FRIT_REPORT_AT_ONCE) {
      Memory &word = workspace->status;
      if (StatusWord clear; word.getSize() == 0)
        FRIT_TRY(word.upload(instance.heap, &clear, sizeof(clear)));
      resources.status = word.at(0);
    } else if (way == FRIT_REPORT_BY_ASSERTION) {
      resources.status = loaded.assertions[call.function].rows.at(0);
    } else {
      // A graph may run on any stream.
      uint64_t stream = queue.capture ? FaultLog::kAnyStream : queue.id;
      FRIT_TRY(hostWord.acquire(*loaded.faults, stream, &loaded, function));
      resources.status = hostWord.get();
    }
    return {};
  }

  Instance &instance;
  Loaded &loaded;
  const FritCall &call;
  Queue queue;
  const format::FunctionT &function;
  /// How a fault is reported, if the function can have one.
  std::optional<FritReport> way;
  Resources resources;
  WorkspacePool::Lease workspace;
  FaultLog::Lease hostWord;
  Argument guardArgument;
};

Instance::Instance(std::shared_ptr<const Module> module, FritDevice &device,
                   const FritAllocator &allocator)
    : device(device), heap(*device.device, allocator) {
  auto workspaces = allocator.allocate ? std::make_shared<WorkspacePool>(heap)
                                       : device.workspaces;
  loaded = std::make_shared<Loaded>(std::move(module), device.faults.get());
  loaded->workspaces = std::move(workspaces);
  identity = loaded;
}

Instance::~Instance() {
  // The caller's allocator need not outlive the instance, though a graph may.
  if (heap.custom.allocate) {
    loaded->workspaces->clear();
    loaded->constants = Memory();
    loaded->assertions.clear();
  }
  if (device.streams)
    device.streams->collect();
}

Status Instance::load(const FritThreadPool &threads) {
  const Module &module = *loaded->module;
  FritBackend backend = device.info.backend;
  if (module.getInfo().backend != backend)
    return error(FRIT_INVALID_ARGUMENT, "the module was compiled for '",
                 module.getInfo().target, "' and cannot run on a ",
                 fritBackendName(backend), " device");
  FRIT_TRY(heap.device->load(module.getCode(), loaded->executable));
  if (threads.run)
    loaded->executable->useThreads(threads);

  if (backend != FRIT_BACKEND_CPU) {
    const Memory &source = module.getConstants();
    FRIT_TRY(
        loaded->constants.upload(heap, source.at(0).handle, source.getSize()));
  }
  return device.streams ? uploadAssertions() : Status();
}

Status Instance::uploadAssertions() {
  for (const auto &function : loaded->module->getTables().functions) {
    AssertionTable &table = loaded->assertions.emplace_back();
    if (function->faults.empty())
      continue;
    // A failed assertion ends the work of all streams.
    FaultLog::Lease copy;
    FRIT_TRY(copy.acquire(*device.faults, FaultLog::kAnyStream, loaded.get(),
                          *function));
    FRIT_TRY(table.upload(heap, *function, copy.get()));
  }
  return {};
}

Status Instance::query(const FritCall &call, int64_t *shapes, int64_t *strides,
                       size_t *workspaceBytes) const {
  BorrowedFrame borrowed;
  Frame &frame = *borrowed;
  FRIT_TRY(frame.setUp(loaded->module->getTables(), call));
  frame.getResultLayouts(shapes, strides);
  if (workspaceBytes)
    *workspaceBytes = frame.getWorkspaceBytes();
  return {};
}

template <typename Issue>
Status Instance::perform(const FritCall &call, const FritRunOptions &options,
                         Issue issue) {
  BorrowedFrame borrowed;
  Frame &frame = *borrowed;
  FRIT_TRY(frame.setUp(loaded->module->getTables(), call));
  FRIT_TRY(frame.bind(device.info.dlDevice));

  Queue queue;
  if (device.streams)
    FRIT_TRY(device.streams->identify(call.stream, queue));
  if (queue.capture) {
    if (options.report == FRIT_REPORT_AT_ONCE)
      return error(FRIT_INVALID_ARGUMENT,
                   "a call that waits cannot be captured in a graph");
    FRIT_TRY(device.streams->retain(call.stream, loaded));
  }

  Loan loan(*this, call, queue, options.report);
  FRIT_TRY(loan.plan(frame));
  Interruption interruption(options);
  Submission how{call.stream, queue.capture != 0, options.threads,
                 options.interrupted ? &interruption : nullptr};
  return loan.conclude(issue(frame.getLaunches(), how));
}

Status Instance::run(const FritCall &call, const FritRunOptions &options) {
  if (options.report < FRIT_REPORT_AT_WAIT ||
      options.report > FRIT_REPORT_AT_ONCE)
    return error(FRIT_INVALID_ARGUMENT, options.report, " is no FritReport");
  auto issue = [&](std::span<const Launch> launches, const Submission &how) {
    return launches.empty() ? Status() : loaded->executable->run(launches, how);
  };
  return perform(call, options, issue);
}

Status Instance::time(const FritCall &call, FritRunOptions options,
                      uint32_t repeats, double &seconds,
                      double *kernelSeconds) {
  if (repeats == 0)
    return error(FRIT_INVALID_ARGUMENT, "cannot time 0 repeats");
  Executable &executable = *loaded->executable;
  auto issue = [&](std::span<const Launch> launches,
                   const Submission &how) -> Status {
    auto timeOnce = [&](std::span<const Launch> timed, double &result) {
      result = 0;
      if (!timed.empty())
        FRIT_TRY(executable.time(timed, how, repeats, result));
      result /= repeats;
      return Status();
    };
    FRIT_TRY(timeOnce(launches, seconds));
    if (!kernelSeconds)
      return {};
    for (uint32_t kernel : loaded->module->getKernelsOf(call.function)) {
      // Replay up to the kernel first, so that it meets the data it would.
      size_t first = 0;
      while (first < launches.size() && launches[first].kernel != kernel)
        ++first;
      std::vector<Launch> own;
      for (const Launch &launch : launches)
        if (launch.kernel == kernel)
          own.push_back(launch);
      if (first > 0 && !own.empty())
        FRIT_TRY(executable.run(launches.first(first), how));
      FRIT_TRY(timeOnce(own, *kernelSeconds++));
    }
    // Leave the results of a whole call.
    return launches.empty() ? Status() : executable.run(launches, how);
  };
  options.report = FRIT_REPORT_AT_ONCE;
  FRIT_TRY(perform(call, options, issue));
  return device.synchronize(call.stream);
}
