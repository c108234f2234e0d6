// Resize's attributes and its shape rule, on which its kernel builds.
#pragma once

#include "ops/shape_context.h"

namespace tiercel::resize {

enum Input : size_t { kImage, kRegion, kScales, kSizes };
enum class Mode { kNearest, kLinear, kCubic };
// Before opset 11 there was no choice: enlarging rounded down, and shrinking up.
enum class Rounding { kPreferFloor, kPreferCeil, kFloor, kCeil, kLegacy };
enum class Policy { kStretch, kNotLarger, kNotSmaller };
enum class Mapping {
  kHalfPixel,
  kHalfPixelSymmetric,
  kPytorchHalfPixel,
  kAlignCorners,
  kAsymmetric,
  kTfHalfPixel,
  kCropAndResize,
  /// As kAlignCorners, but by the length after it is rounded. Import chooses between the two.
  kAlignRoundedCorners,
};

struct Settings {
  explicit Settings(const Attributes& attributes)
      : mode(static_cast<Mode>(attributes.choice("mode", {"nearest", "linear", "cubic"}))),
        mapping(static_cast<Mapping>(
            attributes.choice("coordinate_transformation_mode",
                              {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                               "align_corners", "asymmetric", "tf_half_pixel_for_nn",
                               "tf_crop_and_resize", "align_rounded_corners"}))),
        rounding(static_cast<Rounding>(attributes.choice(
            "nearest_mode",
            {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "legacy"}))),
        policy(static_cast<Policy>(attributes.choice("keep_aspect_ratio_policy",
                                                     {"stretch", "not_larger", "not_smaller"}))),
        antialias(attributes.flag("antialias")),
        exclude_outside(attributes.flag("exclude_outside")),
        cubic_a(attributes.real("cubic_coeff_a", -0.75F)),
        outside_value(attributes.real("extrapolation_value", 0)) {}

  Mode mode;
  Mapping mapping;
  Rounding rounding;
  Policy policy;
  bool antialias;
  bool exclude_outside;
  double cubic_a;
  double outside_value;
};

Sizes resized_axes(const Attributes& attributes, size_t rank);

/// A scale kept as a fraction, so that a coordinate halfway between two pixels comes out exact.
struct Scale {
  double outputs = 1;
  double inputs = 1;
  double value() const { return outputs / inputs; }
};

/// The one scale with which a policy other than "stretch" fits `sizes`.
Scale common_scale(Policy policy, const Sizes& shape, const Sizes& axes, const Sizes& sizes);

void infer_resize(ShapeContext& context);

}  // namespace tiercel::resize
