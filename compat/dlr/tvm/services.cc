// No exception may pass through a kernel, so each service reports failure as TVM's own does.
#include "tvm/services.h"

#include <algorithm>
#include <array>
#include <barrier>
#include <future>
#include <mutex>
#include <optional>

#include "base/error.h"
#include "tensors.h"

namespace tiercel::dlr {
namespace {

thread_local std::string last_error;
/// Null within a task of another thread, so that a launch there runs serially.
thread_local ThreadPool* current_pool = nullptr;

void set_last_error(const char* message) { last_error = message; }

int guarded(FunctionRef<void()> action) {
  try {
    action();
    return 0;
  } catch (const std::exception& error) {
    last_error = error.what();
    return -1;
  }
}

void check_status(int status) {
  if (status != 0) {
    const std::string message = std::exchange(last_error, {});
    fail(ErrorCode::kInvalidArgument, "{}", message.empty() ? "its kernel failed" : message);
  }
}

/// Kernels ask for the same sizes in every run, and fresh pages would cost more than many of them.
class Workspaces {
 public:
  void* take(size_t bytes) {
    const auto worse = [&](const Block& block) {
      return std::pair(block.is_taken, block.bytes < bytes ? ~block.bytes : block.bytes);
    };
    auto best = std::ranges::min_element(blocks_, {}, worse);
    if (best == blocks_.end() || best->is_taken) {
      best = blocks_.emplace(blocks_.end());
    }
    if (!best->memory || best->bytes < bytes) {
      *best = {allocate_block(bytes), bytes};
    }
    best->is_taken = true;
    return best->memory.get();
  }

  void give_back(const void* memory) {
    for (Block& block : blocks_) {
      block.is_taken = block.is_taken && block.memory.get() != memory;
    }
  }

 private:
  struct Block {
    std::shared_ptr<void> memory;
    size_t bytes = 0;
    bool is_taken = false;
  };

  std::vector<Block> blocks_;
};

thread_local Workspaces workspaces;

void* take_workspace(int /*device*/, int /*id*/, uint64_t bytes, int /*code*/, int /*bits*/) {
  void* memory = nullptr;
  guarded([&] {
    require(bytes <= INT64_MAX, "out of memory: cannot allocate {} bytes", bytes);
    memory = workspaces.take(bytes);
  });
  return memory;
}

int give_back_workspace(int /*device*/, int /*id*/, void* memory) {
  workspaces.give_back(memory);
  return 0;
}

struct TaskGroup {
  std::barrier<>* barrier;
  int32_t size;
};

using Task = int (*)(int index, TaskGroup* group, void* data);

ThreadPool& pool() { return current_pool != nullptr ? *current_pool : ThreadPool::serial(); }

int launch_in_pool(Task task, void* data, int count) {
  return guarded([&] {
    TaskGroup group{nullptr, count > 0 ? count : pool().size()};
    pool().run(group.size, [&](int64_t index, int /*thread*/) {
      check_status(task(static_cast<int>(index), &group, data));
    });
  });
}

int launch_at_once(Task task, void* data, int count) {
  return guarded([&] {
    const int size = count > 0 ? count : pool().size();
    std::barrier barrier(size);
    TaskGroup group{&barrier, size};
    // A task that has ended, or never starts, must not keep the others waiting.
    const auto run = [&](int index) {
      const int status = task(index, &group, data);
      barrier.arrive_and_drop();
      check_status(status);
    };
    std::vector<std::future<void>> others;
    try {
      others.reserve(size);
      for (int index = 1; index < size; ++index) {
        others.push_back(std::async(std::launch::async, run, index));
      }
    } catch (const std::exception&) {
      for (auto index = std::ssize(others); index < size; ++index) {
        barrier.arrive_and_drop();
      }
      throw;
    }
    run(0);
    for (std::future<void>& other : others) {
      other.get();
    }
  });
}

int wait_at_barrier(int /*index*/, TaskGroup* group) {
  group->barrier->arrive_and_wait();
  return 0;
}

int find_function(void* /*module*/, const char* name, const OutsideFunction** function) {
  return guarded([&] {
    *function = find_outside_function(name);
    require(*function != nullptr, "it calls TVM's function '{}', which is not supported", name);
  });
}

int call_function(const OutsideFunction* function, TvmValue* values, int* codes, int count,
                  TvmValue* /*result*/, int* result_code) {
  *result_code = kTvmNull;
  const auto size = static_cast<size_t>(count);
  return guarded([&] { function->call({{values, size}, {codes, size}}); });
}

template <class Function>
TvmService service(const char* variable, Function* function) {
  return {variable, reinterpret_cast<void*>(function)};
}

template <auto kLaunch>
std::span<const TvmService> services_with() {
  static const std::array kServices{
      service("__TVMAPISetLastError", set_last_error),
      service("__TVMBackendAllocWorkspace", take_workspace),
      service("__TVMBackendFreeWorkspace", give_back_workspace),
      service("__TVMBackendParallelLaunch", kLaunch),
      service(kBarrierVariable, wait_at_barrier),
      service("__TVMBackendGetFuncFromEnv", find_function),
      service("__TVMFuncCall", call_function),
  };
  return kServices;
}

}  // namespace

std::span<const TvmService> tvm_services(bool uses_barriers) {
  return uses_barriers ? services_with<launch_at_once>() : services_with<launch_in_pool>();
}

void call_kernel(TvmKernel kernel, TvmArguments arguments, ThreadPool& pool) {
  TvmValue result{};
  int result_code = kTvmNull;
  current_pool = &pool;
  const int status =
      kernel(arguments.values.data(), arguments.codes.data(),
             static_cast<int>(arguments.values.size()), &result, &result_code, nullptr);
  current_pool = nullptr;
  check_status(status);
}

}  // namespace tiercel::dlr
