// The floating-point mode, signals and locale of the process that runs a model.
#include <gmock/gmock.h>
#include <pthread.h>

#include <cfenv>
#include <clocale>
#include <csignal>
#include <latch>

#include "base/float_mode.h"
#include "base/thread_pool.h"
#include "support/model_text.h"
#include "support/tensors.h"

namespace tiercel::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAreArray;

constexpr float kDenormal = 1e-40F;

/// The first output for inputs `x` and `y` that are full of one number each.
std::vector<float> compute(std::string_view nodes, float x, float y, int threads = 1) {
  const Shape shape{128, 128};
  const Session session(
      onnx_from_text(fmt::format("input x float32[128,128] input y float32[128,128] {}", nodes)),
      {.threads = threads});
  const std::vector<float> first(128 * 128, x);
  const std::vector<float> second(128 * 128, y);
  const Results results =
      session.run({{"x", Tensor::borrow(first, shape)}, {"y", Tensor::borrow(second, shape)}});
  const std::span<const float> elements = results[0].span<float>();
  return {elements.begin(), elements.end()};
}

TEST(Denormals, AreZeroInProductsOnEveryThread) {
  for (const int threads : {1, 3}) {
    EXPECT_THAT(compute("z = MatMul(x, y) return z", kDenormal, 1e10F, threads), Each(0.0F));
    EXPECT_THAT(compute("z = Mul(x, y) return z", 1e-20F, 1e-20F, threads), Each(0.0F));
    EXPECT_THAT(compute("a = Mul(x, y) z = Add(a, a) return z", kDenormal, 1, threads), Each(0.0F));
  }
  EXPECT_EQ(float_mode(), FloatMode::kStandard);
}

TEST(Denormals, AreExactElsewhere) {
  EXPECT_THAT(compute("z = Add(x, y) return z", kDenormal, 0), Each(kDenormal));
  EXPECT_THAT(compute("z = Div(x, y) return z", kDenormal, kDenormal), Each(1.0F));
  EXPECT_THAT(compute("a = Mul(x, x) b = Add(a, y) z = Log(b) return z", 0, kDenormal, 3),
              Each(::testing::FloatNear(std::log(kDenormal), 1e-4F)));
}

TEST(Denormals, ThatAModelWritesOnPurposeSurviveFusions) {
  for (const std::string_view formula :
       {"a = MatMul(x, w) z = Add(a, tiny)", "a = MatMul(x, w) z = Max(a, tiny)",
        "a = Mul(x, y) z = Add(a, tiny)"}) {
    const std::string nodes =
        fmt::format("const w float32[128,128] const tiny float32[] {{1e-40}} {} return z", formula);
    EXPECT_THAT(compute(nodes, 0, 0), Each(kDenormal)) << formula;
  }
}

TEST(FloatMode, OfTheCallerNeitherChangesNorCounts) {
  constexpr std::string_view kNodes =
      "const c float32[1] {0} const one float32[1] {1} never = Div(one, c) "
      "a = Div(x, y) b = MatMul(a, y) z = Min(b, never) return z";
  const std::vector<float> usual = compute(kNodes, 1, 3);
  std::jthread([&] {
    const FloatModeScope flushing(FloatMode::kFlushDenormals);
    std::fesetround(FE_DOWNWARD);
    std::feclearexcept(FE_ALL_EXCEPT);
    feenableexcept(FE_DIVBYZERO);
    const FloatMode own = float_mode();
    const std::vector<float> results = compute(kNodes, 1, 3, 3);
    const std::vector<float> sums = compute("z = Add(x, y) return z", kDenormal, 0, 3);
    EXPECT_EQ(float_mode(), own);
    const FloatModeScope standard(FloatMode::kStandard);
    EXPECT_THAT(results, ElementsAreArray(usual));
    EXPECT_THAT(sums, Each(kDenormal));
  }).join();
}

TEST(FloatMode, IsRestoredAfterAFailure) {
  const Session session(onnx_from_text("input x float32[N,M] y = MatMul(x, x) return y"));
  const FloatModeScope mode(FloatMode::kFlushDenormals);
  EXPECT_THROW(session.run({{"x", Tensor::zeros(DType::kFloat32, {2, 3})}}), Error);
  EXPECT_EQ(float_mode(), FloatMode::kFlushDenormals);
}

bool is_blocked(int signal) {
  sigset_t blocked;
  pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  return sigismember(&blocked, signal) == 1;
}

TEST(Signals, GoToTheThreadsOfTheHost) {
  ThreadPool pool(3);
  std::latch all_running(3);
  pool.run(3, [&](int64_t, int thread) {
    all_running.arrive_and_wait();
    EXPECT_EQ(is_blocked(SIGTERM), thread > 0);
    EXPECT_FALSE(is_blocked(SIGSEGV));
  });
}

TEST(Signals, KeepTheirHandlersAndTheLocaleStays) {
  const auto settings = [] {
    std::vector<void (*)(int)> handlers;
    for (int signal = 1; signal < SIGRTMIN; ++signal) {
      struct sigaction action {};
      sigaction(signal, nullptr, &action);
      handlers.push_back(action.sa_handler);
    }
    return std::pair(handlers, std::string(std::setlocale(LC_ALL, nullptr)));
  };
  const auto before = settings();
  compute("a = Cast(x) to=8 b = Cast(a) to=1 z = MatMul(b, y) return z", 1.5F, 2, 3);
  EXPECT_EQ(settings(), before);
}

}  // namespace
}  // namespace tiercel::testing
