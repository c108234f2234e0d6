// The inside of the mock GPU, for the mocks of the runtime and the libraries.
//
// It is as strict as it can afford to be. Work runs only when something waits for it. Device memory
// faults when the host touches it, and starts as NaN. What a capture forbids is refused.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string>
#include <string_view>

// Tests call the mock's runtime too, as a program would call CUDA's.
#define TIERCEL_MOCK_API extern "C" __attribute__((visibility("default")))

namespace tiercel::mock {

/// Every entry into the mock holds it.
std::unique_lock<std::recursive_mutex> lock();

/// A counter or a setting. It starts as the environment's TIERCEL_MOCK_<name>, or as `initial`.
/// Tests reach it through `tiercel_mock_get` and `tiercel_mock_set`.
int64_t& number(const std::string& name, int64_t initial = 0);

/// Says on standard error why a call is refused, and counts that in COMPLAINTS.
void complain(std::string_view call, std::string_view reason);

/// The calling thread's GPU, or -1 if it has chosen none.
int& current_device();

/// The bytes that all GPUs have together: the setting MEMORY.
int64_t memory_limit();

/// Whether all these bytes lie in one block of the current GPU's memory.
bool is_device_memory(const void* address, size_t bytes);
bool is_pinned_memory(const void* address, size_t bytes);

/// Lets the mock itself touch device memory, while it lives.
class DeviceAccess {
 public:
  DeviceAccess();
  DeviceAccess(const DeviceAccess&) = delete;
  DeviceAccess& operator=(const DeviceAccess&) = delete;
  ~DeviceAccess();
};

/// Adds to the stream's work, or to the graph that it captures. `work` runs later, perhaps many
/// times, and may touch device memory.
cudaError_t enqueue(cudaStream_t stream, std::function<void()> work);

/// For a call that a thread may not make while it captures: spoils the capture, if there is one.
cudaError_t forbid_in_capture(std::string_view call);

/// Does the work of all streams.
void finish_all_work();

/// Runs `body` once for each thread of each block. Ends the program if threads wait for ever.
void run_grid(dim3 grid, dim3 block, const std::function<void()>& body);

}  // namespace tiercel::mock
