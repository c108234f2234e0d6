// Reads the messages that declare types: TypeProto and ValueInfoProto.
#pragma once

#include <string_view>

#include "tiercel/model.h"

namespace tiercel {

/// Both let protozero's exceptions through. `depth` counts the types round this one.
TypeInfo read_type(std::string_view message, int depth = 0);
ValueInfo read_value_info(std::string_view message);

}  // namespace tiercel
