// Takes the GIL as seldom as it can, because a busy Python thread hands it over only after 5 ms.
#include "interpreter.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <ctime>

namespace tiercel::python {
namespace {

namespace nb = nanobind;

constexpr std::chrono::nanoseconds kShortestPause = std::chrono::milliseconds(50);
constexpr std::chrono::nanoseconds kLongestPause = std::chrono::milliseconds(400);
/// A run works this many times as long as it last waited for the GIL, before it asks again.
constexpr int kWorkPerWait = 50;

uint64_t& main_thread() {
  static uint64_t identity = 0;
  return identity;
}

/// Ticks every few milliseconds, and takes a few nanoseconds to read.
std::chrono::nanoseconds coarse_time() {
  timespec now = {};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

[[noreturn]] void sleep_until_exit() {
  while (true) {
    pause();
  }
}

}  // namespace

// Before 3.14, Python ends a thread that comes too late by unwinding its stack. That would run
// destructors that need the GIL, and abort in the first that is noexcept.
Unlocked::~Unlocked() {
  try {
    PyEval_RestoreThread(state_);
  } catch (...) {
    sleep_until_exit();
  }
}

void with_gil(const std::function<void()>& work) {
  if (Py_IsInitialized() == 0 && PyGILState_GetThisThreadState() == nullptr) {
    sleep_until_exit();
  }
  PyGILState_STATE state = PyGILState_UNLOCKED;
  try {
    state = PyGILState_Ensure();
    work();
  } catch (...) {
    // The unwinding of a thread is no exception of C++.
    if (!std::current_exception()) {
      sleep_until_exit();
    }
    PyGILState_Release(state);
    throw;
  }
  PyGILState_Release(state);
}

std::shared_ptr<PyObject> keep_alive(nb::handle object) {
  return {object.inc_ref().ptr(), [](PyObject* held) {
            if (Py_IsInitialized() != 0) {
              with_gil([held] { Py_DECREF(held); });
            }
          }};
}

void RunWatch::find_main_thread() {
  const nb::object thread = nb::module_::import_("threading").attr("main_thread")();
  main_thread() = nb::cast<uint64_t>(thread.attr("ident"));
  // The thread that forks is the child's main thread.
  pthread_atfork(nullptr, nullptr, [] { main_thread() = PyThread_get_thread_ident(); });
}

RunWatch::RunWatch(const StopFlag* flag, uintptr_t stream)
    : flag_(flag),
      // NOLINTNEXTLINE(performance-no-int-to-ptr): Python's libraries pass streams as integers.
      stream_(reinterpret_cast<void*>(stream)),
      handles_signals_(PyThread_get_thread_ident() == main_thread()),
      next_look_(coarse_time() + kShortestPause) {}

bool RunWatch::must_stop() {
  if (raised_ || (flag_ != nullptr && flag_->is_set.load(std::memory_order_relaxed))) {
    return true;
  }
  if (!handles_signals_ || coarse_time() < next_look_) {
    return false;
  }
  const std::chrono::nanoseconds asked = coarse_time();
  with_gil([&] {
    const std::chrono::nanoseconds waited = coarse_time() - asked;
    if (PyErr_CheckSignals() != 0) {
      raised_ = std::make_exception_ptr(nb::python_error());
    }
    next_look_ = coarse_time() + std::clamp(waited * kWorkPerWait, kShortestPause, kLongestPause);
  });
  return raised_ != nullptr;
}

}  // namespace tiercel::python
