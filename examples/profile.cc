// Times a model's steps and an interval of the program's own: profile MODEL [PAGE.html]
//
// Each free size of an input is taken as 1.
#include <tiercel/tiercel.h>

#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 2 && argc != 3) {
    std::cerr << "usage: profile MODEL [PAGE.html]\n";
    return 2;
  }
  const tiercel::Profiler profiler;
  const tiercel::Session session(argv[1], {.profiler = profiler});
  tiercel::Binding binding(session);

  for (int frame = 0; frame < 10; ++frame) {
    tiercel::Profiler::Interval preparing = profiler.interval("prepare");
    for (const tiercel::ValueInfo& input : session.inputs()) {
      tiercel::Shape shape;
      for (const tiercel::Dimension& dimension : input.type.shape.value()) {
        shape.push_back(dimension.size < 0 ? 1 : dimension.size);
      }
      binding.bind_input(input.name, tiercel::Tensor::zeros(input.type.dtype, shape));
    }
    preparing.stop();
    session.run(binding);
  }

  std::cout << profiler.report();
  if (argc == 3) {
    profiler.save(argv[2], tiercel::ReportFormat::kHtml);
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
