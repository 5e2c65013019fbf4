// A module on a device.
//
// A call that waits for its kernels reads its own status word at once. On an
// asynchronous device the calls of a function share one, for synchronize().

#include "runtime/Instance.h"

#include <algorithm>

using namespace frit;
using namespace frit::runtime;

constexpr uint32_t kNoFault = 0;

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

Status Instance::load(const FritThreadPool &threads) {
  const FritModuleInfo &info = module->getInfo();
  const Device::Description &about = device.description;
  if (info.backend != about.backend)
    return error(FRIT_INVALID_ARGUMENT, "the module was compiled for '",
                 info.target, "' and cannot run on a ",
                 fritBackendName(about.backend), " device");
  FRIT_TRY(device.load(module->getCode(), executable));
  if (threads.run)
    executable->useThreads(threads);

  if (about.backend != FRIT_BACKEND_CPU) {
    const Memory &source = module->getConstants();
    FRIT_TRY(constants.upload(heap, source.at(0).handle, source.getSize()));
  }
  if (about.asynchronous)
    for (const auto &function : module->getTables().functions)
      FRIT_TRY(statusWords.emplace_back().upload(
          heap, &kNoFault, function->faults.empty() ? 0 : sizeof(kNoFault)));
  return {};
}

Status Instance::query(const FritCall &call, int64_t *shapes, int64_t *strides,
                       size_t *workspaceBytes) const {
  BorrowedFrame borrowed;
  Frame &frame = *borrowed;
  FRIT_TRY(frame.setUp(module->getTables(), call));
  frame.getResultLayouts(shapes, strides);
  if (workspaceBytes)
    *workspaceBytes = frame.getWorkspaceBytes();
  return {};
}

template <typename Issue>
Status Instance::perform(const FritCall &call, Issue issue) {
  const Device::Description &about = device.description;
  BorrowedFrame borrowed;
  Frame &frame = *borrowed;
  FRIT_TRY(frame.setUp(module->getTables(), call));
  FRIT_TRY(frame.bind(about.dlDevice));

  Resources resources;
  bool onHost = about.backend == FRIT_BACKEND_CPU;
  resources.constants = (onHost ? module->getConstants() : constants).at(0);
  resources.workspace = {call.workspace, 0};
  if (about.asynchronous)
    resources.status = statusWords[call.function].at(0);

  uint64_t bytes = call.workspace ? 0 : frame.getWorkspaceBytes();
  bool ownsStatus =
      !about.asynchronous &&
      !module->getTables().functions[call.function]->faults.empty();
  WorkspacePool::Lease lease(workspaces);
  if (bytes > 0 || ownsStatus)
    FRIT_TRY(lease.acquire(call.stream, bytes));
  if (bytes > 0)
    resources.workspace = lease->memory.at(0);
  if (ownsStatus) {
    if (lease->status.getSize() == 0)
      FRIT_TRY(lease->status.upload(heap, &kNoFault, sizeof(kNoFault)));
    resources.status = lease->status.at(0);
  }

  FRIT_TRY(frame.plan(resources));
  Status issued = issue(frame.getLaunches());
  // Even a failed call must leave the word clear for the next.
  Status fault = ownsStatus
                     ? reportFault(call.function, resources.status, call.stream)
                     : Status();
  return issued.ok() ? std::move(fault) : std::move(issued);
}

Status Instance::run(const FritCall &call) {
  return perform(call, [&](std::span<const Launch> launches) {
    return launches.empty() ? Status() : executable->run(launches, call.stream);
  });
}

Status Instance::reportFault(size_t function, Buffer word, void *stream) {
  uint32_t code = kNoFault;
  FRIT_TRY(device.read(word, &code, sizeof(code), stream));
  if (code == kNoFault)
    return {};
  FRIT_TRY(device.write(word, &kNoFault, sizeof(kNoFault), stream));
  const format::FunctionT &tables = *module->getTables().functions[function];
  if (code > tables.faults.size())
    return error(FRIT_INVALID_MODULE, tables.name,
                 ": a kernel reported the unknown fault ", code);
  bool isCheck = std::ranges::count(tables.checked_faults, code - 1) > 0;
  return error(isCheck ? FRIT_CHECK_FAILED : FRIT_INDEX_OUT_OF_RANGE,
               tables.name, ": ", tables.faults[code - 1]);
}

Status Instance::synchronize(void *stream) {
  FRIT_TRY(device.synchronize(stream));
  for (size_t function = 0; function < statusWords.size(); ++function)
    if (statusWords[function].getSize() > 0)
      FRIT_TRY(reportFault(function, statusWords[function].at(0), stream));
  return {};
}

Status Instance::time(const FritCall &call, uint32_t repeats, double &seconds,
                      double *kernelSeconds) {
  if (repeats == 0)
    return error(FRIT_INVALID_ARGUMENT, "cannot time 0 repeats");
  auto timeOnce = [&](std::span<const Launch> launches, double &result) {
    result = 0;
    if (!launches.empty())
      FRIT_TRY(executable->time(launches, repeats, result));
    result /= repeats;
    return Status();
  };

  FRIT_TRY(perform(call, [&](std::span<const Launch> launches) -> Status {
    FRIT_TRY(timeOnce(launches, seconds));
    if (!kernelSeconds)
      return {};
    for (uint32_t kernel : module->getKernelsOf(call.function)) {
      // Replay up to the kernel first, so that it meets the data it would.
      size_t first = 0;
      while (first < launches.size() && launches[first].kernel != kernel)
        ++first;
      std::vector<Launch> own;
      for (const Launch &launch : launches)
        if (launch.kernel == kernel)
          own.push_back(launch);
      if (first > 0 && !own.empty())
        FRIT_TRY(executable->run(launches.first(first), call.stream));
      FRIT_TRY(timeOnce(own, *kernelSeconds++));
    }
    // Leave the results of a whole call.
    return launches.empty() ? Status() : executable->run(launches, call.stream);
  }));
  return synchronize(call.stream);
}
