// The whole engine. Pictures are in "tiercel/picture.h", which has a library of its own.
#pragma once

#include <string_view>

#include "tiercel/containers.h"
#include "tiercel/custom_operator.h"
#include "tiercel/device.h"
#include "tiercel/dtype.h"
#include "tiercel/error.h"
#include "tiercel/export.h"
#include "tiercel/model.h"
#include "tiercel/session.h"
#include "tiercel/tensor.h"
#include "tiercel/tensor_file.h"
#include "tiercel/value.h"

namespace tiercel {

/// The library's version, as "major.minor.patch".
TIERCEL_API std::string_view version();

}  // namespace tiercel
