// The report for a terminal.
#include <algorithm>
#include <map>

#include "ops/text/unicode.h"
#include "profile/reports.h"

namespace tiercel {
namespace {

constexpr double kMebibyte = 1 << 20;

/// Controls, line separators, and the marks that reorder text.
bool is_disruptive(int32_t code) {
  return code < 0x20 || (code >= 0x7f && code < 0xa0) || code == 0x200e || code == 0x200f ||
         (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const auto [code, bytes] = first_character(text);
    if (!is_disruptive(code)) {
      result += text.substr(0, bytes);
    } else if (code < 0x80) {
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    } else {
      result += fmt::format("\\u{:04x}", code);
    }
    text.remove_prefix(bytes);
  }
  return result;
}

class Table {
 public:
  /// `alignments` has a '<' or a '>' for each column.
  Table(std::string alignments, std::vector<std::string> headings)
      : alignments_(std::move(alignments)), widths_(alignments_.size()) {
    add(std::move(headings));
  }

  void add(std::vector<std::string> cells) {
    for (size_t column = 0; column < cells.size(); ++column) {
      cells[column] = printable(cells[column]);
      const int64_t width = std::min(character_count(cells[column]), kMaxWidth);
      widths_[column] = std::max(widths_[column], width);
    }
    rows_.push_back(std::move(cells));
  }

  void remove(std::string_view heading) {
    const auto column = std::ranges::find(rows_.front(), heading) - rows_.front().begin();
    alignments_.erase(alignments_.begin() + column);
    widths_.erase(widths_.begin() + column);
    for (std::vector<std::string>& cells : rows_) {
      cells.erase(cells.begin() + column);
    }
  }

  /// Empty if there are only headings.
  std::string text() const {
    std::string text;
    for (const std::vector<std::string>& cells : rows_) {
      text += '\n';
      for (size_t column = 0; column < cells.size(); ++column) {
        const std::string padding(
            std::max<int64_t>(widths_[column] - character_count(cells[column]), 0), ' ');
        text += alignments_[column] == '<' ? cells[column] + padding : padding + cells[column];
        text += "  ";
      }
      text.erase(text.find_last_not_of(' ') + 1);
    }
    return rows_.size() > 1 ? text + '\n' : "";
  }

 private:
  /// A longer cell pushes the rest of its own row aside, and is never cut.
  static constexpr int64_t kMaxWidth = 48;

  std::string alignments_;
  std::vector<int64_t> widths_;
  std::vector<std::vector<std::string>> rows_;
};

std::string number(std::optional<double> value, int decimals) {
  return value ? fmt::format("{:.{}f}", *value, decimals) : "-";
}

struct Counter {
  std::string_view heading;
  std::optional<Statistic> IntervalProfile::*member;
  double unit;
  int decimals;
};

constexpr auto kCounters = std::to_array<Counter>({
    {"wall ms", &IntervalProfile::wall_ms, 1, 3},
    {"CPU %", &IntervalProfile::cpu_percent, 1, 0},
    {"resident MiB", &IntervalProfile::resident_bytes, kMebibyte, 2},
    {"GPU ms", &IntervalProfile::gpu_ms, 1, 3},
    {"GPU %", &IntervalProfile::gpu_percent, 1, 0},
    {"GPU MiB", &IntervalProfile::gpu_bytes, kMebibyte, 2},
});

std::string interval_table(const std::vector<IntervalProfile>& intervals) {
  std::vector<Counter> counters;
  std::vector<std::string> headings{"interval", "count"};
  for (const Counter& counter : kCounters) {
    if (std::ranges::any_of(
            intervals, [](const auto& s) { return s.has_value(); }, counter.member)) {
      counters.push_back(counter);
      headings.insert(headings.end(), {fmt::format("{}: mean", counter.heading), "min", "max"});
    }
  }
  Table table("<" + std::string(headings.size() - 1, '>'), headings);
  for (const IntervalProfile& interval : intervals) {
    if (!has_samples(interval)) {
      continue;
    }
    const int64_t count = (interval.wall_ms ? interval.wall_ms : interval.gpu_ms)->count;
    std::vector<std::string> cells{interval.name, std::to_string(count)};
    for (const Counter& counter : counters) {
      const std::optional<Statistic>& statistic = interval.*counter.member;
      for (const auto figure : {&Statistic::mean, &Statistic::minimum, &Statistic::maximum}) {
        cells.push_back(statistic ? number(*statistic.*figure / counter.unit, counter.decimals)
                                  : "-");
      }
    }
    table.add(std::move(cells));
  }
  return table.text();
}

/// Of all calls of some steps.
struct Totals {
  int64_t steps = 0;
  double milliseconds = 0;
  double flops = 0;
  double bytes = 0;

