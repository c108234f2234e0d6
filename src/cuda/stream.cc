#include "cuda/stream.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "cuda/kernels/pause.h"

namespace tiercel::cuda {
namespace {

// The host fills the next piece of an upload while the last one crosses.
constexpr int64_t kUploadPiece = int64_t{1} << 20;
constexpr int64_t kLeastStaging = int64_t{64} << 10;
constexpr int64_t kMostStaging = int64_t{32} << 20;

class GraphRecording final : public Recording {
 public:
  GraphRecording(const Context& context, cudaGraphExec_t graph)
      : context_(context), graph_(graph) {}
  GraphRecording(const GraphRecording&) = delete;
  GraphRecording& operator=(const GraphRecording&) = delete;

  ~GraphRecording() override {
    release_on(context_, [&] { disregard(cudaGraphExecDestroy(graph_)); });
  }

  cudaGraphExec_t graph() const { return graph_; }

 private:
  const Context& context_;
  cudaGraphExec_t graph_;
};

// It does not wait for the default stream, nor that for it, so other users of the GPU go on.
Owned<cudaStream_t, cudaStreamDestroy> make_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
  return Owned<cudaStream_t, cudaStreamDestroy>(stream);
}

void check_callers_stream(cudaStream_t stream, const Context& context) {
  cudaStreamCaptureStatus capture{};
  check(cudaStreamIsCapturing(stream, &capture), "cudaStreamIsCapturing");
  require(capture == cudaStreamCaptureStatusNone,
          "a run waits for its work, so it cannot use a stream that is capturing a graph");
  int index = 0;
  check(cudaStreamGetDevice(stream, &index), "cudaStreamGetDevice");
  require(index == context.index, "expected a stream of 'cuda:{}', found one of 'cuda:{}'",
          context.index, index);
}

}  // namespace

CudaStream::CudaStream(Account& account) : account_(account) {
  const DeviceScope scope(context());
  objects_ = new Objects{make_stream()};
  *objects_->fault = {};
}

// If the driver has shut down, the objects are left alone: destroying a library's would crash.
CudaStream::~CudaStream() {
  release_on(context(), [&] { delete objects_; });
}

Queue CudaStream::queue() {
  is_busy_ = true;
  return {current_, context().multiprocessors};
}

std::byte* CudaStream::take_scratch(int64_t bytes) {
  scratch_.resize(std::max(scratch_.size(), taken_ + 1));
  ScratchBlock& block = scratch_[taken_++];
  if (block.address == nullptr || bytes > block.bytes) {
    if (is_recording_) {
      fail(ErrorCode::kInternal, "a kernel asked for more scratch memory than in its last run");
    }
    const int64_t capacity = std::max(bytes, 2 * block.bytes);
    block = {scratch_memory_.emplace_back(account_.memory).reserve(capacity), capacity};
  }
  return block.address;
}

FaultReporter CudaStream::reporter(const FaultSite& site) {
  const auto index = std::find(sites_.begin(), sites_.end(), &site) - sites_.begin();
  if (index == std::ssize(sites_)) {
    sites_.push_back(&site);
  }
  return {objects_->fault.get(), static_cast<uint32_t>(index + 1)};
}

void CudaStream::begin_run(const Start& start) {
  run_scope_.emplace(context());
  try {
    current_ = objects_->own.get();
    if (start.caller_stream != nullptr) {
      check_callers_stream(static_cast<cudaStream_t>(start.caller_stream), context());
      current_ = static_cast<cudaStream_t>(start.caller_stream);
    } else if (start.shares_memory) {
      cudaEvent_t reached = objects_->default_stream_reached.get();
      check(cudaEventRecord(reached, cudaStreamLegacy), "cudaEventRecord");
      check(cudaStreamWaitEvent(current_, reached, 0), "cudaStreamWaitEvent");
    }
    times_whole_run_ = account_.profiled;
    if (times_whole_run_) {
      check(cudaEventRecord(objects_->started.get(), current_), "cudaEventRecord");
    }
  } catch (...) {
    run_scope_.reset();
    throw;
  }
}

void CudaStream::end_run() noexcept {
  if (std::exchange(is_busy_, false)) {
    disregard(cudaStreamSynchronize(current_));  // The run has failed already.
  } else if (times_whole_run_) {
    release_on(context(), [&] { stop_clock(); });
  }
  *objects_->fault = {};
  staged_bytes_ = 0;
  arrivals_.clear();
  run_scope_.reset();
}

