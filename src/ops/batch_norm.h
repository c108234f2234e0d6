// The name of the batch norm that rewrites leave alone.
#pragma once

#include <string_view>

namespace tiercel {

/// "BatchNormalization" is only the form that rewrites may fold: given statistics, one for each
/// channel, of an input with two axes or more. This one also has `training_mode`, `spatial` and
/// inputs of one axis. Its outputs are Y, the running mean and variance, and those of the batch.
inline constexpr std::string_view kGeneralBatchNormOp = "tiercel.GeneralBatchNorm";

}  // namespace tiercel
