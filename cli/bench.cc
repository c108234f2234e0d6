// tiercel bench: how long a model takes to load and to run, and how much memory it needs.
#include <algorithm>
#include <chrono>
#include <fstream>
#include <functional>
#include <numeric>

#include "commands.h"
#include "json.h"
#include "summary.h"
#include "text.h"
#include "tiercel/binding.h"

namespace tiercel::cli {
namespace {

class Stopwatch {
 public:
  double milliseconds() const {
    return std::chrono::duration<double, std::milli>(Clock::now() - start_).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

// Times are in milliseconds.
struct Measurements {
  double load = 0;
  double compile = 0;
  double first_run = 0;
  std::vector<double> latencies;  // Sorted.
  std::optional<int64_t> peak_bytes;

  // By nearest rank, so that each figure is the time of a real run.
  double percentile(size_t percent) const {
    return latencies[(latencies.size() * percent + 99) / 100 - 1];
  }

  double mean() const {
    return std::reduce(latencies.begin(), latencies.end()) / static_cast<double>(latencies.size());
  }
};

using Run = std::function<void()>;

// Strings and containers stay with the CPU, since a GPU cannot hold them.
Binding bind_on_device(const Session& session, const std::vector<Input>& inputs) {
  const Device device = session.options().device;
  Binding binding(session);
  for (const Input& input : inputs) {
    const Value& value = input.value;
    const bool moves = find_input(session.model(), input.name).type.kind == ValueKind::kTensor &&
                       value.tensor().dtype() != DType::kString;
    binding.bind_input(input.name, moves ? Value(value.tensor().to(device)) : value);
  }
  for (const auto& [name, type] : session.outputs()) {
    const bool moves = type.kind == ValueKind::kTensor && type.dtype != DType::kString;
    binding.bind_output(name, moves ? device : Device{});
  }
  return binding;
}

Run prepare_run(const Session& session, const std::vector<Input>& inputs, bool keep_on_device) {
  if (!keep_on_device) {
    return [session, values = named_values(inputs)] { session.run(values); };
  }
  const auto binding = std::make_shared<Binding>(bind_on_device(session, inputs));
  return [session, binding] { session.run(*binding); };
}

double time_run(const Run& run_once) {
  const Stopwatch stopwatch;
  run_once();
  return stopwatch.milliseconds();
}

std::vector<double> time_runs(const Run& run_once, int runs) {
  constexpr double kMilliseconds = 2000;
  constexpr int kFewestRuns = 10;
  // Keeps the list of times from showing in the peak memory of a tiny model.
  constexpr int kMostRuns = 10'000;
  const int fewest = runs > 0 ? runs : kFewestRuns;
  const int most = runs > 0 ? runs : kMostRuns;
  const Stopwatch total;
  std::vector<double> times;
  for (int done = 0; done < most && (done < fewest || total.milliseconds() < kMilliseconds);
       ++done) {
    times.push_back(time_run(run_once));
  }
  std::ranges::sort(times);
  return times;
}

// Not from getrusage, whose figure includes the process that started this one.
std::optional<int64_t> peak_resident_bytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  int64_t kibibytes = 0;
  while (status >> word) {
    if (word == "VmHWM:" && status >> kibibytes) {
      return kibibytes * 1024;
    }
  }
  return std::nullopt;
}

void print_gpu(const Options& options) {
  const DeviceInfo gpu = describe(options.session.device);
  print_line("GPU {} ({}), TF32 {}, inputs and outputs {}", gpu.name, gpu.architecture,
             options.session.allow_tf32 ? "on" : "off",
             options.keep_on_device ? "kept on it" : "copied in each run");
}

void print_measurements(const Measurements& measured, const SessionOptions& session) {
  print_line("device {}, instruction set {}, threads {}", to_string(session.device),
             session.instruction_set, session.threads);
  print_line("load         {:10.3f} ms", measured.load);
  print_line("compile      {:10.3f} ms", measured.compile);
  print_line("first run    {:10.3f} ms", measured.first_run);
  print_line("latency over {} runs:", measured.latencies.size());
  print_line("  minimum    {:10.3f} ms", measured.latencies.front());
  for (const size_t percent : {50, 90, 99}) {
    print_line("  p{}        {:10.3f} ms", percent, measured.percentile(percent));
  }
  print_line("  maximum    {:10.3f} ms", measured.latencies.back());
  print_line("  mean       {:10.3f} ms", measured.mean());
  print_line("peak memory  {:>14}",
             measured.peak_bytes ? format_bytes(*measured.peak_bytes) : "unknown");
}

Json measurements_json(const Measurements& measured, const SessionOptions& session) {
  const Json latency = {{"minimum", measured.latencies.front()}, {"p50", measured.percentile(50)},
                        {"p90", measured.percentile(90)},        {"p99", measured.percentile(99)},
                        {"maximum", measured.latencies.back()},  {"mean", measured.mean()}};
  return {{"device", to_string(session.device)},
          {"device_name", describe(session.device).name},
          {"tf32", session.allow_tf32},
          {"isa", session.instruction_set},
          {"threads", session.threads},
          {"load_ms", measured.load},
          {"compile_ms", measured.compile},
          {"first_run_ms", measured.first_run},
          {"runs", measured.latencies.size()},
          {"latency_ms", latency},
          {"peak_memory_bytes", measured.peak_bytes ? Json(*measured.peak_bytes) : Json()}};
}

}  // namespace

ExitCode bench(const Options& options) {
  Measurements measured;
  const Stopwatch loading;
  const Model model{std::filesystem::path(options.model)};
  measured.load = loading.milliseconds();
  const Stopwatch compiling;
  const Session session(model, options.session);
  measured.compile = compiling.milliseconds();

  const std::vector<Input> inputs = complete_inputs(model, options);
  const Run run_once = prepare_run(session, inputs, options.keep_on_device);
  measured.first_run = time_run(run_once);
  for (int done = 0; done < options.warmup; ++done) {
    run_once();
  }
  measured.latencies = time_runs(run_once, options.runs);
  measured.peak_bytes = peak_resident_bytes();

  if (options.json) {
    Json json = measurements_json(measured, session.options());
    json["keep_on_device"] = options.keep_on_device;
    json["inputs"] = inputs_json(inputs);
    print_json(json);
  } else {
    print_inputs(inputs);
    if (options.session.device != Device{}) {
      print_gpu(options);
    }
    print_measurements(measured, session.options());
  }
  return ExitCode::kSuccess;
}

}  // namespace tiercel::cli
