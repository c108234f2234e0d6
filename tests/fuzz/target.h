// What each fuzz target defines, and what they have in common.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string_view>
#include <vector>

#include "exercise.h"

namespace tiercel::fuzz {

/// Gives one input to a reader. It must come back, whatever that holds.
void try_input(std::string_view input);

/// Small, so that no honest step takes long under the sanitizers.
inline constexpr Caps kFuzzCaps{int64_t{4} << 20, std::chrono::milliseconds(100)};

/// An input that stands for several files has this between them. scripts/fuzz_seeds.py writes it.
inline constexpr std::string_view kFileSeparator = "\n--next file--\n";

/// Exactly `count` parts: those that the input lacks are empty.
std::vector<std::string_view> split_files(std::string_view input, size_t count);

/// Writes a file in a folder of this process's own, which goes when it ends.
std::filesystem::path write_scratch(const std::filesystem::path& name, std::string_view bytes);

}  // namespace tiercel::fuzz
