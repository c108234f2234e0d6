#include "cpu/picture_rows.h"

#include "cpu/copy.h"

namespace tiercel {

std::optional<size_t> find_x_axis(const Operand& input, const Sizes& changed) {
  const int64_t rank = std::ssize(input.shape);
  const int64_t x = contains(changed, rank - 1) ? rank - 1 : rank - 2;
  const bool fits = x >= 1 && input.size() > 0 && std::ranges::all_of(changed, [&](int64_t axis) {
                      return axis == x || axis == x - 1;
                    });
  return fits ? std::optional<size_t>(x) : std::nullopt;
}

void run_densely(KernelContext& context, KernelFunction portable) {
  const auto dense_twin = [&](const Operand& operand) {
    return Operand{operand.dtype, operand.shape,
                   operand.pitch == 0 ? operand.data : context.scratch<float>(operand.size())};
  };
  const auto copy = [&](const Operand& from, const Operand& to) {
    if (from.data != to.data) {
      copy_floats(context.pool, {from.shape, {from.data, from.strides()}, {to.data, to.strides()}});
    }
  };
  const Operand input = dense_twin(context.input(0));
  Operand output = dense_twin(context.output());
  copy(context.input(0), input);
  context.run_on(input, output, portable);
  copy(output, context.output());
}

}  // namespace tiercel
