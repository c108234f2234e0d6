// Checks the fast path against the portable kernels, and finds an overflow: diff MODEL
//
// The model has one input of float32[3, 2], as doubling.onnx beside this file has.
#include <tiercel/tiercel.h>

#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: diff MODEL\n";
    return 2;
  }
  const tiercel::Session session(argv[1]);
  const std::vector<float> numbers{1, 2, 3, 4, 5, 3e38F};
  const tiercel::DiffReport report = tiercel::diff(
      session, {{session.inputs().at(0).name, tiercel::Tensor::borrow(numbers, {3, 2})}});

  std::cout << tiercel::to_string(report.verdict) << "\n";
  if (const auto& found = report.divergence) {
    std::cout << "first divergence: " << found->node.name << ", " << found->value.text << "\n";
  }
  if (const auto& found = report.first_infinity) {
    std::cout << "first infinity: " << found->node.op << ", at "
              << tiercel::to_string(found->value.position) << "\n";
  }
  return report.agrees() ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
