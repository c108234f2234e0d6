// The mock's streams, events and graphs, and the launch of a kernel.
#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <thread>
#include <vector>

#include "mock_cuda/device_code.h"
#include "mock_cuda/mock.h"

using Work = std::function<void()>;
using Clock = std::chrono::steady_clock;

struct CUgraph_st {
  std::vector<Work> work;
  bool is_spoiled = false;
  std::thread::id thread = std::this_thread::get_id();
};

struct CUgraphExec_st {
  std::shared_ptr<const std::vector<Work>> work;
};

struct CUstream_st {
  int device;
  std::deque<Work> pending = {};
  std::unique_ptr<CUgraph_st> capture = {};
};

struct CUevent_st {
  /// Where it was last recorded. It has a time once the stream has got there.
  struct Mark {
    CUstream_st* stream;
    std::optional<Clock::time_point> time = {};
  };

  int device;
  bool is_timed;
  std::shared_ptr<Mark> mark = {};
};

namespace tiercel::mock {
namespace {

std::set<CUstream_st*>& streams() {
  static auto* const all = new std::set<CUstream_st*>;
  return *all;
}

/// Null, after a complaint, if there is no such stream.
CUstream_st* resolve(cudaStream_t stream) {
  static auto* const defaults = new std::map<int, CUstream_st>;
  if (stream == nullptr || stream == cudaStreamLegacy) {
    stream = &defaults->try_emplace(current_device(), current_device()).first->second;
    streams().insert(stream);
  } else if (!streams().contains(stream)) {
    complain("a call", "there is no such stream");
    return nullptr;
  }
  return stream;
}

void work_until(CUstream_st& stream, const std::function<bool()>& is_done) {
  if (stream.pending.empty()) {
    return;
  }
  const DeviceAccess access;
  while (!stream.pending.empty() && !is_done()) {
    const Work work = std::move(stream.pending.front());
    stream.pending.pop_front();
    work();
  }
}

void finish(CUstream_st& stream) {
  work_until(stream, [] { return false; });
}

void reach(const std::shared_ptr<CUevent_st::Mark>& mark) {
  if (mark && !mark->time) {
    work_until(*mark->stream, [&] { return mark->time.has_value(); });
  }
}

cudaError_t spoil(CUstream_st& stream, std::string_view call) {
  complain(call, "it is not allowed during a capture");
  stream.capture->is_spoiled = true;
  return cudaErrorStreamCaptureUnsupported;
}

/// A kernel would fault on the host's own memory. Addresses just past a block are common. The heap
/// and the stacks lie high. Lower down, two 32-bit sizes may spell an address that Arrow reserved.
bool holds_host_address(const void* parameters, size_t bytes) {
  for (size_t offset = 0; offset + sizeof(void*) <= bytes; offset += sizeof(void*)) {
    std::byte* address = nullptr;
    std::memcpy(static_cast<void*>(&address), static_cast<const std::byte*>(parameters) + offset,
                sizeof(address));
    const auto number = reinterpret_cast<uintptr_t>(address);
    if (number >> 46U != 0 && !is_device_memory(address, 0) && !is_pinned_memory(address, 0) &&
        msync(address - number % getpagesize(), 1, MS_ASYNC) == 0) {
      return true;
    }
  }
  return false;
}

}  // namespace

cudaError_t enqueue(cudaStream_t stream, std::function<void()> work) {
  const auto held = lock();
  CUstream_st* found = resolve(stream);
  if (found == nullptr || found->device != current_device() || found->device < 0) {
    complain("a call", "its stream is not one of the current GPU");
    return cudaErrorInvalidResourceHandle;
  }
  if (!found->capture) {
    found->pending.push_back(std::move(work));
    return cudaSuccess;
  }
  found->capture->work.push_back(std::move(work));
  return found->capture->is_spoiled ? cudaErrorStreamCaptureInvalidated : cudaSuccess;
}

cudaError_t forbid_in_capture(std::string_view call) {
  for (CUstream_st* stream : streams()) {
    if (stream->capture && stream->capture->thread == std::this_thread::get_id()) {
      return spoil(*stream, call);
    }
  }
  return cudaSuccess;
}

void finish_all_work() {
  for (CUstream_st* stream : streams()) {
    finish(*stream);
  }
}

cudaError_t launch(const cudaLaunchConfig_t& config, const void* parameters, size_t bytes,
                   std::function<void()> body) {
  const auto held = lock();
  const dim3 grid = config.gridDim;
  const dim3 block = config.blockDim;
  if (grid.x > 0x7FFFFFFFU || std::max(grid.y, grid.z) > 65535 || block.x > 1024) {
    complain("a launch", "its grid or block is too large");
    return cudaErrorInvalidConfiguration;
  }
  if (holds_host_address(parameters, bytes)) {
    complain("a launch", "its parameters hold an address that the GPU cannot reach");
    return cudaErrorIllegalAddress;
  }
  ++number("LAUNCHES");
  return enqueue(config.stream, [=, body = std::move(body)] { run_grid(grid, block, body); });
}

TIERCEL_MOCK_API cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  const auto held = lock();
  if (flags != cudaStreamNonBlocking || current_device() < 0) {
    complain("cudaStreamCreateWithFlags", "expected a non-blocking stream on a chosen GPU");
    return cudaErrorInvalidValue;
  }
  ++number("STREAMS");
  *stream = *streams().insert(new CUstream_st{current_device()}).first;
  return cudaSuccess;
}

