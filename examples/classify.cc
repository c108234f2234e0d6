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
  const tiercel::ValueInfo& input = session.inputs().at(0);
  const tiercel::Tensor pixels =
      tiercel::to_tensor(tiercel::load_picture(argv[2]), input,
                         tiercel::default_picture_format(input, session.metadata()));

  const tiercel::Results results = session.run({{input.name, pixels}});

  const std::span<const float> scores = results[0].span<float>();
  const auto best = std::max_element(scores.begin(), scores.end());
  std::cout << "class " << best - scores.begin() << ", score " << *best << "\n";
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
