// A CUDA driver that only keeps books.
//
// One device: an sm_90 with 132 multiprocessors and 227 KiB of shared memory.

#include "test/unit/runtime/FakeCuda.h"

#include "runtime/cuda/Assertions.h"
#include "runtime/cuda/Driver.h"

#include <cstdlib>
#include <cstring>
#include <list>
#include <utility>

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

struct CUevent_st {
  Stream stream = nullptr;
};
struct CUuserObject_st {
  std::function<void()> destroy;
};

struct CUgraph_st {
  std::vector<FakeCuda::Launch> nodes;
  /// For each node, the one that it follows. A node's handle is its count.
  std::vector<uintptr_t> follows;
};
struct CUgraphExec_st : CUgraph_st {};

constexpr int kSharedBytes = 227 << 10;
constexpr Result kRefused = 1;

static FakeCuda &books = getFakeCuda();
static CUctx_st primary;
static int captureMode = 0;
static bool isInDestructor = false;

void FakeCuda::destroyGraphs() {
  capturing = nullptr;
  isInDestructor = true;
  for (const std::function<void()> &destroy : std::exchange(userObjects, {}))
    destroy();
  isInDestructor = false;
}

/// Most calls need the context, and some are not allowed during a capture.
static Result enter(bool capturable = true) {
  bool allowed =
      books.currentContext == &primary && !isInDestructor &&
      (capturable || !books.capturing || captureMode == kCaptureModeRelaxed);
  books.violations += !allowed;
  return allowed ? kSuccess : kRefused;
}

template <typename Out, typename Value>
static Result give(Out *out, Value value) {
  *out = value;
  return kSuccess;
}

static FakeCuda::Launch describe(Function function, unsigned blocks,
                                 unsigned threads, unsigned sharedBytes,
                                 void **arguments) {
  FakeCuda::Launch launch{function->name, blocks, threads, sharedBytes};
  for (int i = 0; i < (function->name == kGuardName ? 1 : 2); ++i)
    launch.arguments[i] = *static_cast<uint64_t *>(arguments[i]);
  return launch;
}

