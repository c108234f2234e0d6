// A second device that runs whichever operators a test names, for tests of placement. Its addresses
// fault when followed, so a value that the compiler has in the wrong place crashes the test.
#pragma once

#include <set>
#include <string_view>

#include "ops/backend.h"

namespace tiercel::testing {

class MockDevice final : public Backend, public Memory {
 public:
  /// Runs these operators, with the portable kernels.
  explicit MockDevice(std::set<std::string_view> ops);
  ~MockDevice() override;

  Memory& memory() override { return *this; }
  std::unique_ptr<Stream> make_stream() override;
  bool supports(const Graph& graph, const Node& node) const override;
  std::unique_ptr<Kernel> make_kernel(const Graph& graph, const Node& node,
                                      WeightStore& weights) const override;

  /// Where the bytes of a device address really are.
  static void* translate(const void* address);

  int uploads = 0;
  int downloads = 0;
  int live_blocks = 0;

 private:
  std::byte* allocate(int64_t bytes) override;
  void free(std::byte* block, int64_t bytes) noexcept override;
  void upload(void* device, const void* host, int64_t bytes) override;
  void download(void* host, const void* device, int64_t bytes) override;
  void copy(void* target, const void* source, int64_t bytes) override;

  std::set<std::string_view> ops_;
  std::byte* addresses_;
  int64_t used_ = 0;
};

}  // namespace tiercel::testing
