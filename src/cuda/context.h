// One GPU as the rest of the back end sees it, and how a thread comes to use it.
#pragma once

#include <cuda.h>

#include <shared_mutex>

namespace tiercel::cuda {

struct Context {
  int index = 0;
  /// 90 for compute capability 9.0.
  int architecture = 0;
  int multiprocessors = 0;
  /// Waiting for the whole GPU is an error while one of its streams records, and spoils the
  /// recording. Those who record share this lock.
  mutable std::shared_mutex recording = {};
};

/// Makes a GPU the thread's current one, and gives the program back its own afterwards.
class DeviceScope {
 public:
  explicit DeviceScope(const Context& context);
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  CUcontext previous_ = nullptr;
};

/// Runs `release` on the GPU. A failure is dropped: at exit the driver may be gone already.
template <class Function>
void release_on(const Context& context, const Function& release) noexcept {
  try {
    const DeviceScope scope(context);
    release();
  } catch (...) {
  }
}

}  // namespace tiercel::cuda
