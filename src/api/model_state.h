// What lies behind a Model handle.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <unordered_set>
#include <vector>

#include "base/file.h"
#include "folder/manifest.h"
#include "ir/graph.h"
#include "onnx/proto.h"
#include "onnx/tensor_proto.h"
#include "tiercel/model.h"

namespace tiercel {

struct CachePurpose;

struct __attribute__((visibility("hidden"))) Model::State {
  /// How messages speak of the model.
  std::string label;
  /// One of the two holds the bytes that `proto` views.
  std::shared_ptr<const MappedFile> file;
  std::shared_ptr<const std::string> copy;
  DataFolder data_folder;
  /// Set if `data_folder` is a compiled folder, and this is its model.
  std::optional<Manifest> manifest;
  /// Such a folder may be replaced while the Model lives, so its external data is mapped at once.
  TensorReader::Files data_files;

  ModelProto proto;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> overridable_inputs;
  std::unordered_set<std::string_view> value_names;

  std::string_view bytes() const { return file ? file->bytes() : *copy; }
  void parse();
  void fix_input_shapes();
  void map_data_files();
  CachePurpose cache_purpose(const std::vector<ValueInfo>& graph_inputs,
                             std::string instruction_set,
                             std::span<const CustomOperator> custom_operators) const;
  TensorReader tensor_reader() const;
  /// See `import_model`.
  Graph import(const std::vector<ValueInfo>& graph_inputs,
               std::span<const CustomOperator> custom_operators = {},
               std::span<const std::string> intermediates = {}) const;

  /// Whether the main graph has a value of this name.
  bool has_value(std::string_view name) const { return value_names.contains(name); }
  /// Throws an error of reading or compiling again, as a fault of this model.
  [[noreturn]] void blame(const Error& error) const;
};

struct ModelAccess {
  using State = Model::State;

  static const Model::State& state(const Model& model) { return *model.state_; }

  /// A model with another graph over the same bytes, which needs `more_inputs` too.
  static Model variant_of(Model model, ModelProto proto, std::span<const ValueInfo> more_inputs) {
    auto state = std::make_shared<Model::State>(*model.state_);
    state->proto = std::move(proto);
    state->manifest.reset();
    state->inputs.insert(state->inputs.end(), more_inputs.begin(), more_inputs.end());
    model.state_ = std::move(state);
    return model;
  }
};

}  // namespace tiercel
