// Elementwise operators on the bits of integers.
#include <algorithm>
#include <functional>

#include "ops/elementwise.h"
#include "ops/op_def.h"

namespace tiercel {
namespace {

void infer_bitwise(ShapeContext& context) {
  require(is_integer(context.dtype(0)), "expected input 0 to hold integers, found {}",
          context.dtype(0));
  context.output().shape = context.shape(0);
  if (context.has(1)) {
    context.require_like_first(1);
    context.output().shape = broadcast_shapes(context.shape(0), context.shape(1));
  }
}

/// Bits are alike in every type, so one loop over bytes serves all. A lone input serves as both
/// operands.
template <class Function>
void run_bitwise(KernelContext& context) {
  const DType dtype = context.output().dtype;
  const int64_t width = element_size(dtype);
  run_elementwise(
      context, dtype, dtype, [&](const void* const* inputs, void* output, int64_t count) {
        const auto* a = static_cast<const uint8_t*>(inputs[0]);
        const auto* b = static_cast<const uint8_t*>(inputs[context.inputs.size() - 1]);
        std::transform(a, a + count * width, b, static_cast<uint8_t*>(output), Function{});
      });
}

struct Complement {
  uint8_t operator()(uint8_t bits, uint8_t /*same*/) const { return ~bits; }
};

bool shifts_left(const Attributes& attributes) {
  attributes.get<std::string>("direction");  // It has no default.
  return attributes.choice("direction", {"LEFT", "RIGHT"}) == 0;
}

void infer_bit_shift(ShapeContext& context) {
  infer_bitwise(context);
  shifts_left(context.attributes);
}

// Shifts work in 64 bits, and narrowing the result drops those that its type lacks. A shift by the
// width or more moves all bits out, where the processor would wrap the distance.
void run_bit_shift(KernelContext& context) {
  if (shifts_left(context.attributes)) {
    map_elements<uint64_t, 2>(context,
                              [](uint64_t x, uint64_t by) { return by < 64 ? x << by : 0; });
  } else if (context.input(0).dtype == DType::kUint64) {
    map_elements<uint64_t, 2>(context,
                              [](uint64_t x, uint64_t by) { return by < 64 ? x >> by : 0; });
  } else {
    map_elements<int64_t, 2>(context,
                             [](int64_t x, int64_t by) { return x >> std::min<uint64_t>(by, 63); });
  }
}

constexpr auto kOps = std::to_array<OpDef>({
    {"BitShift", {2, 2}, infer_bit_shift, run_bit_shift, kElementwise},
    {"BitwiseAnd", {2, 2}, infer_bitwise, run_bitwise<std::bit_and<>>, kElementwise},
    {"BitwiseNot", {1, 1}, infer_bitwise, run_bitwise<Complement>, kElementwise},
    {"BitwiseOr", {2, 2}, infer_bitwise, run_bitwise<std::bit_or<>>, kElementwise},
    {"BitwiseXor", {2, 2}, infer_bitwise, run_bitwise<std::bit_xor<>>, kElementwise},
});

}  // namespace

std::span<const OpDef> bitwise_ops() { return kOps; }

}  // namespace tiercel
