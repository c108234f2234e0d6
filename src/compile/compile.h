// From an imported graph to a Program.
#pragma once

#include <functional>

#include "ops/backend.h"
#include "runtime/program.h"
#include "tiercel/session.h"

namespace tiercel {

/// The backends must outlive the Program.
struct ProgramOptions {
  OptimizationLevel optimization;
  /// Runs whatever the device does not.
  Backend* host;
  /// Null to run everything on the host.
  Backend* device = nullptr;
  /// Whether the host may compute what the device does not.
  bool allows_fallback = true;
  /// Called whenever some megabytes of constants have been packed, to give back the memory that
  /// they were read from. They must stay readable.
  std::function<void()> release_sources = [] {};

  Backend& backend(Place place) const { return place == Place::kHost ? *host : *device; }
};

/// Leaves `graph` lowered: as it is after all rewrites.
Program compile(Graph& graph, const ProgramOptions& options);

/// The rest of that, for a graph that is lowered already. `weights` may hold what it needs.
Program emit(Graph& graph, const ProgramOptions& options,
             const std::shared_ptr<WeightStore>& weights);

}  // namespace tiercel
