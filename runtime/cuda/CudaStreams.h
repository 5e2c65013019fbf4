// The streams of a CUDA device, and the graphs that callers capture on them.
//
// Such a graph gets one user object of Frit's, whose destructor tells that the
// graph and all its launches have ended. That destructor may call no function
// of CUDA's, so it only sets a flag, and collect() does the rest.

#ifndef FRIT_RUNTIME_CUDA_CUDASTREAMS_H
#define FRIT_RUNTIME_CUDA_CUDASTREAMS_H

#include "runtime/Streams.h"
#include "runtime/cuda/Driver.h"

#include <map>
#include <mutex>
#include <set>

namespace frit::runtime::cuda {

class CudaStreams final : public Streams {
public:
  explicit CudaStreams(PrimaryContext &context) : context(context) {}

  Status identify(void *stream, Queue &queue) override;
  Status synchronize(void *stream) override;
  Status follow(void *stream, void *earlier) override;
  Status createFence(void *stream, std::unique_ptr<Fence> &fence) override;
  Status retain(void *stream, std::shared_ptr<const void> object) override;
  void collect() override;
  Status allocateMapped(uint64_t bytes, void *&memory) override;

private:
  struct CapturedGraph {
    std::shared_ptr<std::atomic<bool>> isGone;
    std::set<std::shared_ptr<const void>, std::owner_less<>> retained;
  };

  /// The graph that `stream` is being captured in. It needs the lock.
  Status watch(Stream stream, CapturedGraph *&found);

  PrimaryContext &context;
  std::mutex mutex;
  /// By the number of their capture.
  std::map<uint64_t, CapturedGraph> graphs;
};

} // namespace frit::runtime::cuda

#endif // FRIT_RUNTIME_CUDA_CUDASTREAMS_H
