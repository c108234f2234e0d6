// Stand-ins for the inputs that the command line does not give.
#include <algorithm>
#include <random>
#include <set>

#include "commands.h"
#include "declared_types.h"
#include "elements.h"
#include "text.h"

namespace tiercel::cli {
namespace {

// Only the batch has a safe default: any other size would decide the result unnoticed.
Shape default_shape(const ValueInfo& input) {
  Shape shape;
  for (const Dimension& dimension : input.type.shape.value_or(std::vector<Dimension>())) {
    shape.push_back(shape.empty() && dimension.size < 0 ? 1 : dimension.size);
  }
  if (!input.type.shape || std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) {
    fail(ErrorCode::kInvalidArgument,
         "input '{0}' is {1}, which has free sizes: give a file, or --shape {0}=SIZES", input.name,
         to_string(input.type));
  }
  return shape;
}

// Floats are noise from 0 to 1. Integers are 0, which is valid as an index or a token, and strings
// are empty.
Input generate(const std::string& name, DType dtype, const Shape& shape) {
  if (element_kind(dtype) != ElementKind::kFloat) {
    return {.name = name, .value = Tensor::zeros(dtype, shape)};
  }
  const Tensor noise = Tensor::allocate(DType::kFloat32, shape);
  std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed): runs must be repeatable.
  std::uniform_real_distribution<float> distribution;
  for (float& element : noise.mutable_span<float>()) {
    element = distribution(random);
  }
  return {.name = name, .value = dtype == DType::kFloat32 ? noise : noise.to(dtype)};
}

}  // namespace

std::vector<Input> complete_inputs(const Model& model, const Options& options) {
  std::vector<Input> inputs = load_inputs(model, options);
  std::set<std::string> given;
  for (const Input& input : inputs) {
    given.insert(input.name);
  }
  for (const auto& [name, shape] : parse_shapes(model, options.shapes)) {
    if (given.insert(name).second) {
      inputs.push_back(generate(name, without_optional(find_input(model, name).type).dtype, shape));
    }
  }
  for (const ValueInfo& input : model.inputs()) {
    if (given.contains(input.name) || input.type.kind == ValueKind::kOptional) {
      continue;
    }
    if (input.type.kind != ValueKind::kTensor) {
      fail(ErrorCode::kInvalidArgument, "input '{}' is {}, which cannot be generated: give a file",
           input.name, to_string(input.type));
    }
    inputs.push_back(generate(input.name, input.type.dtype, default_shape(input)));
  }
  return inputs;
}

}  // namespace tiercel::cli
