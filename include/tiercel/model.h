// An ONNX file that has been read and can be described, but not yet compiled.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tiercel/custom_operator.h"
#include "tiercel/dtype.h"
#include "tiercel/export.h"
#include "tiercel/tensor.h"
#include "tiercel/value.h"

namespace tiercel {

/// One axis of a declared shape.
struct Dimension {
  int64_t size = -1;            ///< -1 where the size is free.
  std::string name;             ///< The symbolic name of a free size, if it has one.
  std::string denotation = {};  ///< What the axis means, such as "DATA_BATCH".
};

/// A type as the model declares it.
struct TypeInfo {
  ValueKind kind = ValueKind::kNone;
  DType dtype = DType::kUndefined;              ///< A tensor's elements, or a map's keys.
  std::optional<std::vector<Dimension>> shape;  ///< Absent where even the rank is free.
  std::shared_ptr<const TypeInfo> element;      ///< What a sequence, map or optional holds.
  std::string denotation = {};                  ///< What the value means, such as "IMAGE".
};

/// "float32[batch, 3, 224, 224]", "sequence<int64[?]>".
TIERCEL_API std::string to_string(const TypeInfo& type);

struct ValueInfo {
  std::string name;
  TypeInfo type;
};

/// A node as the file has it. An input or output that it leaves out has an empty name.
struct NodeInfo {
  std::string name;
  std::string op;  ///< With its domain in front, unless that is ONNX's own.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
};

struct ModelMetadata {
  std::string producer_name;
  std::string producer_version;
  std::string domain;
  std::string description;
  std::string graph_name;
  std::string graph_description;
  int64_t version = 0;
  int64_t ir_version = 0;
  std::map<std::string, int64_t> opsets;          ///< By domain; ONNX's own is "ai.onnx".
  std::map<std::string, std::string> properties;  ///< The author's own keys and values.
};

struct ModelSummary {
  std::map<std::string, int64_t> operators;  ///< How often each occurs, subgraphs included.
  int64_t weight_count = 0;                  ///< Elements of initializers and Constant nodes.
  int64_t weight_bytes = 0;
  /// Floating-point operations of one run's convolutions and matrix products, two for each
  /// multiply-add. Absent where that depends on free sizes or on data, or the model cannot run.
  std::optional<double> flops;
  std::vector<std::string> unsupported;  ///< Each thing that keeps Tiercel from running it.
};

/// A handle to an immutable model; any number of threads and Sessions may share one.
class TIERCEL_API Model {
 public:
  /// Maps the file, which must not change while the Model is still to be compiled: for a new
  /// Session, or for a run that overrides other initializers than any before.
  /// External data must lie under the file's folder, or if the file is a link, under the folder of
  /// what it leads to. `path` may also be a compiled folder.
  explicit Model(const std::filesystem::path& path);

  /// Copies `bytes`. External data must lie under `data_folder`, and is refused without one.
  explicit Model(std::span<const std::byte> bytes, const std::filesystem::path& data_folder = {});

  /// The inputs that a run must supply, unless their type is optional.
  const std::vector<ValueInfo>& inputs() const;
  /// Inputs for which the model holds a default, and which a run may supply.
  const std::vector<ValueInfo>& overridable_inputs() const;
  const std::vector<ValueInfo>& outputs() const;
  const ModelMetadata& metadata() const;

  /// The nodes of the main graph, each after those that it reads.
  std::vector<NodeInfo> nodes() const;

  /// Counts operators, weights and work. `shapes` fixes the free sizes of inputs, by name; a free
  /// first axis otherwise counts as 1. `custom_operators` are those that a Session would be given.
  ModelSummary summarize(const std::map<std::string, Shape>& shapes = {},
                         const std::vector<CustomOperator>& custom_operators = {}) const;

 private:
  struct State;
  friend struct ModelAccess;
  std::shared_ptr<const State> state_;
};

}  // namespace tiercel
