// Classifies a picture: classify MODEL PICTURE
#include <tiercel/picture.h>
#include <tiercel/tiercel.h>

#include <algorithm>
#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::cerr << "usage: classify MODEL PICTURE\n";
    return 2;
  }
  const tiercel::Session session(argv[1]);
  tiercel::Binding binding(session);
  tiercel::bind_picture_input(binding, session.inputs().at(0).name, argv[2]);

  session.run(binding);

  const std::span<const float> scores = binding.output(session.outputs().at(0).name).span<float>();
  const auto best = std::max_element(scores.begin(), scores.end());
  std::cout << "class " << best - scores.begin() << ", score " << *best << "\n";
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
