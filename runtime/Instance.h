// A module on a device.
//
// Holds what calls share: the loaded kernels, the constants, and a pool of
// workspaces. Any number of calls may run at once.

#ifndef FRIT_RUNTIME_INSTANCE_H
#define FRIT_RUNTIME_INSTANCE_H

#include "runtime/Frame.h"
#include "runtime/Module.h"
#include "runtime/WorkspacePool.h"

namespace frit::runtime {

/// The methods are those of frit_runtime.h.
class Instance {
public:
  Instance(std::shared_ptr<const Module> module, const Heap &heap)
      : module(std::move(module)), device(*heap.device), heap(heap),
        workspaces(heap) {}

  /// Must succeed before any other method is called.
  Status load(const FritThreadPool &threads);

  Status query(const FritCall &call, int64_t *shapes, int64_t *strides,
               size_t *workspaceBytes) const;
  Status run(const FritCall &call);
  Status synchronize(void *stream);
  Status time(const FritCall &call, uint32_t repeats, double &seconds,
              double *kernelSeconds);

private:
  /// Plans the call, and has `issue` start its launches.
  template <typename Issue>
  Status perform(const FritCall &call, Issue issue);

  /// Reads and clears the status word of a function.
  Status reportFault(size_t function, Buffer word, void *stream);

  std::shared_ptr<const Module> module;
  Device &device;
  Heap heap;
  std::unique_ptr<Executable> executable;
  /// The device's copy; a CPU reads the module's.
  Memory constants;
  /// On an asynchronous device, the status word of each function that has one.
  std::vector<Memory> statusWords;
  WorkspacePool workspaces;
};

} // namespace frit::runtime

#endif // FRIT_RUNTIME_INSTANCE_H
