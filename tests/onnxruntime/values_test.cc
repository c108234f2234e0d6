// Tensors, strings, sequences, maps and optionals.
#include "tests/onnxruntime/client.h"

namespace client {
namespace {

using Values = Client;
using testing::ElementsAre;

TEST_F(Values, MayHaveALargerBufferThanTheyNeedButNoSmaller) {
  EXPECT_EQ(view(six, {2, 2}).GetTensorData<float>(), six.data());
  EXPECT_THAT(failure([&] { view(six, {4, 2}); }), has_code(2));
  EXPECT_THAT(failure([&] { view(six, {-1, 2}); }), has_code(2));
  EXPECT_EQ(view(six, {3, 2}).At<float>({2, 0}), 5);
  EXPECT_THAT(failure([&] { view(six, {3, 2}).At<float>({3, 0}); }), has_code(2));
  Floats none;
  EXPECT_TRUE(elements(view(none, {0, 2})).empty());
}

TEST_F(Values, GiveMemoryBackToItsAllocator) {
  CountingAllocator counting;
  const Shape shape = {3};
  {
    const auto made = Ort::Value::CreateTensor<float>(&counting, shape.data(), 1);
    const auto adopted =
        Ort::Value::CreateTensor(&counting, counting.Alloc(&counting, 12), 12, shape.data(), 1,
                                 Ort::TypeToTensorType<float>::type);
    EXPECT_EQ(counting.blocks, 2);
  }
  EXPECT_EQ(counting.blocks, 0);
}

TEST_F(Values, OfPackedTypesHaveOnnxRuntimesNumbers) {
  for (const auto& [type, bytes] : {std::pair(ONNX_TENSOR_ELEMENT_DATA_TYPE_INT4, 4),
                                    std::pair(ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16, 16)}) {
    const Ort::Value value = Ort::Value::CreateTensor(allocator, Shape{8}.data(), 1, type);
    EXPECT_EQ(value.GetTensorTypeAndShapeInfo().GetElementType(), type);
    EXPECT_EQ(value.GetTensorSizeInBytes(), bytes);
  }
}

TEST_F(Values, HoldStrings) {
  Ort::Session session = open("strings.onnx");
  Ort::Value input = strings({"one", "", "three"});
  input.FillStringTensorElement("a text that is too long to be stored inline", 1);
  std::memcpy(input.GetResizedStringTensorElementBuffer(2, 3), "t\0o", 3);
  Ort::Value result = std::move(run(session, {"x"}, list(std::move(input)), {"y"})[0]);
  EXPECT_EQ(result.GetStringTensorElement(2), std::string("t\0o", 3));
  EXPECT_EQ(std::string(result.GetResizedStringTensorElementBuffer(0, 3), 3), "one");
  std::string joined(result.GetStringTensorDataLength(), ' ');
  std::vector<size_t> offsets(3);
  result.GetStringTensorContent(joined.data(), joined.size(), offsets.data(), offsets.size());
  EXPECT_THAT(offsets, ElementsAre(0, 3, 46));
  EXPECT_THAT(joined, testing::StartsWith("onea text"));
  EXPECT_THAT(failure([&] { result.GetStringTensorElementLength(3); }), has_code(2));
  EXPECT_THAT(failure([&] { result.GetStringTensorElement(2, 0, joined.data()); }), has_code(1));
}

TEST_F(Values, InASequenceAreSharedWhenPutInAndCopiedWhenTakenOut) {
  const Ort::Value sequence = Ort::Value::CreateSequence(list(view(six, {2}), view(six, {3, 2})));
  six[0] = 9;
  const Ort::Value first = sequence.GetValue(0, allocator);
  EXPECT_THAT(elements(first), ElementsAre(9, 2));
  EXPECT_NE(first.GetTensorData<float>(), six.data());
  EXPECT_EQ(sequence.GetCount(), 2);
  EXPECT_THAT(failure([&] { sequence.GetValue(2, allocator); }), has_code(1));
  EXPECT_THAT(failure([&] { first.GetCount(); }), has_code(1));
  EXPECT_THAT(failure([] { Ort::Value::CreateSequence({}); }), has_code(1));
  EXPECT_THAT(failure([&] { Ort::Value::CreateSequence(list(view(six, {2}), strings({"a"}))); }),
              has_code(1));
}

TEST_F(Values, InAMapAreSortedByKey) {
  const Ort::Value keys = strings({"b", "a"});
  Ort::Value map = Ort::Value::CreateMap(keys, view(six, {2}));
  six[0] = 9;
  EXPECT_EQ(map.GetCount(), 2);
  EXPECT_EQ(map.GetValue(0, allocator).GetStringTensorElement(0), "a");
  EXPECT_THAT(elements(map.GetValue(1, allocator)), ElementsAre(2, 1));
  EXPECT_EQ(map.GetTypeInfo().GetMapTypeInfo().GetMapKeyType(),
            ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
  Ort::Session session = open("vectorize.onnx");
  EXPECT_THAT(elements(run(session, {"x"}, list(std::move(map)), {"y"})[0]), ElementsAre(2, 0, 1));
}

TEST_F(Values, NestAsASequenceOfMaps) {
  Ort::Session session = open("zip.onnx");
  const Ort::TypeInfo declared = session.GetOutputTypeInfo(0);
  const Ort::TypeInfo element = declared.GetSequenceTypeInfo().GetSequenceElementType();
  EXPECT_EQ(element.GetMapTypeInfo().GetMapKeyType(), ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64);
  EXPECT_EQ(element.GetMapTypeInfo().GetMapValueType().GetTensorTypeAndShapeInfo().GetElementType(),
            ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
  EXPECT_EQ(static_cast<const OrtMapTypeInfo*>(declared.GetMapTypeInfo()), nullptr);

  const auto results = run(session, {"x"}, list(view(six, {3, 2})), {"y"});
  ASSERT_EQ(results[0].GetCount(), 3);
  EXPECT_EQ(results[0].GetTypeInfo().GetSequenceTypeInfo().GetSequenceElementType().GetONNXType(),
            ONNX_TYPE_MAP);
  const Ort::Value rebuilt = Ort::Value::CreateSequence(list(results[0].GetValue(2, allocator)));
  const Ort::Value last = rebuilt.GetValue(0, allocator);
  EXPECT_THAT(elements<int64_t>(last.GetValue(0, allocator)), ElementsAre(10, 20));
  EXPECT_THAT(elements(last.GetValue(1, allocator)), ElementsAre(6, 5));
}

TEST_F(Values, InAnOptionalAreThemselvesOrAbsent) {
  Ort::Session session = open("optional.onnx");
  const Ort::TypeInfo declared = session.GetInputTypeInfo(0);
  ASSERT_EQ(declared.GetONNXType(), ONNX_TYPE_OPTIONAL);
  EXPECT_EQ(declared.GetOptionalTypeInfo().GetOptionalElementType().GetONNXType(),
            ONNX_TYPE_SEQUENCE);

  const auto inputs = list(Ort::Value::CreateSequence(list(view(six, {2}))));
  const auto present = run(session, {"x"}, inputs, {"has", "same", "none"});
  EXPECT_TRUE(*present[0].GetTensorData<bool>());
  EXPECT_THAT(elements(present[1].GetValue(0, allocator)), ElementsAre(1, 2));
  EXPECT_FALSE(present[2].HasValue());
  EXPECT_FALSE(*run(session, {}, {}, {"has"})[0].GetTensorData<bool>());
}

TEST_F(Values, SayWhereTheyLie) {
  const Ort::MemoryInfo gpu("Cuda", OrtDeviceAllocator, 1, OrtMemTypeDefault);
  EXPECT_EQ(gpu.GetDeviceType(), OrtMemoryInfoDeviceType_GPU);
  EXPECT_EQ(gpu.GetDeviceId(), 1);
  EXPECT_FALSE(gpu == cpu());
  EXPECT_TRUE(view(six, {6}).GetTensorMemoryInfo() == cpu());
  EXPECT_EQ(allocator.GetInfo().GetAllocatorName(), "Cpu");
  EXPECT_EQ(allocator.GetInfo().GetAllocatorType(), OrtDeviceAllocator);
  EXPECT_THAT(failure([] { Ort::MemoryInfo("Abacus", OrtDeviceAllocator, 0, OrtMemTypeDefault); }),
              has_code(2));
}

// Shows that the leak checker is at work.
TEST_F(Values, DISABLED_AreMissedWhenLeaked) {
  for (int i = 0; i < 100; ++i) {
    EXPECT_NE(tensor(six, {6}).release(), nullptr);
  }
}

}  // namespace
}  // namespace client
