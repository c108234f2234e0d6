// What the norms have beyond ONNX's definitions, for a device to make use of.
#pragma once

#include <string_view>

#include "ops/op_def.h"

namespace tiercel {

/// A layer or RMS norm may have an addend, which is added to its input first, as by Add.
enum NormInput : size_t { kNormInput, kNormScale, kNormBias, kNormAddend };

inline constexpr size_t kMaxAddendRank = 8;

/// These norms may have the flag kChannelsLast, and a kFusedActivation.
inline bool is_channel_norm(std::string_view op) {
  return op == "BatchNormalization" || op == "GroupNormalization" || op == "InstanceNormalization";
}

/// The channels of a channel norm's input, which has at least two axes.
Dim channels_of_norm(const ShapeContext& context);

/// Runs a channel norm with `plain`, which knows only what ONNX defines.
void run_channel_norm_with(KernelContext& context, KernelFunction plain);

template <KernelFunction kPlain>
void run_channel_norm(KernelContext& context) {
  run_channel_norm_with(context, kPlain);
}

}  // namespace tiercel
