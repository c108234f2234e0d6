// What engine code needs to live beside the interpreter: the GIL, owners, Ctrl-C and shutdown.
#pragma once

#include <nanobind/nanobind.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>

#include "tiercel/error.h"
#include "tiercel/session.h"

namespace tiercel::python {

/// Lets go of the GIL for its lifetime. Unlike with nanobind's guards, a daemon thread that wants
/// the GIL of an interpreter that has ended goes to sleep instead of aborting the process.
class Unlocked {
 public:
  Unlocked() : state_(PyEval_SaveThread()) {}
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked();

 private:
  PyThreadState* state_;
};

/// Calls `work` with the GIL, on any thread. A daemon thread may go to sleep in it, as above.
void with_gil(const std::function<void()>& work);

/// An owner for borrowed memory, which any thread may drop, with or without the GIL.
std::shared_ptr<PyObject> keep_alive(nanobind::handle object);

/// The reverse: an owner for Python's arrays, which holds a copy of `handle`.
template <class Handle>
nanobind::capsule hold(const Handle& handle) {
  return nanobind::capsule(new Handle(handle),
                           [](void* held) noexcept { delete static_cast<Handle*>(held); });
}

/// What `RunOptions.terminate` sets.
struct StopFlag {
  std::atomic<bool> is_set = false;
};

/// Ends one run when its flag is set, or when a signal's handler raises an exception.
class RunWatch {
 public:
  /// Call this once, with the GIL: only the main thread handles signals.
  static void find_main_thread();

  /// `flag` may be null. `stream` is a cudaStream_t, or 0 for none.
  RunWatch(const StopFlag* flag, uintptr_t stream);

  /// Calls `work` with the options that it must run under, and without the GIL.
  template <class Work>
  auto run(const Work& work) {
    RunOptions options{.stream = stream_};
    if (flag_ != nullptr || handles_signals_) {
      options.cancelled = [this] { return must_stop(); };
    }
    try {
      const Unlocked unlocked;
      return work(options);
    } catch (const Error&) {
      if (raised_) {
        std::rethrow_exception(raised_);
      }
      throw;
    }
  }

 private:
  bool must_stop();

  const StopFlag* flag_;
  void* stream_;
  bool handles_signals_;
  std::chrono::nanoseconds next_look_;
  std::exception_ptr raised_;
};

}  // namespace tiercel::python
