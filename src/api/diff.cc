#include "tiercel/diff.h"

#include <algorithm>
#include <cmath>

#include "api/diff_model.h"
#include "api/diff_values.h"
#include "api/signature.h"
#include "tensor/gpu_library.h"

namespace tiercel {
namespace {

using Start = DiffModel::Start;

constexpr double kTolerance = 1e-3;
constexpr double kNarrowTolerance = 1e-2;

/// Two correct kernels may round a number that is near the middle to different steps.
bool quantizes(const NodeProto& node) {
  return node.op == "QuantizeLinear" || node.op == "DynamicQuantizeLinear" ||
         node.op.starts_with("QLinear") || node.op == "QGemm";
}

/// Some nodes, and their results on both sides.
struct Batch {
  std::span<const size_t> nodes;
  ValuesByName fast;
  ValuesByName portable;

  ValuePair pair(std::string_view name) const {
    return {std::string(name), fast.at(name), portable.at(name)};
  }
};

class Comparer {
 public:
  Comparer(const Session& session, const std::vector<NamedValue>& inputs,
           const DiffOptions& options)
      : session_(session),
        inputs_(inputs),
        model_(session, inputs, options.run),
        batches_(model_.batches(options.memory)) {
    // TF32 keeps as many bits as float16.
    const bool uses_tf32 = session.options().allow_tf32 && session.options().device != Device{};
    const bool is_narrow = model_.has_narrow_floats() || uses_tf32;
    report_.tolerance = options.tolerance.value_or(is_narrow ? kNarrowTolerance : kTolerance);
  }

  DiffReport compare() {
    compare_outputs();
    for (const std::vector<size_t>& nodes : batches_) {
      judge_nodes(run(nodes, Start::kFastValues));
    }
    const auto differs = [](const ValueFinding& output) { return output.count > 0; };
    if (report_.divergence) {
      report_.verdict = DiffVerdict::kNodeDiverges;
    } else if (std::ranges::any_of(report_.outputs, differs)) {
      report_.verdict = explain_outputs();
    }
    return report_;
  }

 private:
  void compare_outputs() {
    const Batch whole{{}, model_.run_fast(), model_.run_portable()};
    for (const ValueInfo& output : session_.outputs()) {
      const ValuePair pair = whole.pair(output.name);
      report_.outputs.push_back(compare_values(pair, {report_.tolerance}));
      if (find_oddity(pair, Oddity::kNan) || find_oddity(pair, Oddity::kInfinity)) {
        report_.has_non_finite_output = true;
      }
      portable_outputs_.push_back(pair.portable);
    }
  }

  Batch run(std::span<const size_t> nodes, Start start) {
    const std::vector<std::string_view> names = model_.observable(nodes);
    std::vector<std::string_view> observed = model_.needs(names, start);
    observed.insert(observed.end(), names.begin(), names.end());
    Batch batch{nodes, model_.run_fast(observed), {}};
    batch.portable = model_.run_portable(names, start, batch.fast);
    bool agree = true;
    for (size_t index = 0; index < portable_outputs_.size(); ++index) {
      const std::string& name = session_.outputs()[index].name;
      const ValuePair pair{name, batch.fast.at(name), portable_outputs_[index]};
      agree = agree && compare_values(pair, {report_.tolerance}).count == 0;
    }
    observed_outputs_agree_ = observed_outputs_agree_ || agree;
    return batch;
  }

  /// `root` is the last node of the group that `node` is in.
  NodeFinding finding_at(size_t node, size_t root, ValueFinding value) const {
    NodeFinding finding{node_info(model_.node(node)), {}, std::move(value)};
    for (const size_t member : model_.group_of(root)) {
      if (model_.is_computed(member) || member == root || member == node) {
        finding.fused.push_back(node_info(model_.node(member)));
      }
    }
    if (finding.fused.size() == 1) {
      finding.fused.clear();
    }
    return finding;
  }

  std::optional<NodeFinding> find_divergence(const Batch& batch, size_t node, double steps) const {
    const Allowance allowance{report_.tolerance, quantizes(model_.node(node)) ? steps : 0};
    for (const std::string_view name : model_.observable(std::array{node})) {
      if (ValueFinding value = compare_values(batch.pair(name), allowance); value.count > 0) {
        return finding_at(node, node, std::move(value));
      }
    }
    return std::nullopt;
  }

