// Times bound runs of a tiny model on Tiercel and on ONNX Runtime in turn, and prints JSON.
//
//     tiercel_overhead LIBONNXRUNTIME MODEL ROUNDS SECONDS
//
// The model has float32 inputs and one output, all of one fixed shape.
#include <dlfcn.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <limits>
#include <stdexcept>
#include <string>
#include <vector>

#include "tiercel/tiercel.h"

namespace {

using Floats = std::vector<float>;

/// An engine's own memory for the model's inputs and its output.
struct Buffers {
  explicit Buffers(const tiercel::Model& model) {
    size_t count = 1;
    for (const tiercel::Dimension& axis : model.inputs().at(0).type.shape.value()) {
      shape.push_back(axis.size);
      count *= axis.size;
    }
    inputs.resize(model.inputs().size(), Floats(count));
    output.resize(count);
  }

  /// Numbers of both signs, which differ for each seed.
  void fill(int seed) {
    for (Floats& input : inputs) {
      std::ranges::generate(input, [&] { return static_cast<float>(seed++ * 7 % 11 - 5); });
    }
  }

  tiercel::Shape shape;
  std::vector<Floats> inputs;
  Floats output;
};

class Ours {
 public:
  Ours(const tiercel::Model& model, Buffers& buffers)
      : session_(model, {.threads = 1}), binding_(session_) {
    for (size_t i = 0; i < buffers.inputs.size(); ++i) {
      binding_.bind_input(model.inputs()[i].name,
                          tiercel::Tensor::borrow(buffers.inputs[i], buffers.shape));
    }
    binding_.bind_output(model.outputs().at(0).name,
                         tiercel::Tensor::borrow(buffers.output, buffers.shape));
  }

  void run() { session_.run(binding_); }

 private:
  tiercel::Session session_;
  tiercel::Binding binding_;
};

/// Places in ONNX Runtime's table of C functions, which only ever grows at its end.
enum Slot {
  kGetErrorMessage = 2,
  kCreateEnv = 3,
  kDisableTelemetryEvents = 6,
  kCreateSession = 7,
  kCreateSessionOptions = 10,
  kSetIntraOpNumThreads = 24,
  kSetInterOpNumThreads = 25,
  kCreateRunOptions = 39,
  kCreateTensorWithData = 49,
  kCreateCpuMemoryInfo = 69,
  kRunWithBinding = 133,
  kCreateIoBinding = 134,
  kBindInput = 136,
  kBindOutput = 137,
};

/// ONNX Runtime, whose objects are left to the end of the process.
class Peer {
 public:
  Peer(const char* library, const char* path, const tiercel::Model& model, Buffers& buffers)
      : table_(load_table(library)) {
    constexpr int kErrorsOnly = 3;
    void* environment = make(kCreateEnv, kErrorsOnly, "overhead");
    call(kDisableTelemetryEvents, environment);
    void* options = make(kCreateSessionOptions);
    call(kSetIntraOpNumThreads, options, 1);
    call(kSetInterOpNumThreads, options, 1);
    session_ = make(kCreateSession, environment, path, options);
    run_options_ = make(kCreateRunOptions);
    binding_ = make(kCreateIoBinding, session_);
    void* memory = make(kCreateCpuMemoryInfo, 0, 0);
    const auto borrow = [&](Floats& elements) {
      constexpr int kFloat32 = 1;
      return make(kCreateTensorWithData, memory, elements.data(), elements.size() * sizeof(float),
                  buffers.shape.data(), buffers.shape.size(), kFloat32);
    };
    for (size_t i = 0; i < buffers.inputs.size(); ++i) {
      call(kBindInput, binding_, model.inputs()[i].name.c_str(), borrow(buffers.inputs[i]));
    }
    call(kBindOutput, binding_, model.outputs().at(0).name.c_str(), borrow(buffers.output));
  }

  void run() { call(kRunWithBinding, session_, run_options_, binding_); }

 private:
  static void* const* load_table(const char* library) {
    constexpr uint32_t kVersion = 17;
    struct Base {
      void* const* (*get_api)(uint32_t version);
    };
    setenv("ORT_DISABLE_TELEMETRY", "1", 1);
    void* handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
    void* entry = handle != nullptr ? dlsym(handle, "OrtGetApiBase") : nullptr;
    if (entry == nullptr) {
      throw std::runtime_error(dlerror());
    }
    void* const* table = reinterpret_cast<const Base* (*)()>(entry)()->get_api(kVersion);
    if (table == nullptr) {
      throw std::runtime_error(fmt::format("{} lacks version {} of the C API", library, kVersion));
    }
    return table;
  }

  template <class... Arguments>
  void call(Slot slot, Arguments... arguments) const {
    if (void* status = reinterpret_cast<void* (*)(Arguments...)>(table_[slot])(arguments...)) {
      throw std::runtime_error(
          reinterpret_cast<const char* (*)(void*)>(table_[kGetErrorMessage])(status));
    }
  }

  /// For a function whose last parameter receives a new object.
  template <class... Arguments>
  void* make(Slot slot, Arguments... arguments) const {
    void* object = nullptr;
    call(slot, arguments..., &object);
    return object;
  }

  void* const* table_;
  void* session_ = nullptr;
  void* run_options_ = nullptr;
  void* binding_ = nullptr;
};

/// The seconds of one run, in the best of many batches: a single run is too short for the clock.
template <class Engine>
double best_time(Engine& engine, double seconds) {
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;
  constexpr int kBatch = 1000;
  const auto deadline = Clock::now() + Seconds(seconds);
  double best = std::numeric_limits<double>::infinity();
  do {
    const auto start = Clock::now();
    for (int i = 0; i < kBatch; ++i) {
      engine.run();
    }
    best = std::min(best, Seconds(Clock::now() - start).count() / kBatch);
  } while (Clock::now() < deadline);
  return best;
}

/// Each turn has new inputs, so the output that is printed comes from timed runs.
void race(const char* library, const char* path, int rounds, double seconds) {
  const tiercel::Model model{std::filesystem::path(path)};
  Buffers own_buffers(model);
  Buffers peer_buffers(model);
  Ours ours(model, own_buffers);
  Peer peer(library, path, model, peer_buffers);
  ours.run();
  peer.run();
  double own_time = std::numeric_limits<double>::infinity();
  double peer_time = own_time;
  for (int round = 0; round < rounds; ++round) {
    own_buffers.fill(round);
    peer_buffers.fill(round);
    own_time = std::min(own_time, best_time(ours, seconds));
    peer_time = std::min(peer_time, best_time(peer, seconds));
  }
  const auto entry = [](double time, const Buffers& buffers) {
    return fmt::format(R"({{"seconds": {}, "inputs": {}, "output": {}}})", time, buffers.inputs,
                       buffers.output);
  };
  fmt::print("{{\"tiercel\": {}, \"onnxruntime\": {}}}\n", entry(own_time, own_buffers),
             entry(peer_time, peer_buffers));
}

}  // namespace

int main(int count, char** words) {
  try {
    if (count != 5) {
      throw std::runtime_error("usage: tiercel_overhead LIBONNXRUNTIME MODEL ROUNDS SECONDS");
    }
    race(words[1], words[2], std::stoi(words[3]), std::stod(words[4]));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
