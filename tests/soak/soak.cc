// Eight threads make, share, run, cancel, trim and drop Sessions. Every result must have the bits
// of the first.
//
//     soak SECONDS [flat]
//
// With `flat`, memory must not grow either. That needs minutes, and no sanitizer's own records.
#include <atomic>
#include <cstring>
#include <mutex>
#include <random>
#include <thread>

#include "base/error.h"
#include "profile/process_counters.h"
#include "support/model_text.h"
#include "support/networks.h"
#include "support/tensors.h"

namespace tiercel::testing {
namespace {

constexpr int kThreads = 8;
constexpr int kSharedSessions = 6;
constexpr int kSamples = 60;
/// From the second quarter of the time to the last.
constexpr double kMostGrowth = 1.1;

/// Has a state to link, and an initializer whose override compiles a second program.
constexpr std::string_view kCell = R"(
    input state float32[N,64]  input bias float32[64]
    const bias float32[64]  const w float32[64,64]
    product = MatMul(state, w)  sum = Add(product, bias)  next = Tanh(sum)
    return next)";

struct Trial {
  std::vector<NamedValue> inputs;
  Results expected = {};
};

struct Subject {
  std::filesystem::path file;
  std::filesystem::path compiled;
  Model model;
  std::vector<Trial> trials;
};

Subject make_subject(const ScratchFolder& folder, const std::string& name, std::string_view text,
                     const std::function<std::vector<NamedValue>(const Model&, int64_t)>& feed) {
  const std::vector<std::byte> bytes = onnx_from_text(text);
  const std::filesystem::path file =
      folder.write(name + ".onnx", {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  Subject subject{file, folder.path() / name, Model(file)};
  compile(subject.model, subject.compiled);
  const Session session(subject.model, {.threads = 1});
  for (const int64_t size : {8, 20, 48}) {
    Trial& trial = subject.trials.emplace_back(Trial{feed(subject.model, size)});
    trial.expected = session.run(trial.inputs);
  }
  return subject;
}

std::vector<Subject> make_subjects(const ScratchFolder& folder) {
  const auto pictures = [](const Model& model, int64_t size) {
    return random_inputs(model, {{"N", 1}, {"H", size}, {"W", size}});
  };
  const auto trips = [](const Model&, int64_t size) -> std::vector<NamedValue> {
    return {{"x", random_tensor({size * 1000}, 1)},
            {"trips", int64s({}, {size})},
            {"limit", floats({}, {1e30F})}};
  };
  const auto states = [](const Model& model, int64_t size) {
    std::vector<NamedValue> inputs = random_inputs(model, {{"N", size}});
    if (size > 20) {
      inputs.emplace_back("bias", random_tensor({64}, 2));
    }
    return inputs;
  };
  return {make_subject(folder, "pictures", kPictureNetwork, pictures),
          make_subject(folder, "loop", kDoublingLoop, trips),
          make_subject(folder, "cell", kCell, states)};
}

void check(const Value& found, const Value& expected) {
  const Tensor& tensor = expected.tensor();
  if (found.tensor().shape() != tensor.shape() ||
      std::memcmp(found.tensor().data(), tensor.data(), tensor.byte_size()) != 0) {
    fail(ErrorCode::kInternal, "a result differs from the first");
  }
}

struct Shared {
  std::vector<Subject> subjects;
  std::mutex mutex;
  /// Each is for the subject of its index, counted round.
  std::array<std::optional<Session>, kSharedSessions> sessions;
  std::atomic<int64_t> made = 0;
  std::atomic<int64_t> checked = 0;
  std::atomic<int64_t> stopped = 0;
};

class Worker {
 public:
  Worker(Shared& shared, unsigned seed) : shared_(shared), random_(seed) {}

  void take_turn() {
    const size_t slot = below(kSharedSessions);
    const Subject& subject = shared_.subjects[slot % shared_.subjects.size()];
    try {
      use(session_in(slot, subject), subject.trials[below(subject.trials.size())]);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kCancelled && error.code() != ErrorCode::kOutOfMemory) {
        throw;
      }
      ++shared_.stopped;
    }
  }

 private:
  size_t below(size_t limit) { return random_() % limit; }

  /// Now and then it replaces the one that others may still be running.
  Session session_in(size_t slot, const Subject& subject) {
    if (const std::lock_guard lock(shared_.mutex); shared_.sessions[slot] && below(8) != 0) {
      return *shared_.sessions[slot];
    }
    const SessionOptions options{
        .threads = static_cast<int>(below(4)),
        .memory_limit = below(4) == 0 ? int64_t{3} << 20 : 0,
        .profiler = below(16) == 0 ? std::optional(Profiler()) : std::nullopt};
    const Session session = below(2) == 0
                                ? Session(subject.model, options)
                                : Session(below(2) == 0 ? subject.file : subject.compiled, options);
    ++shared_.made;
    const std::lock_guard lock(shared_.mutex);
    return shared_.sessions[slot].emplace(session);
  }

  void use(const Session& session, const Trial& trial) {
    std::atomic<bool> is_cancelled = false;
    const RunOptions watched{.cancelled = [&] { return is_cancelled.load(); }};
    switch (below(6)) {
      case 0:
        session.trim();
        return;
      case 1: {
        std::future<Results> running = session.run_async(trial.inputs, {}, watched);
        std::this_thread::sleep_for(std::chrono::microseconds(below(300)));
        is_cancelled = true;
        check(running.get()[0], trial.expected[0]);
        break;
      }
      case 2:
        use_binding(session, trial);
        break;
      default:
        check(session.run(trial.inputs, {}, watched)[0], trial.expected[0]);
    }
    ++shared_.checked;
  }

  static void use_binding(const Session& session, const Trial& trial) {
    Binding binding(session);
    for (const auto& [name, value] : trial.inputs) {
      binding.bind_input(name, value);
    }
    const std::string& name = session.outputs()[0].name;
    const Tensor result = Tensor::zeros(DType::kFloat32, trial.expected[0].tensor().shape());
    binding.bind_output(name, result);
    session.run(binding);
    session.run_async(binding).get();
    check(result, trial.expected[0]);
    if (name == "next") {
      binding.link(name, "state");
      session.run(binding);
      check(binding.output(name), trial.expected[0]);
      session.run(binding);
    }
  }

  Shared& shared_;
  std::mt19937 random_;
};

double resident_megabytes() {
  return static_cast<double>(resident_bytes().value_or(0)) / (1 << 20);
}

int soak(int seconds, bool must_be_flat) {
  const ScratchFolder folder;
  Shared shared{make_subjects(folder)};
  std::array<double, 4> quarters{};
  {
    std::vector<std::jthread> threads;
    threads.reserve(kThreads);
    for (unsigned seed = 0; seed < kThreads; ++seed) {
      threads.emplace_back([&, seed](const std::stop_token& stop) {
        for (Worker worker(shared, seed); !stop.stop_requested();) {
          worker.take_turn();
        }
      });
    }
    for (int sample = 0; sample < kSamples; ++sample) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1000) * seconds / kSamples);
      quarters[sample * 4 / kSamples] += resident_megabytes() * 4 / kSamples;
    }
  }
  fmt::print("{} sessions, {} results checked, {} runs cancelled or out of memory\n",
             shared.made.load(), shared.checked.load(), shared.stopped.load());
  fmt::print("mean resident MiB by quarter: {:.1f}, {:.1f}, {:.1f}, {:.1f}\n", quarters[0],
             quarters[1], quarters[2], quarters[3]);
  const bool has_grown = must_be_flat && quarters[3] >= quarters[1] * kMostGrowth;
  return shared.checked > 0 && !has_grown ? 0 : 1;
}

}  // namespace
}  // namespace tiercel::testing

// NOLINTNEXTLINE(bugprone-exception-escape): that is how a fault ends the program.
int main(int count, char** arguments) {
  return tiercel::testing::soak(count > 1 ? std::stoi(arguments[1]) : 1, count > 2);
}
