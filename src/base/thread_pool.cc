#include "base/thread_pool.h"

#include <pthread.h>

#include <chrono>
#include <csignal>
#include <map>
#include <system_error>
#include <unordered_set>
#include <utility>

namespace tiercel {
namespace {

// Long enough to bridge the gap between two kernels or two runs in a loop.
constexpr std::chrono::microseconds kSpinTime{500};
constexpr int kSpinsPerYield = 256;
// A task smaller than this many operations costs more to hand over than to do.
constexpr int64_t kMinimumTaskCost = 16384;
constexpr int64_t kTasksPerThread = 8;

// Waking a worker costs the caller some microseconds, and then the worker spins. Work that is over
// within this time is not worth that.
constexpr std::chrono::microseconds kBriefTime{250};
constexpr int kBriefBurstsInARow = 3;

/// Tells a caller whether to wake sleeping workers. Its jobs come in bursts, between which they
/// fall asleep. If those have all been brief, as a small model's are on a stream of frames, it does
/// not wake them until one goes on for longer.
class Pace {
 public:
  /// The calling thread's.
  static Pace& own() {
    thread_local Pace pace;
    return pace;
  }

  void begin_job() {
    const Clock::time_point now = Clock::now();
    if (now - last_end_ > kSpinTime) {
      const bool was_brief = last_end_ - burst_start_ < kBriefTime;
      brief_bursts_ = was_brief ? std::min(brief_bursts_ + 1, kBriefBurstsInARow + 1) : 0;
      burst_start_ = now;
      lets_sleep_ = brief_bursts_ > kBriefBurstsInARow;
    }
  }

  void end_job() { last_end_ = Clock::now(); }

  bool lets_sleep() const { return lets_sleep_; }

  /// True once, when a burst that was taken to be brief turns out not to be.
  bool has_misjudged() {
    return lets_sleep_ && Clock::now() - burst_start_ > kBriefTime &&
           std::exchange(lets_sleep_, false);
  }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point burst_start_;
  Clock::time_point last_end_;
  int brief_bursts_ = 0;
  bool lets_sleep_ = false;
};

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

/// Blocks the calling thread's signals while it lives, but for those of its own faults and time.
class BlockedSignals {
 public:
  BlockedSignals() {
    sigset_t signals;
    sigfillset(&signals);
    for (const int own : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGPROF}) {
      sigdelset(&signals, own);
    }
    pthread_sigmask(SIG_BLOCK, &signals, &before_);
  }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;
  ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace

/// The pools that have workers. It is never destroyed, since a caller's global Session may be last.
struct ThreadPool::Registry {
  std::mutex mutex;
  std::unordered_set<ThreadPool*> pools;
  std::map<int, std::weak_ptr<ThreadPool>> shared;

  static Registry& get() {
    static Registry* const registry = [] {
      pthread_atfork([] { get().mutex.lock(); }, [] { get().mutex.unlock(); },
                     [] {
                       for (ThreadPool* pool : get().pools) {
                         pool->forget_workers();
                       }
                       get().mutex.unlock();
                     });
      return new Registry;
    }();
    return *registry;
  }
};

ThreadPool::ThreadPool(int threads) : shares_(threads) {
  if (threads == 1) {
    return;
  }
  Pace::own() = {};  // Other work lies ahead.
  try {
    start_workers();
    const std::lock_guard lock(Registry::get().mutex);
    Registry::get().pools.insert(this);
  } catch (...) {
    stop();
    throw;
  }
}

ThreadPool::~ThreadPool() {
  if (size() > 1) {
    const std::lock_guard lock(Registry::get().mutex);
    Registry::get().pools.erase(this);
  }
  stop();
}

std::shared_ptr<ThreadPool> ThreadPool::shared(int threads) {
  Pace::own() = {};
  Registry& registry = Registry::get();
  std::unique_lock lock(registry.mutex);
  std::shared_ptr<ThreadPool> pool = registry.shared[threads].lock();
  if (!pool) {
    // Making a pool takes the lock too. Two that are made at once are not shared, which is
    // harmless.
    lock.unlock();
    pool = std::make_shared<ThreadPool>(threads);
    const std::lock_guard again(registry.mutex);
    registry.shared[threads] = pool;
  }
  return pool;
}

// A signal that is sent to the process must find one of its own threads, so workers block them all.
// They inherit the mask, and so have it from their first instruction.
void ThreadPool::start_workers() {
  const BlockedSignals blocked;
  try {
    for (int thread = static_cast<int>(workers_.size()) + 1; thread < size(); ++thread) {
      workers_.emplace_back([this, thread] { serve(thread); });
    }
  } catch (const std::system_error& error) {
    fail(ErrorCode::kOutOfMemory, "cannot start {} threads: {}", size(), error.what());
  }
}

// The threads that held these are gone, so nothing may be joined or unlocked, only made anew.
void ThreadPool::forget_workers() {
  for (std::thread& worker : workers_) {
    std::construct_at(&worker);
  }
  workers_.clear();
  std::construct_at(&failure_mutex_);
  failure_ = nullptr;
  lacks_workers_ = true;
  busy_ = false;
  job_ = 0;
  joined_ = 0;
}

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
  if (count <= 1 || size() == 1 || busy_.exchange(true, std::memory_order_acquire)) {
    for (int64_t index = 0; index < count; ++index) {
      task(index, 0);
    }
    return;
  }
  if (std::exchange(lacks_workers_, false)) {
    try {
      start_workers();
    } catch (const std::exception&) {
      // The shares of those that are missing fall to the others.
    }
  }
  for (int thread = 0; thread < size(); ++thread) {
    const Range share = split_evenly(count, size(), thread);
    shares_[thread].next.store(share.begin, std::memory_order_relaxed);
    shares_[thread].end = share.end;
  }
  task_ = &task;
  float_mode_ = float_mode();
  ++job_;
  Pace& pace = Pace::own();
  pace.begin_job();
  if (!pace.lets_sleep()) {
    job_.notify_all();
  }
  work(0);
  ++job_;
  for (int spins = 0; joined_ != 0;) {
    relax(spins);
  }
  pace.end_job();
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
  if (count == 1 || size() == 1) {
    task({0, count}, 0);
    return;
  }
  const int64_t items_per_task = ceil_div(kMinimumTaskCost, std::max<int64_t>(cost, 1));
  const int64_t tasks = std::clamp<int64_t>(count / items_per_task, 1, size() * kTasksPerThread);
  run(tasks, [&](int64_t index, int thread) { task(split_evenly(count, tasks, index), thread); });
}

void ThreadPool::work(int thread) {
  Pace& pace = Pace::own();
  try {
    for (int turn = 0; turn < size(); ++turn) {
      Share& share = shares_[(thread + turn) % size()];
      while (share.next.load(std::memory_order_relaxed) < share.end) {
        if (pace.has_misjudged()) {
          job_.notify_all();
        }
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
        const FloatModeScope mode(float_mode_);
        work(thread);
      }
      --joined_;
    }
  }
}

}  // namespace tiercel
