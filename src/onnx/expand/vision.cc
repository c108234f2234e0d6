// Older forms of the operators on pictures and signals.
#include "onnx/expansion.h"

namespace tiercel {
namespace {

Outputs upgrade_roi_align(Builder& builder, OnnxNode& node) {
  if (node.opset < 16 && !node.attributes.has("coordinate_transformation_mode")) {
    node.attributes.set("coordinate_transformation_mode", "output_half_pixel");
  }
  return add_as_is(builder, node);
}

/// Opset 20 renamed the modes. Files that were moved between opsets have either name.
Outputs upgrade_grid_sample(Builder& builder, OnnxNode& node) {
  const std::string_view mode = node.attributes.text("mode", "linear");
  if (mode == "bilinear" || mode == "bicubic") {
    node.attributes.set("mode", std::string(mode.substr(2)));
  }
  return add_as_is(builder, node);
}

Outputs upgrade_dft(Builder& builder, OnnxNode& node) {
  if (node.opset < 20) {
    node.set_input(2, builder.integers({node.attributes.integer("axis", 1)}));
    node.attributes.erase("axis");
  }
  return add_as_is(builder, node);
}

constexpr auto kExpansions = std::to_array<Expansion>({
    {"DFT", upgrade_dft},
    {"GridSample", upgrade_grid_sample},
    {"RoiAlign", upgrade_roi_align},
});

}  // namespace

std::span<const Expansion> vision_expansions() { return kExpansions; }

}  // namespace tiercel
