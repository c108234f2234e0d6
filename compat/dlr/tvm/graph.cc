// Reads the .json file of an artifact.
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "tensors.h"
#include "tvm/files.h"

namespace tiercel::dlr {
namespace {

using Json = nlohmann::json;

/// Each is a pair of a tag and a list.
const Json& listed(const Json& attributes, const char* key) { return attributes.at(key).at(1); }

std::vector<TvmGraph::Entry> read_entries(const Json& attributes) {
  if (attributes.contains("device_index")) {
    for (const Json& device : listed(attributes, "device_index")) {
      if (device.get<int>() != kDLCPU) {
        fail(ErrorCode::kUnsupported,
             "TVM's GPU artifacts are not supported: expected the device type 1, found {}",
             device.get<int>());
      }
    }
  }
  std::vector<TvmGraph::Entry> entries;
  for (const Json& shape : listed(attributes, "shape")) {
    const size_t index = entries.size();
    const DType dtype = dtype_named(listed(attributes, "dltype").at(index).get<std::string>());
    entries.push_back(
        {dtype, shape.get<Shape>(), listed(attributes, "storage_id").at(index).get<int64_t>()});
    count_bytes(dtype, entries.back().shape);
  }
  return entries;
}

class GraphReader {
 public:
  explicit GraphReader(const Json& document)
      : document_(document), starts_(document.at("node_row_ptr").get<std::vector<size_t>>()) {}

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
      const auto node = reference.at(0).get<size_t>();
      const auto output = reference.at(1).get<size_t>();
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
    graph_.calls.push_back(std::move(call));
  }

  size_t bytes_of(size_t entry) const {
    return count_bytes(graph_.entries[entry].dtype, graph_.entries[entry].shape);
  }

  const Json& document_;
  std::vector<size_t> starts_;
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
