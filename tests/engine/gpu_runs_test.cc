// Runs on the mock GPU, through the public API: memory, streams, replays and failures.
#include <dlfcn.h>
#include <gmock/gmock.h>

#include <cstdlib>
#include <numeric>
#include <thread>

#include "support/model_text.h"
#include "support/networks.h"
#include "support/tensors.h"

namespace tiercel::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

#ifdef TIERCEL_MOCK_GPU
constexpr const char* kMock = TIERCEL_MOCK_GPU;
#else
constexpr const char* kMock = nullptr;
#endif

constexpr Device kGpu{DeviceKind::kCuda, 0};
constexpr Device kOtherGpu{DeviceKind::kCuda, 1};
constexpr auto kInvalid = ErrorCode::kInvalidArgument;
constexpr std::string_view kAccumulator =
    "input x float32[N] input sum float32[N] next = Add(sum, x) return next";

class GpuRuns : public ::testing::Test {
 protected:
  void SetUp() override {
    if (kMock == nullptr) {
      GTEST_SKIP() << "needs the mock GPU, which is built where nvcc is found";
    }
    setenv("TIERCEL_CUDA_LIBRARY", kMock, 1);
    describe(kGpu);
  }

  void TearDown() override { EXPECT_TRUE(kMock == nullptr || count("COMPLAINTS") == 0); }

  /// Calls a function of the mock, as a program would call CUDA's.
  template <class Result = int, class... Arguments>
  static Result call(const char* name, Arguments... arguments) {
    static void* const library = dlopen(kMock, RTLD_NOW);
    return reinterpret_cast<Result (*)(Arguments...)>(dlsym(library, name))(arguments...);
  }

  static int64_t count(const char* name) { return call<int64_t>("tiercel_mock_get", name); }
  static void set(const char* name, int64_t value) { call<void>("tiercel_mock_set", name, value); }

  static int64_t growth_of(const char* name, const std::function<void()>& action) {
    const int64_t before = count(name);
    action();
    return count(name) - before;
  }

  static Session on_gpu(std::string_view text, Device device = kGpu) {
    return Session(onnx_from_text(text), {.threads = 1, .device = device});
  }

  /// Only queues the copy, which the mock does when something waits for that stream.
  static void queue_copy(const Tensor& target, const Tensor& source, void* stream) {
    constexpr int kDeviceToDevice = 3;
    ASSERT_EQ(call("cudaSetDevice", 0), 0);
    ASSERT_EQ(call("cudaMemcpyAsync", target.address(), source.address(), target.byte_size(),
                   kDeviceToDevice, stream),
              0);
  }
};

std::vector<double> fetched(const Value& value) { return values_of(value.tensor().to(Device{})); }

TEST_F(GpuRuns, TensorsMoveBetweenDevices) {
  const Tensor first = floats({2, 2}, {1, 2, 3, 4}).to(kGpu);
  const Tensor second = first.reshaped({4}).to(kOtherGpu);
  EXPECT_EQ(second.device(), kOtherGpu);
  EXPECT_THAT(fetched(second), ElementsAre(1, 2, 3, 4));
  first.copy_from(floats({2, 2}, {5, 6, 7, 8}).to(kGpu));
  EXPECT_THAT(fetched(first), ElementsAre(5, 6, 7, 8));
  EXPECT_EQ(floats({0}, {}).to(kGpu).to(Device{}).size(), 0);
}

TEST_F(GpuRuns, WhatWouldCrashIsRefused) {
  const Tensor tensor = floats({2}, {1, 2}).to(kGpu);
  std::array<float, 2> host{};
  EXPECT_TRUE(fails_with(kInvalid, {"CPU", "'cuda:0'"}, [&] { tensor.span<float>(); }));
  EXPECT_TRUE(fails_with(kInvalid, {"CPU", "'cuda:0'"}, [&] { tensor.to(DType::kInt64); }));
  EXPECT_TRUE(fails_with(kInvalid, {"float32[2]", "[3]"}, [&] {
    tensor.copy_from(floats({3}, {1, 2, 3}));
  }));
  EXPECT_TRUE(fails_with(kInvalid, {"strings"}, [] { Tensor::empty(DType::kString, kGpu); }));
  EXPECT_TRUE(fails_with(kInvalid, {"on no GPU"},
                         [&] { Tensor::borrow(DType::kFloat32, host.data(), 8, {2}, kGpu); }));
  EXPECT_TRUE(fails_with(kInvalid, {"'cuda:1'", "'cuda:0'"}, [&] {
    Tensor::borrow(DType::kFloat32, tensor.address(), 8, {2}, kOtherGpu);
  }));
  const std::vector<NamedValue> inputs{{"x", tensor}, {"sum", tensor}};
  EXPECT_TRUE(fails_with(kInvalid, {"'x'", "wrong device", "'cuda:0'"},
                         [&] { on_gpu(kAccumulator, {}).run(inputs); }));
  EXPECT_TRUE(fails_with(kInvalid, {"'x'", "'cuda:1' or 'cpu'"},
                         [&] { on_gpu(kAccumulator, kOtherGpu).run(inputs); }));
  EXPECT_TRUE(fails_with(kInvalid, {"'s'[0]", "wrong device"}, [&] {
    on_gpu("input s sequence<float32> n = SequenceLength(s) return n")
        .run({{"s", Value::sequence({tensor})}});
  }));
}

