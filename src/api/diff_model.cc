#include "api/diff_model.h"

#include <algorithm>
#include <set>

#include "api/diff_values.h"
#include "passes/passes.h"

namespace tiercel {
namespace {

constexpr auto kRandomOperators =
    std::to_array<std::string_view>({"Bernoulli", "Dropout", "Multinomial", "RandomNormal",
                                     "RandomNormalLike", "RandomUniform", "RandomUniformLike"});

/// Each run compiles its own program, whose seeded operators then start their streams afresh.
void seed_random_operators(GraphProto& graph, int64_t& seed) {
  for (NodeProto& node : graph.nodes) {
    for (AttributeProto& attribute : node.attributes) {
      if (attribute.graph) {
        auto copy = std::make_shared<GraphProto>(*attribute.graph);
        seed_random_operators(*copy, seed);
        attribute.graph = std::move(copy);
      }
    }
    if (node.domain.empty() && std::ranges::count(kRandomOperators, node.op) > 0) {
      // A reference may come to nothing, so it is replaced too.
      std::erase_if(node.attributes, [](const AttributeProto& attribute) {
        return attribute.name == "seed" && !attribute.plain;
      });
      if (std::ranges::count(node.attributes, "seed", &AttributeProto::name) == 0) {
        ++seed;
        AttributeProto& attribute = node.attributes.emplace_back();
        attribute.name = "seed";
        attribute.plain =
            node.op == "Dropout" ? Attribute(seed) : Attribute(static_cast<float>(seed));
      }
    }
  }
}

std::vector<std::string_view> names_read_by(const NodeProto& node) {
  std::vector<std::string_view> names = node.inputs;
  for (const AttributeProto& attribute : node.attributes) {
    if (attribute.graph) {
      const std::vector<std::string_view>& captures = attribute.graph->outer_names;
      names.insert(names.end(), captures.begin(), captures.end());
    }
  }
  return names;
}

TypeInfo type_of(const Tensor& tensor) {
  TypeInfo type;
  type.kind = ValueKind::kTensor;
  type.dtype = tensor.dtype();
  type.shape.emplace();
  for (const int64_t size : tensor.shape()) {
    type.shape->push_back({size, ""});
  }
  return type;
}

/// Visits the named tensors that a run would compute. Sizes are not data, and do not count.
void for_each_computed(const Graph& graph, FunctionRef<void(const GraphValue&)> visit) {
  for (const NodeId id : graph.schedule()) {
    for (const ValueId output : graph.node(id).outputs) {
      const GraphValue& value = graph.value(output);
      if (!value.name.empty() && value.type.is_tensor() && !value.type.contents) {
        visit(value);
      }
    }
  }
}

ValuesByName by_name(std::span<const std::string_view> names, const Results& results) {
  ValuesByName values;
  for (size_t index = 0; index < names.size(); ++index) {
    values[names[index]] = results[index];
  }
  return values;
}

std::vector<std::string_view> output_names(const ModelProto& proto) {
  std::vector<std::string_view> names;
  names.reserve(proto.graph.outputs.size());
  for (const ValueInfo& output : proto.graph.outputs) {
    names.push_back(output.name);
  }
  return names;
}

}  // namespace

DiffModel::DiffModel(const Session& session, const std::vector<NamedValue>& inputs,
                     const RunOptions& run_options)
    : session_(session),
      inputs_(inputs),
      run_options_(run_options),
      proto_(ModelAccess::state(session.model()).proto) {
  // Far from the small numbers that a model's own seeds tend to be.
  int64_t seed = 1'000'000;
  seed_random_operators(proto_.graph, seed);
  for (auto& [key, function] : proto_.functions) {
    seed_random_operators(function.body, seed);
  }
  for (size_t index = 0; index < proto_.graph.nodes.size(); ++index) {
    for (const std::string_view name : node(index).outputs) {
      if (!name.empty() && facts_.try_emplace(name, Facts{index}).second) {
        names_.emplace_back(name);
      }
    }
  }
  for (const std::string_view name : output_names(proto_)) {
    if (const auto found = facts_.find(name); found != facts_.end()) {
      found->second.is_output = true;
    }
  }
  find_survivors();
  find_sizes();
}

/// The graph's outputs are the model's, followed by `names_`.
Graph DiffModel::import_all(bool with_sizes) const {
  const Model& model = session_.model();
  std::vector<ValueInfo> inputs = model.inputs();
  for (const ValueInfo& input : model.overridable_inputs()) {
    if (std::ranges::count(inputs_, input.name, &NamedValue::first) > 0) {
      inputs.push_back(input);
    }
  }
  for (ValueInfo& input : inputs) {
    const auto given = std::ranges::find(inputs_, input.name, &NamedValue::first);
    const bool is_scalar = input.type.shape && input.type.shape->empty();
    if (given != inputs_.end() && input.type.kind == ValueKind::kTensor &&
        (with_sizes || is_scalar)) {
      input.type = type_of(given->second.tensor());
    }
  }
  return ModelAccess::state(model).import(inputs, session_.options().custom_operators, names_);
}

/// A rewrite hands a value's name on to its replacement, so the names that are left tell what
/// survives. Layout and widening come later and do not matter: asking for a value only adds a
/// conversion beside them.
void DiffModel::find_survivors() {
  Graph graph = import_all(false);
  const size_t declared = proto_.graph.outputs.size();
  for (size_t id = 0; id < graph.value_count(); ++id) {
    graph.value(static_cast<ValueId>(id)).name.clear();
  }
  for (size_t index = 0; index < names_.size(); ++index) {
    std::string& name = graph.value(graph.outputs()[declared + index]).name;
    name = name.empty() ? names_[index] : name;
    graph.set_output(declared + index, graph.outputs()[0]);
  }
  graph.remove_unused();
  const OptimizationLevel level = session_.options().optimization;
  const bool tunes_for_host =
      level >= OptimizationLevel::kAll && session_.options().device.kind == DeviceKind::kCpu;
  if (level >= OptimizationLevel::kBasic) {
    fold_constants(graph, tunes_for_host ? ByteWeights::kKeep : ByteWeights::kExpand);
    simplify(graph);
  }
  for_each_computed(graph, [&](const GraphValue& value) {
    facts_.at(value.name).is_computed = true;
    const DType dtype = value.type.dtype;
    has_narrow_floats_ = has_narrow_floats_ || (is_any_float(dtype) && bit_width(dtype) <= 16);
  });
  if (tunes_for_host) {
    compute_in_integers(graph);
    fold_constants(graph);
  }
  if (level >= OptimizationLevel::kAll) {
    rewrite_quantized(graph);
    fuse(graph);
    recognize_norms(graph);
    if (tunes_for_host) {
      fuse_host_activations(graph);
    }
  }
  for_each_computed(graph, [&](const GraphValue& value) {
    Facts& facts = facts_.at(value.name);
    facts.survives = true;
    // Both sides may carry a 16-bit float in 32 bits, of which a caller gets only a rounded copy.
    facts.is_start = !is_float(value.type.dtype) || bit_width(value.type.dtype) > 16;
  });
}

void DiffModel::find_sizes() {
  const Graph graph = import_all(true);
  // A size that depends on data is taken to be the largest so far.
  size_t largest = 0;
  for (const auto& [name, value] : inputs_) {
    largest =
        std::max(largest, value.kind() == ValueKind::kTensor ? value.tensor().byte_size() : 0);
  }
  for (size_t index = 0; index < names_.size(); ++index) {
    Facts& facts = facts_.at(names_[index]);
    const Type& type = graph.type(graph.outputs()[proto_.graph.outputs.size() + index]);
    if (facts.survives) {
      const bool is_known = type.shape && all_numbers(*type.shape);
      facts.bytes = is_known ? byte_count(type.dtype, to_sizes(*type.shape)) : largest;
      largest = std::max(largest, facts.bytes);
    }
  }
}

std::vector<std::vector<size_t>> DiffModel::batches(size_t bytes) const {
  std::vector<std::vector<size_t>> all;
  size_t held = 0;
  for (size_t index = 0; index < proto_.graph.nodes.size(); ++index) {
    const std::vector<std::string_view> names = observable(std::array{index});
    if (names.empty()) {
      continue;
    }
    size_t own = 0;
    for (const std::string_view name : names) {
      own += 2 * facts_.at(name).bytes;  // One for each side.
    }
    if (all.empty() || held + own > bytes) {
      all.emplace_back();
      held = 0;
    }
    all.back().push_back(index);
    held += own;
  }
  return all;
}

std::vector<std::string_view> DiffModel::observable(std::span<const size_t> nodes) const {
  std::vector<std::string_view> names;
  for (const size_t index : nodes) {
    for (const std::string_view name : node(index).outputs) {
      if (!name.empty() && (facts_.at(name).survives || facts_.at(name).is_output)) {
        names.push_back(name);
      }
    }
  }
  return names;
}

std::vector<size_t> DiffModel::group_of(size_t node) const {
  const auto survives = [](const Facts& facts) { return facts.survives; };
  return part_for(observable(std::array{node}), survives).nodes;
}

bool DiffModel::is_computed(size_t index) const {
  return std::ranges::any_of(node(index).outputs, [&](std::string_view name) {
    return !name.empty() && facts_.at(name).is_computed;
  });
}

DiffModel::Part DiffModel::part_for(std::span<const std::string_view> names,
                                    FunctionRef<bool(const Facts&)> stops) const {
  std::set<size_t> nodes;
  std::set<std::string_view> border;
  std::vector<size_t> pending;
  for (const std::string_view name : names) {
    pending.push_back(facts_.at(name).producer);
  }
  while (!pending.empty()) {
    const size_t index = pending.back();
    pending.pop_back();
    if (!nodes.insert(index).second) {
      continue;
    }
    for (const std::string_view name : names_read_by(node(index))) {
      const auto found = facts_.find(name);
      if (found != facts_.end() && stops(found->second)) {
        border.insert(name);
      } else if (found != facts_.end()) {
        pending.push_back(found->second.producer);
      }
    }
  }
  return {{nodes.begin(), nodes.end()}, {border.begin(), border.end()}};
}

DiffModel::Part DiffModel::part_for(std::span<const std::string_view> names, Start start) const {
  return part_for(
      names, [&](const Facts& facts) { return start == Start::kFastValues && facts.is_start; });
}

std::vector<std::string_view> DiffModel::needs(std::span<const std::string_view> names,
                                               Start start) const {
  return part_for(names, start).border;
}

Results DiffModel::run(ModelProto proto, const SessionOptions& options,
                       std::vector<NamedValue> more_inputs) const {
  std::vector<ValueInfo> declared;
  declared.reserve(more_inputs.size());
  for (const auto& [name, value] : more_inputs) {
    declared.push_back({name, type_of(value.tensor())});
  }
  more_inputs.insert(more_inputs.end(), inputs_.begin(), inputs_.end());
  SessionOptions quiet = options;
  quiet.log_level = LogLevel::kOff;
  quiet.profiler.reset();
  RunOptions run_options = run_options_;
  if (options.device == Device{}) {
    run_options.stream = nullptr;
  }
  return Session(ModelAccess::variant_of(session_.model(), std::move(proto), declared), quiet)
      .run(more_inputs, {}, run_options);
}

ValuesByName DiffModel::run_fast(std::span<const std::string_view> names) const {
  ModelProto proto = proto_;
  std::vector<std::string_view> all = output_names(proto_);
  std::set<std::string_view> listed(all.begin(), all.end());
  for (const std::string_view name : names) {
    if (listed.insert(name).second) {
      all.push_back(name);
      proto.graph.outputs.push_back({std::string(name), {}});
    }
  }
  return by_name(all, run(std::move(proto), session_.options(), {}));
}

ValuesByName DiffModel::run_portable(std::span<const std::string_view> names, Start start,
                                     const ValuesByName& fast) const {
  SessionOptions options = session_.options();
  options.device = {};
  options.optimization = OptimizationLevel::kNone;
  options.instruction_set = "portable";
  if (names.empty()) {
    return by_name(output_names(proto_), run(proto_, options, {}));
  }
  // The border's names become inputs, so a node that computes one of them must call it otherwise.
  const Part part = part_for(names, start);
  std::vector<NamedValue> border;
  std::map<std::string_view, std::string> renamed;
  for (const std::string_view name : part.border) {
    border.emplace_back(name, fast.at(name));
    std::string& other = renamed[name] = fmt::format("portable {}", border.size());
    while (ModelAccess::state(session_.model()).has_value(other)) {
      other += '\'';
    }
  }
  const auto own_name = [&](std::string_view name) {
    return renamed.contains(name) ? std::string_view(renamed.at(name)) : name;
  };
  ModelProto proto = proto_;
  proto.graph.nodes.clear();
  for (const size_t index : part.nodes) {
    std::vector<std::string_view>& outputs = proto.graph.nodes.emplace_back(node(index)).outputs;
    std::ranges::transform(outputs, outputs.begin(), own_name);
  }
  proto.graph.outputs.clear();
  for (const std::string_view name : names) {
    const auto declared = std::ranges::find(proto_.graph.outputs, name, &ValueInfo::name);
    const bool is_declared = declared != proto_.graph.outputs.end();
    proto.graph.outputs.push_back(
        {std::string(own_name(name)), is_declared ? declared->type : TypeInfo()});
  }
  return by_name(names, run(std::move(proto), options, std::move(border)));
}

}  // namespace tiercel
