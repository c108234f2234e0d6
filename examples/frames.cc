// Binds a camera's frame once and classifies what it shows, run after run: frames MODEL PICTURE
#include <tiercel/picture.h>
#include <tiercel/tiercel.h>

#include <algorithm>
#include <iostream>
#include <vector>

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::cerr << "usage: frames MODEL PICTURE\n";
    return 2;
  }
  const tiercel::Session session(argv[1]);
  const tiercel::ValueInfo& input = session.inputs().at(0);

  // The camera's own buffer, with padding after each row.
  const tiercel::PictureInfo info{tiercel::PixelFormat::kBgra, 300, 300, /*stride=*/1280};
  std::vector<uint8_t> buffer(info.stride * info.height);
  const auto frame = tiercel::Picture::borrow(info, buffer.data(), buffer.size());
  tiercel::Binding binding(session);
  tiercel::bind_picture_input(binding, input.name, frame, {.fit = tiercel::PictureFit::kLetterbox});

  // Here a tensor that is stretched over the frame stands for the camera.
  const tiercel::Tensor scene = tiercel::to_tensor(tiercel::load_picture(argv[2]), input);
  for (int run = 0; run < 2; ++run) {
    tiercel::fill_pictures({frame}, scene);
    session.run(binding);
    const std::span<const float> scores = binding.output(session.outputs()[0].name).span<float>();
    std::cout << "class " << std::ranges::max_element(scores) - scores.begin() << "\n";
  }

  const auto [x, y] = tiercel::place_picture(frame, input).to_picture(14, 7);
  std::cout << "(14, 7) in the input is (" << x << ", " << y << ") in the frame\n";
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
