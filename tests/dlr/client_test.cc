// Uses a classifier through DLR's C API and C++ class. It runs in a folder that has the classifier
// as "model", and the floats "input.bin" and "scores.bin". TOLERANCE is 0 for the same bits.
#include <gmock/gmock.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <numeric>

#include "dlr.h"
#include "dlr_tvm.h"

namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StrEq;
using ::testing::ThrowsMessage;

constexpr DLDevice kCpu{kDLCPU, 0};
constexpr int64_t kInputSize = int64_t{224} * 224 * 3;
constexpr int64_t kClasses = 1000;
constexpr std::array<int64_t, 4> kInputShape{1, 224, 224, 3};

std::vector<float> read_floats(const char* path) {
  std::vector<float> values(fs::file_size(path) / sizeof(float));
  std::ifstream(path).read(reinterpret_cast<char*>(values.data()), fs::file_size(path));
  return values;
}

void expect_scores(const void* data) {
  const std::vector<float> expected = read_floats("scores.bin");
  const float largest = *std::max_element(expected.begin(), expected.end());
  const auto* scores = static_cast<const float*>(data);
  const auto tolerance = static_cast<float>(largest * std::stod(std::getenv("TOLERANCE")));
  EXPECT_THAT(std::vector(scores, scores + kClasses),
              ::testing::Pointwise(::testing::FloatNear(tolerance), expected));
}

int32_t expected_class() {
  const std::vector<float> scores = read_floats("scores.bin");
  return static_cast<int32_t>(std::max_element(scores.begin(), scores.end()) - scores.begin());
}

DLTensor tensor_of(void* data, std::vector<int64_t>& shape) {
  return {data, kCpu, static_cast<int>(shape.size()), {kDLFloat, 32, 1}, shape.data(), nullptr, 0};
}

class CApi : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(CreateDLRModel(&model_, "model", 1, 0), 0) << DLRGetLastError();
  }

  void TearDown() override {
    EXPECT_EQ(DeleteDLRModel(&model_), 0);
    EXPECT_EQ(model_, nullptr);
  }

  template <class Answer, class Function, class... Arguments>
  Answer ask(Function function, Arguments... arguments) {
    Answer answer{};
    EXPECT_EQ(function(&model_, arguments..., &answer), 0) << DLRGetLastError();
    return answer;
  }

  void run_and_check() {
    ASSERT_EQ(RunDLRModel(&model_), 0) << DLRGetLastError();
    expect_scores(ask<const void*>(GetDLROutputPtr, 1));
  }

  DLRModelHandle model_ = nullptr;
  std::vector<float> input_ = read_floats("input.bin");
};

TEST_F(CApi, DescribesTheModelBeforeAnyRun) {
  EXPECT_EQ(ask<int>(GetDLRNumInputs), 1);
  EXPECT_EQ(ask<int>(GetDLRNumOutputs), 2);
  EXPECT_STREQ(ask<const char*>(GetDLRInputName, 0), "input_tensor");
  EXPECT_STREQ(ask<const char*>(GetDLRInputType, 0), "float32");
  EXPECT_STREQ(ask<const char*>(GetDLROutputName, 0), "ArgMax:0");
  EXPECT_STREQ(ask<const char*>(GetDLROutputName, 1), "softmax_tensor:0");
  EXPECT_STREQ(ask<const char*>(GetDLROutputType, 0), "int32");
  EXPECT_STREQ(ask<const char*>(GetDLROutputType, 1), "float32");
  EXPECT_EQ(ask<int>(GetDLROutputIndex, "softmax_tensor:0"), 1);
  EXPECT_TRUE(ask<bool>(GetDLRHasMetadata));
  EXPECT_STREQ(ask<const char*>(GetDLRBackend), "tvm");
  EXPECT_EQ(GetDLRDeviceType("model"), 1);
  int64_t size = 0;
  EXPECT_EQ(ask<int>(GetDLRInputSizeDim, 0, &size), 4);
  EXPECT_EQ(size, kInputSize);
  EXPECT_EQ(ask<int>(GetDLROutputSizeDim, 0, &size), 1);
  EXPECT_EQ(size, 1);
  EXPECT_EQ(ask<int>(GetDLROutputSizeDim, 1, &size), 2);
  EXPECT_EQ(size, kClasses);
  std::array<int64_t, 4> shape{};
  EXPECT_EQ(GetDLROutputShape(&model_, 1, shape.data()), 0);
  EXPECT_THAT(shape, ElementsAre(1, kClasses, 0, 0));
  EXPECT_EQ(GetDLRInputShape(&model_, 0, shape.data()), 0);
  EXPECT_EQ(shape, kInputShape);
}

