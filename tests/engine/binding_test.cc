// The kinds of bound input and output, allocators, and results that are fed back.
#include <gmock/gmock.h>

#include <algorithm>

#include "support/allocation_count.h"
#include "support/model_text.h"
#include "support/tensors.h"

namespace tiercel::testing {
namespace {

using ::testing::ElementsAre;
constexpr ErrorCode kInvalid = ErrorCode::kInvalidArgument;

Session session_of(std::string_view text) { return Session(onnx_from_text(text), {.threads = 2}); }

constexpr std::string_view kScale =
    "input x float32[N] const k float32[] {2} y = Mul(x, k) return y";
constexpr std::string_view kTwoOutputs =
    "input x float32[N]  minus = Neg(x)  twice = Concat(x, x) axis=0  return minus, twice";

class CountingAllocator final : public Allocator {
 public:
  void* allocate(size_t bytes, size_t alignment) override {
    EXPECT_LE(alignment, 64);
    live += refuses ? 0 : 1;
    last = refuses ? nullptr : ::operator new (bytes, std::align_val_t{64});
    return last;
  }

  void free(void* block, size_t /*bytes*/) noexcept override {
    --live;
    ::operator delete (block, std::align_val_t{64});
  }

  int live = 0;
  bool refuses = false;
  void* last = nullptr;
};

TEST(Binding, ReadsAndWritesTheCallersBuffers) {
  const Session session(onnx_from_text(kScale));
  std::array<float, 2> input{1, 2};
  std::array<float, 3> output{0, 0, 9};
  Binding binding(session);
  binding.bind_input("x", Tensor::borrow(input, {2}));
  session.run(binding);
  const Value unbound = binding.output("y");
  binding.bind_output("y", Tensor::borrow(output, {2}));
  input[0] = 5;
  session.run(binding);
  EXPECT_THAT(output, ElementsAre(10, 4, 9));
  EXPECT_EQ(binding.output("y").tensor().data(), output.data());
  EXPECT_THAT(values_of(unbound), ElementsAre(2, 4));
}

TEST(Binding, MayWriteOverItsInputs) {
  const Session session(
      onnx_from_text("input a float32[2,2] input b float32[2,2] p = MatMul(a, a) "
                     "c = Identity(a) return p, c"));
  const Tensor a = floats({2, 2}, {1, 2, 3, 4});
  const Tensor b = floats({2, 2}, {0, 0, 0, 0});
  Binding binding(session);
  binding.bind_input("a", a);
  binding.bind_input("b", b);
  binding.bind_output("p", a);
  binding.bind_output("c", b);
  session.run(binding);
  EXPECT_THAT(values_of(a), ElementsAre(7, 10, 15, 22));
  EXPECT_THAT(values_of(b), ElementsAre(1, 2, 3, 4));
  EXPECT_TRUE(fails_with(kInvalid, {"'c'", "'p'", "share"}, [&] { binding.bind_output("c", a); }));
}

TEST(Binding, RefusesWhatDoesNotFitAndStaysUsable) {
  const Session session(onnx_from_text(kScale));
  const std::vector<float> fixed{0, 0};
  const Tensor longer = floats({3}, {7, 7, 7});
  Binding binding(session);
  EXPECT_TRUE(fails_with(kInvalid, {"'x'", "missing"}, [&] { session.run(binding); }));
  EXPECT_TRUE(fails_with(kInvalid, {"'y'", "no run"}, [&] { binding.output("y"); }));
  EXPECT_TRUE(fails_with(kInvalid, {"'z'", "'y'"}, [&] { binding.bind_output("z", longer); }));
  EXPECT_TRUE(fails_with(kInvalid, {"float32", "int64"},
                         [&] { binding.bind_output("y", int64s({1}, {0})); }));
  EXPECT_TRUE(fails_with(kInvalid, {"read-only"},
                         [&] { binding.bind_output("y", Tensor::borrow(fixed, {2})); }));
  EXPECT_TRUE(fails_with(kInvalid, {"another"}, [&] { Session(session.model()).run(binding); }));
  binding.bind_input("x", floats({2}, {1, 2}));
  binding.bind_output("y", longer);
  EXPECT_TRUE(fails_with(kInvalid, {"'y'", "[2]", "[3]"}, [&] { session.run(binding); }));
  EXPECT_THAT(values_of(longer), ElementsAre(7, 7, 7));
  binding.bind_input("x", floats({3}, {1, 2, 3}));
  session.run(binding);
  EXPECT_THAT(values_of(longer), ElementsAre(2, 4, 6));
}

TEST(Binding, KeepsItsSessionAndValuesAlive) {
  const auto allocator = std::make_shared<CountingAllocator>();
  {
    Binding binding(session_of(kTwoOutputs));
    binding.bind_input("x", std::vector<float>{1, 2});
    binding.bind_output("minus", Tensor::allocate(DType::kFloat32, {2}, allocator));
    binding.session().run(binding);
    EXPECT_EQ(binding.output("minus").tensor().data(), allocator->last);
    EXPECT_THAT(values_of(binding.output("minus")), ElementsAre(-1, -2));
    EXPECT_THAT(values_of(binding.output("twice")), ElementsAre(1, 2, 1, 2));
    EXPECT_EQ(allocator->live, 1);
  }
  EXPECT_EQ(allocator->live, 0);
}

TEST(Binding, GivesPlainElementsTheInputsShape) {
  const Session session = session_of("input x float32[N,2,T]  input z float32[A,B,C]  return x, z");
  Binding binding(session);
  std::array<float, 6> elements{};
  binding.bind_input("x", std::span(elements));
  binding.bind_input("z", floats({1, 1, 1}, {0}));
  elements[5] = 7;
  session.run(binding);
  EXPECT_THAT(binding.output("x").tensor().shape(), ElementsAre(1, 2, 3));
  EXPECT_EQ(values_of(binding.output("x")).back(), 7);
  EXPECT_TRUE(fails_with(kInvalid, {"'x'", "wrong size", "found 5"},
                         [&] { binding.bind_input("x", std::vector<float>(5)); }));
  EXPECT_TRUE(fails_with(kInvalid, {"'x'", "float32", "int64"},
                         [&] { binding.bind_input("x", std::vector<int64_t>(6)); }));
  EXPECT_TRUE(fails_with(kInvalid, {"'z'", "does not follow"},
                         [&] { binding.bind_input("z", std::vector<float>(8)); }));
}

TEST(EmptyOutput, IsSizedByEachRunForAllItsHandles) {
  const Session session = session_of(kTwoOutputs);
  const auto allocator = std::make_shared<CountingAllocator>();
  const Tensor result = Tensor::empty(DType::kFloat32, allocator);
  Binding binding(session);
  binding.bind_output("twice", result);
  EXPECT_FALSE(result.has_shape());
  EXPECT_TRUE(
      fails_with(kInvalid, {"'x'", "no run has filled"}, [&] { binding.bind_input("x", result); }));
  binding.bind_input("x", std::vector<float>{1});
  session.run(binding);
  EXPECT_TRUE(binding.output("twice").tensor().is(result));
  EXPECT_EQ(result.data(), allocator->last);

  const Tensor earlier = result.reshaped({1, 2});
  binding.bind_input("x", result);
  session.run(binding);
  session.run(binding);
  EXPECT_EQ(values_of(result), std::vector<double>(8, 1));
  EXPECT_THAT(values_of(earlier), ElementsAre(1, 1));
  EXPECT_EQ(allocator->live, 2);
}

TEST(EmptyOutput, ThatOutgrowsAFixedInputIsRefusedThere) {
  const Session session = session_of("input x float32[2]  y = Concat(x, x) axis=0  return y");
  const Session source = session_of(kTwoOutputs);
  const Tensor state = Tensor::empty(DType::kFloat32);
  Binding filling(source);
  filling.bind_input("x", std::vector<float>{1});
  filling.bind_output("twice", state);
  source.run(filling);
  Binding binding(session);
  binding.bind_input("x", state);
  binding.bind_output("y", state);
  session.run(binding);
  EXPECT_TRUE(fails_with(kInvalid, {"'x'", "wrong shape", "[4]"}, [&] { session.run(binding); }));
}

TEST(DeviceOutput, FollowsShapesAndSparesResultsThatAreHeld) {
  const Session session = session_of(kTwoOutputs);
  const auto allocator = std::make_shared<CountingAllocator>();
  Binding binding(session);
  binding.bind_output("minus", Device{}, allocator);
  std::vector<float> x{1};
  binding.bind_input("x", std::span(x));
  session.run(binding);
  const Value first = binding.output("minus");
  x[0] = 2;
  session.run(binding);
  const Tensor view = binding.output("minus").tensor().reshaped({});
  x[0] = 3;
  session.run(binding);
  binding.bind_input("x", std::vector<float>{4, 5});
  session.run(binding);
  EXPECT_THAT(values_of(first), ElementsAre(-1));
  EXPECT_THAT(values_of(view), ElementsAre(-2));
  EXPECT_THAT(values_of(binding.output("minus")), ElementsAre(-4, -5));
  EXPECT_EQ(allocator->live, 3);

  const auto before = allocation_count();
  session.run(binding);
  EXPECT_EQ(allocation_count(), before);

  allocator->refuses = true;
  binding.bind_input("x", std::span(x));
  EXPECT_TRUE(fails_with(ErrorCode::kOutOfMemory, {"allocator"}, [&] { session.run(binding); }));
  allocator->refuses = false;
  session.run(binding);
  EXPECT_THAT(values_of(binding.output("minus")), ElementsAre(-3));
}

TEST(BoundOutputs, AreListedInTheOrderOfTheirFirstBinding) {
  const Session session = session_of(kTwoOutputs);
  Binding binding(session);
  const Tensor minus = floats({1}, {0});
  binding.bind_output("twice", floats({6}, std::vector<float>(6)));
  binding.bind_output("minus", minus);
  binding.bind_output("twice", Device{});
  EXPECT_THAT(binding.bound_output_names(), ElementsAre("twice", "minus"));
  EXPECT_EQ(binding.bound_outputs()[0].kind(), ValueKind::kNone);
  binding.bind_input("x", std::vector<float>{3});
  session.run(binding);
  EXPECT_THAT(values_of(binding.bound_outputs()[0]), ElementsAre(3, 3));
  EXPECT_TRUE(binding.bound_outputs()[1].tensor().is(minus));

  binding.clear_outputs();
  binding.bind_input("x", std::vector<float>{4});
  binding.compute_unbound_outputs(false);
  session.run(binding);
  EXPECT_THAT(binding.bound_output_names(), ElementsAre());
  EXPECT_THAT(values_of(minus), ElementsAre(-3));
  EXPECT_TRUE(fails_with(kInvalid, {"'minus'", "no run"}, [&] { binding.output("minus"); }));
  binding.clear_inputs();
  EXPECT_TRUE(fails_with(kInvalid, {"'x' is missing"}, [&] { session.run(binding); }));
}

TEST(Binding, StaysAsItWasAfterEachRefusal) {
  const Session session = session_of("input x float32[2]  y = Neg(x)  z = Abs(x)  return y, z");
  Binding binding(session);
  const Tensor y = floats({2}, {0, 0});
  binding.bind_input("x", std::vector<float>{1, 2});
  binding.bind_output("y", y);
  const auto refuses = [&](const std::string& name, const Tensor& tensor, const std::string& why) {
    return fails_with(kInvalid, {name, why}, [&] { binding.bind_output(name, tensor); });
  };
  EXPECT_TRUE(refuses("q", y, "no output named"));
  EXPECT_TRUE(refuses("y", int64s({2}, {0, 0}), "wrong type"));
  EXPECT_TRUE(refuses("y", Tensor::empty(DType::kInt64), "wrong type"));
  EXPECT_TRUE(refuses("y", floats({3}, {0, 0, 0}), "wrong shape"));
  EXPECT_TRUE(refuses("z", y.reshaped({2}), "share memory"));
  EXPECT_TRUE(fails_with(kInvalid, {"'y'", "cuda:0"},
                         [&] { binding.bind_output("y", Device::parse("cuda")); }));
  EXPECT_TRUE(fails_with(kInvalid, {"'x'", "wrong shape"},
                         [&] { binding.bind_input("x", floats({1}, {0})); }));
  session.run(binding);
  EXPECT_THAT(values_of(y), ElementsAre(-1, -2));
  EXPECT_THAT(binding.bound_output_names(), ElementsAre("y"));
}

TEST(Binding, AsksSourcesAndFillsSinksInEachRun) {
  const Session session = session_of(kTwoOutputs);
  Binding binding(session);
  float next = 0;
  std::vector<double> seen;
  binding.bind_input_source("x", [&] { return floats({1}, {++next}); });
  binding.bind_output_sink("minus", [&](const Value& y) { seen.push_back(values_of(y)[0]); });
  session.run(binding);
  session.run(binding);
  EXPECT_THAT(seen, ElementsAre(-1, -2));
  binding.bind_input_source("x", [] { return int64s({1}, {1}); });
  EXPECT_TRUE(fails_with(kInvalid, {"'x'", "int64"}, [&] { session.run(binding); }));
}

class FeedingBack : public ::testing::TestWithParam<std::string> {};

TEST_P(FeedingBack, IsRightHoweverTheBuffersOverlap) {
  const Session session = session_of("input x float32[1,16,16,16]  " + GetParam() + "  return y");
  const Tensor start = random_tensor({1, 16, 16, 16}, 3);
  const Shape& shape = start.shape();
  const Results once = session.run({{"x", start}});
  const Results twice = session.run({{"x", once[0]}});
  for (const size_t shift : {0, 1, 300, 4095}) {
    std::vector<float> memory(2 * start.size());
    const Tensor low = Tensor::borrow(memory, shape);
    const Tensor high = Tensor::borrow(std::span(memory).subspan(shift), shape);
    std::ranges::copy(start.span<float>(), memory.begin());
    Binding binding(session);
    binding.bind_input("x", low);
    binding.bind_output("y", high);
    session.run(binding);
    EXPECT_TRUE(is_close(high, once[0].tensor(), 0)) << shift;
    binding.bind_input("x", binding.output("y"));
    binding.bind_output("y", low);
    session.run(binding);
    EXPECT_TRUE(is_close(low, twice[0].tensor(), 0)) << shift;
  }
}

INSTANTIATE_TEST_SUITE_P(
    Models, FeedingBack,
    ::testing::Values("const w float32[16,16]  y = MatMul(x, w)", "y = MatMul(x, x)",
                      "const w float32[16,16,3,3]  y = Conv(x, w) pads=[1,1,1,1]",
                      "y = Transpose(x) perm=[0,3,1,2]", "y = Identity(x)",
                      "s = SequenceConstruct(x)  y = ConcatFromSequence(s) axis=0"));

TEST(FedBackStates, MayTradePlaces) {
  const Session session = session_of(R"(
      input a float32[1]  input b float32[1]  input list sequence<float32>
      sum = Add(a, b)  return b, sum, list)");
  const Tensor a = floats({1}, {1});
  const Tensor b = floats({1}, {1});
  Binding binding(session);
  binding.bind_input("a", a);
  binding.bind_input("b", b);
  binding.bind_input("list", Value::sequence({b}));
  binding.bind_output("b", a);
  binding.bind_output("sum", b);
  for (int step = 0; step < 5; ++step) {
    session.run(binding);
  }
  EXPECT_THAT(values_of(b), ElementsAre(13));
  EXPECT_THAT(values_of(binding.output("list").elements()[0]), ElementsAre(8));
}

}  // namespace
}  // namespace tiercel::testing
