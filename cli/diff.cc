// tiercel diff: where the fast path departs from the portable kernels, or NaN first appears.
#include "tiercel/diff.h"

#include <fmt/format.h>

#include "commands.h"
#include "json.h"
#include "summary.h"
#include "text.h"

namespace tiercel::cli {
namespace {

std::string node_text(const NodeInfo& node) {
  return node.name.empty()
             ? fmt::format("the {} node that makes '{}'", node.op, fmt::join(node.outputs, "', '"))
             : fmt::format("node '{}' ({})", node.name, node.op);
}

void print_finding(std::string_view heading, const std::optional<NodeFinding>& finding) {
  if (!finding) {
    return;
  }
  print_line("{}: {}", heading, node_text(finding->node));
  if (!finding->fused.empty()) {
    print_line("  these run as one:");
  }
  for (const NodeInfo& node : finding->fused) {
    print_line("    {}", node_text(node));
  }
  print_line("  value '{}': {}", finding->value.name, finding->value.text);
}

std::string_view explanation(DiffVerdict verdict) {
  switch (verdict) {
    case DiffVerdict::kAgree:
      return "the two agree";
    case DiffVerdict::kNodeDiverges:
      return "a node diverges: given the same inputs, its results differ";
    case DiffVerdict::kErrorGrows:
      return "the outputs diverge: each node agrees by itself, but small differences grow";
    case DiffVerdict::kQuantizationDrifts:
      return "each node agrees; the outputs drift from where a number is quantised to the next "
             "step";
    default:
      return "the outputs diverge only when no intermediate value is observed";
  }
}

void print_report(const DiffReport& report, const SessionOptions& session) {
  print_line("compared {} nodes or fused groups on {} ({}) with the portable kernels, tolerance {}",
             report.compared, to_string(session.device), session.instruction_set, report.tolerance);
  for (const ValueFinding& output : report.outputs) {
    print_line("output {}: {}", output.name, output.text);
  }
  print_finding("first divergence", report.divergence);
  print_finding("first NaN", report.first_nan);
  print_finding("first infinity", report.first_infinity);
  print_line("{}{}", explanation(report.verdict),
             report.has_non_finite_output ? "; an output holds NaN or infinity" : "");
}

Json node_json(const NodeInfo& node) {
  return {{"name", node.name}, {"op", node.op}, {"inputs", node.inputs}, {"outputs", node.outputs}};
}

Json value_json(const ValueFinding& value) {
  return {{"name", value.name},
          {"count", value.count},
          {"error", json_number(value.error)},
          {"position", value.position},
          {"text", value.text}};
}

Json finding_json(const std::optional<NodeFinding>& finding) {
  if (!finding) {
    return {};
  }
  Json fused = Json::array();
  for (const NodeInfo& node : finding->fused) {
    fused.push_back(node_json(node));
  }
  return {
      {"node", node_json(finding->node)}, {"fused", fused}, {"value", value_json(finding->value)}};
}

Json report_json(const DiffReport& report, const SessionOptions& session) {
  Json outputs = Json::array();
  for (const ValueFinding& output : report.outputs) {
    outputs.push_back(value_json(output));
  }
  return {{"verdict", to_string(report.verdict)},
          {"agrees", report.agrees()},
          {"divergence", finding_json(report.divergence)},
          {"first_nan", finding_json(report.first_nan)},
          {"first_infinity", finding_json(report.first_infinity)},
          {"outputs", outputs},
          {"has_non_finite_output", report.has_non_finite_output},
          {"tolerance", report.tolerance},
          {"compared", report.compared},
          {"device", to_string(session.device)},
          {"isa", session.instruction_set}};
}

}  // namespace

ExitCode diff(const Options& options) {
  const Model model{std::filesystem::path(options.model)};
  const Session session(model, options.session);
  const std::vector<Input> inputs = complete_inputs(model, options);
  const DiffReport report =
      tiercel::diff(session, named_values(inputs), {.tolerance = options.tolerance});
  if (options.json) {
    Json json = report_json(report, session.options());
    json["inputs"] = inputs_json(inputs);
    print_json(json);
  } else {
    print_inputs(inputs);
    print_report(report, session.options());
  }
  if (!report.agrees()) {
    return ExitCode::kDiverged;
  }
  // An infinity that never comes out is as a rule a mask.
  return report.first_nan || report.has_non_finite_output ? ExitCode::kNotFinite
                                                          : ExitCode::kSuccess;
}

}  // namespace tiercel::cli