TEST_F(CApi, KeepsAnInputAndGivesOutputsInEveryWay) {
  const auto* lent = ask<const void*>(GetDLROutputPtr, 1);
  ASSERT_EQ(SetDLRInput(&model_, "input_tensor", &kInputSize, input_.data(), 1), 0);
  for (const int threads : {1, 3}) {
    ASSERT_EQ(SetDLRNumThreads(&model_, threads), 0);
    run_and_check();
  }
  expect_scores(lent);
  EXPECT_EQ(ask<int32_t>(GetDLROutput, 0), expected_class());
  std::vector<float> floats(kInputSize);
  ASSERT_EQ(GetDLROutputByName(&model_, "softmax_tensor:0", floats.data()), 0);
  expect_scores(floats.data());
  ASSERT_EQ(GetDLRInput(&model_, "input_tensor", floats.data()), 0);
  EXPECT_EQ(floats, input_);
}

TEST_F(CApi, TakesAndGivesDlpackTensors) {
  std::vector<int64_t> shape(kInputShape.begin(), kInputShape.end());
  DLTensor input = tensor_of(input_.data(), shape);
  EXPECT_EQ(SetDLRInputTensor(&model_, "unknown", &input), 0);
  ASSERT_EQ(SetDLRInputTensor(&model_, "input_tensor", &input), 0);
  run_and_check();
  std::vector<float> scores(kClasses);
  std::vector<int64_t> score_shape{1, kClasses};
  DLTensor output = tensor_of(scores.data(), score_shape);
  ASSERT_EQ(GetDLROutputTensor(&model_, 1, &output), 0);
  expect_scores(scores.data());
  EXPECT_EQ(GetDLROutputTensor(&model_, 0, &output), -1);

  auto* managed = static_cast<DLManagedTensor*>(
      const_cast<void*>(ask<const void*>(GetDLROutputManagedTensorPtr, 1)));
  ASSERT_EQ(DeleteDLRModel(&model_), 0);
  EXPECT_EQ(managed->dl_tensor.shape[1], kClasses);
  expect_scores(managed->dl_tensor.data);
  managed->deleter(managed);
}

TEST_F(CApi, ReadsAnAlignedTensorWhereItLies) {
  const size_t bytes = kInputSize * sizeof(float);
  const std::shared_ptr<void> memory(std::aligned_alloc(128, bytes + 128), std::free);
  std::vector<int64_t> shape(kInputShape.begin(), kInputShape.end());
  DLTensor input = tensor_of(memory.get(), shape);
  input.byte_offset = 64;
  EXPECT_EQ(SetDLRInputTensorZeroCopy(&model_, "input_tensor", &input), -1);
  EXPECT_THAT(DLRGetLastError(), HasSubstr("multiple of 128"));
  input.byte_offset = 0;
  std::memset(memory.get(), 0, bytes);
  ASSERT_EQ(SetDLRInputTensorZeroCopy(&model_, "input_tensor", &input), 0);
  std::memcpy(memory.get(), input_.data(), bytes);
  run_and_check();

  const std::vector<float> zeros(kInputSize);
  ASSERT_EQ(SetDLRInput(&model_, "input_tensor", kInputShape.data(), zeros.data(), 4), 0);
  EXPECT_EQ(std::memcmp(memory.get(), static_cast<const void*>(input_.data()), bytes), 0);
  std::swap(shape[1], shape[3]);
  EXPECT_EQ(SetDLRInputTensorZeroCopy(&model_, "input_tensor", &input), -1);
}

TEST_F(CApi, SaysWhatIsWrong) {
  const char* text = nullptr;
  EXPECT_EQ(GetDLRInputName(&model_, 1, &text), -1);
  EXPECT_THAT(DLRGetLastError(), HasSubstr("out of range"));
  EXPECT_EQ(GetDLROutputType(&model_, -1, &text), -1);
  EXPECT_EQ(SetDLRInput(&model_, "blah", kInputShape.data(), input_.data(), 4), -1);
  EXPECT_THAT(DLRGetLastError(), HasSubstr("'blah'; expected 'input_tensor'"));
  EXPECT_EQ(SetDLRInput(&model_, "input_tensor", kInputShape.data(), input_.data(), 3), -1);
  EXPECT_THAT(DLRGetLastError(), HasSubstr("expected [1, 224, 224, 3], found [1, 224, 224]"));
  EXPECT_EQ(GetDLROutput(&model_, 0, nullptr), -1);
  EXPECT_EQ(RunDLRModel(nullptr), -1);
  DLRModelHandle other = nullptr;
  EXPECT_EQ(CreateDLRModel(&other, "nowhere", 1, 0), -1);
  EXPECT_STREQ(DLRGetLastError(), "Unable to determine backend from path: 'nowhere'.");
  EXPECT_EQ(RunDLRModel(&other), -1);
}

TEST(CustomAllocator, ServesTheTensorsOfLaterModels) {
  static int64_t balance = 0;
  SetDLRCustomAllocatorMemalign([](size_t alignment, size_t bytes) {
    ++balance;
    return std::aligned_alloc(alignment, (bytes + alignment - 1) / alignment * alignment);
  });
  SetDLRCustomAllocatorFree([](void* block) {
    --balance;
    std::free(block);
  });
  {
    const dlr::TVMModel model(dlr::FindFiles({"model"}), kCpu);
    EXPECT_GE(balance, 3);
    SetDLRCustomAllocatorMemalign(nullptr);
    SetDLRCustomAllocatorFree(nullptr);
  }
  EXPECT_EQ(balance, 0);
}

