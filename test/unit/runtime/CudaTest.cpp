// What the CUDA back end asks of the driver.
//
// Runs against FakeCuda, so it needs no GPU, and says nothing about kernels.

#include "test/unit/runtime/CudaSample.h"

using namespace frit;
using namespace frit::test;
using runtime::cuda::GraphCache;

TEST_F(Cuda, DescribesTheDevice) {
  ASSERT_NE(device, nullptr);
  EXPECT_STREQ(fritDeviceInfo(device)->target,
               "cuda:sm_90a,scratch_bytes=232448,processors=132");
}

TEST_F(Cuda, ALateDriverCompilesKernelsSideBySide) {
  EXPECT_EQ(load(), "");
  EXPECT_EQ(driver.jitThreads, tables.kernels.size());
}

TEST_F(Cuda, AnEarlyDriverIsNotAskedTo) {
  driver.version = 12080;
  EXPECT_EQ(load(), "");
  EXPECT_EQ(driver.jitThreads, 0u);
}

TEST_F(Cuda, LaunchesOnTheCallersStream) {
  tables.kernels[Increment]->threads = 128;
  tables.kernels[Increment]->scratch_bytes = 100 << 10;
  x.tensor.byte_offset = 4;
  runOn(streams);
  ASSERT_EQ(driver.launches.size(), 2u);
  const FakeCuda::Launch &first = driver.launches[0];
  EXPECT_EQ(first.kernel, "increment");
  EXPECT_EQ(first.blocks, 3u);
  EXPECT_EQ(first.threads, 128u);
  EXPECT_EQ(first.sharedBytes, 100u << 10);
  EXPECT_EQ(first.stream, streams);
  EXPECT_EQ(first.arguments[0], reinterpret_cast<uint64_t>(&xs[1]));
  EXPECT_EQ(first.arguments[1], 1u);
}

TEST_F(Cuda, AWarmCallNeitherAllocatesNorWaits) {
  uint64_t workspace = runOn(streams);
  int allocations = driver.allocations;
  driver.synchronizations = 0;
  EXPECT_EQ(runOn(streams), workspace);
  EXPECT_EQ(driver.allocations, allocations);
  EXPECT_EQ(driver.synchronizations, 0);
}

TEST_F(Cuda, EachStreamHasItsOwnWorkspace) {
  EXPECT_NE(runOn(&streams[0]), runOn(&streams[1]));
}

TEST_F(Cuda, AGraphKeepsItsWorkspace) {
  uint64_t eager = runOn(streams);
  driver.capturing = streams;
  uint64_t captured = runOn(streams);
  EXPECT_NE(captured, eager);
  EXPECT_EQ(runOn(streams), captured);
  x.shape[0] = y.shape[0] = 1000;
  EXPECT_NE(runOn(streams), captured);
  EXPECT_EQ(driver.frees, 0);

  x.shape[0] = y.shape[0] = 3;
  ++driver.capture;
  EXPECT_NE(runOn(streams), captured);
  driver.capturing = nullptr;
  EXPECT_EQ(runOn(streams), eager);
}

TEST_F(Cuda, AFirstCallMayBeCaptured) {
  function.faults = {"fault"};
  driver.capturing = streams;
  EXPECT_NE(runOn(streams), 0u);
}

TEST_F(Cuda, ACallThatRepeatsIsReplayed) {
  tables.kernels[Increment]->early = true;
  runOn(streams);
  std::vector<FakeCuda::Launch> direct = driver.launches;
  ASSERT_TRUE(direct.back().early);
  direct.front().early = false;
  EXPECT_EQ(repeatOn(streams), direct);
  EXPECT_EQ(driver.replays, 2);
  EXPECT_EQ(driver.graphsMade, 1);
}

TEST_F(Cuda, SoIsACallOfOneKernel) {
  function.body.pop_back();
  EXPECT_EQ(repeatOn(streams).size(), 1u);
  EXPECT_EQ(driver.replays, 1);
}

TEST_F(Cuda, AGraphServesNoOtherCall) {
  repeatOn(streams);
  ASSERT_EQ(driver.replays, 1);
  y.tensor.byte_offset = 4;
  runOn(streams);
  y.tensor.byte_offset = 0;
  x.shape[0] = y.shape[0] = 2;
  runOn(streams);
  x.shape[0] = y.shape[0] = 3;
  runOn(&streams[1]);
  EXPECT_EQ(driver.replays, 1);
  runOn(streams);
  EXPECT_EQ(driver.replays, 2);
}

TEST_F(Cuda, ACallersCaptureGetsTheKernels) {
  driver.capturing = streams;
  EXPECT_EQ(repeatOn(streams).size(), 2u);
  EXPECT_EQ(driver.graphsMade, 0);
  repeatOn(&streams[1]);
  EXPECT_EQ(driver.graphsMade, 1);
}

TEST_F(Cuda, TheOldestGraphsGo) {
  constexpr int kMost = GraphCache::kMaxCalls;
  for (int i = 0; i < 2 * kMost; ++i) {
    y.tensor.byte_offset = sizeof(float) * i;
    repeatOn(streams);
  }
  EXPECT_EQ(driver.graphsMade, 2 * kMost);
  EXPECT_EQ(driver.graphsAlive, kMost);
  runOn(streams);
  EXPECT_EQ(driver.replays, 2 * kMost + 1);
}

TEST_F(Cuda, LongCallsLeaveRoomForFewGraphs) {
  while (function.body.size() < GraphCache::kMaxLaunches / 2)
    function.body.push_back(function.body.back());
  for (int i = 0; i < 5; ++i) {
    y.tensor.byte_offset = sizeof(float) * i;
    repeatOn(streams);
  }
  EXPECT_EQ(driver.graphsAlive, 2);
}

TEST_F(Cuda, ACallRunsWithoutRoomForAGraph) {
  driver.hasRoomForGraphs = false;
  EXPECT_EQ(repeatOn(streams).size(), 2u);
  EXPECT_EQ(driver.replays, 0);
}

TEST_F(Cuda, LeavesTheCallersContextCurrent) {
  driver.currentContext = streams;
  runOn(nullptr);
  EXPECT_EQ(driver.currentContext, streams);
}

TEST_F(Cuda, TimesOneGraphOfAllRepeats) {
  ASSERT_EQ(load(), "");
  FritValue argument = x;
  const DLTensor *result = &y.tensor;
  FritCall call{0, &argument, 1, &result, 1};
  double seconds;
  ASSERT_EQ(fritTime(instance, &call, 3, &seconds, nullptr), FRIT_OK);
  EXPECT_EQ(driver.capture, 1u);
  EXPECT_EQ(driver.launches.size(), 6u);
  EXPECT_DOUBLE_EQ(seconds, 0.002) << "the fake's events are 6 ms apart";
}

TEST_F(Cuda, NamesWhatTheDeviceLacks) {
  tables.kernels[Spill]->scratch_bytes = 1 << 20;
  EXPECT_EQ(load(), "kernel 'spill' needs 1048576 bytes of shared memory, more "
                    "than Fake has");
  tables.binary = {'?'};
  EXPECT_TRUE(load().ends_with("NO (no)\nline 1: bad"));
}

TEST_F(Cuda, RefusesHostMemory) {
  x.tensor.device = {kDLCPU, 0};
  EXPECT_EQ(run({x}, {&y.tensor}),
            "f: argument 'x': expected a tensor on cuda:0, found one on cpu");
}
