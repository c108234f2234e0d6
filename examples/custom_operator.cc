// Runs a model that uses an operator of our own, com.example.RowPower: custom_operator MODEL
//
// RowPower gives, for each row of a matrix, the sum of its elements raised to `exponent`.
// custom_operator.onnx, beside this file, is in ONNX's text syntax:
//
//     example (float[N, M] x) => (float[N] y) { y = com.example.RowPower<exponent=2.0>(x) }
#include <tiercel/tiercel.h>

#include <cmath>
#include <iostream>
#include <stdexcept>

namespace {

std::vector<tiercel::TensorType> row_power_shape(const tiercel::NodeAttributes& /*attributes*/,
                                                 std::span<const tiercel::TensorType> inputs) {
  if (inputs.size() != 1 || inputs[0].dtype != tiercel::DType::kFloat32) {
    throw std::invalid_argument("expected one input of float32");
  }
  // While the model is compiled, a size may be -1 and even the rank unknown.
  const tiercel::Shape shape = inputs[0].shape.value_or(tiercel::Shape{-1, -1});
  if (shape.size() != 2) {
    throw std::invalid_argument("expected a matrix, found " + tiercel::to_string(shape));
  }
  return {{tiercel::DType::kFloat32, tiercel::Shape{shape[0]}}};
}

void row_power(const tiercel::NodeAttributes& attributes, std::span<const tiercel::Tensor> inputs,
               std::span<tiercel::Tensor> outputs) {
  const float exponent = std::get<float>(attributes.at("exponent"));
  const std::span<const float> matrix = inputs[0].span<float>();
  const std::span<float> sums = outputs[0].mutable_span<float>();
  const auto columns = static_cast<size_t>(inputs[0].shape()[1]);
  for (size_t row = 0; row < sums.size(); ++row) {
    sums[row] = 0;
    for (const float element : matrix.subspan(row * columns, columns)) {
      sums[row] += std::pow(element, exponent);
    }
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: custom_operator MODEL\n";
    return 2;
  }
  tiercel::SessionOptions options;
  options.custom_operators.push_back({"com.example", "RowPower", row_power_shape, row_power});
  const tiercel::Session session(argv[1], options);

  const std::vector<float> matrix{1, 2, 3, 4, 5, 6};
  const tiercel::Results results = session.run({{"x", tiercel::Tensor::borrow(matrix, {2, 3})}});
  for (const float sum : results["y"].span<float>()) {
    std::cout << sum << "\n";
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
