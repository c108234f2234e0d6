// Runs the jobs of RunAsync on a few threads, which last only while there is work.
#pragma once

#include <functional>
#include <memory>

namespace tiercel::ort {

class AsyncQueue {
 public:
  AsyncQueue();
  AsyncQueue(const AsyncQueue&) = delete;
  AsyncQueue& operator=(const AsyncQueue&) = delete;
  /// Waits for every job, unless a job is what destroys it: a callback may release its session.
  ~AsyncQueue();

  /// `job` must not throw. If this does, it will not run.
  void submit(std::function<void()> job);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace tiercel::ort
