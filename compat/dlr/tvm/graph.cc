// Reads the .json file of an artifact.
#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "tensors.h"
#include "tvm/files.h"

namespace tiercel::dlr {
namespace {

using Json = nlohmann::json;

/// A shape is copied for each use of its entry.
constexpr size_t kMaxRank = 64;

/// The library would also cast a float, whatever its size.
template <class T>
T integer(const Json& number) {
  require(number.is_number_integer(), "expected an integer, found another {}", number.type_name());
  return number.get<T>();
}

template <class List>
List integers(const Json& numbers) {
  require(numbers.is_array(), "expected a list of integers, found {}", numbers.type_name());
  List list;
  for (const Json& number : numbers) {
    list.push_back(integer<typename List::value_type>(number));
  }
  return list;
}

/// Each is a pair of a tag and a list.
const Json& listed(const Json& attributes, const char* key) { return attributes.at(key).at(1); }

std::vector<TvmGraph::Entry> read_entries(const Json& attributes) {
  if (attributes.contains("device_index")) {
    for (const int64_t device :
         integers<std::vector<int64_t>>(listed(attributes, "device_index"))) {
      if (device != kDLCPU) {
        fail(ErrorCode::kUnsupported,
             "TVM's GPU artifacts are not supported: expected the device type 1, found {}", device);
      }
    }
  }
  std::vector<TvmGraph::Entry> entries;
  for (const Json& shape : listed(attributes, "shape")) {
    const size_t index = entries.size();
    const DType dtype = dtype_named(listed(attributes, "dltype").at(index).get<std::string>());
    require(shape.size() <= kMaxRank, "expected at most {} axes, found {}", kMaxRank, shape.size());
    const auto storage = integer<int64_t>(listed(attributes, "storage_id").at(index));
    entries.push_back({dtype, integers<Shape>(shape), storage});
    count_bytes(dtype, entries.back().shape);
  }
  return entries;
}

class GraphReader {
 public:
  explicit GraphReader(const Json& document)
      : document_(document), starts_(integers<std::vector<size_t>>(document.at("node_row_ptr"))) {}

  TvmGraph read() {
    graph_.entries = read_entries(document_.at("attrs"));
    const Json& nodes = document_.at("nodes");
    require(starts_.size() == nodes.size() + 1 && std::ranges::is_sorted(starts_) &&
                starts_.back() <= graph_.entries.size(),
            "expected node_row_ptr to divide {} entries among {} nodes", graph_.entries.size(),
            nodes.size());
    for (size_t index = 0; index < nodes.size(); ++index) {
      read_node(nodes.at(index), index);
    }
    graph_.outputs = read_references(document_.at("heads"), nodes.size());
    return std::move(graph_);
  }

 private:
  std::vector<size_t> read_references(const Json& references, size_t earlier_nodes) const {
    std::vector<size_t> entries;
    for (const Json& reference : references) {
      const auto node = integer<size_t>(reference.at(0));
      const auto output = integer<size_t>(reference.at(1));
      require(node < earlier_nodes && output < starts_[node + 1] - starts_[node],
              "expected an output of one of the first {} nodes, found output {} of node {}",
              earlier_nodes, output, node);
      entries.push_back(starts_[node] + output);
    }
    return entries;
  }

  void read_node(const Json& node, size_t index) {
    const auto name = node.at("name").get<std::string>();
    const auto op = node.at("op").get<std::string>();
    require(starts_[index] < starts_[index + 1], "node '{}' has no output", name);
    if (op == "null") {
      require(starts_[index] + 1 == starts_[index + 1], "argument '{}' has several outputs", name);
      require(argument_names_.insert(name).second, "two arguments are named '{}'", name);
      graph_.arguments.push_back({name, starts_[index]});
      return;
    }
    require(op == "tvm_op", "expected node '{}' to be a tvm_op, found '{}'", name, op);
    const Json& attributes = node.contains("attrs") ? node.at("attrs") : node.at("attr");
    TvmGraph::Call call{name, attributes.at("func_name").get<std::string>(),
                        attributes.value("flatten_data", "0") == "1",
                        read_references(node.at("inputs"), index)};
    for (size_t entry = starts_[index]; entry < starts_[index + 1]; ++entry) {
      call.outputs.push_back(entry);
    }
    if (call.function == kCopyOperation) {
      require(call.inputs.size() == 1 && bytes_of(call.inputs[0]) == bytes_of(call.outputs[0]),
              "expected node '{}' to copy one input of its output's size", name);
    }
    if (call.function == kNoOperation) {
      check_view(call);
    }
    graph_.calls.push_back(std::move(call));
  }

  /// Nothing writes its output, which would otherwise show whatever the memory held before.
  void check_view(const TvmGraph::Call& call) const {
    const size_t output = call.outputs[0];
    const auto holds_output = [&](size_t input) {
      return graph_.entries[input].storage == graph_.entries[output].storage &&
             bytes_of(input) >= bytes_of(output);
    };
    require(call.outputs.size() == 1 && std::ranges::any_of(call.inputs, holds_output),
            "expected node '{}' to have one output that lies within an input", call.node_name);
  }

  size_t bytes_of(size_t entry) const {
    return count_bytes(graph_.entries[entry].dtype, graph_.entries[entry].shape);
  }

  const Json& document_;
  std::vector<size_t> starts_;
  std::set<std::string> argument_names_;
  TvmGraph graph_;
};

}  // namespace

TvmGraph read_graph(const Contents& file) {
  try {
    const Json document = Json::parse(file.bytes);
    return GraphReader(document).read();
  } catch (const Json::exception& error) {
    fail(ErrorCode::kInvalidFile, "{} is not a graph of TVM's: {}", file.name, error.what());
  } catch (const Error& error) {
    rethrow_in(file.name, error);
  }
}

}  // namespace tiercel::dlr
