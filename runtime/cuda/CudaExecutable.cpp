// Load and launch PTX.
//
// Timing replays a graph, which leaves out the host's time between launches.

#include "runtime/cuda/CudaExecutable.h"

#include <algorithm>

using namespace frit::runtime;
using namespace frit::runtime::cuda;

/// A kernel's parameters may take 4 KiB, and each takes 8 bytes.
constexpr size_t kMaxArguments = 512;
/// Tensor maps take 128.
constexpr size_t kMaxMaps = 32;

Status CudaExecutable::load(const Code &code, const Device::Description &device,
                            KernelCache &cache) {
  if (code.kernels.empty())
    return {};
  for (const KernelCode &kernel : code.kernels)
    if (kernel.arguments.size() > kMaxArguments ||
        size_t(std::ranges::count(kernel.arguments, Access::Map)) > kMaxMaps)
      return error(FRIT_UNAVAILABLE, "kernel '", kernel.name, "' has ",
                   kernel.arguments.size(), " arguments; CUDA allows ",
                   kMaxArguments, ", or ", kMaxMaps, " tensor maps");
  ContextScope scope(context);
  RelaxedCaptureScope relaxed;
  FRIT_TRY(check(driver.memAlloc(&anchor, 1), "load the kernels"));
  FRIT_TRY(cache.load(code, device, compiled));
  for (const KernelCode &kernel : code.kernels) {
    const CompiledKernel &own = compiled[kernels.size()];
    kernels.push_back({kernel.name, own.function, kernel.threads,
                       unsigned(kernel.scratchBytes), kernel.early,
                       kernel.status && !own.asserts});
  }
  return {};
}

CudaExecutable::~CudaExecutable() {
  if (!anchor)
    return;
  ContextScope scope(context);
  RelaxedCaptureScope relaxed;
  driver.memFree(anchor);
  graphs.clear();
  compiled.clear();
}

/// Boxes are swizzled in rows of 128 bytes, and filled with zeros.
static Status encode(const TensorMap &map, EncodedMap &encoded) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a device's address.
  void *address = reinterpret_cast<void *>(map.address);
  auto call = [&](auto function, auto... box) {
    return function(reinterpret_cast<CUtensorMap_st *>(&encoded),
                    map.elementBytes == 4   ? kTensorMapTf32
                    : map.elementBytes == 1 ? kTensorMapUint8
                                            : kTensorMapUint16,
                    map.rank, address, map.sizes, map.strideBytes, box...,
                    map.steps, /*interleave=*/0, kTensorMapSwizzle128,
                    kTensorMapPromote128, /*fill=*/0);
  };
  return check(map.isIm2col ? call(driver.tensorMapEncodeIm2col, map.lower,
                                   map.upper, map.box[0], map.box[1])
                            : call(driver.tensorMapEncode, map.box),
               "describe a tensor to TMA");
}

Status CudaExecutable::enqueue(const Launch &launch, Stream stream,
                               GraphWriter *graph) {
  const Kernel &kernel = kernels[launch.kernel];
  // A table is a kernel's last parameter, and spans all slots from its own on.
  uint64_t slots[kMaxArguments];
  void *parameters[kMaxArguments];
  EncodedMap maps[kMaxMaps];
  for (size_t i = 0, map = 0; i < launch.arguments.size(); ++i) {
    slots[i] = launch.arguments[i].getSlot();
    parameters[i] = &slots[i];
    if (launch.arguments[i].access == Access::Map) {
      FRIT_TRY(encode(launch.maps[map], maps[map]));
      parameters[i] = &maps[map++];
    }
  }
  LaunchAttribute early = {kLaunchEarly, {1}};
  LaunchConfig config = {{unsigned(launch.blocks), 1, 1},
                         {kernel.threads, 1, 1},
                         kernel.sharedBytes,
                         stream,
                         &early,
                         kernel.early};
  if (graph)
    return graph->add(config, kernel.function, parameters);
  if (Result result =
          driver.launchKernel(reinterpret_cast<CUlaunchConfig_st *>(&config),
                              kernel.function, parameters, nullptr))
    return error(FRIT_DEVICE_ERROR, "CUDA cannot launch kernel '", kernel.name,
                 "': ", describe(result));
  return {};
}

Status CudaExecutable::record(std::span<const Launch> launches,
                              GraphExec &replay) {
  RelaxedCaptureScope relaxed;
  GraphWriter graph;
  for (const Launch &launch : launches)
    FRIT_TRY(enqueue(launch, nullptr, &graph));
  return graph.finish(replay);
}

Status CudaExecutable::run(std::span<const Launch> launches,
                           const Submission &how) {
  ContextScope scope(context);
  auto stream = static_cast<Stream>(how.stream);
  // A caller's own capture must see the kernels.
  if (GraphCache::admits(launches) && !how.captured) {
    GraphCache::Lease call(graphs, launches, stream);
    // A call that has no room for a graph still has room for its kernels.
    if (call.isDue())
      if (Status status = record(launches, call.getGraph());
          !status.ok() && status.code != FRIT_OUT_OF_MEMORY)
        return status;
    if (GraphExec graph = call.getGraph())
      return check(driver.graphLaunch(graph, stream), "launch a graph");
  }
  for (const Launch &launch : launches)
    FRIT_TRY(enqueue(launch, stream));
  return {};
}

Status CudaExecutable::capture(std::span<const Launch> launches,
                               uint32_t repeats, Stream stream, Graph &graph) {
  FRIT_TRY(check(driver.streamBeginCapture(stream, kCaptureModeRelaxed),
                 "begin a graph"));
  Status status;
  for (uint32_t i = 0; i < repeats && status.ok(); ++i)
    status = run(launches, {.stream = stream, .captured = true});
  Result ended = driver.streamEndCapture(stream, &graph);
  return status.ok() ? check(ended, "end a graph") : status;
}

Status CudaExecutable::time(std::span<const Launch> launches,
                            const Submission &, uint32_t repeats,
                            double &seconds) {
  ContextScope scope(context);
  Owned<Stream> ownedStream(driver.streamDestroy);
  Owned<Graph> graph(driver.graphDestroy);
  Owned<GraphExec> replay(driver.graphExecDestroy);
  Owned<Event> start(driver.eventDestroy), stop(driver.eventDestroy);
  auto step = [](Result result) { return check(result, "time the kernels"); };

  FRIT_TRY(step(driver.streamCreate(&ownedStream.handle, kStreamNonBlocking)));
  Stream stream = ownedStream.handle;
  FRIT_TRY(step(driver.eventCreate(&start.handle, 0)));
  FRIT_TRY(step(driver.eventCreate(&stop.handle, 0)));
  FRIT_TRY(capture(launches, repeats, stream, graph.handle));
  FRIT_TRY(step(driver.graphInstantiate(&replay.handle, graph.handle, 0)));
  FRIT_TRY(step(driver.graphUpload(replay.handle, stream)));
  FRIT_TRY(step(driver.ctxSynchronize()));

  FRIT_TRY(step(driver.eventRecord(start.handle, stream)));
  FRIT_TRY(step(driver.graphLaunch(replay.handle, stream)));
  FRIT_TRY(step(driver.eventRecord(stop.handle, stream)));
  FRIT_TRY(step(driver.streamSynchronize(stream)));
  float milliseconds = 0;
  FRIT_TRY(
      step(driver.eventElapsedTime(&milliseconds, start.handle, stop.handle)));
  seconds = milliseconds * 1e-3;
  return {};
}
