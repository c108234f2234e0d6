#include "inputs.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <iterator>
#include <set>
#include <system_error>
#include <utility>

#include "text.h"
#include "tiercel/tensor_file.h"

namespace tiercel::cli {
namespace {

struct Assignment {
  const ValueInfo* input;  // Null until a file with no name is given its turn.
  std::string file;
};

std::string quoted_names(const std::vector<ValueInfo>& inputs) {
  std::string names;
  for (const ValueInfo& input : inputs) {
    names += fmt::format("{}'{}'", names.empty() ? "" : ", ", input.name);
  }
  return names.empty() ? "none" : names;
}

const ValueInfo* find_input_or_null(const Model& model, std::string_view name) {
  for (const auto* inputs : {&model.inputs(), &model.overridable_inputs()}) {
    if (const auto found = std::ranges::find(*inputs, name, &ValueInfo::name);
        found != inputs->end()) {
      return &*found;
    }
  }
  return nullptr;
}

// Both names and paths may hold '=', so the model's names decide where the split is.
Assignment split_argument(const Model& model, const std::string& argument) {
  for (size_t length = argument.size(); length-- > 0;) {
    if (argument[length] != '=') {
      continue;
    }
    if (const ValueInfo* input = find_input_or_null(model, argument.substr(0, length))) {
      return {input, argument.substr(length + 1)};
    }
  }
  const size_t equals = argument.find('=');
  std::error_code ignored;
  if (equals == std::string::npos || std::filesystem::exists(argument, ignored)) {
    return {nullptr, argument};
  }
  return {&find_input(model, argument.substr(0, equals)), argument.substr(equals + 1)};
}

bool takes_strings(const ValueInfo& input) {
  const TypeInfo& type = without_optional(input.type);
  return type.kind == ValueKind::kTensor && type.dtype == DType::kString;
}

// A text may hold '=' too, so only the name of an input of strings counts as one.
std::pair<const ValueInfo*, std::string> split_text(const Model& model,
                                                    const std::string& argument) {
  for (size_t equals = argument.find('='); equals != std::string::npos;
       equals = argument.find('=', equals + 1)) {
    const ValueInfo* input = find_input_or_null(model, argument.substr(0, equals));
    if (input != nullptr && takes_strings(*input)) {
      return {input, argument.substr(equals + 1)};
    }
  }
  std::vector<ValueInfo> candidates;
  std::ranges::copy_if(model.inputs(), std::back_inserter(candidates), takes_strings);
  if (candidates.size() != 1) {
    fail(ErrorCode::kInvalidArgument,
         "--text: expected NAME=TEXT for an input of strings ({}), found '{}'",
         quoted_names(candidates), argument);
  }
  return {&find_input(model, candidates[0].name), argument};
}

// The first free axis takes what the fixed ones leave, and the other free ones are 1.
Shape shape_for_texts(const ValueInfo& input, int64_t count) {
  const TypeInfo& type = without_optional(input.type);
  Shape shape;
  int64_t left = count;
  for (const Dimension& dimension : type.shape.value_or(std::vector<Dimension>(1))) {
    shape.push_back(dimension.size < 0 ? 1 : dimension.size);
    left = shape.back() > 0 && left % shape.back() == 0 ? left / shape.back() : 0;
  }
  for (size_t axis = 0; axis < shape.size() && left > 1; ++axis) {
    if (!type.shape || (*type.shape)[axis].size < 0) {
      shape[axis] = std::exchange(left, 1);
    }
  }
  if (left != 1) {
    fail(ErrorCode::kInvalidArgument, "--text: expected enough to fill input '{}', {}, found {}",
         input.name, to_string(type), count);
  }
  return shape;
}

std::vector<Input> typed_inputs(const Model& model, const std::vector<std::string>& arguments) {
  std::map<std::string, std::vector<std::string>> texts;
  for (const std::string& argument : arguments) {
    auto [input, text] = split_text(model, argument);
    texts[input->name].push_back(std::move(text));
  }
  std::vector<Input> inputs;
  for (const auto& [name, strings] : texts) {
    const Shape shape = shape_for_texts(find_input(model, name), std::ssize(strings));
    inputs.push_back({.name = name,
                      .value = Tensor::borrow(strings, shape).to(DType::kString),
                      .is_typed = true});
  }
  return inputs;
}

std::vector<Assignment> assign_files(const Model& model, const std::vector<std::string>& arguments,
                                     const std::vector<Input>& typed) {
  std::vector<Assignment> assignments;
  std::set<const ValueInfo*> named;
  for (const Input& input : typed) {
    named.insert(&find_input(model, input.name));
  }
  for (const std::string& argument : arguments) {
    const ValueInfo* input = assignments.emplace_back(split_argument(model, argument)).input;
    if (input != nullptr && !named.insert(input).second) {
      fail(ErrorCode::kInvalidArgument, "expected one value for input '{}', found two",
           input->name);
    }
  }
  auto next = model.inputs().begin();
  for (Assignment& assignment : assignments) {
    while (assignment.input == nullptr) {
      if (next == model.inputs().end()) {
        fail(ErrorCode::kInvalidArgument,
             "expected a file for each input ({}), found another: '{}'",
             quoted_names(model.inputs()), assignment.file);
      }
      assignment.input = named.contains(&*next) ? nullptr : &*next;
      ++next;
    }
  }
  return assignments;
}

void override_colours(std::array<float, 3>& colours, const std::vector<float>& numbers,
                      std::string_view flag) {
  if (numbers.size() == 1) {
    colours.fill(numbers[0]);
  } else if (numbers.size() == colours.size()) {
    std::ranges::copy(numbers, colours.begin());
  } else if (!numbers.empty()) {
    fail(ErrorCode::kInvalidArgument, "{}: expected 1 or 3 numbers, found {}", flag,
         numbers.size());
  }
}

PictureOptions choose_format(const Model& model, const ValueInfo& input,
                             const PictureFlags& flags) {
  PictureOptions options{flags.order, flags.layout, flags.range};
  override_colours(options.mean, flags.mean, "--mean");
  override_colours(options.deviation, flags.deviation, "--deviation");
  options = resolve_picture_options(input, model.metadata(), options);
  options.order = options.order.value_or(ChannelOrder::kBgr);
  options.layout = options.layout.value_or(PictureLayout::kNchw);
  return options;
}

Input load_input(const Model& model, const Assignment& assignment, const PictureFlags& flags) {
  const auto& [input, file] = assignment;
  if (is_picture_file(file)) {
    const PictureOptions format = choose_format(model, *input, flags);
    const Picture picture = load_picture(file);
    return {input->name, to_tensor(picture, *input, format), file,
            PictureSource{picture.width(), picture.height(), format}};
  }
  if (input->type.kind != ValueKind::kTensor) {
    return {input->name, load_value(file, input->type), file};
  }
  try {
    return {input->name, load_tensor(file), file};
  } catch (const Error& error) {
    fail(error.code(), "input '{}' takes a PNG, JPEG, .npy or TensorProto file: {}", input->name,
         error.what());
  }
}

Shape parse_shape(std::string_view text) {
  Shape shape;
  for (size_t begin = 0; !text.empty() && begin <= text.size();) {
    const size_t end = std::min(text.find_first_of("x,", begin), text.size());
    const auto size = parse_number<int64_t>(trim(text.substr(begin, end - begin)));
    if (!size || *size < 0) {
      fail(ErrorCode::kInvalidArgument, "--shape: expected sizes such as 1x3x224x224, found '{}'",
           text);
    }
    shape.push_back(*size);
    begin = end + 1;
  }
  return shape;
}

bool fits(const Shape& shape, const TypeInfo& type) {
  const auto axis_fits = [](int64_t size, const Dimension& declared) {
    return declared.size < 0 || declared.size == size;
  };
  return type.kind == ValueKind::kTensor &&
         (!type.shape || std::ranges::equal(shape, *type.shape, axis_fits));
}

}  // namespace

std::vector<Input> load_inputs(const Model& model, const std::vector<std::string>& files,
                               const std::vector<std::string>& texts, const PictureFlags& flags) {
  std::vector<Input> inputs = typed_inputs(model, texts);
  for (const Assignment& assignment : assign_files(model, files, inputs)) {
    inputs.push_back(load_input(model, assignment, flags));
  }
  const bool has_flags =
      flags.order || flags.layout || flags.range || !flags.mean.empty() || !flags.deviation.empty();
  const auto is_picture = [](const Input& input) { return input.picture.has_value(); };
  if (has_flags && std::ranges::none_of(inputs, is_picture)) {
    fail(ErrorCode::kInvalidArgument,
         "the picture options need a PNG or JPEG among the inputs, found none");
  }
  return inputs;
}

std::vector<NamedValue> named_values(const std::vector<Input>& inputs) {
  std::vector<NamedValue> values;
  values.reserve(inputs.size());
  for (const Input& input : inputs) {
    values.emplace_back(input.name, input.value);
  }
  return values;
}

std::map<std::string, Shape> parse_shapes(const Model& model,
                                          const std::vector<std::string>& arguments) {
  std::map<std::string, Shape> shapes;
  for (const std::string& argument : arguments) {
    const size_t equals = argument.rfind('=');
    const bool is_named = equals != std::string::npos;
    if (!is_named && model.inputs().size() != 1) {
      fail(ErrorCode::kInvalidArgument, "--shape: expected NAME=SIZES, found '{}'", argument);
    }
    const ValueInfo& input =
        is_named ? find_input(model, argument.substr(0, equals)) : model.inputs().front();
    const Shape shape = parse_shape(argument.substr(is_named ? equals + 1 : 0));
    if (!fits(shape, without_optional(input.type))) {
      fail(ErrorCode::kInvalidArgument, "--shape: expected {} for input '{}', found {}",
           to_string(input.type), input.name, to_string(shape));
    }
    if (!shapes.emplace(input.name, shape).second) {
      fail(ErrorCode::kInvalidArgument, "expected one --shape for input '{}', found two",
           input.name);
    }
  }
  return shapes;
}

const TypeInfo& without_optional(const TypeInfo& type) {
  return type.kind == ValueKind::kOptional && type.element ? *type.element : type;
}

const ValueInfo& find_input(const Model& model, std::string_view name) {
  const ValueInfo* input = find_input_or_null(model, name);
  if (input == nullptr) {
    fail(ErrorCode::kInvalidArgument, "expected the name of an input ({}), found '{}'",
         quoted_names(model.inputs()), name);
  }
  return *input;
}

}  // namespace tiercel::cli