TEST_F(GpuRuns, ReplayOneGraphWhileShapesStay) {
  const Session session = on_gpu(kPictureNetwork);
  const Session cpu = on_gpu(kPictureNetwork, {});
  for (const int64_t height : {8, 11, 8}) {
    const auto inputs = random_inputs(session.model(), {{"N", 2}, {"H", height}, {"W", 9}});
    const auto run = [&] { EXPECT_TRUE(is_close(session.run(inputs), cpu.run(inputs), 1e-5)); };
    EXPECT_EQ(growth_of("GRAPHS", run), 0);
    EXPECT_EQ(growth_of("GRAPHS", run), 1);
    EXPECT_EQ(growth_of("REPLAYS", run), 1);
    for (const char* name : {"LAUNCHES", "ALLOCATIONS", "UNPINNED_BYTES", "STREAMS"}) {
      EXPECT_EQ(growth_of(name, run), 0) << name;
    }
    EXPECT_EQ(growth_of("UPLOADED_BYTES", run), inputs[0].second.tensor().byte_size());
  }
}

TEST_F(GpuRuns, GoOnWithoutAGraphIfCapturesFail) {
  const Session session = on_gpu(kAccumulator);
  set("SPOILS_CAPTURES", 1);
  for (const float i : {0.0F, 1.0F, 2.0F, 3.0F, 4.0F, 5.0F}) {
    const Results results = session.run({{"x", floats({1}, {i})}, {"sum", floats({1}, {1})}});
    EXPECT_THAT(values_of(results[0]), ElementsAre(i + 1));
  }
  set("SPOILS_CAPTURES", 0);
}

TEST_F(GpuRuns, AResultThatIsFedBackNeverLeavesTheGpu) {
  const Session session = on_gpu(kAccumulator);
  Binding binding(session);
  binding.bind_input("x", floats({2}, {1, 2}).to(kGpu));
  binding.bind_input("sum", floats({2}, {0, 0}).to(kGpu));
  binding.bind_output("next", kGpu);
  const auto turns = [&] {
    for (int turn = 0; turn < 10; ++turn) {
      session.run(binding);
      binding.bind_input("sum", binding.output("next"));
    }
  };
  turns();
  for (const char* name :
       {"UPLOADED_BYTES", "DOWNLOADED_BYTES", "COPIED_BYTES", "ALLOCATIONS", "LAUNCHES"}) {
    EXPECT_EQ(growth_of(name, turns), 0) << name;
  }
  EXPECT_THAT(fetched(binding.output("next")), ElementsAre(60, 120));
}

TEST_F(GpuRuns, AnOutputMayBeItsInputOrBeUnalignedOrGrow) {
  const Session session = on_gpu(kAccumulator);
  const Tensor block = floats({6}, {7, 1, 2, 0, 0, 7}).to(kGpu);
  const auto part = [&](int first) {
    return Tensor::borrow(DType::kFloat32, static_cast<float*>(block.address()) + first, 8, {2},
                          kGpu);
  };
  Binding binding(session);
  binding.bind_input("x", part(1));
  binding.bind_input("sum", part(3));
  binding.bind_output("next", part(3));
  for (int turn = 0; turn < 4; ++turn) {
    session.run(binding);
  }
  EXPECT_THAT(fetched(block), ElementsAre(7, 1, 2, 4, 8, 7));

  const Tensor grown = Tensor::empty(DType::kFloat32, kGpu);
  binding.bind_output("next", grown);
  binding.bind_input("x", block);
  binding.bind_input("sum", floats({1}, {1}));
  session.run(binding);
  EXPECT_THAT(fetched(grown), ElementsAre(8, 2, 3, 5, 9, 8));
}

