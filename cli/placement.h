// Where each step of a Session for a GPU runs, and why any falls back to the CPU.
#pragma once

#include "json.h"
#include "tiercel/session.h"

namespace tiercel::cli {

void print_placement(const Session& session);

/// An object with "device", "steps" and "fallbacks", which is their number.
Json placement_json(const Session& session);

}  // namespace tiercel::cli
