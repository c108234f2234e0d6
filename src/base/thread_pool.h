// Runs the tasks of one kernel on several threads, the caller's among them.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "base/float_mode.h"
#include "base/function_ref.h"
#include "base/integer.h"

namespace tiercel {

class ThreadPool {
 public:
  /// `thread` is below `size()`, and no two running tasks of one call have the same.
  using Task = FunctionRef<void(int64_t index, int thread)>;

  /// `threads` counts the caller, so 1 starts none. The pool goes on working after a fork.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  /// A pool that runs everything on the calling thread.
  static ThreadPool& serial();

  /// The process's pool of that size, which lasts while someone holds it.
  static std::shared_ptr<ThreadPool> shared(int threads);

  int size() const { return static_cast<int>(shares_.size()); }

  /// Calls `task` for each index below `count`, and rethrows the first exception. Each thread
  /// starts on its own consecutive share, which keeps it on the same rows from layer to layer, and
  /// then helps the others. A caller that finds the pool busy does all the work itself. All
  /// compute in the caller's floating-point mode.
  void run(int64_t count, Task task);

  /// Covers `count` items with ranges, each worth a task if an item costs about `cost` simple
  /// operations.
  void run_ranges(int64_t count, int64_t cost, FunctionRef<void(Range, int thread)> task);

 private:
  struct alignas(64) Share {
    std::atomic<int64_t> next{0};
    int64_t end = 0;
  };

  struct Registry;

  void start_workers();
  void forget_workers();
  void serve(int thread);
  uint32_t await_job(uint32_t last_seen);
  void work(int thread);
  void stop();

  std::vector<Share> shares_;
  std::vector<std::thread> workers_;
  /// Set in the child of a fork, which has none of the parent's threads. `busy_` guards it.
  bool lacks_workers_ = false;
  std::atomic<bool> busy_{false};
  std::atomic<bool> stopping_{false};
  const Task* task_ = nullptr;
  FloatMode float_mode_ = FloatMode::kStandard;
  std::mutex failure_mutex_;
  std::exception_ptr failure_;
  // Odd while a job is open. A worker joins by counting itself in `joined_` and then finding the
  // job still open, so the caller never waits for one that is asleep.
  alignas(64) std::atomic<uint32_t> job_{0};
  alignas(64) std::atomic<int> joined_{0};
};

}  // namespace tiercel
