// The fixture of the tests that run against FakeCuda.
//
// After each test, all that the runtime took from the driver must be back.

#ifndef FRIT_TEST_UNIT_RUNTIME_CUDASAMPLE_H
#define FRIT_TEST_UNIT_RUNTIME_CUDASAMPLE_H

#include "runtime/cuda/Graphs.h"
#include "test/unit/runtime/FakeCuda.h"
#include "test/unit/runtime/Sample.h"

#include <utility>

namespace frit::test {

class Cuda : public testing::Test, public Sample {
protected:
  Cuda() {
    driver = {};
    fritDeviceGet(FRIT_BACKEND_CUDA, 0, &device);
    tables.backend = format::Backend::Cuda;
    tables.target = "cuda:sm_90a";
    tables.binary = {'p', 't', 'x'};
    x.tensor.device = y.tensor.device = {kDLCUDA, 0};
  }
  void TearDown() override {
    driver.destroyGraphs();
    release();
    EXPECT_EQ(driver.violations, 0);
    EXPECT_EQ(driver.allocations, driver.frees);
    EXPECT_EQ(driver.graphsAlive, 0);
    EXPECT_EQ(driver.modulesLoaded, 0);
  }

  void release() { fritInstanceRelease(std::exchange(instance, nullptr)); }

  /// Calls on `stream`, and gives the workspace that the call had.
  uint64_t runOn(void *stream) {
    EXPECT_EQ(run({x}, {&y.tensor}, {.stream = stream}), "");
    return driver.launches.empty() ? 0 : driver.launches.back().arguments[0];
  }

  /// Calls until a graph is due, and gives the launches of the last call.
  std::vector<FakeCuda::Launch> repeatOn(void *stream) {
    for (unsigned i = 0; i < runtime::cuda::GraphCache::kPatience; ++i) {
      driver.launches.clear();
      runOn(stream);
    }
    return driver.launches;
  }

  FakeCuda &driver = getFakeCuda();
  FritDevice *device = nullptr;
  uint32_t length = makeAddTwo();
  std::vector<float> xs = std::vector<float>(1000), ys = xs;
  View x{xs.data(), {3}}, y{ys.data(), {3}};
  char streams[2] = {};
};

} // namespace frit::test

#endif // FRIT_TEST_UNIT_RUNTIME_CUDASAMPLE_H
