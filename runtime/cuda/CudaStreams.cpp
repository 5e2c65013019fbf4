// The streams of a CUDA device, and the graphs that callers capture on them.
//
// Waiting and querying are done in the relaxed mode, or they would spoil the
// capture of another stream.

#include "runtime/cuda/CudaStreams.h"

#include <tuple>

using namespace frit::runtime;
using namespace frit::runtime::cuda;

namespace {

class EventFence final : public Fence {
public:
  Status record(Stream stream) {
    FRIT_TRY(check(driver.eventCreate(&event.handle, kEventWithoutTiming),
                   "create an event"));
    return check(driver.eventRecord(event.handle, stream), "record an event");
  }

  /// A device that has failed runs nothing more, so that counts as passed.
  bool isPassed() const override {
    RelaxedCaptureScope relaxed;
    return driver.eventQuery(event.handle) != kErrorNotReady;
  }

  Owned<Event> event{driver.eventDestroy};
};

struct GraphFence final : Fence {
  bool isPassed() const override { return *isGone; }

  std::shared_ptr<std::atomic<bool>> isGone;
};

} // namespace

Status CudaStreams::identify(void *handle, Queue &queue) {
  return context.run([&]() -> Status {
    auto stream = static_cast<Stream>(handle);
    int state = kCaptureStatusNone;
    uint64_t capture = 0;
    FRIT_TRY(check(driver.streamGetCaptureInfo(stream, &state, &capture,
                                               nullptr, nullptr, nullptr),
                   "use the stream"));
    if (state != kCaptureStatusNone) {
      queue = {reinterpret_cast<uintptr_t>(stream), capture + 1};
      return {};
    }
    // Unlike a handle, an id is never reused, nor shared between threads.
    unsigned long long id = 0;
    FRIT_TRY(check(driver.streamGetId(stream, &id), "use the stream"));
    queue = {id, 0};
    return {};
  });
}

Status CudaStreams::synchronize(void *stream) {
  return context.run([&] {
    RelaxedCaptureScope relaxed;
    return check(driver.streamSynchronize(static_cast<Stream>(stream)),
                 "finish the work on a stream");
  });
}

Status CudaStreams::follow(void *stream, void *earlier) {
  return context.run([&] {
    EventFence fence;
    FRIT_TRY(fence.record(static_cast<Stream>(earlier)));
    return check(driver.streamWaitEvent(static_cast<Stream>(stream),
                                        fence.event.handle, 0),
                 "make a stream follow another");
  });
}

Status CudaStreams::createFence(void *handle, std::unique_ptr<Fence> &fence) {
  auto stream = static_cast<Stream>(handle);
  Queue queue;
  FRIT_TRY(identify(stream, queue));
  return context.run([&]() -> Status {
    if (queue.capture) {
      std::scoped_lock lock(mutex);
      CapturedGraph *graph;
      FRIT_TRY(watch(stream, graph));
      auto made = std::make_unique<GraphFence>();
      made->isGone = graph->isGone;
      fence = std::move(made);
      return {};
    }
    auto made = std::make_unique<EventFence>();
    FRIT_TRY(made->record(stream));
    fence = std::move(made);
    return {};
  });
}

Status CudaStreams::watch(Stream stream, CapturedGraph *&found) {
  auto step = [](Result result) {
    return check(result, "tie the call's resources to the captured graph");
  };
  int state;
  uint64_t capture = 0;
  Graph graph = nullptr;
  FRIT_TRY(step(driver.streamGetCaptureInfo(stream, &state, &capture, &graph,
                                            nullptr, nullptr)));
  if (state != kCaptureStatusActive)
    return error(FRIT_DEVICE_ERROR,
                 "an earlier error has spoilt the capture of the stream");
  if (!graphs.contains(capture)) {
    using Flag = std::shared_ptr<std::atomic<bool>>;
    auto announce = [](void *data) {
      std::unique_ptr<Flag> isGone(static_cast<Flag *>(data));
      **isGone = true;
    };
    Flag isGone = std::make_shared<std::atomic<bool>>(false);
    auto share = std::make_unique<Flag>(isGone);
    UserObject object;
    FRIT_TRY(step(driver.userObjectCreate(&object, share.get(), announce, 1,
                                          kUserObjectNoDestructorSync)));
    std::ignore = share.release();
    Result retained = driver.graphRetainUserObject(graph, object, 1, 0);
    driver.userObjectRelease(object, 1);
    FRIT_TRY(step(retained));
    graphs[capture].isGone = isGone;
  }
  found = &graphs[capture];
  return {};
}

Status CudaStreams::retain(void *stream, std::shared_ptr<const void> object) {
  collect();
  return context.run([&]() -> Status {
    std::scoped_lock lock(mutex);
    CapturedGraph *graph;
    FRIT_TRY(watch(static_cast<Stream>(stream), graph));
    graph->retained.insert(object);
    return {};
  });
}

void CudaStreams::collect() {
  // What they retain is destroyed after the lock has been given back.
  std::map<uint64_t, CapturedGraph> gone;
  std::scoped_lock lock(mutex);
  for (auto next = graphs.begin(); next != graphs.end();)
    if (auto each = next++; *each->second.isGone)
      gone.insert(graphs.extract(each));
}

Status CudaStreams::allocateMapped(uint64_t bytes, void *&memory) {
  return context.run([&] {
    RelaxedCaptureScope relaxed;
    return check(driver.memHostAlloc(&memory, bytes, kHostMemoryMapped),
                 "allocate host memory");
  });
}
