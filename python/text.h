// Strings between C++ and Python. A model's names are bytes, which need not be valid UTF-8.
#pragma once

#include <nanobind/nanobind.h>

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace tiercel::python {

/// Invalid bytes become lone surrogates, as in `os.fsdecode`, so that `encode` restores them.
nanobind::str decode(std::string_view bytes);

/// Invalid bytes become escapes such as `\xff`, so that the result can always be printed.
nanobind::str decode_for_display(std::string_view bytes);

std::string encode(const nanobind::str& text);

/// Takes a str or bytes. Nothing for any other object, or for a surrogate that stands for no byte.
std::optional<std::string> try_encode(nanobind::handle object);

/// Takes what `os.fsencode` gives.
std::filesystem::path to_path(const nanobind::bytes& path);

}  // namespace tiercel::python