TEST(Class, MirrorsTheFunctions) {
  dlr::TVMModel model(dlr::FindFiles({"model"}), kCpu);
  EXPECT_EQ(model.GetNumInputs(), 1);
  EXPECT_EQ(model.GetNumOutputs(), 2);
  EXPECT_EQ(model.GetWeightNames().size(), static_cast<size_t>(model.GetNumWeights()));
  EXPECT_STREQ(model.GetInputName(0), "input_tensor");
  EXPECT_STREQ(model.GetInputType(0), "float32");
  EXPECT_THAT(model.GetInputShape(0), ::testing::ElementsAreArray(kInputShape));
  EXPECT_EQ(model.GetInputSize(0), kInputSize);
  EXPECT_EQ(model.GetInputDim(0), 4);
  EXPECT_STREQ(model.GetOutputName(0), "ArgMax:0");
  EXPECT_STREQ(model.GetOutputType(0), "int32");
  EXPECT_EQ(model.GetOutputIndex("softmax_tensor:0"), 1);
  EXPECT_EQ(model.GetDeviceTypeFromMetadata(), kDLCPU);
  int64_t size = 0;
  int dim = 0;
  std::array<int64_t, 2> shape{};
  model.GetOutputSizeDim(1, &size, &dim);
  model.GetOutputShape(1, shape.data());
  EXPECT_THAT((std::array<int64_t, 4>{size, dim, shape[0], shape[1]}),
              ElementsAre(kClasses, 2, 1, kClasses));

  const std::vector<float> input = read_floats("input.bin");
  std::vector<float> floats(kInputSize);
  model.SetInput("input_tensor", kInputShape.data(), input.data(), 4);
  model.GetInput("input_tensor", floats.data());
  EXPECT_EQ(floats, input);
  model.Run();
  expect_scores(model.GetOutputPtr(1));
  model.GetOutputByName("softmax_tensor:0", floats.data());
  expect_scores(floats.data());
  int32_t best = -1;
  model.GetOutput(0, &best);
  EXPECT_EQ(best, expected_class());
}

/// Each test may change the metadata.
class Metadata : public ::testing::Test {
 protected:
  void SetUp() override { fs::copy_file(kPath, "kept.txt"); }
  void TearDown() override { fs::rename("kept.txt", kPath); }

  static dlr::TVMModel load(DLDevice device = kCpu) { return {dlr::FindFiles({"model"}), device}; }

  static auto fails_with(const char* text) { return ThrowsMessage<dmlc::Error>(StrEq(text)); }

  static void expect_none() {
    const dlr::TVMModel model = load();
    EXPECT_FALSE(model.HasMetadata());
    EXPECT_STREQ(model.GetOutputType(0), "int32");
    EXPECT_THAT([&] { model.GetOutputName(0); }, fails_with("No metadata file was found!"));
    EXPECT_THAT([&] { model.GetOutputIndex("ArgMax:0"); },
                fails_with("No metadata file was found!"));
    EXPECT_EQ(GetDLRDeviceType("model"), -1);
  }

  static constexpr const char* kPath = "model/compiled.meta";
};

TEST_F(Metadata, LacksANameOrAnIndex) {
  const dlr::TVMModel model = load();
  EXPECT_THAT([&] { model.GetOutputName(2); },
              fails_with("Output node with index 2 was not found in metadata file!"));
  EXPECT_THAT([&] { model.GetOutputIndex("blah"); },
              fails_with("Couldn't find index for output node blah!"));
  EXPECT_THAT([&] { model.GetOutputByName("blah", nullptr); },
              fails_with("Couldn't find index for output node blah!"));
}

TEST_F(Metadata, IsAbsentEmptyOrDamaged) {
  fs::remove(kPath);
  expect_none();
  std::ofstream(kPath) << "";
  expect_none();
  std::ofstream(kPath) << R"({"Model": )";
  expect_none();
}

TEST_F(Metadata, IsAnEmptyObject) {
  std::ofstream(kPath) << "{}";
  const dlr::TVMModel model = load();
  EXPECT_TRUE(model.HasMetadata());
  EXPECT_THAT([&] { model.GetOutputName(1); },
              fails_with("Output node with index 1 was not found in metadata file!"));
  EXPECT_THAT([&] { model.GetOutputIndex("ArgMax:0"); },
              fails_with("Output node with index 0 was not found in metadata file!"));
  EXPECT_THAT([&] { model.GetDeviceTypeFromMetadata(); },
              fails_with("TargetDeviceType was not found in metadata!"));
}

TEST_F(Metadata, NamesAnotherDevice) {
  const DLDevice gpu{kDLCUDA, 0};
  EXPECT_THAT([&] { load(gpu); },
              fails_with(R"(Compiled model requires device type "cpu" but user gave "gpu".)"));
  std::ofstream(kPath) << R"({"Requirements": {"TargetDeviceType": "gpu"}})";
  EXPECT_EQ(GetDLRDeviceType("model"), 2);
  EXPECT_THAT([&] { load(); },
              fails_with(R"(Compiled model requires device type "gpu" but user gave "cpu".)"));
}

}  // namespace
