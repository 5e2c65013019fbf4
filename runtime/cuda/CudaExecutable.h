// Load and launch PTX.
//
// The driver compiles a module's PTX when it is loaded. A call is then one
// cuLaunchKernel a launch, so a caller can capture it; or, if it repeats, one
// launch of a graph of its own.

#ifndef FRIT_RUNTIME_CUDA_CUDAEXECUTABLE_H
#define FRIT_RUNTIME_CUDA_CUDAEXECUTABLE_H

#include "runtime/cuda/Graphs.h"
#include "runtime/cuda/KernelCache.h"

#include <algorithm>

namespace frit::runtime::cuda {

class CudaExecutable final : public Executable {
public:
  struct Kernel {
    const char *name;
    Function function;
    unsigned threads;
    unsigned sharedBytes;
    bool early;
    bool needsGuard = false;
  };

  explicit CudaExecutable(Context context) : context(context) {}
  ~CudaExecutable() override;

  Status load(const Code &code, const Device::Description &device,
              KernelCache &cache);
  /// It must be given the guard if any of its kernels needs that.
  void addGuard(const Kernel &guard) { kernels.push_back(guard); }
  bool needsGuard() const {
    return std::ranges::any_of(kernels, &Kernel::needsGuard);
  }
  bool needsGuard(uint32_t kernel) const override {
    return kernels[kernel].needsGuard;
  }

  Status run(std::span<const Launch> launches, const Submission &how) override;
  Status time(std::span<const Launch> launches, const Submission &how,
              uint32_t repeats, double &seconds) override;

private:
  /// Adds the launch to `graph` instead, if there is one.
  Status enqueue(const Launch &launch, Stream stream,
                 GraphWriter *graph = nullptr);
  Status record(std::span<const Launch> launches, GraphExec &replay);
  Status capture(std::span<const Launch> launches, uint32_t repeats,
                 Stream stream, Graph &graph);

  Context context;
  /// A byte that is only there to be freed, which waits for the device's work.
  /// Unlike a wait for the context, that spoils no capture. Unloading waits
  /// too, but other executables may still share the kernels.
  Address anchor = 0;
  std::vector<CompiledKernel> compiled;
  std::vector<Kernel> kernels;
  GraphCache graphs;
};

} // namespace frit::runtime::cuda

#endif // FRIT_RUNTIME_CUDA_CUDAEXECUTABLE_H
