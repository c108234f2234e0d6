#include "placement.h"

#include <fmt/format.h>

#include <algorithm>

#include "text.h"

namespace tiercel::cli {
namespace {

// As in a profile, a node without a name goes by its first output's.
std::vector<std::string> node_names(const StepInfo& step) {
  std::vector<std::string> names;
  for (const NodeInfo& node : step.nodes) {
    const bool is_named = !node.name.empty() || node.outputs.empty();
    names.push_back(is_named ? node.name : node.outputs.front());
  }
  return names;
}

int64_t count_fallbacks(const std::vector<StepInfo>& steps) {
  return std::ranges::count_if(steps, [](const StepInfo& step) { return !step.fallback.empty(); });
}

}  // namespace

void print_placement(const Session& session) {
  const Device device = session.options().device;
  const std::vector<StepInfo> steps = session.steps();
  print_line("steps for {} ({}):", to_string(device), describe(device).name);
  for (const StepInfo& step : steps) {
    const std::string action =
        fmt::format("{:{}}{} [{}]", "", 2 * step.depth, step.op, step.kernel);
    const std::string line = fmt::format("{:<7} {:<40} {}", to_string(step.device), action,
                                         fmt::join(node_names(step), ", "));
    print_line("  {}{}{}", trim(line),
               step.fallback.empty() ? "" : "; falls back: ", step.fallback);
  }
  print_line("fallbacks to the CPU: {} of {} steps", count_fallbacks(steps), steps.size());
}

Json placement_json(const Session& session) {
  const std::vector<StepInfo> steps = session.steps();
  Json list = Json::array();
  for (const StepInfo& step : steps) {
    list.push_back({{"depth", step.depth},
                    {"nodes", node_names(step)},
                    {"op", step.op},
                    {"kernel", step.kernel},
                    {"device", to_string(step.device)},
                    {"fallback", step.fallback.empty() ? Json() : Json(step.fallback)}});
  }
  return {{"device", to_string(session.options().device)},
          {"steps", list},
          {"fallbacks", count_fallbacks(steps)}};
}

}  // namespace tiercel::cli
