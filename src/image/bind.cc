// Pictures as the sources and sinks of a Binding.
#include <optional>
#include <utility>

#include "base/error.h"
#include "image/conversion.h"

namespace tiercel {
namespace {

const ValueInfo& find_value(std::initializer_list<const std::vector<ValueInfo>*> lists,
                            std::string_view name, std::string_view role) {
  std::vector<std::string> names;
  for (const std::vector<ValueInfo>* values : lists) {
    for (const ValueInfo& value : *values) {
      if (value.name == name) {
        return value;
      }
      names.push_back(fmt::format("'{}'", value.name));
    }
  }
  fail(ErrorCode::kInvalidArgument, "expected one of the model's {}s ({}), found '{}'", role,
       join(names), name);
}

/// Plans anew whenever the result's shape changes.
struct PictureSink {
  std::string name;
  std::vector<Picture> pictures;
  PictureOptions options;
  std::optional<TensorToPictures> conversion = {};

  void operator()(const Value& result) {
    try {
      if (!conversion || !conversion->accepts(result.tensor())) {
        conversion.emplace(result.tensor(), pictures, options);
      }
      conversion->run(result.tensor());
    } catch (const Error& error) {
      rethrow_in(fmt::format("output '{}'", name), error);
    }
  }
};

}  // namespace

void bind_picture_input(Binding& binding, std::string_view name,
                        const std::vector<Picture>& pictures, const PictureOptions& options) {
  const Model& model = binding.session().model();
  const ValueInfo& input =
      find_value({&model.inputs(), &model.overridable_inputs()}, name, "input");
  const PictureOptions resolved = resolve_picture_options(input, model.metadata(), options);
  std::function<Value()> source;
  try {
    PicturesToTensor conversion(pictures, input.type, resolved);
    const Tensor tensor = Tensor::allocate(input.type.dtype, conversion.shape());
    source = [conversion = std::move(conversion), tensor]() mutable -> Value {
      conversion.run(tensor);
      return tensor;
    };
  } catch (const Error& error) {
    rethrow_in(fmt::format("input '{}'", name), error);
  }
  binding.bind_input_source(name, std::move(source));
}

void bind_picture_input(Binding& binding, std::string_view name, const Picture& picture,
                        const PictureOptions& options) {
  bind_picture_input(binding, name, std::vector{picture}, options);
}

void bind_picture_input(Binding& binding, std::string_view name, const std::filesystem::path& path,
                        const PictureOptions& options) {
  bind_picture_input(binding, name, load_picture(path), options);
}

void bind_picture_output(Binding& binding, std::string_view name,
                         const std::vector<Picture>& pictures, const PictureOptions& options) {
  const Model& model = binding.session().model();
  const ValueInfo& output = find_value({&model.outputs()}, name, "output");
  const PictureOptions resolved = resolve_picture_options(output, model.metadata(), options);
  try {
    check_output(pictures, resolved);
    check_batch(picture_axes(output.type, PictureLayout::kNchw), std::ssize(pictures));
  } catch (const Error& error) {
    rethrow_in(fmt::format("output '{}'", name), error);
  }
  binding.bind_output_sink(name, PictureSink{output.name, pictures, resolved});
}

void bind_picture_output(Binding& binding, std::string_view name, const Picture& picture,
                         const PictureOptions& options) {
  bind_picture_output(binding, name, std::vector{picture}, options);
}

}  // namespace tiercel
