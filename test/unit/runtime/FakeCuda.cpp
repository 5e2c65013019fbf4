//===- FakeCuda.cpp - A CUDA driver that only keeps books -----------------===//
//
// One device: an sm_90 with 132 multiprocessors and 227 KiB of shared memory.
//
//===----------------------------------------------------------------------===//

#include "test/unit/runtime/FakeCuda.h"

#include "runtime/cuda/Driver.h"

#include <cstdlib>
#include <cstring>
#include <list>

using namespace frit::runtime::cuda;

FakeCuda &getFakeCuda() {
  static FakeCuda books;
  return books;
}

struct CUctx_st {};
struct CUfunc_st {
  std::string name;
  unsigned sharedLimit = 48 << 10;
};

constexpr int kSharedBytes = 227 << 10;
constexpr Result kRefused = 1;

static FakeCuda &books = getFakeCuda();
static CUctx_st primary;
static int captureMode = 0;

/// Most calls need the context, and some are not allowed during a capture.
static Result enter(bool capturable = true) {
  bool allowed =
      books.currentContext == &primary &&
      (capturable || !books.capturing || captureMode == kCaptureModeRelaxed);
  books.violations += !allowed;
  return allowed ? kSuccess : kRefused;
}

template <typename Out, typename Value>
static Result give(Out *out, Value value) {
  *out = value;
  return kSuccess;
}

// NOLINTBEGIN(performance-no-int-to-ptr,readability-identifier-naming)
extern "C" {

#define DECLARE(member, symbol, ...) Result symbol(__VA_ARGS__);
FRIT_CUDA_FUNCTIONS(DECLARE)

Result cuInit(unsigned) { return kSuccess; }
Result cuGetErrorName(Result, const char **name) { return give(name, "NO"); }
Result cuGetErrorString(Result, const char **text) { return give(text, "no"); }
Result cuDeviceGetCount(int *count) { return give(count, 1); }
Result cuDeviceGet(int *device, int ordinal) { return give(device, ordinal); }
Result cuDeviceGetName(char *name, int size, int) {
  std::strncpy(name, "Fake", size);
  return kSuccess;
}
Result cuDeviceGetAttribute(int *value, int attribute, int) {
  return give(value, attribute == kAttributeComputeCapabilityMajor ? 9
                     : attribute == kAttributeMultiprocessorCount  ? 132
                     : attribute == kAttributeMaxSharedMemoryOptIn
                         ? kSharedBytes
                         : 0);
}

Result cuDevicePrimaryCtxRetain(Context *out, int) {
  return give(out, &primary);
}
Result cuCtxGetCurrent(Context *out) {
  return give(out, static_cast<Context>(books.currentContext));
}
Result cuCtxSetCurrent(Context context) {
  return give(&books.currentContext, context);
}
Result cuCtxSynchronize() { return cuStreamSynchronize(nullptr); }

Result cuMemAlloc_v2(Address *address, size_t bytes) {
  ++books.allocations;
  *address = Address(std::aligned_alloc(256, (bytes + 255) / 256 * 256));
  return enter(false);
}
Result cuMemFree_v2(Address address) {
  ++books.frees;
  std::free(reinterpret_cast<void *>(address));
  return enter(false);
}
Result cuMemcpyHtoDAsync_v2(Address to, const void *from, size_t size, Stream) {
  std::memcpy(reinterpret_cast<void *>(to), from, size);
  return enter();
}
Result cuMemcpyDtoHAsync_v2(void *to, Address from, size_t size, Stream) {
  std::memcpy(to, reinterpret_cast<void *>(from), size);
  return enter();
}

Result cuModuleLoadDataEx(Module *module, const void *ptx, unsigned, int *,
                          void **values) {
  *module = reinterpret_cast<Module>(1);
  if (std::strcmp(static_cast<const char *>(ptx), "ptx") == 0)
    return enter(false);
  std::memcpy(values[0], "line 1: bad", sizeof("line 1: bad"));
  return kRefused;
}
Result cuModuleUnload(Module) { return enter(false); }
Result cuModuleGetFunction(Function *function, Module, const char *name) {
  static std::list<CUfunc_st> functions;
  *function = &functions.emplace_back(CUfunc_st{name});
  return enter();
}
Result cuFuncSetAttribute(Function function, int attribute, int value) {
  if (attribute != kFunctionMaxDynamicSharedBytes || value > kSharedBytes)
    return kRefused;
  return give(&function->sharedLimit, value);
}
Result cuLaunchKernelEx(const CUlaunchConfig_st *given, Function function,
                        void **arguments, void **) {
  const auto &config = *reinterpret_cast<const LaunchConfig *>(given);
  auto read = [&](int i) { return *static_cast<uint64_t *>(arguments[i]); };
  books.launches.push_back({function->name,
                            config.grid[0],
                            config.block[0],
                            config.sharedBytes,
                            config.stream,
                            {read(0), read(1)}});
  return config.sharedBytes <= function->sharedLimit ? enter() : kRefused;
}

Result cuTensorMapEncodeTiled(CUtensorMap_st *, int, uint32_t, void *,
                              const uint64_t *, const uint64_t *,
                              const uint32_t *, const uint32_t *, int, int, int,
                              int) {
  return enter();
}

Result cuStreamCreate(Stream *out, unsigned) {
  return give(out, reinterpret_cast<Stream>(0x5000));
}
Result cuStreamSynchronize(Stream stream) {
  ++books.synchronizations;
  books.violations += books.capturing && stream == books.capturing;
  return enter(false);
}
Result cuStreamGetId(Stream stream, unsigned long long *id) {
  books.violations += books.capturing && stream == books.capturing;
  return give(id, reinterpret_cast<uintptr_t>(stream) + 1);
}
Result cuStreamGetCaptureInfo_v2(Stream stream, int *status, uint64_t *id,
                                 Graph *, const GraphNode **, size_t *) {
  *status = books.capturing && stream == books.capturing;
  return give(id, books.capture);
}
Result cuStreamBeginCapture_v2(Stream stream, int) {
  ++books.capture;
  return give(&books.capturing, stream);
}
Result cuStreamEndCapture(Stream, Graph *) {
  return give(&books.capturing, nullptr);
}
Result cuThreadExchangeStreamCaptureMode(int *mode) {
  std::swap(*mode, captureMode);
  return kSuccess;
}
Result cuEventElapsedTime(float *time, Event, Event) { return give(time, 6); }

Result cuStreamDestroy_v2(Stream) { return enter(); }
Result cuGraphInstantiateWithFlags(GraphExec *, Graph, unsigned long long) {
  return enter();
}
Result cuGraphUpload(GraphExec, Stream) { return enter(); }
Result cuGraphLaunch(GraphExec, Stream) { return enter(); }
Result cuGraphDestroy(Graph) { return enter(); }
Result cuGraphExecDestroy(GraphExec) { return enter(); }
Result cuEventCreate(Event *, unsigned) { return enter(); }
Result cuEventRecord(Event, Stream) { return enter(); }
Result cuEventDestroy_v2(Event) { return enter(); }

} // extern "C"
// NOLINTEND(performance-no-int-to-ptr,readability-identifier-naming)
