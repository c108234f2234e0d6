// Binds memory once and runs many times, feeding each result back: binding MODEL
//
// The model has one input and one output, both float32[3, 2]. doubling.onnx, beside this file, is:
//
//     doubling (float[3, 2] x) => (float[3, 2] y) { y = Add(x, x) }
#include <tiercel/tiercel.h>

#include <atomic>
#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: binding MODEL\n";
    return 2;
  }
  const tiercel::Session session(argv[1]);
  const std::string& input = session.inputs().at(0).name;
  const std::string& output = session.outputs().at(0).name;
  tiercel::Binding binding(session);

  // The caller's buffer is input and output at once, so each run continues from the last.
  std::vector<float> state{1, 2, 3, 4, 5, 6};
  binding.bind_input(input, std::span(state));
  binding.bind_output(output, tiercel::Tensor::borrow(state, {3, 2}));
  for (int step = 0; step < 3; ++step) {
    session.run(binding);
  }
  std::cout << "bound: " << state.back() << "\n";

  // An empty tensor gets its shape from the run, here one on another thread that can be cancelled.
  const tiercel::Tensor result = tiercel::Tensor::empty(tiercel::DType::kFloat32);
  binding.bind_output(output, result);
  std::atomic<bool> stop = false;
  std::future<void> running =
      session.run_async(binding, {.cancelled = [&] { return stop.load(); }});
  running.get();
  std::cout << "empty: " << tiercel::to_string(result.shape()) << "\n";

  // An output that is not bound is fetched by name.
  binding.clear_outputs();
  session.run(binding);
  std::cout << "unbound: " << binding.output(output).span<float>().back() << "\n";
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
