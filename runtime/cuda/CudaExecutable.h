//===- CudaExecutable.h - Load and launch PTX -------------------*- C++ -*-===//
//
// The driver compiles a module's PTX when it is loaded. A call is then nothing
// but one cuLaunchKernel a launch, so it can be captured in a graph.
//
//===----------------------------------------------------------------------===//

#ifndef FRIT_RUNTIME_CUDA_CUDAEXECUTABLE_H
#define FRIT_RUNTIME_CUDA_CUDAEXECUTABLE_H

#include "runtime/Device.h"
#include "runtime/cuda/Driver.h"

namespace frit::runtime::cuda {

class CudaExecutable final : public Executable {
public:
  explicit CudaExecutable(Context context) : context(context) {}
  ~CudaExecutable() override;

  Status load(const Code &code, const Device::Description &device);

  Status run(std::span<const Launch> launches, void *stream) override;
  Status time(std::span<const Launch> launches, uint32_t repeats,
              double &seconds) override;

private:
  struct Kernel {
    const char *name;
    Function function;
    unsigned threads;
    unsigned sharedBytes;
    bool early;
  };

  Status enqueue(const Launch &launch, Stream stream);
  Status capture(std::span<const Launch> launches, uint32_t repeats,
                 Stream stream, Graph &graph);

  Context context;
  Module module = nullptr;
  std::vector<Kernel> kernels;
};

} // namespace frit::runtime::cuda

#endif // FRIT_RUNTIME_CUDA_CUDAEXECUTABLE_H
