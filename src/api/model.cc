#include <set>

#include "api/model_state.h"
#include "api/signature.h"
#include "folder/cache.h"
#include "onnx/import.h"
#include "onnx/subgraphs.h"
#include "tiercel/tiercel.h"

namespace tiercel {

std::string_view version() { return TIERCEL_VERSION; }

std::vector<std::string> supported_operators() {
  const std::vector<std::string_view> plain = importable_operators();
  std::set<std::string_view> names(plain.begin(), plain.end());
  for (const auto& [name, import] : subgraph_imports()) {
    names.insert(name);
  }
  return {names.begin(), names.end()};
}

void Model::State::parse() {
  try {
    proto = reporting_lack_of_memory([&] { return parse_model(bytes()); });
  } catch (const Error& error) {
    blame(error);
  }
  for (const TensorProto& initializer : proto.graph.initializers) {
    value_names.insert(initializer.name);
  }
  for (const ValueInfo& input : proto.graph.inputs) {
    (value_names.contains(input.name) ? overridable_inputs : inputs).push_back(input);
  }
  for (const ValueInfo& input : inputs) {
    value_names.insert(input.name);
  }
  for (const NodeProto& node : proto.graph.nodes) {
    value_names.insert(node.outputs.begin(), node.outputs.end());
  }
  value_names.erase("");
}

void Model::State::fix_input_shapes() {
  const auto& shapes = manifest->input_shapes;
  try {
    require(shapes.size() == inputs.size(), "expected {} inputs, found {}", shapes.size(),
            inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (shapes[i]) {
        fix_shape(inputs[i], *shapes[i]);
      }
    }
  } catch (const Error& error) {
    fail(ErrorCode::kInvalidFile, "{}: '{}' is not the model that '{}' describes: {}", label,
         kModelFile, kManifestFile, error.what());
  }
}

void Model::State::map_data_files() {
  for (const std::string& name : manifest->data_files) {
    try {
      data_files.emplace(name, std::make_shared<const MappedFile>(data_folder.locate(name)));
    } catch (const Error&) {
      // The tensor that needs this file will say what is wrong.
    }
  }
}

CachePurpose Model::State::cache_purpose(const std::vector<ValueInfo>& graph_inputs,
                                         std::string instruction_set,
                                         std::span<const CustomOperator> custom_operators) const {
  CachePurpose purpose{std::move(instruction_set)};
  for (const ValueInfo& input : graph_inputs) {
    purpose.input_types.push_back(to_string(input.type));
  }
  purpose.custom_operators = called_custom_operators(proto, custom_operators);
  return purpose;
}

TensorReader Model::State::tensor_reader() const {
  return {file ? std::shared_ptr<const void>(file) : copy, data_folder, data_files};
}

Graph Model::State::import(const std::vector<ValueInfo>& graph_inputs,
                           std::span<const CustomOperator> custom_operators,
                           std::span<const std::string> intermediates) const {
  TensorReader tensors = tensor_reader();
  return import_model(proto, graph_inputs, tensors, custom_operators, intermediates);
}

void Model::State::blame(const Error& error) const {
  const bool invalid = error.code() == ErrorCode::kInvalidArgument;
  fail(invalid ? ErrorCode::kInvalidModel : error.code(), "{}: {}", label, error.what());
}

Model::Model(const std::filesystem::path& path) {
  auto state = std::make_shared<State>();
  state->label = fmt::format("model '{}'", path.native());
  if (is_compiled_folder(path)) {
    state->manifest = read_manifest(path);
  } else if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) {
    fail(
        ErrorCode::kIo,
        "cannot read '{}': expected an ONNX file or a compiled folder, found a folder without '{}'",
        path.native(), kManifestFile);
  }
  const std::filesystem::path file = state->manifest ? path / kModelFile : path;
  state->file = std::make_shared<const MappedFile>(file);
  state->data_folder = DataFolder::beside(file);
  state->parse();
  if (state->manifest) {
    state->fix_input_shapes();
    state->map_data_files();
  }
  state_ = std::move(state);
}

Model::Model(std::span<const std::byte> bytes, const std::filesystem::path& data_folder) {
  auto state = std::make_shared<State>();
  state->label = "model from bytes";
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  state->copy = reporting_lack_of_memory([&] { return std::make_shared<const std::string>(text); });
  state->data_folder = DataFolder(data_folder);
  state->parse();
  state_ = std::move(state);
}

const std::vector<ValueInfo>& Model::inputs() const { return state_->inputs; }
const std::vector<ValueInfo>& Model::overridable_inputs() const {
  return state_->overridable_inputs;
}
const std::vector<ValueInfo>& Model::outputs() const { return state_->proto.graph.outputs; }
std::vector<NodeInfo> Model::nodes() const {
  const std::vector<NodeProto>& protos = state_->proto.graph.nodes;
  std::vector<NodeInfo> nodes(protos.size());
  std::transform(protos.begin(), protos.end(), nodes.begin(), node_info);
  return nodes;
}

const ModelMetadata& Model::metadata() const { return state_->proto.metadata; }

}  // namespace tiercel
