// The CPU as a Backend: a fast kernel where there is one, and else the portable one.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "ops/backend.h"

namespace tiercel {

/// Stands in place of an instruction set for using only portable kernels.
inline constexpr std::string_view kPortable = "portable";

/// The best instruction set that this processor has and that is no better than `limit`, or if that
/// is empty, than the environment variable TIERCEL_ISA. Throws for a name that is none.
std::string choose_instruction_set(std::string_view limit);

/// Takes a result of `choose_instruction_set`.
std::unique_ptr<Backend> make_cpu_backend(std::string_view instruction_set);

}  // namespace tiercel
