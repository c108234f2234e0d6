// Pictures bound to the inputs and outputs of a model that passes its input on.
#include <protozero/pbf_writer.hpp>

#include "helpers.h"
#include "support/allocation_count.h"

namespace tiercel {
namespace {

void add_image_value(protozero::pbf_writer& graph, int field, const std::string& name,
                     const Shape& shape) {
  protozero::pbf_writer value(graph, field);
  value.add_string(1, name);
  protozero::pbf_writer type(value, 2);
  type.add_string(6, "IMAGE");
  protozero::pbf_writer tensor(type, 1);
  tensor.add_int32(1, static_cast<int32_t>(DType::kFloat32));
  protozero::pbf_writer axes(tensor, 2);
  for (const int64_t size : shape) {
    protozero::pbf_writer(axes, 1).add_int64(1, size);
  }
}

/// y = Relu(x), both denoted IMAGE, in RGB from 0 to 1.
Session passing_on(const Shape& shape) {
  std::string bytes;
  protozero::pbf_writer model(bytes);
  model.add_int64(1, 8);
  protozero::pbf_writer(model, 8).add_int64(2, 17);
  for (const auto& [key, value] : {std::pair{"Image.BitmapPixelFormat", "Rgb8"},
                                   {"Image.NominalPixelRange", "Normalized_0_1"}}) {
    protozero::pbf_writer property(model, 14);
    property.add_string(1, key);
    property.add_string(2, value);
  }
  protozero::pbf_writer graph(model, 7);
  protozero::pbf_writer node(graph, 1);
  node.add_string(1, "x");
  node.add_string(2, "y");
  node.add_string(4, "Relu");
  node.commit();
  add_image_value(graph, 11, "x", shape);
  add_image_value(graph, 12, "y", shape);
  graph.commit();
  return Session(std::as_bytes(std::span(bytes)), {.threads = 1});
}

TEST(BindPicture, FollowsTheMetadataUnlessOverridden) {
  const Session session = passing_on({1, 3, 1, 1});
  Binding binding(session);
  const Picture pixel(PixelFormat::kBgr, 1, 1, {0, 51, 255});
  bind_picture_input(binding, "x", pixel);
  session.run(binding);
  EXPECT_EQ(floats_of(binding.output("y").tensor()), (std::vector<float>{1, 0.2F, 0}));
  bind_picture_input(binding, "x", pixel, {.order = ChannelOrder::kBgr});
  session.run(binding);
  EXPECT_EQ(floats_of(binding.output("y").tensor()), (std::vector<float>{0, 0.2F, 1}));
}

TEST(BindPicture, EachRunReadsAndFillsTheSameFramesWithoutAllocating) {
  const Session session = passing_on({-1, 3, 10, 20});
  const std::vector cameras = {noise(PixelFormat::kNv12, 64, 3), noise(PixelFormat::kBgra, 31, 50)};
  const std::vector screens = {Picture::zeros(PixelFormat::kRgb, 20, 10),
                               Picture::zeros(PixelFormat::kNv12, 33, 7)};
  const PictureOptions options{.fit = PictureFit::kLetterbox};
  Binding binding(session);
  bind_picture_input(binding, "x", cameras, options);
  bind_picture_output(binding, "y", screens);
  for (unsigned run = 0; run < 4; ++run) {
    fill_with_noise(cameras[0], run);
    const int64_t before = testing::allocation_count();
    session.run(binding);
    EXPECT_TRUE(run < 2 || testing::allocation_count() == before);
    const Tensor expected = to_tensor(cameras[0], input_of({1, 3, 10, 20}), options);
    EXPECT_EQ(bytes_of(screens[0]), bytes_of(to_pictures(expected).at(0)));
  }
}

TEST(BindPicture, OneFrameMayBeBothInputAndOutput) {
  const Session session = passing_on({-1, -1, -1, -1});
  Binding binding(session);
  for (const int64_t width : {2, 1}) {
    const Picture frame(PixelFormat::kRgb, width, 1, std::vector<uint8_t>(3 * width, 20));
    bind_picture_input(binding, "x", frame, {.deviation = {0.5F, 0.5F, 0.5F}});
    bind_picture_output(binding, "y", frame);
    session.run(binding);
    session.run(binding);
    EXPECT_THAT(bytes_of(frame), ::testing::Each(80));
  }
}

TEST(BindPicture, AnOutputFollowsChangingShapes) {
  const Session session = passing_on({1, 3, -1, -1});
  Binding binding(session);
  const Picture screen = Picture::zeros(PixelFormat::kRgb, 4, 4);
  bind_picture_output(binding, "y", screen);
  for (const uint8_t size : {2, 9, 4}) {
    const std::vector<uint8_t> pixels(size * size, size);
    bind_picture_input(binding, "x", Picture(PixelFormat::kGray, size, size, pixels));
    session.run(binding);
    EXPECT_THAT(bytes_of(screen), ::testing::Each(size));
  }
}

TEST(BindPicture, RefusesAtOnceAndStaysUsable) {
  const Session session = passing_on({1, 3, 2, 2});
  Binding binding(session);
  const Picture frame = noise(PixelFormat::kRgb, 2, 2);
  const Picture screen = Picture::zeros(PixelFormat::kRgb, 2, 2);
  const Picture read_only = Picture::borrow({PixelFormat::kRgb, 2, 2}, frame.pixels().data(), 12);
  bind_picture_input(binding, "x", read_only);
  bind_picture_output(binding, "y", screen);

  EXPECT_THAT([&] { bind_picture_input(binding, "z", frame); }, is_refused_with("found 'z'"));
  EXPECT_THAT([&] { bind_picture_input(binding, "x", "absent.png"); }, is_refused_with("absent"));
  const std::vector two = {screen, screen};
  EXPECT_THAT([&] { bind_picture_input(binding, "x", two); }, is_refused_with("batch of 1"));
  EXPECT_THAT([&] { bind_picture_output(binding, "y", two); }, is_refused_with("batch of 1"));
  const PictureOptions outside{.region = PictureRegion{1, 0, 2, 2}};
  EXPECT_THAT([&] { bind_picture_input(binding, "x", frame, outside); },
              is_refused_with("found 2x2 at (1, 0)"));
  EXPECT_THAT([&] { bind_picture_output(binding, "y", read_only); }, is_refused_with("read-only"));

  session.run(binding);
  EXPECT_EQ(bytes_of(screen), bytes_of(frame));
}

}  // namespace
}  // namespace tiercel
