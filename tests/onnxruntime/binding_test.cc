// IoBinding.
#include "tests/onnxruntime/client.h"

namespace client {
namespace {

using testing::ElementsAre;

class Bindings : public Client {
 protected:
  void run() { session.Run(Ort::RunOptions(nullptr), binding); }
  std::string attempt() {
    return failure([&] { run(); });
  }

  void switch_to_pair() {
    binding = Ort::IoBinding(nullptr);
    session = open("pair.onnx");
    binding = Ort::IoBinding(session);
    binding.BindInput("x", view(six, {3, 2}));
    binding.BindInput("k", tensor<int64_t>({4}, {1}));
  }

  Ort::Session session = open("mul.onnx");
  Ort::IoBinding binding{session};
  Floats result = Floats(6);
};

TEST_F(Bindings, UseTheCallersMemoryAfterItsHandlesAreReleased) {
  binding.BindInput("X", view(six, {3, 2}));
  binding.BindOutput("Y", view(result, {3, 2}));
  binding.SynchronizeInputs();
  run();
  binding.SynchronizeOutputs();
  EXPECT_EQ(result, squares);
  six[5] = 10;
  run();
  EXPECT_EQ(result[5], 60);
  EXPECT_EQ(binding.GetOutputValues()[0].GetTensorData<float>(), result.data());
}

TEST_F(Bindings, UseAnAllocatorsMemory) {
  Ort::Allocator own(session, cpu());
  Ort::MemoryAllocation block = own.GetAllocation(sizeof(float) * 6);
  auto* first = static_cast<float*>(block.get());
  binding.BindInput("X", tensor(six, {3, 2}));
  binding.BindOutput("Y", Ort::Value::CreateTensor(own.GetInfo(), first, 6, Shape{3, 2}.data(), 2));
  run();
  EXPECT_EQ(Floats(first, first + 6), squares);
}

TEST_F(Bindings, OverwriteWhatADeviceGaveUntilItIsBoundAgain) {
  binding.BindInput("X", view(six, {3, 2}));
  binding.BindOutput("Y", cpu());
  EXPECT_FALSE(binding.GetOutputValues()[0].HasValue());
  run();
  const std::vector<Ort::Value> first = binding.GetOutputValues();
  EXPECT_EQ(elements(first[0]), squares);
  six[0] = 7;
  run();
  EXPECT_EQ(elements(first[0])[0], 7);
  six[0] = 8;
  binding.BindOutput("Y", cpu());
  run();
  EXPECT_EQ(elements(first[0])[0], 7);
  EXPECT_EQ(elements(binding.GetOutputValues()[0])[0], 8);
}

TEST_F(Bindings, FeedAResultBackAsTheInput) {
  binding.BindInput("X", view(six, {3, 2}));
  binding.BindOutput("Y", cpu());
  for (int turn = 0; turn < 3; ++turn) {
    run();
    binding.BindInput("X", binding.GetOutputValues()[0]);
  }
  EXPECT_THAT(elements(binding.GetOutputValues()[0]), ElementsAre(1, 16, 81, 256, 625, 1296));
  EXPECT_THAT(six, ElementsAre(1, 2, 3, 4, 5, 6));
}

TEST_F(Bindings, GiveAnOptionalAgainAndAgain) {
  Ort::Session maybe = open("maybe.onnx");
  Ort::IoBinding own(maybe);
  own.BindOutput("y", cpu());
  for (const float first : {1.0F, 2.0F, 3.0F}) {
    own.BindInput("x", tensor<float>({first, 0}, {2}));
    maybe.Run(Ort::RunOptions(), own);
    EXPECT_THAT(elements(own.GetOutputValues()[0]), ElementsAre(first, 0));
  }
}

TEST_F(Bindings, ListOutputsInTheOrderOfFirstBinding) {
  switch_to_pair();
  EXPECT_TRUE(binding.GetOutputNames().empty());
  EXPECT_TRUE(binding.GetOutputValues().empty());
  binding.BindOutput("m", cpu());
  binding.BindOutput("y", cpu());
  binding.BindOutput("m", tensor<int64_t>({0}, {1}));
  run();
  CountingAllocator counting;
  EXPECT_THAT(binding.GetOutputNames(&counting), ElementsAre("m", "y"));
  EXPECT_THAT(elements<int64_t>(binding.GetOutputValues(&counting)[0]), ElementsAre(8));
  EXPECT_EQ(counting.blocks, 0);
  binding.ClearBoundOutputs();
  EXPECT_TRUE(binding.GetOutputNames().empty());
}

TEST_F(Bindings, FailAtTheRunWithTheRightCodesAndWords) {
  binding.BindInput("X", view(six, {3, 2}));
  EXPECT_THAT(attempt(), has_code(2, "At least one output should be requested."));
  binding.BindOutput("Q", cpu());
  EXPECT_THAT(attempt(), has_code(2, "Invalid output name: Q"));
  binding.ClearBoundOutputs();
  binding.BindOutput("Y", tensor<int32_t>({}, {3, 2}));
  EXPECT_THAT(attempt(), has_code(2, "Unexpected output data type"));
  binding.BindOutput("Y", view(result, {2, 2}));
  EXPECT_THAT(attempt(), has_code(2, "Got invalid dimensions for output: Y"));
  binding.BindOutput("Y", cpu());
  binding.BindInput("X", tensor<int32_t>({}, {3, 2}));
  EXPECT_THAT(attempt(), has_code(2, "Unexpected input data type."));
  binding.BindInput("X", view(six, {6}));
  EXPECT_THAT(attempt(), has_code(2, "Invalid rank for input: X"));
  binding.ClearBoundInputs();
  EXPECT_THAT(attempt(), has_code(6, "Missing Input: X"));
  EXPECT_THAT(failure([&] { binding.BindInput("Q", view(six, {3, 2})); }), has_code(1));
}

TEST_F(Bindings, NeedAnOutputOfExactlyTheResultsShape) {
  switch_to_pair();
  for (const int64_t rows : {2, 4}) {
    binding.BindOutput("y", tensor<float>({}, {rows, 2}));
    EXPECT_THAT(attempt(), has_code(6, "OrtValue shape verification failed"));
  }
  binding.BindOutput("y", cpu());
  run();
  binding.BindInput("x", view(six, {2, 2}));
  EXPECT_THAT(attempt(), has_code(6, "OrtValue shape verification failed"));
  binding.BindOutput("y", cpu());
  run();
  EXPECT_THAT(elements(binding.GetOutputValues()[0]), ElementsAre(-1, -2, -3, -4));
}

}  // namespace
}  // namespace client
