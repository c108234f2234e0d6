// tiercel run: one run of a model on files.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

#include "commands.h"
#include "elements.h"
#include "json.h"
#include "labels.h"
#include "output_files.h"
#include "summary.h"
#include "text.h"

namespace tiercel::cli {
namespace {

constexpr size_t kTopClasses = 5;

struct Guess {
  size_t index;
  std::string label;
  double score;
};

// The best classes for one item of a batch.
struct Ranking {
  std::string output;
  std::vector<Guess> guesses;
};

struct RunReport {
  std::vector<Input> inputs;
  Results results;
  std::vector<Ranking> rankings;
  std::vector<SavedFile> files;
};

// Scores come as [classes] or [batch, classes], with any number of axes of 1 around `classes`.
// Anything else has no classes.
size_t class_count(const Value& value) {
  if (value.kind() != ValueKind::kTensor || value.tensor().size() == 0 ||
      !holds_real_numbers(value.tensor().dtype())) {
    return 0;
  }
  const Shape& shape = value.tensor().shape();
  if (shape.size() < 2) {
    return value.tensor().size();
  }
  const int64_t longest = *std::max_element(shape.begin() + 1, shape.end());
  return static_cast<size_t>(shape[0] * longest) == value.tensor().size() ? longest : 0;
}

const NamedValue& find_scores(const Results& results, size_t label_count, const std::string& path) {
  std::string found;
  std::string_view hint;
  for (const NamedValue& output : results) {
    const size_t classes = class_count(output.second);
    if (classes == label_count) {
      return output;
    }
    if (classes > 0) {
      found += fmt::format("{}{} in '{}'", found.empty() ? "" : ", ", classes, output.first);
    }
    if (classes > 1 && classes < label_count) {
      hint = "; remove any title or background line, or number the labels as in '0,cat'";
    }
  }
  fail(ErrorCode::kInvalidArgument, "'{}' has {} labels: expected as many scores, found {}{}", path,
       label_count, found.empty() ? "no output of the shape [batch, classes]" : found, hint);
}

std::vector<Guess> best_guesses(std::span<const double> scores,
                                const std::vector<std::string>& labels) {
  std::vector<size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  // NaN comes last and ties go to the lower class, which makes the order total.
  const auto rank = [&](size_t index) {
    const bool is_nan = std::isnan(scores[index]);
    return std::tuple(is_nan, is_nan ? 0 : -scores[index], index);
  };
  std::ranges::sort(order, {}, rank);
  std::vector<Guess> guesses;
  for (size_t place = 0; place < std::min(kTopClasses, order.size()); ++place) {
    guesses.push_back({order[place], labels[order[place]], scores[order[place]]});
  }
  return guesses;
}

std::vector<Ranking> rank_classes(const NamedValue& output,
                                  const std::vector<std::string>& labels) {
  const Tensor scores = output.second.tensor().to(DType::kFloat64);
  std::vector<Ranking> rankings;
  for (size_t first = 0; first < scores.size(); first += labels.size()) {
    const std::span<const double> row = scores.span<double>().subspan(first, labels.size());
    rankings.push_back({output.first, best_guesses(row, labels)});
  }
  return rankings;
}

void print_report(const RunReport& report) {
  print_inputs(report.inputs);
  for (const auto& [name, value] : report.results) {
    print_output(name, value);
  }
  for (size_t item = 0; item < report.rankings.size(); ++item) {
    const Ranking& ranking = report.rankings[item];
    print_line("top classes of {}{}:", ranking.output,
               report.rankings.size() > 1 ? fmt::format("[{}]", item) : "");
    size_t width = 0;
    for (const Guess& guess : ranking.guesses) {
      width = std::max(width, printable(guess.label).size());
    }
    for (const Guess& guess : ranking.guesses) {
      print_line("  {:>5}  {:<{}}  {:.4f}", guess.index, printable(guess.label), width,
                 guess.score);
    }
  }
  for (const SavedFile& file : report.files) {
    print_line("saved {} to {}{}", file.output, file.path.native(),
               file.format.empty() ? "" : ", taken as " + file.format);
  }
}

Json report_json(const RunReport& report) {
  Json json = {{"inputs", inputs_json(report.inputs)}, {"outputs", Json::array()}};
  for (const auto& [name, value] : report.results) {
    json["outputs"].push_back(output_json(name, value));
  }
  for (const Ranking& ranking : report.rankings) {
    Json guesses = Json::array();
    for (const Guess& guess : ranking.guesses) {
      guesses.push_back(
          {{"class", guess.index}, {"label", guess.label}, {"score", json_number(guess.score)}});
    }
    json["top_classes"].push_back(guesses);
  }
  for (const SavedFile& file : report.files) {
    json["saved"].push_back({{"output", file.output}, {"file", file.path.native()}});
  }
  return json;
}

}  // namespace

ExitCode run(const Options& options) {
  const Model model{std::filesystem::path(options.model)};
  if (!options.output.empty()) {
    check_output_target(options.output, model);
  }
  if (options.picture.output_range && !names_picture(options.output)) {
    fail(ErrorCode::kInvalidArgument, "--output-range needs an --output that is a .png or .jpg");
  }
  std::vector<std::string> labels;
  if (!options.labels.empty()) {
    labels = read_labels(options.labels);
  }
  const Session session(model, options.session);

  RunReport report;
  report.inputs = load_inputs(model, options);
  report.results = session.run(named_values(report.inputs));
  if (!labels.empty()) {
    const NamedValue& scores = find_scores(report.results, labels.size(), options.labels);
    report.rankings = rank_classes(scores, labels);
  }
  if (!options.output.empty()) {
    report.files = save_outputs(options.output, report.results, model, options.picture);
  }
  if (options.json) {
    print_json(report_json(report));
  } else {
    print_report(report);
  }
  return ExitCode::kSuccess;
}

}  // namespace tiercel::cli
