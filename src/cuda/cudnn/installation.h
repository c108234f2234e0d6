// Whether the cuDNN that was loaded is whole, and one that the back end can use.
#pragma once

namespace tiercel::cuda {

/// Throws kDevice, naming what is wrong. It must come before any call to cuDNN.
void check_cudnn();

}  // namespace tiercel::cuda
