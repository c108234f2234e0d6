// The threads of a block, as coroutines. One goes on until it waits for others, and the order of
// threads alternates between blocks, so that a missing barrier changes the result.
#include <ucontext.h>

#include <cstdlib>
#include <deque>
#include <memory>
#include <vector>

#include "mock_cuda/device_code.h"
#include "mock_cuda/mock.h"

uint3 threadIdx;
uint3 blockIdx;
dim3 blockDim;
dim3 gridDim;

namespace tiercel::mock {
namespace {

constexpr size_t kStackBytes = size_t{128} << 10;
constexpr unsigned kWarpSize = 32;

/// A stack, on which threads run one after another until one of them waits.
struct Fiber {
  ucontext_t context{};
  std::unique_ptr<std::byte[]> stack = std::make_unique_for_overwrite<std::byte[]>(kStackBytes);
};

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
        running_ = &fresh_fiber(fibers_used++);
      } else {
        give_up("its threads wait for each other for ever, at a barrier or a shuffle");
      }
      swapcontext(&scheduler_, &running_->context);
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
  Fiber& fresh_fiber(size_t index) {
    Fiber& fiber = index < fibers_.size() ? fibers_[index] : fibers_.emplace_back();
    getcontext(&fiber.context);
    fiber.context.uc_stack.ss_sp = fiber.stack.get();
    fiber.context.uc_stack.ss_size = kStackBytes;
    fiber.context.uc_link = &scheduler_;
    makecontext(
        &fiber.context, [] { instance().run_threads(); }, 0);
    return fiber;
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
    swapcontext(&waiting.emplace_back(running_)->context, &scheduler_);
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
  ucontext_t scheduler_{};
  std::deque<Fiber> fibers_;
  Fiber* running_ = nullptr;
  std::vector<Fiber*> ready_;
  std::vector<Fiber*> waiting_;
  std::array<Warp, 32> warps_{};
};

}  // namespace

void run_grid(dim3 grid, dim3 block, const std::function<void()>& body) {
  gridDim = grid;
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
