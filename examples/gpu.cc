// Runs a model on a GPU and feeds each result back, without a copy to the host: gpu MODEL
//
// The model has one input and one output, both float32[3, 2], as doubling.onnx beside this file.
#include <tiercel/tiercel.h>

#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: gpu MODEL\n";
    return 2;
  }
  const tiercel::Device gpu = tiercel::Device::parse("cuda");
  const tiercel::Session session(argv[1], {.device = gpu});
  const std::string& input = session.inputs().at(0).name;
  const std::string& output = session.outputs().at(0).name;

  const std::vector<float> numbers{1, 2, 3, 4, 5, 6};
  tiercel::Tensor state = tiercel::Tensor::borrow(numbers, {3, 2}).to(gpu);
  tiercel::Binding binding(session);
  binding.bind_output(output, gpu);
  for (int step = 0; step < 3; ++step) {
    binding.bind_input(input, state);
    session.run(binding);
    state = binding.output(output).tensor();
  }

  const tiercel::Tensor result = state.to(tiercel::Device{});
  std::cout << to_string(state.device()) << ": " << result.span<float>().back() << "\n";
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
