#include "inputs.h"

#include <algorithm>
#include <filesystem>
#include <iterator>
#include <set>
#include <system_error>
#include <utility>

#include "commands.h"
#include "declared_types.h"
#include "elements.h"
#include "numbers.h"
#include "text.h"
#include "tiercel/tensor_file.h"

namespace tiercel::cli {
namespace {

struct Assignment {
  const ValueInfo* input;            // Null until a file with no name is given its turn.
  std::vector<std::string> sources;  // A file or numbers; several only for a batch of pictures.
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
      return {input, {argument.substr(length + 1)}};
    }
  }
  const size_t equals = argument.find('=');
  std::error_code ignored;
  if (equals == std::string::npos || std::filesystem::exists(argument, ignored)) {
    return {nullptr, {argument}};
  }
  return {&find_input(model, argument.substr(0, equals)), {argument.substr(equals + 1)}};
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

// A file of that name comes first.
bool is_typed(const std::string& source) {
  std::error_code ignored;
  return is_typed_numbers(source) && !std::filesystem::exists(source, ignored);
}

bool is_picture(const std::string& source) { return !is_typed(source) && is_picture_file(source); }

// Gives each unnamed source its input. Pictures that are left over join the picture before them.
void give_turns(const Model& model, const std::vector<Input>& texts,
                std::vector<Assignment>& assignments) {
  std::set<const ValueInfo*> named;
  for (const Input& input : texts) {
    named.insert(&find_input(model, input.name));
  }
  for (const Assignment& assignment : assignments) {
    named.insert(assignment.input);
  }
  auto next = model.inputs().begin();
  const Assignment* previous = nullptr;
  for (Assignment& assignment : assignments) {
    for (; assignment.input == nullptr && next != model.inputs().end(); ++next) {
      assignment.input = named.contains(&*next) ? nullptr : &*next;
    }
    if (assignment.input == nullptr) {
      if (previous == nullptr || !is_picture(previous->sources[0]) ||
          !is_picture(assignment.sources[0])) {
        fail(ErrorCode::kInvalidArgument,
             "expected a value for each input ({}), found another: '{}'",
             quoted_names(model.inputs()), assignment.sources[0]);
      }
      assignment.input = previous->input;
    }
    previous = &assignment;
  }
}

// One assignment for each input.
std::vector<Assignment> assign_sources(const Model& model,
                                       const std::vector<std::string>& arguments,
                                       const std::vector<Input>& texts) {
  std::vector<Assignment> singles;
  singles.reserve(arguments.size());
  for (const std::string& argument : arguments) {
    singles.push_back(split_argument(model, argument));
  }
  give_turns(model, texts, singles);
  std::vector<Assignment> assignments;
  for (const Assignment& single : singles) {
    const auto earlier = std::ranges::find(assignments, single.input, &Assignment::input);
    const bool is_text = std::ranges::count(texts, single.input->name, &Input::name) > 0;
    if (!is_text && earlier == assignments.end()) {
      assignments.push_back(single);
    } else if (!is_text && is_picture(earlier->sources[0]) && is_picture(single.sources[0])) {
      earlier->sources.push_back(single.sources[0]);
    } else {
      fail(ErrorCode::kInvalidArgument, "expected one value for input '{}', found two",
           single.input->name);
    }
  }
  return assignments;
}

Input load_picture_input(const Model& model, const Assignment& assignment,
                         const std::optional<Shape>& shape, const PictureFlags& flags) {
  ValueInfo input = *assignment.input;
  if (shape) {
    input.type = with_shape(without_optional(input.type), *shape);
  }
  const auto [tensor, source] = load_pictures(assignment.sources, input, model.metadata(), flags);
  return {input.name, tensor, assignment.sources, source};
}

Input load_input(const ValueInfo& input, const std::string& source,
                 const std::optional<Shape>& shape) {
  const TypeInfo& type = without_optional(input.type);
  const bool takes_numbers = type.kind == ValueKind::kTensor && holds_real_numbers(type.dtype);
  if (takes_numbers && is_typed(source)) {
    return {.name = input.name,
            .value = parse_numbers(source, {input.name, type, shape}).tensor,
            .is_typed = true};
  }
  if (takes_numbers && is_text_file(source)) {
    const auto [tensor, notes] = load_numbers(source, {input.name, type, shape});
    return {.name = input.name, .value = tensor, .files = {source}, .notes = notes};
  }
  if (shape) {
    fail(ErrorCode::kInvalidArgument,
         "expected no --shape for input '{}', as '{}' has a shape of its own, found one",
         input.name, source);
  }
  if (input.type.kind != ValueKind::kTensor) {
    return {input.name, load_value(source, input.type), {source}};
  }
  try {
    return {input.name, load_tensor(source), {source}};
  } catch (const Error& error) {
    const std::string_view others = takes_numbers          ? "numbers, or a PNG, JPEG, CSV,"
                                    : takes_strings(input) ? "--text, or a"
                                                           : "a";
    fail(error.code(), "input '{}' takes {} .npy or TensorProto file: {}", input.name, others,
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

}  // namespace

std::vector<Input> load_inputs(const Model& model, const Options& options) {
  const std::map<std::string, Shape> shapes = parse_shapes(model, options.shapes);
  const auto shape_for = [&](const std::string& name) {
    return shapes.contains(name) ? std::optional(shapes.at(name)) : std::nullopt;
  };
  std::vector<Input> inputs = typed_inputs(model, options.texts);
  for (Input& input : inputs) {
    if (const std::optional<Shape> shape = shape_for(input.name)) {
      input.value = input.value.tensor().reshaped(*shape);
    }
  }
  for (const Assignment& assignment : assign_sources(model, options.inputs, inputs)) {
    const std::optional<Shape> shape = shape_for(assignment.input->name);
    inputs.push_back(is_picture(assignment.sources[0])
                         ? load_picture_input(model, assignment, shape, options.picture)
                         : load_input(*assignment.input, assignment.sources[0], shape));
  }
  const PictureFlags& flags = options.picture;
  const bool needs_picture =
      flags.has_geometry() || (flags.has_format() && !names_picture(options.output));
  const auto has_picture = [](const Input& input) { return input.picture.has_value(); };
  if (needs_picture && std::ranges::none_of(inputs, has_picture)) {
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

const ValueInfo& find_input(const Model& model, std::string_view name) {
  const ValueInfo* input = find_input_or_null(model, name);
  if (input == nullptr) {
    fail(ErrorCode::kInvalidArgument, "expected the name of an input ({}), found '{}'",
         quoted_names(model.inputs()), name);
  }
  return *input;
}

}  // namespace tiercel::cli
