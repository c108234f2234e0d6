// Bad files, bad models and bad inputs each give a message with what was expected and found.
#include <gmock/gmock.h>

#include <random>

#include "support/model_text.h"
#include "support/networks.h"
#include "support/tensors.h"

namespace tiercel::testing {
namespace {

using Code = ErrorCode;

std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

::testing::AssertionResult is_refused(const std::string& text, Code code,
                                      const std::vector<std::string>& parts) {
  return fails_with(code, parts, [&] { const Session session(onnx_from_text(text)); });
}

TEST(BadFile, IsNamedWithWhatItLooksLike) {
  const ScratchFolder folder;
  const auto opening = [&](std::string_view contents) {
    return [path = folder.write("bad.onnx", contents)] { const Model model(path); };
  };
  EXPECT_TRUE(fails_with(Code::kNoSuchFile, {"absent.onnx", "No such file"},
                         [&] { const Model model(folder.path() / "absent.onnx"); }));
  EXPECT_TRUE(
      fails_with(Code::kIo, {"ONNX file", "a folder"}, [&] { const Model model(folder.path()); }));
  EXPECT_TRUE(fails_with(Code::kInvalidFile, {"bad.onnx", "expected an ONNX model", "no bytes"},
                         opening("")));
  EXPECT_TRUE(fails_with(Code::kInvalidFile, {"ONNX", "\\x89PNG"}, opening("\x89PNG\r\n\x1a\n")));
  EXPECT_TRUE(
      fails_with(Code::kInvalidFile, {"ONNX", "<html>"}, opening("<html>Not found</html>")));
  EXPECT_TRUE(fails_with(Code::kInvalidFile, {"Git LFS"},
                         opening("version https://git-lfs.github.com/spec/v1\n")));
}

TEST(BadFile, TruncatedAnywhereIsSaidToBe) {
  const std::vector<std::byte> bytes = onnx_from_text(kDoublingLoop);
  for (size_t length = 3; length < bytes.size(); ++length) {
    EXPECT_TRUE(fails_with(Code::kInvalidFile, {"truncated"}, [&] {
      const Model model({bytes.data(), length});
    })) << length;
  }
}

TEST(BadFile, WithChangedBytesGivesAResultOrAnErrorOfItsOwn) {
  const std::vector<std::byte> original = onnx_from_text(R"(
      opset 10  input x float32[N,2,5,5]  const w float32[2,2,2,2]  const k int64[2] {1,-1}
      a = Pad(x) pads=[0,0,1,0,0,0,1,1]
      c = Conv(a, w) strides=[2,1] pads=[1,0,1,0]  m = MaxPool(c) kernel_shape=[2,2]
      j = Concat(m, m) axis=1  t = Transpose(j) perm=[0,2,3,1]  r = Reshape(t, k)  y = Softmax(r) axis=1
      return y)");
  std::mt19937 random(7);
  int ran = 0;
  for (int round = 0; round < 3000; ++round) {
    std::vector<std::byte> bytes = original;
    bytes[random() % bytes.size()] = static_cast<std::byte>(random() % (round % 2 == 0 ? 8 : 256));
    try {
      Session(bytes, {.threads = 1, .log_level = LogLevel::kOff})
          .run({{"x", random_tensor({1, 2, 5, 5}, 1)}});
      ++ran;
    } catch (const Error& error) {
      EXPECT_NE(error.code(), Code::kInternal) << error.what();
    }
  }
  EXPECT_GT(ran, 100);
}

TEST(BadModel, ListsEverythingUnsupportedAtOnce) {
  EXPECT_TRUE(is_refused(
      "input x float32[1] input s map<bool,int8[1]> a = Mystery(x) y = tiercel.Copy(a) return y",
      Code::kUnsupported,
      {"expected", "Mystery", "'a'", "tiercel.Copy", "map<bool, int8[1]>", "'s'"}));
}

TEST(BadModel, NamesTheNodeAndTheCause) {
  const std::string x = "input x float32[1,3,4,4] ";
  for (const auto& [rest, parts] : std::vector<std::pair<std::string, std::vector<std::string>>>{
           {"const w float32[2,5,1,1] y = Conv(x, w)",
            {"Conv", "'y'", "expected 5 input channels, found 3"}},
           {"const w float32[2,3,5,5] y = Conv(x, w)", {"[4, 4]", "too small", "[5, 5]"}},
           {"const w float32[2,3,1,1] y = Conv(x, w) strides=[0,1]", {"strides", "[0, 1]"}},
           {"const w float32[2,3,1,1] y = Conv(x, w, _, x)", {"at most 3 inputs, found 4"}},
           {"const k float32[3] y = Add(x, k)", {"[1, 3, 4, 4]", "[3]", "broadcast"}},
           {"const k int64[] {1} y = Add(x, k)", {"float32", "int64"}},
           {"y = Softmax(x) axis=4", {"-4 to 3", "found 4"}},
           {"y = Softmax(x) axis=last", {"'axis'", "an integer", "a string"}},
           {"y = Relu(ghost)", {"'ghost'"}},
           {"s = SequenceConstruct(x) y = SequenceAt(s, s)", {"position", "found sequence"}},
           {"input i int64[1,1,1,1] a = Gather(i, i) b = Gather(a, a) c = Gather(b, b) d = "
            "Gather(c, c) "
            "y = Gather(d, d)",
            {"at most 64 axes"}},
           {"y = Add(x)", {"input 1 is missing"}},
       }) {
    EXPECT_TRUE(is_refused(x + rest + " return y", Code::kInvalidModel, parts));
  }
}

TEST(BadInput, IsNamedWithWhatWasExpected) {
  const Session session(onnx_from_text(kPictureNetwork));
  const auto running = [&](const std::vector<NamedValue>& inputs) {
    return [=] { session.run(inputs); };
  };
  const Tensor good = random_tensor({1, 3, 8, 8}, 1);
  constexpr Code kCode = Code::kInvalidArgument;
  EXPECT_TRUE(fails_with(kCode, {"'image'", "expected 'x'"}, running({{"image", good}})));
  EXPECT_TRUE(fails_with(kCode, {"'x'", "missing", "float32[N, 3, H, W]"}, running({})));
  EXPECT_TRUE(fails_with(kCode, {"'x'", "twice"}, running({{"x", good}, {"x", good}})));
  EXPECT_TRUE(fails_with(kCode, {"'x'", "type", "expected float32", "found float64"},
                         running({{"x", good.to(DType::kFloat64)}})));
  EXPECT_TRUE(fails_with(kCode, {"'x'", "shape", "[N, 3, H, W]", "[1, 8, 8, 3]"},
                         running({{"x", random_tensor({1, 8, 8, 3}, 1)}})));
  EXPECT_TRUE(
      fails_with(kCode, {"'x'", "found sequence"}, running({{"x", Value::sequence({good})}})));
  EXPECT_TRUE(fails_with(kCode, {"MaxPool", "'pooled'", "too small"},
                         running({{"x", random_tensor({1, 3, 2, 2}, 1)}})));
  EXPECT_TRUE(fails_with(kCode, {"'nope'", "'scores' or 'map'"}, [&] {
    session.run({{"x", good}}, {"nope"});
  }));
  EXPECT_EQ(session.run({{"x", good}}).size(), 2);
}

TEST(BadInput, TooLargeForAnOutputsViewIsNotWrittenThere) {
  const Session session(onnx_from_text(
      "input x float32[N] const s int64[1] {4} r = Relu(x) v = Reshape(r, s) y = Neg(v) return y"));
  std::vector<float> buffer(64, 7);
  Binding binding(session);
  binding.bind_input("x", random_tensor({64}, 1));
  binding.bind_output("y", Tensor::borrow(buffer, {4}));
  EXPECT_TRUE(fails_with(Code::kInvalidArgument, {"[64]", "[4]"}, [&] { session.run(binding); }));
  EXPECT_THAT(buffer, ::testing::Each(7));
}

TEST(BadInput, IsCheckedInEachRunWhereItIsAShape) {
  const Session session(
      onnx_from_text("input x float32[3] input s int64[1] y = Expand(x, s) return y"));
  const auto expand = [&](int64_t size) {
    return session.run({{"x", floats({3}, {1, 2, 3})}, {"s", int64s({1}, {size})}});
  };
  EXPECT_THAT(values_of(expand(3)[0]), ::testing::ElementsAre(1, 2, 3));
  EXPECT_TRUE(fails_with(Code::kInvalidArgument, {"[3]", "[5]"}, [&] { expand(5); }));
}

TEST(BadModel, InABranchFailsWhenThatIsTaken) {
  for (const auto& [nodes, message] : std::vector<std::pair<std::string, std::string>>{
           {"const w uint8[3,4096] t = MatMul(x, w)", "found uint8"},
           {"const w uint8[3,4096] u = SequenceAt(s, zero) t = MatMul(u, w)", "found uint8"},
           {"t = MatMul(x)", "input 1 is missing"},
           {"f = Flatten() t = Cast(f) to=1", "input 0 is missing"},
           {"t = Relu(s)", "found sequence"}}) {
    const Session session(onnx_from_text(
        "input c bool[] input x float32[3] const zero int64[] {0} s = SequenceConstruct(x) "
        "y = If(c) then_branch={ " +
        nodes + " return t } else_branch={ return x } return y"));
    const Tensor x = floats({3}, {1, 2, 3});
    EXPECT_THAT(values_of(session.run({{"c", boolean(false)}, {"x", x}})[0]),
                ::testing::ElementsAre(1, 2, 3));
    EXPECT_TRUE(fails_with(Code::kInvalidArgument, {message}, [&] {
      session.run({{"c", boolean(true)}, {"x", x}});
    }));
  }
}

TEST(BadInput, ThatWouldTrapOrExhaustMemoryIsAnError) {
  const Session divide(onnx_from_text("input a int64[] input b int64[] y = Div(a, b) return y"));
  EXPECT_TRUE(fails_with(Code::kInvalidArgument, {"Div", "by zero"}, [&] {
    divide.run({{"a", int64s({}, {1})}, {"b", int64s({}, {0})}});
  }));
  EXPECT_EQ(
      divide.run({{"a", int64s({}, {INT64_MIN})}, {"b", int64s({}, {-1})}})[0].span<int64_t>()[0],
      INT64_MIN);
  const Session fill(onnx_from_text("input s int64[2] y = ConstantOfShape(s) return y"));
  const auto filling = [&](int64_t size) {
    return [=] { fill.run({{"s", int64s({2}, {size, size})}}); };
  };
  EXPECT_TRUE(fails_with(Code::kOutOfMemory, {"ConstantOfShape", "bytes"}, filling(1 << 28)));
  EXPECT_TRUE(fails_with(Code::kInvalidArgument, {"64 bits"}, filling(int64_t{1} << 40)));
  EXPECT_TRUE(fails_with(Code::kInvalidArgument, {"negative"}, filling(-1)));
}

TEST(BadOptions, AreRefused) {
  const Model model(onnx_from_text(kDoublingLoop));
  EXPECT_TRUE(fails_with(Code::kInvalidArgument, {"threads", "-1"},
                         [&] { const Session session(model, {.threads = -1}); }));
  EXPECT_TRUE(fails_with(Code::kInvalidArgument, {"avx2", "'mmx'"},
                         [&] { const Session session(model, {.instruction_set = "mmx"}); }));
  EXPECT_TRUE(fails_with(Code::kDevice, {"cannot use", "'cuda:99'"}, [&] {
    const Session session(model, {.device = Device::parse("cuda:99")});
  }));
  EXPECT_TRUE(fails_with(Code::kInvalidArgument, {"'cuda:x'"}, [] { Device::parse("cuda:x"); }));
}

TEST(ChangedFile, DoesNotChangeASession) {
  const ScratchFolder folder;
  const std::vector<std::byte> bytes = onnx_from_text(kPictureNetwork);
  const Session session(folder.write("model.onnx", as_text(bytes)));
  folder.write("model.onnx", "");
  const auto inputs = random_inputs(session.model(), {{"N", 1}, {"H", 8}, {"W", 8}});
  EXPECT_TRUE(is_close(session.run(inputs), Session(bytes).run(inputs), 0));
}

TEST(ExternalData, IsReadFromUnderTheModelsFolderOnly) {
  const ScratchFolder folder;
  const std::array<float, 2> weights{3, 4};
  folder.write("m/data/w.bin", "x" + std::string(as_text(std::as_bytes(std::span(weights)))));
  const auto model = [&](const std::string& where) {
    return onnx_from_text("input x float32[2] external w float32[2] " + where +
                          " y = Mul(x, w) return y");
  };
  const auto run = [&](const Session& session) {
    return values_of(session.run({{"x", floats({2}, {1, 2})}})[0]);
  };
  const auto opening = [&](const std::string& where) {
    return [&, where] { run(Session(folder.write("m/model.onnx", as_text(model(where))))); };
  };
  EXPECT_THAT(run(Session(folder.write("m/model.onnx", as_text(model("data/w.bin 1"))))),
              ::testing::ElementsAre(3, 8));
  EXPECT_THAT(run(Session(Model(model("data/w.bin 1"), folder.path() / "m"))),
              ::testing::ElementsAre(3, 8));
  EXPECT_TRUE(fails_with(Code::kInvalidFile, {"'w'", "no folder"},
                         [&] { run(Session(model("data/w.bin 1"))); }));
  EXPECT_TRUE(
      fails_with(Code::kInvalidFile, {"8 bytes at offset 2", "only 9"}, opening("data/w.bin 2")));
  EXPECT_TRUE(fails_with(Code::kInvalidFile, {"under the model's folder"},
                         opening("data/../../m/data/w.bin 1")));
  EXPECT_TRUE(fails_with(Code::kNoSuchFile, {"'w'", "gone.bin"}, opening("gone.bin 0")));
}

}  // namespace
}  // namespace tiercel::testing
