// What lasts how long on CUDA, and which work follows which.
//
// Runs against FakeCuda.

#include "test/unit/runtime/CudaSample.h"

#include <sys/wait.h>

using namespace frit;
using namespace frit::test;

TEST_F(Cuda, AGraphKeepsTheKernelsAndTheMemoryThatItUses) {
  constants.assign(256, 0);
  driver.capturing = streams;
  runOn(streams);
  runOn(streams);
  EXPECT_EQ(driver.userObjects.size(), 1u);
  driver.capturing = nullptr;
  release();
  EXPECT_EQ(driver.modulesLoaded, 1);
  EXPECT_EQ(driver.frees, 0);

  driver.destroyGraphs();
  EXPECT_EQ(load(), "");
  EXPECT_EQ(driver.modulesLoaded, 1);
  EXPECT_EQ(driver.frees, 2);
}

TEST_F(Cuda, AKernelThatAnotherModuleHasIsNotCompiledAgain) {
  // A module's kernels have other names, and may stand at other places.
  auto loadModule = [&](const char *prefix, int place, const char *lastOp) {
    std::string ptx = runtime::concat("ptx\n// .globl ", prefix, "\n");
    for (const auto &kernel : tables.kernels) {
      kernel->name = runtime::concat(prefix, "_", ++place);
      ptx += runtime::concat(
          ".visible .entry ", kernel->name, "(\n.param .u64 ", kernel->name,
          "_param_0\n)\n{\n$L__BB", place, "_1:\nmov.b32 %r1, ",
          kernel->arguments.size(), ";\n",
          kernel == tables.kernels.back() ? lastOp : "", "\n}\n");
    }
    tables.binary.assign(ptx.begin(), ptx.end());
    EXPECT_EQ(load(), "");
    return std::exchange(instance, nullptr);
  };
  FritInstance *first = loadModule("f", 0, "exit;");
  FritInstance *same = loadModule("g", 10, "exit;");
  EXPECT_EQ(driver.modulesLoaded, 1);
  instance = loadModule("h", 0, "trap;");
  EXPECT_EQ(driver.ptx.find("h_1"), std::string::npos);
  EXPECT_NE(driver.ptx.find(".entry h_3"), std::string::npos);

  // Each waits for its work, though the kernels stay loaded.
  fritInstanceRelease(first);
  fritInstanceRelease(same);
  EXPECT_EQ(driver.implicitWaits, 2);
  runOn(streams);
  EXPECT_EQ(driver.launches.back().kernel, "f_1");
  EXPECT_EQ(driver.modulesLoaded, 2);
  release();
  instance = loadModule("k", 0, "exit;");
  EXPECT_NE(driver.ptx.find(".entry k_1"), std::string::npos);
}

TEST_F(Cuda, CapturesLeaveNoWorkspacesBehind) {
  for (int i = 0; i < 100; ++i) {
    driver.capturing = streams;
    ++driver.capture;
    runOn(streams);
    driver.destroyGraphs();
    ASSERT_EQ(driver.allocations - driver.frees, 1);
  }
  EXPECT_EQ(fritSynchronize(instance, streams), FRIT_OK);
  EXPECT_EQ(driver.allocations, driver.frees);
}

TEST_F(Cuda, ACallersAllocatorIsDoneWithTheInstance) {
  int held = 0;
  instanceOptions.allocator = {&held,
                               [](void *count, size_t) {
                                 ++*static_cast<int *>(count);
                                 return std::aligned_alloc(256, 256);
                               },
                               [](void *count, void *memory) {
                                 --*static_cast<int *>(count);
                                 std::free(memory);
                               }};
  function.faults = {"fault"};
  constants.assign(256, 0);
  runOn(streams);
  driver.capturing = streams;
  runOn(streams);
  EXPECT_EQ(held, 4);
  release();
  EXPECT_EQ(held, 0);
  driver.destroyGraphs();
  instanceOptions = {};
  EXPECT_EQ(load(), "");
  EXPECT_EQ(held, 0);
}

TEST_F(Cuda, InstancesShareAWorkspaceWhileOneNeedsIt) {
  x.shape[0] = y.shape[0] = 1000;
  uint64_t large = runOn(streams);
  FritInstance *first = std::exchange(instance, nullptr);
  x.shape[0] = y.shape[0] = 3;
  EXPECT_EQ(runOn(streams), large);
  EXPECT_EQ(driver.allocations, 1);
  fritInstanceRelease(first);
  EXPECT_EQ(driver.frees, 1);
  runOn(streams);
  EXPECT_EQ(driver.allocations, 2);
}

TEST_F(Cuda, AFenceIsPassedWithTheWorkOrWithTheGraph) {
  FritFence *eager, *captured;
  ASSERT_EQ(fritFenceCreate(device, streams, &eager), FRIT_OK);
  driver.capturing = streams;
  ASSERT_EQ(fritFenceCreate(device, streams, &captured), FRIT_OK);
  EXPECT_FALSE(fritFenceIsPassed(eager));
  driver.isIdle = true;
  EXPECT_TRUE(fritFenceIsPassed(eager));
  EXPECT_FALSE(fritFenceIsPassed(captured));
  driver.destroyGraphs();
  EXPECT_TRUE(fritFenceIsPassed(captured));
  EXPECT_EQ(driver.synchronizations, 0);
  fritFenceRelease(eager);
  fritFenceRelease(captured);
  EXPECT_EQ(load(), "");
}

TEST_F(Cuda, AStreamFollowsAnotherOnTheDevice) {
  EXPECT_EQ(fritStreamFollow(device, &streams[0], &streams[0]), FRIT_OK);
  EXPECT_EQ(fritStreamFollow(device, &streams[0], &streams[1]), FRIT_OK);
  EXPECT_EQ(driver.follows,
            (decltype(driver.follows){{&streams[0], &streams[1]}}));
  EXPECT_EQ(driver.synchronizations, 0);
}

TEST_F(Cuda, ACaptureFollowsOtherWorkByWaitingForIt) {
  driver.capturing = streams;
  int captured;
  EXPECT_EQ(fritStreamIsCaptured(device, streams, &captured), FRIT_OK);
  EXPECT_TRUE(captured);
  EXPECT_EQ(fritStreamFollow(device, &streams[0], &streams[1]), FRIT_OK);
  EXPECT_TRUE(driver.follows.empty());
  EXPECT_EQ(driver.synchronizations, 1);
}

TEST_F(Cuda, AForkedChildLeavesTheDriverAlone) {
  runOn(streams);
  pid_t child = fork();
  if (child == 0) {
    bool refused = run({x}, {&y.tensor}).find("forked") != std::string::npos;
    release();
    _exit(refused && driver.frees == 0 && driver.modulesLoaded == 1 ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}
