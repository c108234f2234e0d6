// The reports that are JSON or carry it: the plain one, the Chrome trace and the page.
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "base/processor.h"
#include "ops/movement.h"
#include "profile/ceilings.h"
#include "profile/reports.h"

namespace tiercel {
namespace {

using Json = nlohmann::ordered_json;

/// page/page.html, with its style and script inside.
constexpr std::string_view kPage =
#include "profile_page.inc"
    ;

/// Gives ASCII without markup, which is safe in a terminal and within a page's script element.
/// Bytes that are not UTF-8 become U+FFFD.
std::string dump(const Json& json, int indent = -1) {
  std::string text;
  for (const char letter :
       json.dump(indent, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace)) {
    if (letter == '<') {
      text += "\\u003c";
    } else {
      text += letter;
    }
  }
  return text;
}

Json json_of(const std::optional<double>& number) { return number ? Json(*number) : Json(); }

Json json_of(const std::optional<Statistic>& statistic) {
  if (!statistic) {
    return nullptr;
  }
  return {{"count", statistic->count},
          {"mean", statistic->mean},
          {"minimum", statistic->minimum},
          {"maximum", statistic->maximum}};
}

Json json_of(const std::vector<StepProfile::Operand>& operands) {
  Json list = Json::array();
  for (const auto& [dtype, shape] : operands) {
    list.push_back(
        dtype == DType::kUndefined ? Json() : Json{{"dtype", to_string(dtype)}, {"shape", shape}});
  }
  return list;
}

Json json_of(const IntervalProfile& interval) {
  return {{"name", interval.name},
          {"wall_ms", json_of(interval.wall_ms)},
          {"cpu_percent", json_of(interval.cpu_percent)},
          {"resident_bytes", json_of(interval.resident_bytes)},
          {"gpu_ms", json_of(interval.gpu_ms)},
          {"gpu_percent", json_of(interval.gpu_percent)},
          {"gpu_bytes", json_of(interval.gpu_bytes)}};
}

Json json_of(const StepProfile& step) {
  return {{"session", step.session},
          {"depth", step.depth},
          {"nodes", step.nodes},
          {"op", step.op},
          {"kernel", step.kernel},
          {"device", step.device},
          {"fallback", step.fallback.empty() ? Json() : Json(step.fallback)},
          {"inputs", json_of(step.inputs)},
          {"outputs", json_of(step.outputs)},
          {"shapes_vary", step.shapes_vary},
          {"wall_ms", json_of(step.wall_ms)},
          {"gpu_ms", json_of(step.gpu_ms)},
          {"flops", step.flops},
          {"bytes", step.bytes},
          {"gflop_per_s", json_of(billions_per_second(step.flops, time_of(step).mean))},
          {"gb_per_s", json_of(billions_per_second(step.bytes, time_of(step).mean))}};
}

/// Only with `keeps_all` do the indices of events hold for the lists.
Json json_of(const Record& record, bool keeps_all) {
  const auto list_of = [&](const auto& items) {
    Json list = Json::array();
    for (const auto& item : items) {
      if (keeps_all || has_samples(item)) {
        list.push_back(json_of(item));
      }
    }
    return list;
  };
  Json sessions = Json::array();
  for (const SessionDescription& session : record.sessions) {
    sessions.push_back({{"model", session.model},
                        {"device", session.device},
                        {"isa", session.instruction_set},
                        {"threads", session.threads}});
  }
  return {{"sessions", sessions},
          {"intervals", list_of(record.intervals)},
          {"steps", list_of(record.steps)},
          {"dropped_trace_events", record.dropped_events}};
}

// The categories and "op_name" are those that scripts for ONNX Runtime's traces look for.
Json trace_event(const Record& record, const TraceEvent& event, int process) {
  Json json{{"name", ""},
            {"cat", event.shapes ? "Node" : "Session"},
            {"ph", "X"},
            {"ts", static_cast<double>(event.start) / 1000},
            {"dur", static_cast<double>(event.duration) / 1000},
            {"pid", process},
            {"tid", event.thread},
            {"args", Json::object()}};
  if (!event.shapes) {
    json["name"] = record.intervals[event.index].name;
    return json;
  }
  const StepProfile& step = record.steps[event.index];
  json["name"] = step.nodes.empty() ? step.op : join(step.nodes);
  json["args"] = {{"op_name", step.op},
                  {"kernel", step.kernel},
                  {"device", step.device},
                  {"inputs", json_of(event.shapes->inputs)},
                  {"outputs", json_of(event.shapes->outputs)},
                  {"flops", event.shapes->work.flops},
                  {"bytes", event.shapes->work.bytes}};
  if (step.op == kFetchOp) {
    json["args"]["kernel"] = event.shapes->copy.empty() ? "view" : event.shapes->copy;
  }
  if (event.gpu_duration) {
    json["args"]["gpu_dur"] = static_cast<double>(*event.gpu_duration) / 1000;
  }
  if (!step.fallback.empty()) {
    json["args"]["fallback"] = step.fallback;
  }
  return json;
}

/// For the Session that took the most time on the CPU. They say nothing about a GPU.
Json ceilings_for(const Record& record) {
  const auto computes_on_cpu = [&](const StepProfile& step) {
    return is_cpu(step.device) && (step.flops > 0 || is_cpu(record.sessions[step.session].device));
  };
  if (std::ranges::none_of(record.steps, computes_on_cpu)) {
    return nullptr;
  }
  std::vector<double> times(record.sessions.size());
  for (const StepProfile& step : record.steps) {
    times[step.session] += computes_on_cpu(step) ? total_of(step.wall_ms) : 0;
  }
  const SessionDescription& session =
      record.sessions[std::ranges::max_element(times) - times.begin()];
  const Ceilings ceilings = measure_ceilings(session.instruction_set, session.threads);
  return {{"isa", ceilings.instruction_set},
          {"threads", ceilings.threads},
          {"gflop_per_s", ceilings.gflops},
          {"cache_gb_per_s", ceilings.cache_bandwidth},
          {"memory_gb_per_s", ceilings.memory_bandwidth}};
}

}  // namespace

std::string json_report(const Record& record) { return dump(json_of(record, false), 2) + '\n'; }

std::string trace_report(const Record& record) {
  const int process = getpid();
  std::string text = "[";
  const auto append = [&](const Json& event) {
    text += text.size() > 1 ? ",\n" : "\n";
    text += dump(event);
  };
  for (const TraceEvent& event : record.events) {
    append(trace_event(record, event, process));
  }
  if (record.dropped_events > 0) {
    const TraceEvent& last = record.events.back();
    Json note =
        trace_event(record, {nullptr, 0, last.thread, last.start + last.duration, 0}, process);
    note["name"] = fmt::format("{} later events were dropped", record.dropped_events);
    append(note);
  }
  return text + "\n]\n";
}

std::string html_report(const Record& record) {
  Json data = json_of(record, true);
  data["ceilings"] = ceilings_for(record);
  Json& events = data["events"] = Json::array();
  for (const TraceEvent& event : record.events) {
    events.push_back(
        {event.shapes ? 1 : 0, event.index, event.thread, event.start, event.duration});
  }
  constexpr std::string_view kMarker = "{{data}}";
  std::string page(kPage);
  return page.replace(page.find(kMarker), kMarker.size(), dump(data));
}

}  // namespace tiercel
