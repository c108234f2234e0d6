// The threads of a block, as coroutines. One goes on until it waits for others, and the order of
// threads alternates between blocks, so that a missing barrier changes the result.
#include <ucontext.h>

#include <cstdlib>
#include <deque>
#include <memory>
#include <utility>
#include <vector>

#include "mock_cuda/device_code.h"
#include "mock_cuda/mock.h"

uint3 threadIdx;
uint3 blockIdx;
// NOLINTNEXTLINE(bugprone-throwing-static-initialization): it is initialised when compiled.
constinit dim3 blockDim;

namespace tiercel::mock {
namespace {

constexpr size_t kStackBytes = size_t{128} << 10;
constexpr unsigned kWarpSize = 32;

/// Where a stack's work goes on, as __builtin_setjmp records it. swapcontext would spend most of a
/// kernel's time in system calls about signals.
using Place = std::array<void*, 5>;

[[gnu::noinline, gnu::no_sanitize_address]] void jump_to(Place& place) {
  __builtin_longjmp(place.data(), 1);
}

/// A stack, on which threads run one after another until one of them waits.
struct Fiber {
  Place place{};
  bool has_begun = false;
  std::unique_ptr<std::byte[]> stack = std::make_unique_for_overwrite<std::byte[]>(kStackBytes);
};

[[gnu::noinline, gnu::no_sanitize_address]] void switch_stacks(Place& from, Place& to) {
  if (__builtin_setjmp(from.data()) == 0) {
    jump_to(to);
  }
}

struct Warp {
  std::vector<Fiber*> waiting;
  /// A thread may be one exchange ahead of another.
  std::array<WarpValues, 2> values;
  unsigned exchanges = 0;
};

[[noreturn]] void give_up(std::string_view reason) {
  complain("a kernel", reason);
  std::abort();
}

class Block {
 public:
  static Block& instance() {
    static auto* const block = new Block;
    return *block;
  }

  void run(const std::function<void()>& body) {
    body_ = &body;
    started_ = 0;
    ended_ = 0;
    backwards_ = !backwards_;
    for (size_t fibers_used = 0; ended_ < blockDim.x;) {
      if (!ready_.empty()) {
        running_ = ready_.back();
        ready_.pop_back();
      } else if (started_ < blockDim.x) {
        running_ = fibers_used < fibers_.size() ? &fibers_[fibers_used] : &fibers_.emplace_back();
        ++fibers_used;
      } else {
        give_up("its threads wait for each other for ever, at a barrier or a shuffle");
      }
      if (std::exchange(running_->has_begun, true)) {
        switch_stacks(scheduler_, running_->place);
      } else {
        begin_fiber();
      }
    }
  }

  void wait_for_block() { wait(waiting_, blockDim.x - ended_); }

  const WarpValues& exchange(const void* offered, size_t bytes) {
    Warp& warp = warps_[threadIdx.x / kWarpSize];
    WarpValues& values = warp.values[warp.exchanges % 2];
    std::memcpy(values[threadIdx.x % kWarpSize].data(), offered, bytes);
    warp.exchanges += warp.waiting.size() + 1 == kWarpSize ? 1 : 0;
    wait(warp.waiting, kWarpSize);
    return values;
  }

 private:
  /// A fiber never ends: it waits for the next block.
  [[gnu::noinline, gnu::no_sanitize_address]] void begin_fiber() {
    getcontext(&beginning_);
    beginning_.uc_stack.ss_sp = running_->stack.get();
    beginning_.uc_stack.ss_size = kStackBytes;
    const auto serve = [] {
      for (Block& block = instance();;) {
        block.run_threads();
        switch_stacks(block.running_->place, block.scheduler_);
      }
    };
    makecontext(&beginning_, serve, 0);
    if (__builtin_setjmp(scheduler_.data()) == 0) {
      setcontext(&beginning_);
    }
  }

  void run_threads() {
    while (started_ < blockDim.x) {
      threadIdx = {backwards_ ? blockDim.x - 1 - started_ : started_, 0, 0};
      ++started_;
      (*body_)();
      ++ended_;
      if (!waiting_.empty() && waiting_.size() + ended_ == blockDim.x) {
        release(waiting_);
      }
    }
  }

  void wait(std::vector<Fiber*>& waiting, size_t expected) {
    if (waiting.size() + 1 == expected) {
      release(waiting);
      return;
    }
    const uint3 own = threadIdx;
    switch_stacks(waiting.emplace_back(running_)->place, scheduler_);
    threadIdx = own;
  }

  void release(std::vector<Fiber*>& waiting) {
    ready_.insert(ready_.end(), waiting.begin(), waiting.end());
    waiting.clear();
  }

  const std::function<void()>* body_ = nullptr;
  unsigned started_ = 0;
  unsigned ended_ = 0;
  bool backwards_ = false;
  Place scheduler_{};
  ucontext_t beginning_{};
  std::deque<Fiber> fibers_;
  Fiber* running_ = nullptr;
  std::vector<Fiber*> ready_;
  std::vector<Fiber*> waiting_;
  std::array<Warp, 32> warps_{};
};

}  // namespace

void run_grid(dim3 grid, dim3 block, const std::function<void()>& body) {
  blockDim = block;
  for (unsigned z = 0; z < grid.z; ++z) {
    for (unsigned y = 0; y < grid.y; ++y) {
      for (unsigned x = grid.x; x-- > 0;) {
        blockIdx = {x, y, z};
        Block::instance().run(body);
      }
    }
  }
}

const WarpValues& exchange_in_warp(const void* offered, size_t bytes) {
  return Block::instance().exchange(offered, bytes);
}

void require_whole_warp(unsigned mask) {
  if (mask != 0xFFFFFFFFU) {
    give_up("it names only a part of a warp");
  }
}

}  // namespace tiercel::mock

void __syncthreads() { tiercel::mock::Block::instance().wait_for_block(); }
