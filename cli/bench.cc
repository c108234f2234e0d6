// tiercel bench: how long a model takes to load and to run, and how much memory it needs.
#include <algorithm>
#include <chrono>
#include <fstream>
#include <numeric>

#include "commands.h"
#include "json.h"
#include "summary.h"
#include "text.h"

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

double time_run(const Session& session, const std::vector<NamedValue>& inputs) {
  const Stopwatch stopwatch;
  session.run(inputs);
  return stopwatch.milliseconds();
}

std::vector<double> time_runs(const Session& session, const std::vector<NamedValue>& inputs,
                              int runs) {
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
    times.push_back(time_run(session, inputs));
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
  const std::vector<NamedValue> values = named_values(inputs);
  measured.first_run = time_run(session, values);
  for (int done = 0; done < options.warmup; ++done) {
    session.run(values);
  }
  measured.latencies = time_runs(session, values, options.runs);
  measured.peak_bytes = peak_resident_bytes();

  if (options.json) {
    Json json = measurements_json(measured, session.options());
    json["inputs"] = inputs_json(inputs);
    print_json(json);
  } else {
    print_inputs(inputs);
    print_measurements(measured, session.options());
  }
  return ExitCode::kSuccess;
}

}  // namespace tiercel::cli
