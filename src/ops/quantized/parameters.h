// The scales and zero points of a quantised tensor, whether it has one of each, one for each
// position on an axis, or one for each block.
#pragma once

#include <limits>

#include "ops/kernel.h"
#include "ops/shape_context.h"

namespace tiercel {

/// Which scale and zero point each element of a tensor has.
template <class T>
class QuantizationParameters {
 public:
  QuantizationParameters(const T* scale, const T* zero) : scales_(scale), zeros_(zero) {}

  /// For the node's input `tensor`, which its scale and its zero point follow.
  explicit QuantizationParameters(const KernelContext& context, size_t tensor = 0)
      : QuantizationParameters(context.read<T>(tensor + 1), context.read<T>(tensor + 2)) {
    if (context.input(tensor + 1).size() != 1) {
      const Sizes& shape = context.input(tensor).shape;
      axis_ =
          around_axis(shape, normalize_axis(context.attributes.integer("axis", 1), shape.size()));
      block_ = std::min(context.attributes.integer("block_size", 0), axis_.length);
    }
  }

  bool is_uniform() const { return axis_.length == 0; }

  /// Writes those of some elements.
  void spread(Range elements, T* scales, T* zeros) const {
    for (int64_t done = 0; done < elements.size();) {
      const Run run = run_from(elements.begin + done);
      const int64_t count = std::min(run.length, elements.size() - done);
      for (const auto& [source, target] : {std::pair{scales_, scales}, std::pair{zeros_, zeros}}) {
        if (source != nullptr && run.advances) {
          std::copy_n(source + run.first, count, target + done);
        } else {
          std::fill_n(target + done, count, source != nullptr ? source[run.first] : T{0});
        }
      }
      done += count;
    }
  }

 private:
  /// Elements that share one parameter, or that have consecutive ones.
  struct Run {
    int64_t first;
    int64_t length;
    bool advances;
  };

  Run run_from(int64_t element) const {
    if (is_uniform()) {
      return {0, std::numeric_limits<int64_t>::max(), false};
    }
    const auto [outer, length, inner] = axis_;
    const int64_t within = element % inner;
    const int64_t position = element / inner % length;
    if (block_ == 0) {
      return inner == 1 ? Run{position, length - position, true}
                        : Run{position, inner - within, false};
    }
    const int64_t block = element / inner / length * ceil_div(length, block_) + position / block_;
    return inner == 1 ? Run{block, std::min(block_ - position % block_, length - position), false}
                      : Run{block * inner + within, inner - within, true};
  }

  const T* scales_;
  const T* zeros_;
  AroundAxis axis_{};
  int64_t block_ = 0;
};

struct DynamicParameters {
  float scale;
  float zero_point;
};

/// Those of a DynamicQuantizeLinear whose input has this range, which it also writes as outputs.
DynamicParameters write_dynamic_parameters(const KernelContext& context, float low, float high);

/// Writes the real numbers that some consecutive elements of `tensor` stand for.
void dequantize_elements(const Operand& tensor, const QuantizationParameters<float>& parameters,
                         Range elements, float* target);

}  // namespace tiercel