  void add(const StepProfile& step) {
    const auto calls = static_cast<double>(step.wall_ms.count);
    ++steps;
    milliseconds += calls * time_of(step).mean;
    flops += calls * step.flops;
    bytes += calls * step.bytes;
  }
};

std::string percent(double part, double whole) {
  return number(whole > 0 ? 100 * part / whole : 0, 1);
}

// The same operator and kernel may have run on both devices.
std::string operator_table(std::span<const StepProfile> steps, double whole, bool has_gpu) {
  using Key = std::array<std::string, 3>;
  std::map<Key, Totals> by_kernel;
  for (const StepProfile& step : steps) {
    by_kernel[{step.op, step.kernel, step.device}].add(step);
  }
  std::multimap<double, Key, std::greater<>> slowest_first;
  for (const auto& [key, totals] : by_kernel) {
    slowest_first.emplace(totals.milliseconds, key);
  }
  Table table("<<<>>>>>",
              {"operator", "kernel", "device", "steps", "total ms", "%", "GFLOP/s", "GB/s"});
  for (const auto& [milliseconds, key] : slowest_first) {
    const Totals& totals = by_kernel[key];
    const auto& [op, kernel, device] = key;
    table.add({op, kernel, device, std::to_string(totals.steps), number(milliseconds, 3),
               percent(milliseconds, whole),
               number(billions_per_second(totals.flops, milliseconds), 1),
               number(billions_per_second(totals.bytes, milliseconds), 1)});
  }
  if (!has_gpu) {
    table.remove("device");
  }
  return table.text();
}

/// Later inputs are mostly biases and parameters, which would crowd the line.
std::string shapes_text(const std::vector<StepProfile::Operand>& operands) {
  constexpr size_t kShown = 2;
  std::vector<std::string> texts;
  for (const auto& [dtype, shape] : std::span(operands).first(std::min(operands.size(), kShown))) {
    const bool is_tensor = dtype != DType::kUndefined;
    texts.push_back(!is_tensor ? "container" : (shape.empty() ? "scalar" : join(shape, "x")));
  }
  if (operands.size() > kShown) {
    texts.push_back(fmt::format("+{}", operands.size() - kShown));
  }
  return join(texts);
}

std::string step_table(std::span<const StepProfile> steps, double whole, bool has_gpu) {
  Table table("<<<>>>>>><<", {"operator", "kernel", "device", "calls", "mean ms", "GPU ms", "%",
                              "GFLOP/s", "GB/s", "shapes", "nodes"});
  for (const StepProfile& step : steps) {
    const double mean = time_of(step).mean;
    table.add({std::string(2 * step.depth, ' ') + step.op, step.kernel, step.device,
               std::to_string(step.wall_ms.count), number(step.wall_ms.mean, 4),
               step.gpu_ms ? number(mean, 4) : "-",
               percent(static_cast<double>(step.wall_ms.count) * mean, whole),
               number(billions_per_second(step.flops, mean), 1),
               number(billions_per_second(step.bytes, mean), 1),
               fmt::format("{} -> {}{}", shapes_text(step.inputs), shapes_text(step.outputs),
                           step.shapes_vary ? " (varies)" : ""),
               join(step.nodes)});
  }
  if (!has_gpu) {
    table.remove("GPU ms");
  }
  return table.text();
}

std::string fallback_table(std::span<const StepProfile> steps) {
  Table table("<<<", {"falls back to the CPU", "because", "nodes"});
  for (const StepProfile& step : steps) {
    if (!step.fallback.empty()) {
      table.add({step.op, step.fallback, join(step.nodes)});
    }
  }
  return table.text();
}

std::string session_section(const SessionDescription& session, std::span<const StepProfile> steps) {
  Totals all;
  for (const StepProfile& step : steps) {
    all.add(step);
  }
  const bool has_gpu = !is_cpu(session.device);
  return fmt::format("\n{}: device {}, instruction set {}, threads {}\n{}{}{}",
                     printable(session.model), session.device, session.instruction_set,
                     session.threads, step_table(steps, all.milliseconds, has_gpu),
                     fallback_table(steps), operator_table(steps, all.milliseconds, has_gpu));
}

}  // namespace

std::string table_report(const Record& record) {
  std::map<int64_t, std::vector<StepProfile>> by_session;
  for (const StepProfile& step : record.steps) {
    if (has_samples(step)) {
      by_session[step.session].push_back(step);
    }
  }
  std::string text;
  for (const auto& [session, steps] : by_session) {
    text += session_section(record.sessions[session], steps);
  }
  // The summaries come last, where a terminal leaves them in view.
  text += interval_table(record.intervals);
  return text.empty() ? "Nothing was recorded.\n" : text.substr(1);
}

}  // namespace tiercel
