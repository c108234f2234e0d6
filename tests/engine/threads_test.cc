// The thread pool, and what it and the kernels are told about the processor.
#include <sched.h>

#include <latch>

#include "base/processor.h"
#include "base/thread_pool.h"
#include "support/model_text.h"
#include "support/tensors.h"

namespace tiercel::testing {
namespace {

TEST(ThreadPool, RunsEachTaskOnceAlsoWhenNestedOrShared) {
  ThreadPool pool(4);
  const auto use_pool = [&] {
    for (int count = 0; count < 300; ++count) {
      std::vector<int> runs(2 * count);
      pool.run(count, [&](int64_t outer, int) {
        pool.run(2, [&](int64_t inner, int) { ++runs[2 * outer + inner]; });
      });
      ASSERT_EQ(runs, std::vector<int>(2 * count, 1));
    }
  };
  const std::jthread other(use_pool);
  use_pool();
}

TEST(ThreadPool, WakesSleepingWorkersAndPassesTheirErrorsOn) {
  ThreadPool pool(3);
  for (int round = 0; round < 2; ++round) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    std::latch all_running(3);
    EXPECT_TRUE(fails_with(ErrorCode::kInvalidArgument, {"thread 2"}, [&] {
      pool.run(3, [&](int64_t, int thread) {
        all_running.arrive_and_wait();
        require(thread != 2, "thread {} fails", thread);
      });
    }));
  }
}

TEST(ThreadPool, WakesWorkersForLongWorkEvenAfterBriefBursts) {
  ThreadPool pool(2);
  const auto nap = [] { std::this_thread::sleep_for(std::chrono::milliseconds(2)); };
  for (int burst = 0; burst < 8; ++burst) {
    std::atomic<int> done = 0;
    pool.run(2, [&](int64_t, int) { ++done; });
    EXPECT_EQ(done, 2);
    nap();
  }
  std::latch both_running(2);
  pool.run(3, [&](int64_t index, int) { index == 0 ? nap() : both_running.arrive_and_wait(); });
}

TEST(DefaultThreads, HonourAffinity) {
  const std::jthread confined([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
    EXPECT_EQ(Session(onnx_from_text("input x float32[1] return x")).options().threads, 1);
  });
}

TEST(DefaultThreads, HonourTheTightestQuotaOfCgroupV2) {
  const ScratchFolder root;
  root.write("proc/self/cgroup", "0::/pod/app\n");
  root.write("sys/fs/cgroup/pod/app/cpu.max", "max 100000\n");
  EXPECT_EQ(cgroup_core_limit(root.path()), std::nullopt);
  root.write("sys/fs/cgroup/cpu.max", "800000 100000\n");
  root.write("sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
  EXPECT_EQ(cgroup_core_limit(root.path()), 3);
}

TEST(DefaultThreads, HonourCgroupV1) {
  const ScratchFolder root;
  root.write("proc/self/cgroup", "3:cpuset:/other\n2:cpu,cpuacct:/docker/abc\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(cgroup_core_limit(root.path()), std::nullopt);
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
  EXPECT_EQ(cgroup_core_limit(root.path()), 1);
}

TEST(CacheSizes, AreOneCoresShareOfWhatLinuxLists) {
  const ScratchFolder root;
  const auto list = [&](int index, const std::array<std::string, 4>& texts) {
    const std::array names{"level", "type", "size", "shared_cpu_map"};
    for (size_t i = 0; i < names.size(); ++i) {
      root.write(fmt::format("sys/devices/system/cpu/cpu0/cache/index{}/{}", index, names[i]),
                 texts[i] + "\n");
    }
  };
  EXPECT_EQ(listed_cache_size(root.path(), 1), std::nullopt);
  list(0, {"1", "Instruction", "48K", "1"});
  list(1, {"1", "Data", "64K", "1"});
  list(2, {"2", "Unified", "1024K", "00000003,80000001"});
  // Some firmware gives a level but no size.
  list(3, {"3", "Unified", "", "f"});
  EXPECT_EQ(listed_cache_size(root.path(), 1), 64 << 10);
  EXPECT_EQ(listed_cache_size(root.path(), 2), 256 << 10);
  EXPECT_EQ(listed_cache_size(root.path(), 3), std::nullopt);
}

}  // namespace
}  // namespace tiercel::testing