  /// The fast path has no values within a group, but the portable kernels do.
  std::optional<NodeFinding> find_within_group(const Batch& batch, size_t root,
                                               Oddity oddity) const {
    std::vector<std::string_view> names;
    std::vector<size_t> producers;
    for (const size_t member : model_.group_of(root)) {
      for (const std::string_view name : model_.node(member).outputs) {
        if (member != root && !name.empty() && model_.node(member).op != "Constant") {
          names.push_back(name);
          producers.push_back(member);
        }
      }
    }
    if (names.empty()) {
      return std::nullopt;
    }
    const ValuesByName values = model_.run_portable(names, Start::kFastValues, batch.fast);
    for (size_t index = 0; index < names.size(); ++index) {
      const ValuePair pair{std::string(names[index]), {}, values.at(names[index])};
      if (std::optional<ValueFinding> value = find_oddity(pair, oddity)) {
        return finding_at(producers[index], root, std::move(*value));
      }
    }
    return std::nullopt;
  }

  std::optional<NodeFinding> find_first(const Batch& batch, size_t node, Oddity oddity) const {
    for (const std::string_view name : model_.observable(std::array{node})) {
      if (std::optional<ValueFinding> value = find_oddity(batch.pair(name), oddity)) {
        NodeFinding finding =
            find_within_group(batch, node, oddity).value_or(finding_at(node, node, *value));
        const auto is_odd = [&](const NamedValue& input) {
          return find_oddity({input.first, input.second, {}}, oddity).has_value();
        };
        if (const auto input = std::ranges::find_if(inputs_, is_odd); input != inputs_.end()) {
          finding.value.text += fmt::format("; the input '{}' has some already", input->first);
        }
        return finding;
      }
    }
    return std::nullopt;
  }

  void judge_nodes(const Batch& batch) {
    for (const size_t node : batch.nodes) {
      ++report_.compared;
      if (!report_.divergence) {
        report_.divergence = find_divergence(batch, node, report_.tolerance > 0 ? 1 : 0);
      }
      if (!report_.first_nan) {
        report_.first_nan = find_first(batch, node, Oddity::kNan);
      }
      if (!report_.first_infinity) {
        report_.first_infinity = find_first(batch, node, Oddity::kInfinity);
      }
    }
  }

  /// Each node is right, and yet the outputs differ. So each side now goes its own way throughout.
  DiffVerdict explain_outputs() {
    if (observed_outputs_agree_) {
      return DiffVerdict::kOnlyUnobserved;
    }
    for (const std::vector<size_t>& nodes : batches_) {
      const Batch batch = run(nodes, Start::kModelInputs);
      for (const size_t node : nodes) {
        report_.divergence = find_divergence(batch, node, 0);
        if (report_.divergence) {
          return find_divergence(batch, node, 1) ? DiffVerdict::kErrorGrows
                                                 : DiffVerdict::kQuantizationDrifts;
        }
      }
    }
    return DiffVerdict::kOnlyUnobserved;
  }

  const Session& session_;
  const std::vector<NamedValue>& inputs_;
  const DiffModel model_;
  const std::vector<std::vector<size_t>> batches_;
  std::vector<Value> portable_outputs_;
  bool observed_outputs_agree_ = false;
  DiffReport report_;
};

}  // namespace

std::string_view to_string(DiffVerdict verdict) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"agree", "node_diverges", "error_grows", "quantization_drifts", "only_unobserved"});
  return kNames.at(static_cast<size_t>(verdict));
}

DiffReport diff(const Session& session, const std::vector<NamedValue>& inputs,
                const DiffOptions& options) {
  const double tolerance = options.tolerance.value_or(0);
  require(std::isfinite(tolerance) && tolerance >= 0,
          "expected a tolerance that is finite and not negative, found {}", tolerance);
  require(!session.outputs().empty(), "expected a model with an output, found none");
  const std::vector<ValueInfo>& overridable = session.model().overridable_inputs();
  std::vector<NamedValue> on_host = inputs;
  for (auto& [name, value] : on_host) {
    const std::optional<size_t> index = try_find_name(overridable, name);
    check_input(
        index ? overridable[*index] : session.inputs()[find_name(session.inputs(), name, "input")],
        value);
    if (value.kind() == ValueKind::kTensor && value.tensor().device() != Device{}) {
      // Work in any stream may still be filling it.
      gpu_of(value.tensor().device()).synchronize();
      value = value.tensor().to(Device{});
    }
  }
  return Comparer(session, on_host, options).compare();
}

}  // namespace tiercel
