// From an imported graph to a Program.
#pragma once

#include <functional>

#include "ops/backend.h"
#include "runtime/program.h"
#include "tiercel/session.h"

namespace tiercel {

/// The backends must outlive the Program.
struct CompileOptions {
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

/// Leaves `graph` as it is after all rewrites.
Program compile(Graph& graph, const CompileOptions& options);

}  // namespace tiercel