TEST_F(GpuRuns, InputsOnTheGpuServeAsParametersAndReachFallbacks) {
  const Session session = on_gpu(R"(
      input x float32[4]  input shape int64[2]
      square = Reshape(x, shape)
      y = Det(square)
      return y, x)");
  const Results results = session.run(
      {{"x", floats({4}, {1, 2, 3, 4}).to(kGpu)}, {"shape", int64s({2}, {2, 2}).to(kGpu)}});
  EXPECT_THAT(values_of(results["y"]), ElementsAre(-2));
  EXPECT_THAT(values_of(results[1]), ElementsAre(1, 2, 3, 4));
}

TEST_F(GpuRuns, CallACustomOperatorBetweenReplays) {
  const CustomOperator reversal{
      "", "Reversal",
      [](const NodeAttributes&, std::span<const TensorType> in) { return std::vector{in[0]}; },
      [](const NodeAttributes&, std::span<const Tensor> in, std::span<Tensor> out) {
        std::ranges::reverse_copy(in[0].span<float>(), out[0].mutable_span<float>().begin());
      }};
  const auto model = onnx_from_text(R"(
      input x float32[N,8]  const w float32[8,8]
      a = MatMul(x, w)  b = Reversal(a)  y = MatMul(b, w)
      return y)");
  const Session cpu(model, {.threads = 1, .custom_operators = {reversal}});
  SessionOptions options = cpu.options();
  options.device = kGpu;
  const Session gpu(model, options);
  EXPECT_EQ(gpu.steps().back().device, kGpu);
  for (int turn = 0; turn < 4; ++turn) {
    std::vector<float> values(8);
    std::iota(values.begin(), values.end(), turn);
    const std::vector<NamedValue> inputs{{"x", floats({1, 8}, values)}};
    EXPECT_TRUE(is_close(gpu.run(inputs), cpu.run(inputs), 1e-5));
  }
}

TEST_F(GpuRuns, FollowTheDefaultStreamOrTheCallers) {
  const Session session = on_gpu(kAccumulator);
  const Tensor x = floats({1}, {0}).to(kGpu);
  void* own = nullptr;
  ASSERT_EQ(call("cudaSetDevice", 0), 0);
  ASSERT_EQ(call("cudaStreamCreateWithFlags", &own, 1U), 0);
  float next = 0;
  for (void* stream : {static_cast<void*>(nullptr), own, own, static_cast<void*>(nullptr), own}) {
    const Tensor source = floats({1}, {next += 1}).to(kGpu);
    queue_copy(x, source, stream);
    const Results results = session.run({{"x", x}, {"sum", x}}, {}, {.stream = stream});
    EXPECT_THAT(values_of(results[0]), ElementsAre(2 * next));
  }
  const std::vector<NamedValue> inputs{{"x", floats({1}, {1})}, {"sum", floats({1}, {1})}};
  EXPECT_TRUE(fails_with(kInvalid, {"stream", "'cuda:1'", "'cuda:0'"}, [&] {
    on_gpu(kAccumulator, kOtherGpu).run(inputs, {}, {.stream = own});
  }));
  EXPECT_TRUE(fails_with(kInvalid, {"stream", "CPU"},
                         [&] { on_gpu(kAccumulator, {}).run(inputs, {}, {.stream = own}); }));
  call("cudaStreamDestroy", own);
}

TEST_F(GpuRuns, LeaveTheThreadsOwnGpuAsItWas) {
  ASSERT_EQ(call("cudaSetDevice", 0), 0);
  const Tensor one = floats({1}, {1}).to(kOtherGpu);
  EXPECT_THAT(values_of(on_gpu(kAccumulator, kOtherGpu).run({{"x", one}, {"sum", one}})[0]),
              ElementsAre(2));
  int current = -1;
  call("cudaGetDevice", &current);
  EXPECT_EQ(current, 0);
}

