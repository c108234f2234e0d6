// The profiler through the C++ API. tests/python/test_profiler.py has the steps and the reports.
#include <gmock/gmock.h>

#include <thread>

#include "profile/measurement.h"
#include "support/allocation_count.h"
#include "support/model_text.h"
#include "support/tensors.h"

namespace tiercel::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pair;

constexpr std::string_view kNegate = "input x float32[2]  y = Neg(x)  return y";

std::vector<std::pair<std::string, int64_t>> counts(const Profiler& profiler) {
  std::vector<std::pair<std::string, int64_t>> result;
  for (const IntervalProfile& interval : profiler.intervals()) {
    result.emplace_back(interval.name, interval.wall_ms.value().count);
  }
  return result;
}

TEST(Profiler, CountsEachPhaseButNotWhatIsRefused) {
  const Profiler profiler;
  const Session session(onnx_from_text(kNegate), {.profiler = profiler});
  Binding binding(session);
  EXPECT_THROW(binding.bind_input("x", floats({1}, {1})), Error);
  EXPECT_THROW(session.run(binding), Error);
  binding.bind_input_source("x", [] { return floats({2}, {1, 2}); });
  binding.bind_output("y", floats({2}, {0, 0}));
  for (int run = 0; run < 3; ++run) {
    session.run(binding);
  }
  EXPECT_THAT(counts(profiler), ElementsAre(Pair("load", 1), Pair("compile", 1), Pair("bind", 4),
                                            Pair("first run", 1), Pair("later runs", 2)));
}

TEST(Profiler, RecordsAnIntervalOnceHoweverItIsMoved) {
  const Profiler profiler;
  {
    Profiler::Interval first = profiler.interval("first");
    Profiler::Interval moved = std::move(first);
    moved = profiler.interval("second");
    EXPECT_THAT(counts(profiler), ElementsAre(Pair("first", 1)));
    moved.stop();
    moved.stop();
  }
  EXPECT_THAT(counts(profiler), ElementsAre(Pair("first", 1), Pair("second", 1)));
}

TEST(Profiler, AllocatesNothingWhileSwitchedOff) {
  const Profiler profiler;
  profiler.disable(CounterGroup::kCpu);
  const Session session(onnx_from_text(kNegate), {.profiler = profiler});
  Binding binding(session);
  binding.bind_input("x", floats({2}, {1, 2}));
  binding.bind_output("y", floats({2}, {0, 0}));
  session.run(binding);
  const int64_t before = allocation_count();
  session.run(binding);
  profiler.interval("a name that is too long for a string's own buffer").stop();
  EXPECT_EQ(allocation_count(), before);
  EXPECT_THAT(profiler.intervals(), IsEmpty());
  EXPECT_THAT(profiler.steps(), IsEmpty());
}

TEST(Profiler, CountsConcurrentRunsAndSurvivesResetsAmongThem) {
  const Profiler profiler;
  const Session session(onnx_from_text(kNegate), {.profiler = profiler});
  const auto run_while = [&](FunctionRef<void()> meanwhile) {
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int run = 0; run < 200; ++run) {
          session.run({{"x", floats({2}, {1, 2})}});
        }
      });
    }
    for (int turn = 0; turn < 50; ++turn) {
      meanwhile();
    }
  };
  run_while([&] {
    profiler.report(ReportFormat::kTrace);
    profiler.reset();
  });
  profiler.reset();
  run_while([&] { profiler.report(); });
  EXPECT_THAT(counts(profiler), ElementsAre(Pair("later runs", 800)));
  EXPECT_EQ(profiler.steps().at(0).wall_ms.count, 800);
}

/// Each reading finds it 2 ms and 1 MiB further.
class SteadyGpu final : public DeviceCounters {
 public:
  Reading read() const noexcept override {
    ++readings_;
    return {2.0 * readings_, int64_t{readings_} << 20};
  }

 private:
  mutable int readings_ = 0;
};

TEST(Profiler, SwitchesAndResetsTheGroupsSeparately) {
  const Profiler profiler;
  auto gpu = std::make_shared<SteadyGpu>();
  ProfilerAccess::recorder(profiler)->add_session({"model", "cuda:0", "avx2", 1}, gpu);
  const auto measure = [&] {
    profiler.interval("work").stop();
    return profiler.intervals().at(0);
  };
  EXPECT_EQ(measure().gpu_ms.value().mean, 2);
  EXPECT_THAT(profiler.report(), HasSubstr("GPU MiB"));

  profiler.disable(CounterGroup::kCpu);
  const IntervalProfile second = measure();
  EXPECT_EQ(second.wall_ms.value().count, 1);
  EXPECT_EQ(second.gpu_bytes.value().count, 2);
  EXPECT_EQ(second.gpu_bytes.value().maximum, 1 << 20);

  profiler.reset(CounterGroup::kCpu);
  EXPECT_FALSE(measure().wall_ms);
  profiler.enable(CounterGroup::kCpu);
  profiler.disable(CounterGroup::kGpu);
  EXPECT_EQ(measure().gpu_ms.value().count, 3);

  profiler.reset(CounterGroup::kGpu);
  profiler.enable(CounterGroup::kGpu);
  gpu.reset();
  const IntervalProfile last = measure();
  EXPECT_EQ(last.wall_ms.value().count, 2);
  EXPECT_FALSE(last.gpu_ms);
}

}  // namespace
}  // namespace tiercel::testing