// Staged bytes are in use until the stream is next waited for.
std::byte* CudaStream::take_staging(int64_t bytes) {
  if (staged_bytes_ + bytes > staging_bytes_) {
    const int64_t wanted = std::max(2 * (staged_bytes_ + bytes), kLeastStaging);
    synchronize();
    if (staging_bytes_ < kMostStaging) {
      staging_bytes_ = 0;
      objects_->staging.reset();
      objects_->staging = make_pinned<std::byte>(std::min(wanted, kMostStaging));
      staging_bytes_ = std::min(wanted, kMostStaging);
    }
  }
  const int64_t offset = std::exchange(staged_bytes_, round_up(staged_bytes_ + bytes, kAlignment));
  return objects_->staging.get() + offset;
}

void CudaStream::upload(void* device, const void* host, int64_t bytes) {
  for (int64_t done = 0; done < bytes; done += kUploadPiece) {
    const int64_t piece = std::min(bytes - done, kUploadPiece);
    std::byte* staged = take_staging(piece);
    std::memcpy(staged, static_cast<const std::byte*>(host) + done, piece);
    check(cudaMemcpyAsync(static_cast<std::byte*>(device) + done, staged, piece,
                          cudaMemcpyHostToDevice, queue().stream),
          "cudaMemcpyAsync");
  }
}

void CudaStream::download(void* host, const void* device, int64_t bytes) {
  for (int64_t done = 0; done < bytes; done += kMostStaging) {
    const int64_t piece = std::min(bytes - done, kMostStaging);
    std::byte* staged = take_staging(piece);
    check(cudaMemcpyAsync(staged, static_cast<const std::byte*>(device) + done, piece,
                          cudaMemcpyDeviceToHost, queue().stream),
          "cudaMemcpyAsync");
    arrivals_.push_back({static_cast<std::byte*>(host) + done, staged, piece});
  }
}

void CudaStream::copy(void* target, const void* source, int64_t bytes) {
  check(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDeviceToDevice, queue().stream),
        "cudaMemcpyAsync");
}

void CudaStream::synchronize() {
  staged_bytes_ = 0;
  if (!is_busy_) {
    return;
  }
  check(cudaStreamSynchronize(current_), "cudaStreamSynchronize");
  is_busy_ = false;
  if (const Fault fault = std::exchange(*objects_->fault, {}); fault.site != 0) {
    const FaultSite& site = *sites_.at(fault.site - 1);
    fail(ErrorCode::kInvalidArgument, "{}: {}", site.origin,
         site.describe(fault.first, fault.second));
  }
  for (const Arrival& arrival : arrivals_) {
    std::memcpy(arrival.host, arrival.staged, arrival.bytes);
  }
  arrivals_.clear();
}

// It records on our own stream, since the caller's may be the default one or have other writers.
// The thread-local mode leaves other threads free to allocate meanwhile.
std::unique_ptr<Recording> CudaStream::record(FunctionRef<void()> work) {
  const std::shared_lock lock(context().recording);
  cudaStream_t own = objects_->own.get();
  check(cudaStreamBeginCapture(own, cudaStreamCaptureModeThreadLocal), "cudaStreamBeginCapture");
  cudaStream_t outer = std::exchange(current_, own);
  is_recording_ = true;
  bool is_whole = true;
  try {
    work();
  } catch (...) {
    is_whole = false;  // If more than the recording is at fault, the plain run will say so.
  }
  is_recording_ = false;
  current_ = outer;
  cudaGraph_t captured = nullptr;
  cudaError_t status = cudaStreamEndCapture(own, &captured);
  const Owned<cudaGraph_t, cudaGraphDestroy> graph(captured);
  cudaGraphExec_t executable = nullptr;
  if (is_whole && status == cudaSuccess) {
    status = cudaGraphInstantiate(&executable, graph.get(), 0);
  }
  disregard(status);
  if (!is_whole || status != cudaSuccess) {
    return nullptr;
  }
  return std::make_unique<GraphRecording>(context(), executable);
}

void CudaStream::replay(const Recording& recording) {
  check(cudaGraphLaunch(static_cast<const GraphRecording&>(recording).graph(), queue().stream),
        "cudaGraphLaunch");
}

// An idle GPU would pass the first event at once, and then count the host's time to queue the work.
int64_t CudaStream::time(FunctionRef<void()> work) {
  times_whole_run_ = false;
  launch_pause(queue());
  check(cudaEventRecord(objects_->started.get(), current_), "cudaEventRecord");
  work();
  return stop_clock();
}

int64_t CudaStream::stop_clock() {
  check(cudaEventRecord(objects_->stopped.get(), current_), "cudaEventRecord");
  check(cudaEventSynchronize(objects_->stopped.get()), "cudaEventSynchronize");
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, objects_->started.get(), objects_->stopped.get()),
        "cudaEventElapsedTime");
  const int64_t nanoseconds = std::llround(milliseconds * 1e6);
  account_.busy_nanoseconds += nanoseconds;
  return nanoseconds;
}

}  // namespace tiercel::cuda
