// A convolution along one axis of a free length, which may be a whole recording or one short frame.
#pragma once

#include "cpu/kernels.h"

namespace tiercel {

/// Winograd's method, and for a few outputs the direct one: they would not fill its tiles, and its
/// weights are several times as many to read. Null for any other convolution.
std::unique_ptr<Kernel> make_signal_conv(const KernelRequest& request);

}  // namespace tiercel
