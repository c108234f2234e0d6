// What a DLRModelHandle points to: inputs that stay between runs, and outputs that can be lent.
#pragma once

#include <dlpack/dlpack.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "artifact.h"
#include "metadata.h"
#include "tiercel/tensor.h"

namespace tiercel::dlr {

/// An input, a weight or an output.
struct Port {
  /// Throws for a type that DLR's API cannot pass.
  Port(std::string_view role, std::string own_name, DType element_type, std::optional<Shape> sizes);

  bool is_fixed() const;
  bool has_value() const { return tensor.dtype() != DType::kUndefined; }
  /// The tensor's, or else the declared one. Throws if not even the rank is known yet.
  const Shape& shape() const;
  /// Throws if there is none yet.
  const Tensor& value() const;

  /// Where the shape is fixed, only the number of elements must agree.
  void copy_from(const Tensor& source);
  void copy_from(const Shape& given_shape, const void* elements);
  void refer_to(const Tensor& source);

  std::string name;
  /// "input 'x'".
  std::string label;
  DType dtype;
  std::string type_name;
  /// -1 for a free size.
  std::optional<Shape> declared;
  Tensor tensor;

 private:
  void check_type(const Tensor& source) const;
  void check_shape(const Shape& given) const;
  void make_room(const Shape& given);

  bool is_borrowed_ = false;
};

class Model {
 public:
  virtual ~Model() = default;

  virtual void run() = 0;
  virtual void set_threads(int threads) = 0;
  virtual const char* backend() const { return "tvm"; }

  /// An input or a weight. The first gives null for an unknown name, and the second throws.
  Port* find_argument(std::string_view name);
  Port& argument(std::string_view name);

  /// None of these lists changes its length once the model is made.
  std::vector<Port> inputs;
  std::vector<Port> weights;
  std::vector<Port> outputs;
  Metadata metadata;
};

std::unique_ptr<Model> load_model(const Artifact& artifact, DLDevice device);

// The kinds of model. `threads` is 0 for all usable cores.
std::unique_ptr<Model> load_onnx_model(const std::string& path, DLDevice device, int threads);
std::unique_ptr<Model> load_tvm_model(const Artifact& artifact, int threads);
std::unique_ptr<Model> make_pipeline(std::vector<std::unique_ptr<Model>> stages);

}  // namespace tiercel::dlr