// NOLINTBEGIN(performance-no-int-to-ptr,readability-identifier-naming)
extern "C" {

#define DECLARE(member, symbol, ...) Result symbol(__VA_ARGS__);
FRIT_CUDA_FUNCTIONS(DECLARE)
FRIT_LATER_CUDA_FUNCTIONS(DECLARE)

Result cuInit(unsigned) { return kSuccess; }
Result cuDriverGetVersion(int *version) { return give(version, books.version); }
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

/// The byte of an executable, which the books leave out.
constexpr Address kAnchor = 1;
Result cuMemAlloc_v2(Address *address, size_t bytes) {
  if (bytes == 1) {
    *address = kAnchor;
    return enter(false);
  }
  ++books.allocations;
  *address = Address(std::aligned_alloc(256, (bytes + 255) / 256 * 256));
  return enter(false);
}
Result cuMemFree_v2(Address address) {
  ++books.implicitWaits;
  if (address == kAnchor)
    return enter(false);
  ++books.frees;
  std::free(reinterpret_cast<void *>(address));
  return enter(false);
}
Result cuMemHostAlloc(void **memory, size_t bytes, unsigned) {
  static std::list<std::vector<char>> pages;
  *memory = pages.emplace_back(bytes, '?').data();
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

Result cuModuleLoadDataEx(Module *module, const void *ptx, unsigned count,
                          int *options, void **values) {
  for (unsigned i = 0; i < count; ++i)
    if (options[i] == kJitThreads)
      books.jitThreads = reinterpret_cast<uintptr_t>(values[i]);
  *module = reinterpret_cast<Module>(1);
  std::string_view text = static_cast<const char *>(ptx);
  books.modulesLoaded += text.starts_with("ptx");
  if (text.starts_with("ptx"))
    books.ptx = text;
  if (text.starts_with("ptx") || text.find(kGuardName) != text.npos)
    return enter(false);
  std::memcpy(values[0], "line 1: bad", sizeof("line 1: bad"));
  return kRefused;
}
Result cuModuleUnload(Module) {
  --books.modulesLoaded;
  return enter(false);
}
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
  FakeCuda::Launch &launch = books.launches.emplace_back(
      describe(function, config.grid[0], config.block[0], config.sharedBytes,
               arguments));
  launch.stream = config.stream;
  for (unsigned i = 0; i < config.numAttributes; ++i)
    launch.early |= config.attributes[i].id == kLaunchEarly;
  return config.sharedBytes <= function->sharedLimit ? enter() : kRefused;
}

Result cuTensorMapEncodeTiled(CUtensorMap_st *, int, uint32_t, void *,
                              const uint64_t *, const uint64_t *,
                              const uint32_t *, const uint32_t *, int, int, int,
                              int) {
  return enter();
}

Result cuTensorMapEncodeIm2col(CUtensorMap_st *, int, uint32_t, void *,
                               const uint64_t *, const uint64_t *, const int *,
                               const int *, uint32_t, uint32_t,
                               const uint32_t *, int, int, int, int) {
  return enter();
}

Result cuStreamCreate(Stream *out, unsigned) {
  return give(out, reinterpret_cast<Stream>(0x5000));
}
Result cuStreamSynchronize(Stream stream) {
  ++books.synchronizations;
  books.violations += books.capturing && stream == books.capturing;
  return books.hasFailed ? kRefused : enter(false);
}
Result cuStreamWaitEvent(Stream stream, Event event, unsigned) {
  books.follows.emplace_back(stream, event->stream);
  return enter();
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
Result cuStreamEndCapture(Stream, Graph *graph) {
  *graph = new CUgraph_st;
  return give(&books.capturing, nullptr);
}
Result cuThreadExchangeStreamCaptureMode(int *mode) {
  std::swap(*mode, captureMode);
  return kSuccess;
}
Result cuEventElapsedTime(float *time, Event, Event) { return give(time, 6); }

Result cuGraphCreate(Graph *graph, unsigned) {
  return give(graph, new CUgraph_st);
}
Result cuGraphAddKernelNode_v2(GraphNode *node, Graph graph,
                               const GraphNode *before, size_t count,
                               const CUDA_KERNEL_NODE_PARAMS_v2_st *given) {
  const auto &kernel = *reinterpret_cast<const KernelNode *>(given);
  graph->nodes.push_back(describe(kernel.function, kernel.grid[0],
                                  kernel.block[0], kernel.sharedBytes,
                                  kernel.parameters));
  graph->follows.push_back(count ? reinterpret_cast<uintptr_t>(*before) : 0);
  *node = reinterpret_cast<GraphNode>(graph->nodes.size());
  return enter();
}
Result cuGraphAddDependencies_v2(Graph graph, const GraphNode *from,
                                 const GraphNode *to,
                                 const CUgraphEdgeData_st *edge, size_t) {
  size_t node = reinterpret_cast<uintptr_t>(*to) - 1;
  books.violations += graph->follows[node] != 0;
  graph->follows[node] = reinterpret_cast<uintptr_t>(*from);
  graph->nodes[node].early =
      reinterpret_cast<const GraphEdge *>(edge)->type == kEdgeEarly;
  return enter();
}
Result cuGraphInstantiateWithFlags(GraphExec *replay, Graph graph,
                                   unsigned long long) {
  if (!books.hasRoomForGraphs)
    return kErrorOutOfMemory;
  // The kernels of a call must form a chain.
  for (size_t node = 0; node < graph->nodes.size(); ++node)
    books.violations += graph->follows[node] != node;
  ++books.graphsMade;
  ++books.graphsAlive;
  *replay = new CUgraphExec_st{*graph};
  return enter(false);
}
Result cuGraphLaunch(GraphExec replay, Stream stream) {
  ++books.replays;
  books.violations += books.capturing && stream == books.capturing;
  for (const FakeCuda::Launch &node : replay->nodes)
    books.launches.emplace_back(node).stream = stream;
  return enter();
}
Result cuGraphDestroy(Graph graph) {
  delete graph;
  return enter();
}
Result cuGraphExecDestroy(GraphExec replay) {
  --books.graphsAlive;
  delete replay;
  return enter(false);
}

Result cuStreamDestroy_v2(Stream) { return enter(); }
Result cuGraphKernelNodeSetAttribute(GraphNode, int,
                                     const CUlaunchAttributeValue_union *) {
  return enter();
}
Result cuGraphUpload(GraphExec, Stream) { return enter(); }

Result cuEventCreate(Event *event, unsigned) {
  *event = new CUevent_st;
  return enter();
}
Result cuEventRecord(Event event, Stream stream) {
  event->stream = stream;
  return enter();
}
Result cuEventQuery(Event) {
  books.violations += books.capturing && captureMode != kCaptureModeRelaxed;
  return books.isIdle ? kSuccess : kErrorNotReady;
}
Result cuEventDestroy_v2(Event event) {
  delete event;
  return kSuccess;
}

Result cuUserObjectCreate(UserObject *object, void *data,
                          void (*destroy)(void *), unsigned, unsigned) {
  *object = new CUuserObject_st{[=] { destroy(data); }};
  return enter();
}
Result cuGraphRetainUserObject(Graph, UserObject object, unsigned, unsigned) {
  books.userObjects.push_back(object->destroy);
  return enter();
}
Result cuUserObjectRelease(UserObject object, unsigned) {
  delete object;
  return enter();
}

} // extern "C"
// NOLINTEND(performance-no-int-to-ptr,readability-identifier-naming)
