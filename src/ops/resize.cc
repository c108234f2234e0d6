// Resize. Every mode is separable, so it runs as one pass for each axis that changes.
#include <cmath>

#include "ops/axis_map.h"
#include "ops/complex_parts.h"
#include "ops/op_def.h"
#include "ops/resize_tables.h"

namespace tiercel {
namespace {

using namespace resize;

/// An element is `parts` numbers.
template <class T>
void interpolate(KernelContext& context, std::span<const Tap> taps, const AxisPass& pass,
                 int64_t parts, double outside_value) {
  AroundAxis shape = pass.source_shape;
  shape.inner *= parts;
  const int64_t width = std::ssize(taps) / pass.target_length;
  context.pool.run_ranges(
      shape.outer * pass.target_length, width * shape.inner, [&](Range range, int) {
        for (int64_t slice = range.begin; slice < range.end; ++slice) {
          const std::span<const Tap> own = taps.subspan(slice % pass.target_length * width, width);
          const T* source = static_cast<const T*>(pass.source) +
                            slice / pass.target_length * shape.length * shape.inner;
          T* target = static_cast<T*>(pass.target) + slice * shape.inner;
          const bool outside = own[0].position < 0;
          std::fill_n(target, shape.inner, T{0});
          for (int64_t i = 0; outside && i < shape.inner; i += parts) {
            target[i] = static_cast<T>(outside_value);
          }
          for (const Tap& tap : outside ? std::span<const Tap>() : own) {
            const auto weight = static_cast<T>(tap.weight);
            const T* from = source + tap.position * shape.inner;
            for (int64_t i = 0; weight != 0 && i < shape.inner; ++i) {
              target[i] += weight * from[i];
            }
          }
        }
      });
}

/// Rounds to the nearest integer, and a tie to the even one, within the range of `dtype`.
template <class T>
void round_within(DType dtype, std::span<T> values) {
  const bool is_signed = dtype == DType::kInt8 || dtype == DType::kInt16 ||
                         dtype == DType::kInt32 || dtype == DType::kInt64;
  const int bits = dtype == DType::kBool ? 1 : bit_width(dtype) - (is_signed ? 1 : 0);
  const T beyond = std::ldexp(T{1}, bits);
  const T highest = std::floor(std::nextafter(beyond, T{0}));
  for (T& value : values) {
    value = std::clamp(std::rint(value), is_signed ? -beyond : 0, highest);
  }
}

void run_resize(KernelContext& context) {
  const Resampling resampling(context);
  const Settings& settings = resampling.settings();
  const Operand& input = context.input(kImage);
  const Sizes changed = resampling.axes();
  if (settings.mode == Mode::kNearest || changed.empty()) {
    for_each_axis_pass(context, changed, input, context.output().data, [&](const AxisPass& pass) {
      const DoubleWord fill = resampling.outside_element();
      gather_slices(context.pool, pass, input.dtype, resampling.nearest(pass.axis).data(), &fill);
    });
    return;
  }
  const Parts parts(input.dtype);
  with_float_type(parts.dtype, [&]<class T>(T) {
    const Operand source{parts.count == 1 ? dtype_of<T>() : input.dtype, input.shape,
                         const_cast<T*>(parts.read<T>(context))};
    T* result = parts.stage<T>(context);
    for_each_axis_pass(context, changed, source, result, [&](const AxisPass& pass) {
      interpolate<T>(context, resampling.taps(pass.axis), pass, parts.count,
                     settings.outside_value);
    });
    if (is_integer(input.dtype) || input.dtype == DType::kBool) {
      round_within(input.dtype, std::span(result, context.output().size()));
    }
    context.commit(result);
  });
}

constexpr std::array kOps{OpDef{"Resize", {1, 4}, infer_resize, run_resize, kAnyElements, 1}};

}  // namespace

std::span<const OpDef> resize_ops() { return kOps; }

}  // namespace tiercel
