// What only C++ can do with a compiled folder. The rest is in test_compiled_folders.py.
#include <gmock/gmock.h>

#include <fstream>

#include "base/file.h"
#include "folder/byte_stream.h"
#include "folder/digest.h"
#include "microkernels/integer.h"
#include "ops/quantized/integer_weights.h"
#include "support/model_text.h"
#include "support/tensors.h"

namespace tiercel::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

CustomOperator adding(float amount) {
  return {"", "Relu",
          [](const NodeAttributes&, std::span<const TensorType> in) { return std::vector{in[0]}; },
          [amount](const NodeAttributes& given, std::span<const Tensor> in, std::span<Tensor> out) {
            out[0].mutable_span<float>()[0] =
                in[0].span<float>()[0] + amount * std::get<float>(given.at("times"));
          }};
}

class CompiledFolder : public ::testing::Test {
 protected:
  Session open(std::vector<CustomOperator> custom_operators = {}) {
    const auto keep = [this](const LogMessage& message) { warnings_.emplace_back(message.text); };
    return Session(folder_, {.log_sink = keep, .custom_operators = std::move(custom_operators)});
  }

  std::vector<double> run(const Session& session) {
    return values_of(session.run({{"x", floats({1}, {-1})}})[0]);
  }

  const ScratchFolder scratch_;
  const fs::path folder_ = scratch_.path() / "compiled";
  std::vector<std::string> warnings_;
};

TEST_F(CompiledFolder, CallsTheCustomOperatorsOfTheSessionThatOpensIt) {
  const Model model(onnx_from_text("input x float32[1]  y = Relu(x) times=2.0  return y"));
  compile(model, folder_, {.custom_operators = {adding(1)}});
  EXPECT_THAT(run(open({adding(10)})), ElementsAre(19));
  EXPECT_THAT(warnings_, IsEmpty());
  EXPECT_THAT(run(open()), ElementsAre(0));
  compile(model, folder_);
  EXPECT_THAT(run(open({adding(10)})), ElementsAre(19));
  const auto about_operators = HasSubstr("other custom operators");
  EXPECT_THAT(warnings_, ElementsAre(about_operators, about_operators));
}

TEST_F(CompiledFolder, ChecksOffsetsEvenIfTheDigestFits) {
  compile(
      Model(onnx_from_text("input x float32[1]  const k float32[1] {3}  y = Pow(k, x) return y")),
      folder_);
  const std::vector<double> expected = run(open());
  // The file ends with the offset and the size of the last packed weights.
  const fs::path path = folder_ / "tiercel.cache/program";
  std::string rest(MappedFile(path).bytes().substr(8));
  rest[rest.size() - 10] = 1;
  ByteWriter head;
  head.number(digest(rest));
  write_file(path, {head.bytes(), rest});
  EXPECT_EQ(run(open()), expected);
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("which has only")));
}

TEST_F(CompiledFolder, KeepsItsCacheIfABranchCapturesAShape) {
  compile(Model(onnx_from_text(R"(
      input x float32[1]  sizes = Shape(x)  c = Less(x, x)
      y = If(c) then_branch={ return x } else_branch={ a = Reshape(x, sizes)  b = Neg(a)  return b }
      return y)")),
          folder_);
  EXPECT_THAT(run(open()), ElementsAre(1));
  EXPECT_THAT(warnings_, IsEmpty());
}

TEST_F(CompiledFolder, SurvivesEachForgedNumberOfItsGraph) {
  compile(Model(onnx_from_text(R"(
      input x float32[N]  const trips int64[] {2}  const go bool[] {1}
      y = Loop(trips, go, x) body={
        input i int64[]  input c bool[]  input v float32  a = Mul(v, x)  b = Sub(a, v)  return c, b
      }
      return y)")),
          folder_);
  const fs::path path = folder_ / "tiercel.cache/program";
  const std::string genuine(MappedFile(path).bytes().substr(8));
  for (size_t at = 0; at + 8 <= genuine.size(); ++at) {
    // Only the low byte of a small number is worth changing.
    if (genuine[at] == 0 || genuine.find_first_not_of('\0', at + 1) < at + 8) {
      continue;
    }
    for (const int change : {-1, 1}) {
      std::string rest = genuine;
      rest[at] = static_cast<char>(rest[at] + change);
      ByteWriter head;
      head.number(digest(rest));
      fs::remove(path);
      std::ofstream(path) << head.bytes() << rest;
      try {
        run(open());
      } catch (const Error&) {
        // The run's own checks find some.
      }
    }
  }
  EXPECT_THAT(warnings_, Contains(HasSubstr("a loop's values do not add up")));
  EXPECT_THAT(warnings_, Contains(HasSubstr("a link gives")));
}

// Processors with and without VNNI go by one name, but only the second measures its panels.
TEST_F(CompiledFolder, KnowsIntegerWeightsByHowTheyWerePacked) {
  const Microkernels& kernels = available_microkernels().front();
  const std::optional<IntegerMicrokernels> integers = integer_microkernels(kernels);
  if (!integers) {
    GTEST_SKIP() << "needs integer kernels";
  }
  compile(Model(onnx_from_text(
              "input x uint8[1,2]  const w int8[2,1] {1,2}  y = MatMulInteger(x, w)  return y")),
          folder_, {.instruction_set = std::string(kernels.name)});
  const RunLoops runs{};
  IntegerLoops other = integers->products;
  other.runs = other.runs != nullptr ? nullptr : &runs;
  const std::string program(MappedFile(folder_ / "tiercel.cache/program").bytes());
  EXPECT_THAT(program, HasSubstr(describe_panels(integers->products)));
  EXPECT_THAT(program, ::testing::Not(HasSubstr(describe_panels(other))));
}

TEST_F(CompiledFolder, GivesTheOutputShapesThatFollowFromFixedInputs) {
  const Model model(onnx_from_text("input x float32[N,2]  y = Concat(x, x) axis=0  return y"));
  compile(model, folder_, {.shapes = {{"x", {3, 2}}}});
  EXPECT_TRUE(is_compiled_folder(folder_));
  EXPECT_FALSE(is_compiled_folder(folder_ / "tiercel.cache"));
  EXPECT_EQ(to_string(Session(model).computed_outputs()[0].type), "float32[?, 2]");
  EXPECT_EQ(to_string(open().computed_outputs()[0].type), "float32[6, 2]");
}

}  // namespace
}  // namespace tiercel::testing
