// A run's CUDA stream, with all that the kernels of one run share.
#pragma once

#include <atomic>
#include <map>
#include <optional>
#include <string>
#include <typeindex>
#include <vector>

#include "base/integer.h"
#include "cuda/handles.h"
#include "cuda/kernels/queue.h"
#include "cuda/memory.h"
#include "ops/stream.h"

namespace tiercel::cuda {

/// What the streams of one Backend share.
struct Account {
  const Context& context;
  DeviceMemory memory;
  bool profiled;
  std::atomic<int64_t> busy_nanoseconds = 0;
};

/// A way in which a kernel can find its data wrong.
struct FaultSite {
  /// The node's `origin.text`.
  std::string origin;
  /// The message, from the two numbers that the kernel reported.
  std::string (*describe)(int64_t first, int64_t second);
};

class CudaStream final : public Stream {
 public:
  explicit CudaStream(Account& account);
  CudaStream(const CudaStream&) = delete;
  CudaStream& operator=(const CudaStream&) = delete;
  ~CudaStream() override;

  const Context& context() const { return account_.context; }

  /// Where to queue work. It changes from run to run and while recording, so ask each time.
  Queue queue();

  /// Uninitialised device memory, aligned to 256 bytes, for the work of the current kernel. A
  /// kernel must ask for the same blocks whenever its sizes are the same.
  template <class T = std::byte>
  T* scratch(int64_t count) {
    return reinterpret_cast<T*>(take_scratch(checked_multiply(count, sizeof(T))));
  }
  void release_scratch() { taken_ = 0; }

  /// What a kernel needs to fail the run. `site` must live as long as the program.
  FaultReporter reporter(const FaultSite& site);

  /// This stream's one T, such as a library's handle, made on first use.
  template <class T>
  T& resource() {
    std::shared_ptr<void>& kept = objects_->resources[typeid(T)];
    if (!kept) {
      kept = std::make_shared<T>();
    }
    return *static_cast<T*>(kept.get());
  }

  void begin_run(const Start& start) override;
  void end_run() noexcept override;
  void upload(void* device, const void* host, int64_t bytes) override;
  void download(void* host, const void* device, int64_t bytes) override;
  void copy(void* target, const void* source, int64_t bytes) override;
  void synchronize() override;
  std::unique_ptr<Recording> record(FunctionRef<void()> work) override;
  void replay(const Recording& recording) override;
  int64_t time(FunctionRef<void()> work) override;

 private:
  struct ScratchBlock {
    std::byte* address = nullptr;
    int64_t bytes = 0;
  };

  /// All that must be destroyed while the GPU is the current one.
  struct Objects {
    Owned<cudaStream_t, cudaStreamDestroy> own;
    Event default_stream_reached = make_event(cudaEventDisableTiming);
    Event started = make_event(cudaEventDefault);
    Event stopped = make_event(cudaEventDefault);
    Pinned<Fault> fault = make_pinned<Fault>(1);
    Pinned<std::byte> staging = {};
    std::map<std::type_index, std::shared_ptr<void>> resources = {};
  };

  /// A download that has yet to go from pinned memory to the caller's.
  struct Arrival {
    std::byte* host;
    const std::byte* staged;
    int64_t bytes;
  };

  std::byte* take_scratch(int64_t bytes);
  std::byte* take_staging(int64_t bytes);
  int64_t stop_clock();

  Account& account_;
  /// Owned.
  Objects* objects_ = nullptr;

  std::optional<DeviceScope> run_scope_;
  cudaStream_t current_ = nullptr;
  bool is_busy_ = false;
  bool is_recording_ = false;
  /// Whether `started` marks the start of the run, rather than that of a step.
  bool times_whole_run_ = false;

  int64_t staging_bytes_ = 0;
  int64_t staged_bytes_ = 0;
  std::vector<Arrival> arrivals_;

  /// Recordings hold the addresses of outgrown blocks, so none is freed.
  std::vector<Buffer> scratch_memory_;
  std::vector<ScratchBlock> scratch_;
  size_t taken_ = 0;

  /// A fault's `site` counts these from 1.
  std::vector<const FaultSite*> sites_;
};

}  // namespace tiercel::cuda
