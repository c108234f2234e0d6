#include "async_queue.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

namespace tiercel::ort {

struct AsyncQueue::State {
  std::mutex mutex;
  std::condition_variable idle;
  std::deque<std::function<void()>> jobs;
  unsigned workers = 0;

  /// The queue whose worker this thread is.
  static inline thread_local const State* served = nullptr;

  void work() {
    served = this;
    std::unique_lock lock(mutex);
    while (!jobs.empty()) {
      std::function<void()> job = std::move(jobs.front());
      jobs.pop_front();
      lock.unlock();
      job();
      job = nullptr;
      lock.lock();
    }
    --workers;
    idle.notify_all();
  }
};

AsyncQueue::AsyncQueue() : state_(std::make_shared<State>()) {}

AsyncQueue::~AsyncQueue() {
  if (State::served != state_.get()) {
    std::unique_lock lock(state_->mutex);
    state_->idle.wait(lock, [&] { return state_->workers == 0; });
  }
}

void AsyncQueue::submit(std::function<void()> job) {
  // With two, a callback can wait for a run that it has started.
  static const unsigned most_workers = std::max(2U, std::thread::hardware_concurrency());
  const std::lock_guard lock(state_->mutex);
  if (state_->workers < most_workers) {
    std::thread([state = state_] { state->work(); }).detach();
    ++state_->workers;
  }
  state_->jobs.push_back(std::move(job));
}

}  // namespace tiercel::ort
