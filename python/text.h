// Strings between C++ and Python. A model's names are bytes, which need not be valid UTF-8.
#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <string_view>

namespace tiercel::python {

/// Invalid bytes become lone surrogates, as in `os.fsdecode`, so that `encode` restores them.
nanobind::str decode(std::string_view bytes);

/// Invalid bytes become escapes such as `\xff`, so that the result can always be printed.
nanobind::str decode_for_display(std::string_view bytes);

std::string encode(const nanobind::str& text);

}  // namespace tiercel::python
