// Making, describing and running sessions.
#include <filesystem>
#include <fstream>
#include <future>
#include <iterator>
#include <thread>

#include "tests/onnxruntime/client.h"

namespace client {
namespace {

using Sessions = Client;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StrEq;

std::string bytes_of(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

TEST_F(Sessions, RunAModelFromBytesWithALogIdAndNullRunOptions) {
  Ort::SessionOptions options;
  options.SetLogId("mine").SetIntraOpNumThreads(2).SetInterOpNumThreads(2).DisableMemPattern();
  options.SetGraphOptimizationLevel(ORT_ENABLE_ALL).AddConfigEntry("no.such.key", "1");
  std::string bytes = bytes_of("mul.onnx");
  Ort::Session session(env, bytes.data(), bytes.size(), options);
  bytes.assign(bytes.size(), 0);
  const auto results = run(session, {"X"}, list(view(six, {3, 2})), {"Y"});
  session = Ort::Session(nullptr);
  EXPECT_EQ(elements(results[0]), squares);
}

TEST_F(Sessions, TakeInputsThatAreMadeFromTheirMetadata) {
  Ort::Session session = open("pair.onnx");
  std::vector<Ort::Value> inputs;
  for (size_t i = 0; i < session.GetInputCount(); ++i) {
    const Ort::TypeInfo type = session.GetInputTypeInfo(i);
    Shape shape = type.GetTensorTypeAndShapeInfo().GetShape();
    std::replace(shape.begin(), shape.end(), -1, 4);
    Ort::Value& input = inputs.emplace_back(Ort::Value::CreateTensor(
        allocator, shape.data(), shape.size(), type.GetTensorTypeAndShapeInfo().GetElementType()));
    std::memset(input.GetTensorMutableRawData(), 0, input.GetTensorSizeInBytes());
  }
  inputs[1].At<int64_t>({0}) = 21;
  EXPECT_THAT(session.GetInputNames(), ElementsAre("x", "k"));
  EXPECT_THAT(session.GetOutputNames(), ElementsAre("y", "m"));
  const auto results = run(session, {"x", "k"}, inputs, {"m", "y"});
  EXPECT_THAT(elements<int64_t>(results[0]), ElementsAre(42));
  EXPECT_THAT(results[1].GetTensorTypeAndShapeInfo().GetShape(), ElementsAre(4, 2));
  EXPECT_TRUE(results[1].GetTensorMemoryInfo() == cpu());
}

TEST_F(Sessions, DescribeFreeSizesAndFillInThoseThatFollow) {
  const Ort::Session session = open("pair.onnx");
  const Ort::TypeInfo input = session.GetInputTypeInfo(0);
  EXPECT_THAT(input.GetTensorTypeAndShapeInfo().GetShape(), ElementsAre(-1, 2));
  EXPECT_THAT(input.GetTensorTypeAndShapeInfo().GetSymbolicDimensions(),
              ElementsAre(StrEq("N"), StrEq("")));
  EXPECT_THAT(session.GetOutputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape(),
              ElementsAre(-1, 2));
  EXPECT_THAT(failure([&] { input.GetTensorTypeAndShapeInfo().GetElementCount(); }), has_code(1));
  EXPECT_THAT(failure([&] { session.GetInputTypeInfo(2); }), has_code(1));

  Ort::SessionOptions options;
  Ort::ThrowOnError(api().AddFreeDimensionOverrideByName(options, "N", 5));
  EXPECT_THAT(open("pair.onnx", options).GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape(),
              ElementsAre(5, 2));
}

TEST_F(Sessions, LetAnInitializerBeOverridden) {
  Ort::Session session = open("default.onnx");
  ASSERT_EQ(session.GetOverridableInitializerCount(), 1);
  EXPECT_STREQ(session.GetOverridableInitializerNameAllocated(0, allocator).get(), "b");
  const auto one = [] { return tensor<float>({1}, {1}); };
  EXPECT_THAT(elements(run(session, {"a"}, list(one()), {"c"})[0]), ElementsAre(11));
  EXPECT_THAT(elements(run(session, {"a", "b"}, list(one(), one()), {"c"})[0]), ElementsAre(2));
}

TEST_F(Sessions, GiveMetadataThatOutlivesThemInTheCallersMemory) {
  CountingAllocator counting;
  const Ort::ModelMetadata metadata = open("mul.onnx").GetModelMetadata();
  {
    const auto keys = metadata.GetCustomMetadataMapKeysAllocated(&counting);
    ASSERT_EQ(keys.size(), 1);
    EXPECT_STREQ(keys[0].get(), "labels");
    EXPECT_EQ(counting.blocks, 1);
  }
  EXPECT_STREQ(metadata.LookupCustomMetadataMapAllocated("labels", &counting).get(), "a\nb");
  EXPECT_EQ(metadata.LookupCustomMetadataMapAllocated("other", &counting), nullptr);
  EXPECT_STREQ(metadata.GetProducerNameAllocated(&counting).get(), "maker");
  EXPECT_STREQ(metadata.GetGraphNameAllocated(&counting).get(), "g");
  EXPECT_EQ(metadata.GetVersion(), 7);
  EXPECT_EQ(counting.blocks, 0);
}

TEST_F(Sessions, WriteIntoTheOutputsThatARunIsGiven) {
  Ort::Session session = open("mul.onnx");
  Floats result(6);
  const Ort::Value x = view(six, {3, 2});
  Ort::Value y = view(result, {3, 2});
  session.Run(Ort::RunOptions(), Names{"X"}.data(), &x, 1, Names{"Y"}.data(), &y, 1);
  EXPECT_EQ(result, squares);
}

TEST_F(Sessions, RefuseModelsWithTheRightCodes) {
  EXPECT_THAT(failure([&] { open("absent.onnx"); }), has_code(3, "absent.onnx"));
  EXPECT_THAT(failure([&] { open("garbage.onnx"); }), has_code(7));
  EXPECT_THAT(failure([&] { open("mistyped.onnx"); }), has_code(10));
  EXPECT_THAT(failure([&] { Ort::Session(env, "\xff\xff", 2, Ort::SessionOptions()); }),
              has_code(7));
  EXPECT_THAT(failure([&] { Ort::Session(env, "", 0, Ort::SessionOptions()); }), has_code(2));
  Ort::SessionOptions cancelled;
  cancelled.SetLoadCancellationFlag(true);
  EXPECT_THAT(failure([&] { open("mul.onnx", cancelled); }), has_code(12));
}

TEST_F(Sessions, RefuseRunsWithTheRightCodesAndWords) {
  Ort::Session session = open("mul.onnx");
  const auto attempt = [&](const char* input, Ort::Value value, const Names& outputs) {
    return failure([&] { run(session, {input}, list(std::move(value)), outputs); });
  };
  EXPECT_THAT(attempt("Q", view(six, {3, 2}), {"Y"}), has_code(2, "Invalid input name: Q"));
  EXPECT_THAT(attempt("X", view(six, {3, 2}), {"Q"}), has_code(2, "Invalid output name: Q"));
  EXPECT_THAT(attempt("X", view(six, {3, 2}), {}), has_code(2, "At least one output"));
  EXPECT_THAT(attempt("X", view(six, {6}), {"Y"}), has_code(2, "Invalid rank for input: X"));
  EXPECT_THAT(attempt("X", view(six, {2, 3}), {"Y"}),
              has_code(2, "Got invalid dimensions for input: X"));
  EXPECT_THAT(attempt("X", tensor<int32_t>({}, {3, 2}), {"Y"}),
              has_code(2, "Unexpected input data type"));
  EXPECT_THAT(attempt("X", Ort::Value(nullptr), {"Y"}), has_code(2));
  EXPECT_THAT(failure([&] { run(session, {}, {}, {"Y"}); }), has_code(6, "Missing Input: X"));
  EXPECT_EQ(attempt("X", view(six, {3, 2}), {"Y"}), "none");
}

TEST_F(Sessions, StopARunFromAnotherThreadAndRunAgain) {
  Ort::Session session = open("loop.onnx");
  Ort::RunOptions options;
  const auto count_to = [&](int64_t turns) {
    return failure(
        [&] { run(session, {"n"}, list(tensor<int64_t>({turns}, {})), {"y"}, options); });
  };
  std::future<std::string> endless = std::async(std::launch::async, count_to, int64_t{1} << 60);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  options.SetTerminate();
  EXPECT_THAT(endless.get(), has_code(1, "terminate flag"));
  EXPECT_THAT(count_to(1), has_code(1, "terminate flag"));
  options.UnsetTerminate();
  EXPECT_EQ(count_to(1), "none");
}

TEST_F(Sessions, CallBackWhenAnAsynchronousRunEnds) {
  Ort::SessionOptions two_threads;
  two_threads.SetIntraOpNumThreads(2);
  Ort::Session session = open("mul.onnx", two_threads);
  using Ending = std::pair<size_t, int>;
  const auto callback = [](void* promise, OrtValue** /*outputs*/, size_t count, OrtStatus* raw) {
    const Ort::Status status(raw);
    static_cast<std::promise<Ending>*>(promise)->set_value(
        {count, status.IsOK() ? ORT_OK : status.GetErrorCode()});
  };
  const Ort::RunOptions options;
  const Ort::Value x = view(six, {3, 2});
  const Names names = {"X", "Y", "Q"};
  std::array<std::promise<Ending>, 2> endings;
  std::vector<Ort::Value> y = list(Ort::Value(nullptr), Ort::Value(nullptr));
  for (size_t i = 0; i < 2; ++i) {
    session.RunAsync(options, names.data(), &x, 1, &names[1 + i], &y[i], 1, callback, &endings[i]);
  }
  EXPECT_EQ(endings[0].get_future().get(), Ending(1, ORT_OK));
  EXPECT_EQ(endings[1].get_future().get(), Ending(0, ORT_INVALID_ARGUMENT));
  EXPECT_EQ(elements(y[0]), squares);
  session = Ort::Session(nullptr);
}

TEST_F(Sessions, WriteAProfile) {
  Ort::SessionOptions options;
  options.EnableProfiling("trace");
  Ort::Session session = open("mul.onnx", options);
  run(session, {"X"}, list(view(six, {3, 2})), {"Y"});
  EXPECT_GT(session.GetProfilingStartTimeNs(), 0);
  const std::string name = session.EndProfilingAllocated(allocator).get();
  EXPECT_THAT(name, testing::MatchesRegex("trace_.*\\.json"));
  EXPECT_THAT(bytes_of(name), HasSubstr("Mul"));
  EXPECT_STREQ(open("mul.onnx").EndProfilingAllocated(allocator).get(), "");
}

TEST_F(Sessions, SaveAnOptimizedModelThatLoads) {
  std::filesystem::remove("saved.onnx");
  Ort::SessionOptions options;
  options.SetOptimizedModelFilePath("saved.onnx");
  open("mul.onnx", options);
  options.SetOptimizedModelFilePath("absent/saved.onnx");
  EXPECT_NE(failure([&] { open("mul.onnx", options); }), "none");
  Ort::Session session = open("saved.onnx");
  EXPECT_EQ(elements(run(session, {"X"}, list(view(six, {3, 2})), {"Y"})[0]), squares);
}

TEST_F(Sessions, KeepTheirOptions) {
  Ort::SessionOptions options;
  options.AddConfigEntry("key", "value");
  EXPECT_EQ(options.Clone().GetConfigEntry("key"), "value");
  EXPECT_FALSE(options.HasConfigEntry("other"));
  EXPECT_THAT(failure([&] { options.GetConfigEntry("other"); }), has_code(2));
  EXPECT_THAT(failure([&] { options.AppendExecutionProvider("Abacus"); }), has_code(2));
  EXPECT_EQ(Ort::GetAvailableProviders().back(), "CPUExecutionProvider");
  Ort::RunOptions run_options;
  EXPECT_STREQ(run_options.SetRunTag("tag").GetRunTag(), "tag");
  EXPECT_STREQ(run_options.AddConfigEntry("key", "value").GetConfigEntry("key"), "value");
}

TEST(Environments, AreOneAtATimeAndLogToTheCaller) {
  std::vector<std::string> log_ids;
  const auto log = [](void* ids, OrtLoggingLevel /*severity*/, const char* /*category*/,
                      const char* log_id, const char* /*location*/, const char* /*message*/) {
    static_cast<std::vector<std::string>*>(ids)->emplace_back(log_id);
  };
  Ort::Env env(ORT_LOGGING_LEVEL_VERBOSE, "first", log, &log_ids);
  env.DisableTelemetryEvents();
  EXPECT_EQ(static_cast<OrtEnv*>(Ort::Env()), static_cast<OrtEnv*>(env));
  Ort::SessionOptions options;
  options.SetLogId("mine").SetLogSeverityLevel(0);
  const Ort::Session session(env, "mul.onnx", options);
  EXPECT_THAT(log_ids, testing::Contains("mine"));
}

}  // namespace
}  // namespace client