TIERCEL_MOCK_API cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const auto held = lock();
  finish(*stream);
  streams().erase(stream);
  delete stream;
  return cudaSuccess;
}

TIERCEL_MOCK_API cudaError_t cudaStreamGetDevice(cudaStream_t stream, int* device) {
  const auto held = lock();
  const CUstream_st* found = resolve(stream);
  *device = found != nullptr ? found->device : 0;
  return found != nullptr ? cudaSuccess : cudaErrorInvalidResourceHandle;
}

TIERCEL_MOCK_API cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const auto held = lock();
  CUstream_st* found = resolve(stream);
  if (found == nullptr) {
    return cudaErrorInvalidResourceHandle;
  }
  if (const cudaError_t status = found->capture ? spoil(*found, "cudaStreamSynchronize")
                                                : forbid_in_capture("cudaStreamSynchronize")) {
    return status;
  }
  ++number("WAITS");
  finish(*found);
  return static_cast<cudaError_t>(std::exchange(number("NEXT_WAIT_FAILS"), 0));
}

TIERCEL_MOCK_API cudaError_t cudaDeviceSynchronize() {
  const auto held = lock();
  for (CUstream_st* stream : streams()) {
    if (stream->capture) {
      return spoil(*stream, "cudaDeviceSynchronize");
    }
  }
  finish_all_work();
  return cudaSuccess;
}

TIERCEL_MOCK_API cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  *event = new CUevent_st{current_device(), (flags & cudaEventDisableTiming) == 0};
  return cudaSuccess;
}

TIERCEL_MOCK_API cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

TIERCEL_MOCK_API cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const auto held = lock();
  event->mark = std::make_shared<CUevent_st::Mark>(CUevent_st::Mark{resolve(stream)});
  return event->device != current_device()
             ? cudaErrorInvalidResourceHandle
             : enqueue(stream, [mark = event->mark] { mark->time = Clock::now(); });
}

TIERCEL_MOCK_API cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event,
                                                 unsigned /*flags*/) {
  return enqueue(stream, [mark = event->mark] { reach(mark); });
}

TIERCEL_MOCK_API cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  const auto held = lock();
  reach(event->mark);
  return forbid_in_capture("cudaEventSynchronize");
}

TIERCEL_MOCK_API cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start,
                                                  cudaEvent_t end) {
  const auto held = lock();
  if (!start->is_timed || !end->is_timed || !start->mark || !end->mark) {
    return cudaErrorInvalidResourceHandle;
  }
  if (!start->mark->time || !end->mark->time) {
    return cudaErrorNotReady;
  }
  *milliseconds =
      std::chrono::duration<float, std::milli>(*end->mark->time - *start->mark->time).count();
  return cudaSuccess;
}

TIERCEL_MOCK_API cudaError_t cudaStreamBeginCapture(cudaStream_t stream,
                                                    cudaStreamCaptureMode /*mode*/) {
  const auto held = lock();
  if (stream == nullptr || stream == cudaStreamLegacy || stream->capture) {
    complain("cudaStreamBeginCapture", "the stream cannot capture");
    return cudaErrorStreamCaptureUnsupported;
  }
  stream->capture = std::make_unique<CUgraph_st>();
  stream->capture->is_spoiled = number("SPOILS_CAPTURES") != 0;
  return cudaSuccess;
}

TIERCEL_MOCK_API cudaError_t cudaStreamIsCapturing(cudaStream_t stream,
                                                   cudaStreamCaptureStatus* status) {
  const auto held = lock();
  const CUstream_st* found = resolve(stream);
  *status = found != nullptr && found->capture ? cudaStreamCaptureStatusActive
                                               : cudaStreamCaptureStatusNone;
  return found != nullptr ? cudaSuccess : cudaErrorInvalidResourceHandle;
}

TIERCEL_MOCK_API cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  const auto held = lock();
  std::unique_ptr<CUgraph_st> captured = std::move(stream->capture);
  *graph = captured && !captured->is_spoiled ? captured.release() : nullptr;
  return *graph != nullptr ? cudaSuccess : cudaErrorStreamCaptureInvalidated;
}

TIERCEL_MOCK_API cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                                  unsigned long long /*flags*/) {
  const auto held = lock();
  ++number("GRAPHS");
  *executable = new CUgraphExec_st{std::make_shared<std::vector<Work>>(graph->work)};
  return cudaSuccess;
}

TIERCEL_MOCK_API cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  const auto held = lock();
  ++number("REPLAYS");
  return enqueue(stream, [all = executable->work] {
    for (const Work& work : *all) {
      work();
    }
  });
}

TIERCEL_MOCK_API cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

TIERCEL_MOCK_API cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  delete executable;
  return cudaSuccess;
}

}  // namespace tiercel::mock
