// The portable kernels of products and norms that do work on the side, beside the nodes alone.
#include <gmock/gmock.h>

#include "support/compiled.h"
#include "support/mock_device.h"
#include "support/tensors.h"

namespace tiercel::testing {
namespace {

/// All of the text must become one step, on a device that runs the portable kernels.
void check_merged(const std::string& text, const std::map<std::string, int64_t>& sizes = {}) {
  MockDevice device({"Add", "BatchNormalization", "GroupNormalization", "InstanceNormalization",
                     "LayerNormalization", "LeakyRelu", "MatMul", "RMSNormalization"});
  Compiled plain(text, reference());
  Compiled merged(text, {.device = &device});
  EXPECT_THAT(merged.kernels(), ::testing::ElementsAre("mock")) << merged.text();
  const auto inputs = random_inputs(plain.model(), sizes);
  EXPECT_TRUE(is_close(merged.run(inputs), plain.run(inputs), 1e-5)) << text;
}

TEST(SideWork, AProductTakesAnAddend) {
  for (const char* product : {"p = MatMul(x, w)", "q = MatMul(x, w)  p = Add(q, b)"}) {
    check_merged(R"(input x float32[2,3,5]  input z float32[2,3,7]
                    const w float32[5,7]  const b float32[7] )" +
                 std::string(product) + " y = Add(z, p)  return y");
  }
}

TEST(SideWork, ANormTakesAnAddendThatMayBroadcast) {
  for (const char* norm : {"LayerNormalization(s, w, b)", "RMSNormalization(s, w)"}) {
    const std::string text = R"(
        input x float32[A,B,7]  input z float32[C,D,7]  const w float32[7]  const b float32[7]
        s = Add(x, z)  y = )" +
                             std::string(norm) + " return y";
    check_merged(text, {{"A", 2}, {"B", 3}, {"C", 2}, {"D", 3}});
    check_merged(text, {{"A", 2}, {"B", 1}, {"C", 1}, {"D", 3}});
    check_merged(text, {{"A", 1}, {"B", 1}, {"C", 2}, {"D", 3}});
    check_merged(text, {{"A", 1}, {"B", 3}, {"C", 0}, {"D", 3}});
  }
}

TEST(SideWork, AChannelNormTakesAnActivation) {
  for (const char* norm : {"InstanceNormalization(x, s, b)", "BatchNormalization(x, s, b, b, v)",
                           "GroupNormalization(x, s, b) num_groups=2"}) {
    check_merged(R"(input x float32[2,4,3,5]  input s float32[4]  const b float32[4]
                    const v float32[4] {1,2,3,4}  n = )" +
                 std::string(norm) + " y = LeakyRelu(n) alpha=0.25  return y");
  }
}

}  // namespace
}  // namespace tiercel::testing
