#include "base/thread_pool.h"

#include <chrono>
#include <system_error>
#include <utility>

namespace tiercel {
namespace {

// Long enough to bridge the gap between two kernels or two runs in a loop.
constexpr std::chrono::microseconds kSpinTime{500};
constexpr int kSpinsPerYield = 256;
// A task smaller than this many operations costs more to hand over than to do.
constexpr int64_t kMinimumTaskCost = 16384;
constexpr int64_t kTasksPerThread = 8;

/// Waits a moment, and now and then lets a thread that shares this core go on.
void relax(int& spins) {
  if (++spins % kSpinsPerYield == 0) {
    std::this_thread::yield();
  }
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace

ThreadPool::ThreadPool(int threads) : shares_(threads) {
  try {
    for (int thread = 1; thread < threads; ++thread) {
      workers_.emplace_back([this, thread] { serve(thread); });
    }
  } catch (const std::system_error& error) {
    stop();
    fail(ErrorCode::kOutOfMemory, "cannot start {} threads: {}", threads, error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  stopping_ = true;
  ++job_;
  job_.notify_all();
  for (std::thread& worker : workers_) {
    worker.join();
  }
}

ThreadPool& ThreadPool::serial() {
  static ThreadPool pool(1);
  return pool;
}

void ThreadPool::run(int64_t count, Task task) {
  if (count <= 1 || workers_.empty() || busy_.exchange(true, std::memory_order_acquire)) {
    for (int64_t index = 0; index < count; ++index) {
      task(index, 0);
    }
    return;
  }
  for (int thread = 0; thread < size(); ++thread) {
    const Range share = split_evenly(count, size(), thread);
    shares_[thread].next.store(share.begin, std::memory_order_relaxed);
    shares_[thread].end = share.end;
  }
  task_ = &task;
  ++job_;
  job_.notify_all();
  work(0);
  ++job_;
  for (int spins = 0; joined_ != 0;) {
    relax(spins);
  }
  const std::exception_ptr failure = std::exchange(failure_, nullptr);
  busy_.store(false, std::memory_order_release);
  if (failure) {
    std::rethrow_exception(failure);
  }
}

void ThreadPool::run_ranges(int64_t count, int64_t cost, FunctionRef<void(Range, int)> task) {
  if (count <= 0) {
    return;
  }
  const int64_t items_per_task = ceil_div(kMinimumTaskCost, std::max<int64_t>(cost, 1));
  const int64_t most = size() == 1 ? 1 : size() * kTasksPerThread;
  const int64_t tasks = std::clamp<int64_t>(count / items_per_task, 1, most);
  run(tasks, [&](int64_t index, int thread) { task(split_evenly(count, tasks, index), thread); });
}

void ThreadPool::work(int thread) {
  try {
    for (int turn = 0; turn < size(); ++turn) {
      Share& share = shares_[(thread + turn) % size()];
      while (share.next.load(std::memory_order_relaxed) < share.end) {
        const int64_t index = share.next.fetch_add(1, std::memory_order_relaxed);
        if (index < share.end) {
          (*task_)(index, thread);
        }
      }
    }
  } catch (...) {
    const std::lock_guard lock(failure_mutex_);
    if (!failure_) {
      failure_ = std::current_exception();
    }
  }
}

uint32_t ThreadPool::await_job(uint32_t last_seen) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  for (int spins = 0;;) {
    const uint32_t job = job_.load(std::memory_order_acquire);
    if (job != last_seen) {
      return job;
    }
    relax(spins);
    if (spins % kSpinsPerYield == 0 && std::chrono::steady_clock::now() > deadline) {
      job_.wait(last_seen);
    }
  }
}

void ThreadPool::serve(int thread) {
  for (uint32_t job = await_job(0); !stopping_; job = await_job(job)) {
    if (job % 2 == 1) {
      ++joined_;
      if (job_ == job) {
        work(thread);
      }
      --joined_;
    }
  }
}

}  // namespace tiercel
