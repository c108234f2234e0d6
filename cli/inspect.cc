// tiercel inspect: what a model takes, gives and needs, and for a GPU where each step would run.
#include <algorithm>

#include "commands.h"
#include "json.h"
#include "placement.h"
#include "text.h"
#include "tiercel/picture.h"

namespace tiercel::cli {
namespace {

std::string flops_text(const ModelSummary& summary) {
  if (!summary.flops) {
    return summary.unsupported.empty() ? "unknown; --shape fixes the free sizes of inputs"
                                       : "unknown";
  }
  double count = *summary.flops;
  std::string_view unit;
  for (const std::string_view larger : {" k", " M", " G", " T"}) {
    if (count >= 1000) {
      count /= 1000;
      unit = larger;
    }
  }
  return fmt::format("{:.4g}{} a run, in convolutions and matrix products", count, unit);
}

void print_values(std::string_view heading, const std::vector<ValueInfo>& values) {
  print_line("{}:", heading);
  for (const ValueInfo& value : values) {
    print_line("  {}: {}", value.name, to_string(value.type));
  }
}

void print_metadata(const ModelMetadata& metadata) {
  print_line("graph: {}", metadata.graph_name);
  if (!metadata.producer_name.empty()) {
    print_line("producer: {}", trim(metadata.producer_name + " " + metadata.producer_version));
  }
  print_line("IR version: {}", metadata.ir_version);
  for (const auto& [domain, version] : metadata.opsets) {
    print_line("opset: {} {}", domain, version);
  }
  if (!metadata.properties.empty()) {
    print_line("metadata:");
  }
  // Some models keep a whole vocabulary here; --json has it all.
  constexpr size_t kShownBytes = 200;
  for (const auto& [key, value] : metadata.properties) {
    print_line("  {}: {}{}", key, value.substr(0, kShownBytes),
               value.size() > kShownBytes ? " ..." : "");
  }
}

void print_model(const Model& model, const ModelSummary& summary) {
  print_metadata(model.metadata());
  print_values("inputs", model.inputs());
  if (!model.overridable_inputs().empty()) {
    print_line("  and {} with defaults, which --json lists", model.overridable_inputs().size());
  }
  print_values("outputs", model.outputs());
  print_line("operators:");
  std::vector<std::pair<std::string, int64_t>> operators(summary.operators.begin(),
                                                         summary.operators.end());
  std::ranges::stable_sort(operators, {}, [](const auto& entry) { return -entry.second; });
  for (const auto& [name, count] : operators) {
    print_line("  {:>5}  {}", count, name);
  }
  print_line("weights: {} in {}", summary.weight_count, format_bytes(summary.weight_bytes));
  print_line("FLOPs: {}", flops_text(summary));
  print_line("unsupported:{}", summary.unsupported.empty() ? " nothing" : "");
  for (const std::string& reason : summary.unsupported) {
    print_line("  {}", reason);
  }
}

// A number for a fixed size, a string for a named one, and null for any other.
Json shape_json(const std::vector<Dimension>& shape) {
  Json json = Json::array();
  for (const Dimension& dimension : shape) {
    if (dimension.size >= 0) {
      json.push_back(dimension.size);
    } else {
      json.push_back(dimension.name.empty() ? Json() : Json(dimension.name));
    }
  }
  return json;
}

Json type_json(const TypeInfo& type) {
  Json json = {{"type", to_string(type)}, {"kind", to_string(type.kind)}};
  if (type.kind == ValueKind::kTensor) {
    json["dtype"] = to_string(type.dtype);
    json["shape"] = type.shape ? shape_json(*type.shape) : Json();
  } else if (type.kind == ValueKind::kMap) {
    json["key_dtype"] = to_string(type.dtype);
  }
  if (type.element) {
    json["element"] = type_json(*type.element);
  }
  return json;
}

Json values_json(const std::vector<ValueInfo>& values) {
  Json all = Json::array();
  for (const auto& [name, type] : values) {
    Json json = {{"name", name}};
    json.update(type_json(type));
    all.push_back(json);
  }
  return all;
}

Json model_json(const Model& model, const ModelSummary& summary) {
  const ModelMetadata& metadata = model.metadata();
  return {{"graph", metadata.graph_name},
          {"description", metadata.description},
          {"producer", metadata.producer_name},
          {"producer_version", metadata.producer_version},
          {"ir_version", metadata.ir_version},
          {"opsets", metadata.opsets},
          {"metadata", metadata.properties},
          {"inputs", values_json(model.inputs())},
          {"overridable_inputs", values_json(model.overridable_inputs())},
          {"outputs", values_json(model.outputs())},
          {"operators", summary.operators},
          {"weight_count", summary.weight_count},
          {"weight_bytes", summary.weight_bytes},
          {"flops", summary.flops ? json_number(*summary.flops) : Json()},
          {"unsupported", summary.unsupported}};
}

}  // namespace

ExitCode inspect(const Options& options) {
  const Model model{std::filesystem::path(options.model)};
  const ModelSummary summary =
      model.summarize(parse_shapes(model, options.shapes), {image_decoder()});
  std::optional<Session> session;
  if (options.session.device != Device{} && summary.unsupported.empty()) {
    session.emplace(model, options.session);
  }
  if (options.json) {
    Json json = model_json(model, summary);
    if (session) {
      json.update(placement_json(*session));
    }
    print_json(json);
  } else {
    print_model(model, summary);
    if (session) {
      print_placement(*session);
    }
  }
  return ExitCode::kSuccess;
}

}  // namespace tiercel::cli
