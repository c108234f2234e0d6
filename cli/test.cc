// tiercel test: runs folders in the layout of ONNX's own tests, and judges the results.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <filesystem>

#include "commands.h"
#include "compare.h"
#include "json.h"
#include "text.h"
#include "tiercel/compile.h"
#include "tiercel/tensor_file.h"

namespace tiercel::cli {
namespace {

using Path = std::filesystem::path;

constexpr double kDefaultTolerance = 1e-3;

struct Verdict {
  std::string folder;
  double tolerance = kDefaultTolerance;
  size_t data_sets = 0;
  double largest_error = 0;
  std::vector<std::string> failures;
};

double read_tolerance(const Path& folder) {
  const Path path = folder / "tolerance.txt";
  if (!std::filesystem::exists(path)) {
    return kDefaultTolerance;
  }
  const std::string text = read_text(path);
  const std::optional<double> tolerance = parse_number<double>(trim(text));
  if (!tolerance || !std::isfinite(*tolerance) || *tolerance < 0) {
    fail(ErrorCode::kInvalidFile, "'{}': expected a number such as 1e-3, found '{}'", path.native(),
         trim(text).substr(0, 50));
  }
  return *tolerance;
}

std::vector<Path> list_entries(const Path& folder, std::string_view prefix,
                               std::string_view suffix) {
  std::vector<Path> paths;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(prefix) && name.ends_with(suffix)) {
      paths.push_back(entry.path());
    }
  }
  std::ranges::sort(paths);
  return paths;
}

// A file too many counts as much as one too few: it would go unchecked.
std::vector<NamedValue> load_values(const Path& data_set, std::string_view prefix,
                                    const std::vector<ValueInfo>& infos) {
  const size_t count = list_entries(data_set, prefix, ".pb").size();
  if (count != infos.size()) {
    fail(ErrorCode::kInvalidFile, "expected {} {}N.pb, found {}", infos.size(), prefix, count);
  }
  std::vector<NamedValue> values;
  for (const ValueInfo& info : infos) {
    const Path path = data_set / fmt::format("{}{}.pb", prefix, values.size());
    values.emplace_back(info.name, load_value(path, info.type));
  }
  return values;
}

// Where the model leaves an output's type out, only the result can tell how to read its file.
std::vector<ValueInfo> with_kinds(std::vector<ValueInfo> outputs, const Results& results) {
  for (auto& [name, type] : outputs) {
    if (type.kind == ValueKind::kNone) {
      const ValueKind kind = results[name].kind();
      type.kind = kind == ValueKind::kNone ? ValueKind::kOptional : kind;
    }
  }
  return outputs;
}

void judge_data_set(const Session& session, const Path& data_set, Verdict& verdict) {
  const std::string name = data_set.filename();
  try {
    const Results results = session.run(load_values(data_set, "input_", session.inputs()));
    const std::vector<ValueInfo> outputs = with_kinds(session.outputs(), results);
    for (const auto& [output, expected] : load_values(data_set, "output_", outputs)) {
      const Comparison comparison = compare(expected, results[output], verdict.tolerance);
      verdict.largest_error = std::max(verdict.largest_error, comparison.error);
      if (!comparison.mismatch.empty()) {
        verdict.failures.push_back(
            fmt::format("{}: output '{}': {}", name, output, comparison.mismatch));
      }
    }
  } catch (const std::exception& error) {
    verdict.failures.push_back(fmt::format("{}: {}", name, error.what()));
  }
}

Verdict judge_folder(const Path& folder, const SessionOptions& options) {
  Verdict verdict;
  verdict.folder = folder;
  try {
    const Session session(is_compiled_folder(folder) ? folder : folder / "model.onnx", options);
    verdict.tolerance = read_tolerance(folder);
    for (const Path& data_set : list_entries(folder, "test_data_set_", "")) {
      judge_data_set(session, data_set, verdict);
      ++verdict.data_sets;
    }
    if (verdict.data_sets == 0) {
      verdict.failures.emplace_back("expected a test_data_set_N folder, found none");
    }
  } catch (const std::exception& error) {
    verdict.failures.emplace_back(error.what());
  }
  return verdict;
}

void print_verdict(const Verdict& verdict) {
  if (verdict.failures.empty()) {
    print_line("PASS {} (error {:.2g}, tolerance {:g})", verdict.folder, verdict.largest_error,
               verdict.tolerance);
  } else {
    print_line("FAIL {}", verdict.folder);
  }
  for (const std::string& failure : verdict.failures) {
    print_line("  {}", failure);
  }
  // Shows progress through a pipe too.
  std::fflush(stdout);
}

Json verdict_json(const Verdict& verdict) {
  return {{"folder", verdict.folder},       {"passed", verdict.failures.empty()},
          {"data_sets", verdict.data_sets}, {"error", json_number(verdict.largest_error)},
          {"tolerance", verdict.tolerance}, {"failures", verdict.failures}};
}

}  // namespace

ExitCode test(const Options& options) {
  Json verdicts = Json::array();
  size_t failed = 0;
  for (const std::string& folder : options.folders) {
    const Verdict verdict = judge_folder(folder, options.session);
    failed += verdict.failures.empty() ? 0 : 1;
    if (options.json) {
      verdicts.push_back(verdict_json(verdict));
    } else {
      print_verdict(verdict);
    }
  }
  const size_t passed = options.folders.size() - failed;
  if (options.json) {
    print_json({{"passed", passed}, {"failed", failed}, {"folders", verdicts}});
  } else {
    print_line("{} passed, {} failed", passed, failed);
  }
  return failed == 0 ? ExitCode::kSuccess : ExitCode::kTestFailed;
}

}  // namespace tiercel::cli
