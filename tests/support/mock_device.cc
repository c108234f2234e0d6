#include "support/mock_device.h"

#include <sys/mman.h>

#include <cstring>
#include <deque>

#include "ops/op_def.h"

namespace tiercel::testing {
namespace {

// The addresses handed out cannot be accessed. Their contents lie this far on.
constexpr int64_t kCapacity = int64_t{16} << 20;

class MockKernel final : public Kernel {
 public:
  explicit MockKernel(const OpDef& definition) : definition_(definition) {}

  std::string_view name() const override { return "mock"; }

  void run(KernelContext& context) const override {
    std::deque<Operand> operands;
    const auto translated = [&](const Operand* operand) {
      Operand& copy = operands.emplace_back(*operand);
      copy.place = Place::kHost;
      copy.data = MockDevice::translate(copy.data);
      return &copy;
    };
    std::vector<const Operand*> inputs;
    for (const Operand* input : context.inputs) {
      const bool on_host = input == nullptr || std::ssize(inputs) >= definition_.first_parameter;
      inputs.push_back(on_host ? input : translated(input));
    }
    std::vector<Operand*> outputs;
    for (const Operand* output : context.outputs) {
      outputs.push_back(translated(output));
    }
    KernelContext on_device = context;
    on_device.inputs = inputs;
    on_device.outputs = outputs;
    definition_.run(on_device);
  }

 private:
  const OpDef& definition_;
};

/// Does all work at once, and records nothing.
class MockStream final : public Stream {
 public:
  explicit MockStream(Memory& memory) : memory_(memory) {}

  void begin_run(const Start& /*start*/) override {}
  void end_run() noexcept override {}
  void upload(void* device, const void* host, int64_t bytes) override {
    memory_.upload(device, host, bytes);
  }
  void download(void* host, const void* device, int64_t bytes) override {
    memory_.download(host, device, bytes);
  }
  void copy(void* target, const void* source, int64_t bytes) override {
    memory_.copy(target, source, bytes);
  }
  void synchronize() override {}
  std::unique_ptr<Recording> record(FunctionRef<void()> /*queue*/) override { return nullptr; }
  void replay(const Recording& /*recording*/) override {}
  int64_t time(FunctionRef<void()> queue) override {
    queue();
    return 0;
  }

 private:
  Memory& memory_;
};

}  // namespace

MockDevice::MockDevice(std::set<std::string_view> ops)
    : ops_(std::move(ops)),
      addresses_(static_cast<std::byte*>(
          mmap(nullptr, 2 * kCapacity, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))) {
  mprotect(addresses_ + kCapacity, kCapacity, PROT_READ | PROT_WRITE);
}

MockDevice::~MockDevice() { munmap(addresses_, 2 * kCapacity); }

std::unique_ptr<Stream> MockDevice::make_stream() { return std::make_unique<MockStream>(*this); }

bool MockDevice::supports(const Graph& /*graph*/, const Node& node) const {
  return ops_.contains(node.op);
}

std::unique_ptr<Kernel> MockDevice::make_kernel(const Graph& /*graph*/, const Node& node,
                                                WeightStore& /*weights*/) const {
  return std::make_unique<MockKernel>(*node.definition);
}

void* MockDevice::translate(const void* address) {
  return static_cast<std::byte*>(const_cast<void*>(address)) + kCapacity;
}

std::byte* MockDevice::allocate(int64_t bytes) {
  require(used_ + bytes <= kCapacity, "the mock device is full");
  ++live_blocks;
  return addresses_ + std::exchange(used_, round_up(used_ + bytes, kAlignment));
}

void MockDevice::free(std::byte* /*block*/, int64_t /*bytes*/) noexcept { --live_blocks; }

void MockDevice::upload(void* device, const void* host, int64_t bytes) {
  ++uploads;
  std::memcpy(translate(device), host, bytes);
}

void MockDevice::download(void* host, const void* device, int64_t bytes) {
  ++downloads;
  std::memcpy(host, translate(device), bytes);
}

void MockDevice::copy(void* target, const void* source, int64_t bytes) {
  std::memcpy(translate(target), translate(source), bytes);
}

}  // namespace tiercel::testing
