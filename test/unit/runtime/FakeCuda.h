// A CUDA driver that only keeps books.
//
// Built as libcuda.so.1 for one test. Its device memory is host memory, and its
// kernels are not run, but recorded.

#ifndef FRIT_TEST_UNIT_RUNTIME_FAKECUDA_H
#define FRIT_TEST_UNIT_RUNTIME_FAKECUDA_H

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

struct FakeCuda {
  struct Launch {
    std::string kernel;
    unsigned blocks, threads, sharedBytes;
    void *stream;
    /// The first two. The guard has only one.
    uint64_t arguments[2];
    /// Whether it may start before the launch before it has ended.
    bool early = false;

    bool operator==(const Launch &) const = default;
  };

  int version = 13000;
  /// How many threads the compiler of PTX was allowed; 0 if nothing was said.
  size_t jitThreads = 0;
  std::vector<Launch> launches;
  int allocations = 0, frees = 0, synchronizations = 0;
  /// The frees, each of which waits for the device.
  int implicitWaits = 0;
  /// Without the guard's, which is never unloaded.
  int modulesLoaded = 0;
  /// That of the latest of those. It must start with "ptx".
  std::string ptx;
  /// Until this is set, no event that was recorded has been passed.
  bool isIdle = false;
  /// Whether an assertion has failed, after which every wait does.
  bool hasFailed = false;
  /// Each stream that was made to wait, and the stream that it waits for.
  std::vector<std::pair<void *, void *>> follows;
  /// The graphs that have been made ready to launch, those of them that still
  /// exist, and their launches, whose kernels go into `launches`.
  int graphsMade = 0, graphsAlive = 0, replays = 0;
  bool hasRoomForGraphs = true;
  /// Calls that a real driver would have refused, or that would have spoilt a
  /// capture.
  int violations = 0;
  /// The stream that is being captured, and the number of that capture.
  void *capturing = nullptr;
  uint64_t capture = 0;
  /// The destructors of the user objects that captured graphs hold.
  std::vector<std::function<void()>> userObjects;
  void *currentContext = nullptr;

  /// Ends any capture, and destroys all graphs that were captured.
  void destroyGraphs();
};

FakeCuda &getFakeCuda();

#endif // FRIT_TEST_UNIT_RUNTIME_FAKECUDA_H
