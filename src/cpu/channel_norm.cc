// Instance and group norms with channels last. One sweep measures each channel over stretches of
// pixels, whose moments are then joined in double, and a second sweep writes the result.
#include <cmath>

#include "cpu/kernels.h"
#include "cpu/output.h"
#include "ops/activation.h"
#include "ops/norms.h"

namespace tiercel {
namespace {

// Few enough for sums in float to stay accurate, and to be read twice from the level 1 cache.
constexpr int64_t kStretchPixels = 192;

/// Sums of deviations from `center`, and of their squares.
struct Deviations {
  double center = 0;
  double sum = 0;
  double squares = 0;

  void add(const Deviations& other, double count) {
    const double distance = other.center - center;
    sum += other.sum + count * distance;
    squares += other.squares + distance * (2 * other.sum + count * distance);
  }
};

/// The input as stretches of pixels, numbered through the batch, and a row of moments for each.
struct Stretches {
  Stretches(const KernelContext& context, int64_t lanes)
      : input(context.input(kNormInput).as<float>()),
        stride(context.input(kNormInput).row_stride()),
        images(context.output().shape[0]),
        channels(context.output().shape.back()),
        padded(round_up(channels, lanes)),
        pixels(context.output().size() / images / channels),
        per_image(ceil_div(pixels, kStretchPixels)),
        moments(context.scratch<float>(checked_multiply(3 * padded, images * per_image))) {}

  Range pixels_of(int64_t stretch) const {
    const int64_t image = stretch / per_image;
    const int64_t first = stretch % per_image * kStretchPixels;
    return {image * pixels + first, image * pixels + std::min(first + kStretchPixels, pixels)};
  }

  PixelMoments task(int64_t stretch) const {
    const Range own = pixels_of(stretch);
    float* row = moments + 3 * padded * stretch;
    return {{input + own.begin * stride, stride, own.size(), channels},
            row,
            row + padded,
            row + 2 * padded};
  }

  const float* input;
  int64_t stride;
  int64_t images;
  int64_t channels;
  int64_t padded;
  int64_t pixels;
  int64_t per_image;
  float* moments;
};

Deviations deviations_of(const PixelMoments& measured, int64_t channel) {
  if (std::isfinite(measured.squares[channel])) [[likely]] {
    return {measured.centers[channel], measured.sums[channel], measured.squares[channel]};
  }
  // The squares of large floats may still fit a double.
  const float* first = measured.pixels.data + channel;
  Deviations wide{*first};
  for (int64_t pixel = 0; pixel < measured.pixels.count; ++pixel) {
    wide.add({first[pixel * measured.pixels.stride]}, 1);
  }
  return wide;
}

class ChannelNormKernel final : public Kernel {
 public:
  explicit ChannelNormKernel(const KernelRequest& request)
      : kernels_(request.kernels),
        groups_(request.node.op == "GroupNormalization"
                    ? request.node.attributes.get<int64_t>("num_groups")
                    : 0) {}

  std::string_view name() const override { return "channel_norm"; }

  KernelTraits traits() const override {
    return {.overwritable_inputs = 1, .pitched_inputs = 1, .pitched_output = true};
  }

  void run(KernelContext& context) const override {
    const Stretches stretches(context, kernels_.lanes);
    const int64_t count = stretches.images * stretches.per_image;
    const int64_t cost = std::min(stretches.pixels, kStretchPixels) * stretches.channels / 2;
    context.pool.run_ranges(count, cost, [&](Range range, int) {
      for (int64_t stretch = range.begin; stretch < range.end; ++stretch) {
        kernels_.measure_pixels(stretches.task(stretch));
      }
    });
    const float* parameters = find_parameters(context, stretches);
    const FusedOutput output{.data = context.output().as<float>(),
                             .stride = context.output().row_stride(),
                             .activation = fused_activation(context.attributes)};
    context.pool.run_ranges(count, cost, [&](Range range, int) {
      // Backwards, since what was measured last is still in the cache.
      for (int64_t stretch = range.end; stretch-- > range.begin;) {
        const Range pixels = stretches.pixels_of(stretch);
        const float* own = parameters + stretch / stretches.per_image * 3 * stretches.padded;
        Epilogue epilogue = output.epilogue(pixels.begin);
        epilogue.bias = own + 2 * stretches.padded;
        kernels_.scale_pixels({stretches.task(stretch).pixels, own, own + stretches.padded,
                               output.at(pixels.begin), output.stride, epilogue});
        output.finish(kernels_, pixels, {0, stretches.channels});
      }
    });
  }

