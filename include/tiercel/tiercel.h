// The whole engine. Pictures are in "tiercel/picture.h", which has a library of its own.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tiercel/allocator.h"
#include "tiercel/binding.h"
#include "tiercel/compile.h"
#include "tiercel/containers.h"
#include "tiercel/custom_operator.h"
#include "tiercel/device.h"
#include "tiercel/diff.h"
#include "tiercel/dtype.h"
#include "tiercel/error.h"
#include "tiercel/export.h"
#include "tiercel/model.h"
#include "tiercel/profiler.h"
#include "tiercel/session.h"
#include "tiercel/tensor.h"
#include "tiercel/tensor_file.h"
#include "tiercel/value.h"

namespace tiercel {

/// The library's version, as "major.minor.patch".
TIERCEL_API std::string_view version();

/// The operators that models may use, sorted. Those outside ONNX's own domain have theirs in front:
/// "ai.onnx.ml.ZipMap".
TIERCEL_API std::vector<std::string> supported_operators();

}  // namespace tiercel
