// Bindings of trained models beside recorded results. Skipped where the folder ../shared is absent.
#include <cmath>
#include <fstream>

#include "helpers.h"
#include "tiercel/tensor_file.h"

namespace tiercel {
namespace {

class TrainedModel : public testing::Test {
 protected:
  void SetUp() override {
    if (!std::filesystem::is_directory(shared_)) {
      GTEST_SKIP() << shared_ << " is absent";
    }
  }

  Session load(const std::string& name) const {
    return Session(shared_ / "models" / name / "model.onnx");
  }

  /// `tolerance` is relative, as in Windows ML's tests. The floor is about float16's smallest step.
  void expect_recorded(const Tensor& result, const std::string& name, float tolerance) const {
    std::ifstream file(shared_ / "media" / name);
    std::string line;
    std::getline(file, line);
    for (const float actual : floats_of(result)) {
      ASSERT_TRUE(std::getline(file, line));
      const float expected = std::stof(line.substr(line.find(',') + 1));
      ASSERT_NEAR(actual, expected, std::max(tolerance * std::abs(expected), 1e-7F)) << line;
    }
    EXPECT_FALSE(std::getline(file, line));
  }

  Tensor run_on_picture(const std::string& model, const std::string& picture) const {
    const Session session = load(model);
    Binding binding(session);
    bind_picture_input(binding, session.inputs()[0].name, shared_ / "media" / picture);
    session.run(binding);
    return binding.output(session.outputs()[0].name).tensor();
  }

  const std::filesystem::path shared_ = TIERCEL_SHARED_FOLDER;
};

TEST_F(TrainedModel, HalfPrecisionSqueezeNetSeesTheFishAsWindowsMlDoes) {
  expect_recorded(run_on_picture("squeezenet_fp16", "fish.png"),
                  "Squeezenet_fp16_fish_input_CPU.csv", 0.06F);
}

TEST_F(TrainedModel, MnistSeesTheDigitAsWindowsMlDoes) {
  expect_recorded(run_on_picture("mnist", "mnist_28.png"), "Mnist_8_input_CPU.csv", 0.003F);
}

TEST_F(TrainedModel, FeedingBackGivesFourthPowers) {
  const Session session = load("mul_1");
  Binding binding(session);
  binding.bind_input("X", std::vector<float>{1, 2, 3, 4, 5, 6});
  for (int run = 0; run < 3; ++run) {
    session.run(binding);
    binding.bind_input("X", binding.output("Y"));
  }
  EXPECT_THAT(floats_of(binding.output("Y").tensor()),
              testing::ElementsAre(1, 16, 81, 256, 625, 1296));
}

class CountingAllocator : public Allocator {
 public:
  void* allocate(size_t bytes, size_t alignment) override {
    ++calls;
    return std::aligned_alloc(alignment, (bytes + alignment - 1) / alignment * alignment);
  }
  void free(void* block, size_t /*bytes*/) noexcept override { std::free(block); }

  int calls = 0;
};

enum class InputKind { kTensor, kVector, kPicture };
enum class OutputKind { kBound, kEmpty, kUnbound, kDevice };
enum class MemoryKind { kCallers, kOurAllocators, kCallersAllocators };

/// A binding of SqueezeNet whose buffers all come from one kind of memory.
class Mix {
 public:
  Mix(const Session& session, MemoryKind memory) : binding_(session), memory_(memory) {
    if (memory == MemoryKind::kCallersAllocators) {
      allocator_ = std::make_shared<CountingAllocator>();
    }
  }

  void bind_input(InputKind kind, const Picture& picture) {
    if (kind == InputKind::kPicture) {
      const Tensor pixels = make(DType::kUint8, {224, 224, 3});
      std::ranges::copy(picture.pixels(), pixels.mutable_span<uint8_t>().begin());
      bind_picture_input(binding_, kInput,
                         Picture::borrow({PixelFormat::kRgb, 224, 224}, pixels.data(),
                                         pixels.byte_size(), std::make_shared<Tensor>(pixels)));
      return;
    }
    input_ = make(DType::kFloat32, {1, 3, 224, 224});
    fill_tensor(input_, {picture});
    if (kind == InputKind::kTensor) {
      binding_.bind_input(kInput, input_);
    } else if (memory_ == MemoryKind::kCallers) {
      binding_.bind_input(kInput, floats_of(input_));
    } else {
      binding_.bind_input(kInput, input_.span<float>());
    }
  }

  Tensor run(OutputKind kind) {
    const bool is_given = kind == OutputKind::kBound || kind == OutputKind::kEmpty;
    const Tensor given = kind == OutputKind::kBound ? make(DType::kFloat32, {1, 1000, 1, 1})
                                                    : Tensor::empty(DType::kFloat32, allocator_);
    if (is_given) {
      binding_.bind_output(kOutput, given);
    } else if (kind == OutputKind::kDevice) {
      binding_.bind_output(kOutput, Device(), allocator_);
    }
    binding_.session().run(binding_);
    const Tensor& result = binding_.output(kOutput).tensor();
    EXPECT_EQ(result.is(given), is_given);
    if (allocator_) {
      EXPECT_EQ(allocator_->calls, kind == OutputKind::kUnbound ? 1 : 2);
    }
    return result;
  }

 private:
  static constexpr std::string_view kInput = "data_0";
  static constexpr std::string_view kOutput = "softmaxout_1";

  Tensor make(DType dtype, const Shape& shape) const {
    if (memory_ != MemoryKind::kCallers) {
      return Tensor::allocate(dtype, shape, allocator_);
    }
    const auto memory = std::make_shared<std::vector<float>>(3 * 224 * 224);
    return Tensor::borrow(dtype, memory->data(), memory->size() * sizeof(float), shape, memory);
  }

  Binding binding_;
  MemoryKind memory_;
  std::shared_ptr<CountingAllocator> allocator_;
  Tensor input_;
};

TEST_F(TrainedModel, SqueezeNetIsRightForEveryMixOfInputOutputAndMemory) {
  const Session session = load("squeezenet_fp32");
  const Picture kitten = load_picture(shared_ / "media/kitten_224.png");
  const std::vector<float> expected =
      floats_of(load_tensor(shared_ / "models/squeezenet_fp32/test_data_set_0/output_0.pb"));
  for (const auto input : {InputKind::kTensor, InputKind::kVector, InputKind::kPicture}) {
    for (const auto output :
         {OutputKind::kBound, OutputKind::kEmpty, OutputKind::kUnbound, OutputKind::kDevice}) {
      for (const auto memory :
           {MemoryKind::kCallers, MemoryKind::kOurAllocators, MemoryKind::kCallersAllocators}) {
        SCOPED_TRACE(testing::PrintToString(std::tuple(input, output, memory)));
        Mix mix(session, memory);
        mix.bind_input(input, kitten);
        EXPECT_THAT(floats_of(mix.run(output)),
                    testing::Pointwise(testing::FloatNear(1e-5F), expected));
      }
    }
  }
}

}  // namespace
}  // namespace tiercel