 private:
  /// For each image, a padded row each of centers, factors and shifts.
  const float* find_parameters(const KernelContext& context, const Stretches& stretches) const {
    const int64_t channels = stretches.channels;
    const int64_t members = groups_ == 0 ? 1 : channels / groups_;
    const int64_t channels_per_scale = channels / context.input(kNormScale).size();
    const auto* scales = context.read<float>(kNormScale);
    const auto* biases = context.read<float>(kNormBias);
    const double epsilon = context.attributes.real("epsilon", 1e-5F);
    const auto pixels = static_cast<double>(stretches.pixels);
    const double count = pixels * static_cast<double>(members);
    auto* totals = context.scratch<Deviations>(channels);
    auto* parameters = context.scratch<float>(3 * stretches.padded * stretches.images);
    std::fill_n(parameters, 3 * stretches.padded * stretches.images, 0.0F);
    for (int64_t image = 0; image < stretches.images; ++image) {
      join_stretches(stretches, image, totals);
      float* own = parameters + 3 * stretches.padded * image;
      for (int64_t first = 0; first < channels; first += members) {
        Deviations group{totals[first].center};
        for (int64_t channel = first; channel < first + members; ++channel) {
          group.add(totals[channel], pixels);
        }
        const double offset = group.sum / count;
        const double variance = std::max(group.squares / count - offset * offset, 0.0);
        const auto center = static_cast<float>(group.center + offset);
        const double residue = group.center - center + offset;
        const double inverse = 1 / std::sqrt(variance + epsilon);
        for (int64_t channel = first; channel < first + members; ++channel) {
          const double factor = inverse * scales[channel / channels_per_scale];
          own[channel] = center;
          own[stretches.padded + channel] = static_cast<float>(factor);
          own[2 * stretches.padded + channel] =
              static_cast<float>(biases[channel / channels_per_scale] - residue * factor);
        }
      }
    }
    return parameters;
  }

  static void join_stretches(const Stretches& stretches, int64_t image, Deviations* totals) {
    const PixelMoments first = stretches.task(image * stretches.per_image);
    for (int64_t channel = 0; channel < stretches.channels; ++channel) {
      totals[channel] = deviations_of(first, channel);
    }
    for (int64_t index = 1; index < stretches.per_image; ++index) {
      const PixelMoments next = stretches.task(image * stretches.per_image + index);
      for (int64_t channel = 0; channel < stretches.channels; ++channel) {
        totals[channel].add(deviations_of(next, channel), static_cast<double>(next.pixels.count));
      }
    }
  }

  const Microkernels& kernels_;
  /// 0 if each channel is a group.
  int64_t groups_;
};

}  // namespace

bool has_fast_channel_norm(const Graph& graph, const Node& node) {
  if (node.op != "InstanceNormalization" && node.op != "GroupNormalization") {
    return false;
  }
  const Type& input = graph.type(node.inputs[kNormInput]);
  return input.dtype == DType::kFloat32 && input.shape && input.shape->size() > 2;
}

std::unique_ptr<Kernel> make_channel_norm(const KernelRequest& request) {
  return has_fast_channel_norm(request.graph, request.node)
             ? std::make_unique<ChannelNormKernel>(request)
             : nullptr;
}

}  // namespace tiercel