TEST_F(GpuRuns, MayBeConcurrent) {
  const Session session = on_gpu(kAccumulator);
  std::vector<std::jthread> threads;
  for (int64_t size = 1; size <= 4; ++size) {
    threads.emplace_back([&session, size] {
      for (int turn = 0; turn < 50; ++turn) {
        const Tensor x = floats({size}, std::vector<float>(size, static_cast<float>(turn)));
        EXPECT_THAT(values_of(session.run({{"x", x}, {"sum", x.to(kGpu)}})[0]), Each(2 * turn));
        Binding(session).synchronize_inputs();
      }
    });
  }
}

TEST_F(GpuRuns, MoveTensorsLargerThanThePinnedMemory) {
  const Session session = on_gpu("input x int32[N] return x");
  std::vector<int32_t> numbers(9'000'001);
  std::iota(numbers.begin(), numbers.end(), 0);
  const Results results = session.run({{"x", Tensor::borrow(numbers, {std::ssize(numbers)})}});
  EXPECT_TRUE(std::ranges::equal(results[0].tensor().span<int32_t>(), numbers));
}

TEST_F(GpuRuns, AKernelsFaultNamesItsNodeAndSparesTheInputs) {
  const Session session = on_gpu(R"(
      input x float32[2]  input at int64[2]
      picked = Gather(x, at)
      y = Neg(picked)
      return y)");
  const Tensor x = floats({2}, {1, 2}).to(kGpu);
  Binding binding(session);
  binding.bind_input("x", x);
  binding.bind_output("y", x);
  for (int round = 0; round < 2; ++round) {
    binding.bind_input("at", int64s({2}, {1, 0}));
    for (int turn = 0; turn < 4; ++turn) {
      session.run(binding);
    }
    binding.bind_input("at", int64s({2}, {0, 5}));
    EXPECT_TRUE(fails_with(kInvalid, {"Gather", "5"}, [&] { session.run(binding); }));
    EXPECT_THAT(fetched(x), ElementsAre(1, 2));
  }
}

TEST_F(GpuRuns, SurviveALackOfMemoryAndGiveAllOfItBack) {
  const int64_t held = count("HELD_BYTES");
  {
    const Session session = on_gpu(kAccumulator);
    const auto run = [&](int64_t size) {
      const Tensor x = Tensor::zeros(DType::kFloat32, {size});
      return session.run({{"x", x}, {"sum", x}});
    };
    const int64_t limit = count("MEMORY");
    set("MEMORY", held + 100'000);
    EXPECT_TRUE(fails_with(ErrorCode::kOutOfMemory, {"'cuda:0'", "out of memory"},
                           [&] { run(1'000'000); }));
    EXPECT_THAT(values_of(run(2)[0]), ElementsAre(0, 0));
    set("MEMORY", limit);
    constexpr int64_t kIllegalAddress = 700;
    set("NEXT_WAIT_FAILS", kIllegalAddress);
    EXPECT_TRUE(fails_with(ErrorCode::kDevice, {"cudaStreamSynchronize", "700"}, [&] { run(2); }));
  }
  EXPECT_EQ(count("HELD_BYTES"), held);
}

TEST_F(GpuRuns, SayWhereEachStepRunsAndMayRefuseToFallBack) {
  constexpr std::string_view kText = R"(
      input x float32[N,N]  const w float32[300,300]
      a = MatMul(x, w)
      y = Det(a)
      return y)";
  std::vector<std::string> lines;
  for (const StepInfo& step : on_gpu(kText).steps()) {
    lines.push_back(step.op + " " + to_string(step.device) + (step.fallback.empty() ? "" : "!"));
  }
  EXPECT_THAT(lines, ElementsAre("tiercel.Fetch cuda:0", "MatMul cuda:0", "tiercel.Transfer cuda:0",
                                 "Det cpu!"));
  EXPECT_TRUE(fails_with(ErrorCode::kUnsupported, {"Det(float32[N, 300])", "falling back"}, [&] {
    const Session session(onnx_from_text(kText), {.device = kGpu, .allow_cpu_fallback = false});
  }));
}

TEST_F(GpuRuns, AreListed) {
  const std::vector<DeviceInfo> devices = list_devices();
  ASSERT_EQ(devices.size(), 3);
  EXPECT_EQ(devices[0].device, Device{});
  EXPECT_EQ(devices[2].device, kOtherGpu);
  EXPECT_EQ(devices[2].architecture, "sm_90");
  EXPECT_TRUE(fails_with(ErrorCode::kDevice, {"'cuda:2'", "2 GPUs"}, [] {
    describe({DeviceKind::kCuda, 2});
  }));
}

}  // namespace
}  // namespace tiercel::testing
