// What all the frames of one run share, those of branches and loop bodies included.
#pragma once

#include <functional>

#include "base/error.h"
#include "base/thread_pool.h"
#include "ops/stream.h"
#include "runtime/step_observer.h"
#include "tensor/strings.h"

namespace tiercel {

struct RunContext {
  ThreadPool& pool;
  /// Null if nothing can cancel the run.
  const std::function<bool()>* cancelled = nullptr;
  /// Null unless the run is profiled.
  StepObserver* observer = nullptr;
  StringPool strings = {};
  /// The caller's own stream for the device. May be null.
  void* caller_stream = nullptr;
  /// Null without a device.
  Stream* stream = nullptr;

  void check_cancelled() const {
    if (cancelled != nullptr && (*cancelled)()) {
      fail(ErrorCode::kCancelled, "the run was cancelled");
    }
  }
};

}  // namespace tiercel
