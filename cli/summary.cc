#include "summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "elements.h"
#include "text.h"

namespace tiercel::cli {
namespace {

constexpr size_t kShownElements = 10;

// Of the elements other than NaN; all three are NaN if there are none.
struct Statistics {
  double minimum = std::numeric_limits<double>::quiet_NaN();
  double maximum = std::numeric_limits<double>::quiet_NaN();
  double mean = std::numeric_limits<double>::quiet_NaN();
  size_t nan_count = 0;
};

Statistics measure(const Tensor& tensor) {
  const Tensor wide = tensor.to(DType::kFloat64);
  Statistics statistics;
  double sum = 0;
  for (const double element : wide.span<double>()) {
    if (std::isnan(element)) {
      ++statistics.nan_count;
      continue;
    }
    statistics.minimum = std::fmin(statistics.minimum, element);
    statistics.maximum = std::fmax(statistics.maximum, element);
    sum += element;
  }
  if (statistics.nan_count < tensor.size()) {
    statistics.mean = sum / static_cast<double>(tensor.size() - statistics.nan_count);
  }
  return statistics;
}

Tensor first_elements(const Tensor& tensor) {
  const auto count = static_cast<int64_t>(std::min(tensor.size(), kShownElements));
  return Tensor::borrow(tensor.dtype(), tensor.data(), tensor.byte_size(), {count});
}

template <class T>
Json list_json(const Tensor& tensor) {
  const std::span<const T> elements = tensor.span<T>();
  return std::vector<T>(elements.begin(), elements.end());
}

// Integers do not pass through double, which would round the large ones. A complex number is a
// list of its two parts.
Json elements_json(const Tensor& tensor) {
  const ElementKind kind = element_kind(tensor.dtype());
  if (kind == ElementKind::kString) {
    return list_json<std::string>(tensor);
  }
  if (kind == ElementKind::kInteger) {
    return tensor.dtype() == DType::kUint64 ? list_json<uint64_t>(tensor)
                                            : list_json<int64_t>(tensor.to(DType::kInt64));
  }
  const Tensor wide = to_doubles(tensor);
  const std::span<const double> numbers = wide.span<double>();
  Json elements = Json::array();
  for (size_t index = 0; index < tensor.size(); ++index) {
    elements.push_back(
        kind == ElementKind::kFloat
            ? json_number(numbers[index])
            : Json::array({json_number(numbers[2 * index]), json_number(numbers[2 * index + 1])}));
  }
  return elements;
}

std::string type_text(const Value& value) {
  if (value.kind() == ValueKind::kTensor) {
    return std::string(to_string(value.tensor().dtype())) + to_string(value.tensor().shape());
  }
  if (value.kind() == ValueKind::kSequence) {
    return fmt::format("sequence of {}", value.elements().size());
  }
  if (value.kind() == ValueKind::kMap) {
    return fmt::format("map of {}", value.keys().size());
  }
  return "no value";
}

Json type_json(const std::string& name, const Value& value) {
  Json json = {{"name", name}, {"kind", to_string(value.kind())}};
  if (value.kind() == ValueKind::kTensor) {
    json["dtype"] = to_string(value.tensor().dtype());
    json["shape"] = value.tensor().shape();
  } else if (value.kind() == ValueKind::kMap) {
    json["key_dtype"] = to_string(value.keys().dtype());
    if (value.values().kind() == ValueKind::kTensor) {
      json["dtype"] = to_string(value.values().tensor().dtype());
    }
  }
  return json;
}

std::array<int64_t, 4> numbers_of(const PictureRegion& region) {
  return {region.left, region.top, region.width, region.height};
}

void print_picture(const PictureSource& picture) {
  const auto& [source, target] = picture.placement;
  print_line("  {}a {}x{} picture, given as {}",
             picture.count > 1 ? fmt::format("the first of {} is ", picture.count) : "",
             picture.width, picture.height, format_text(picture.options));
  if (source != target || source != PictureRegion{0, 0, picture.width, picture.height}) {
    print_line("  {}: its {}x{} at {},{} become the input's {}x{} at {},{}",
               to_string(picture.options.fit.value()), source.width, source.height, source.left,
               source.top, target.width, target.height, target.left, target.top);
  }
}

Json picture_json(const PictureSource& picture) {
  const PictureOptions& options = picture.options;
  return {{"width", picture.width},
          {"height", picture.height},
          {"layout", to_string(options.layout.value())},
          {"channel_order", to_string(options.order.value())},
          {"pixel_range", to_string(options.range.value())},
          {"mean", options.mean},
          {"deviation", options.deviation},
          {"fit", to_string(options.fit.value())},
          {"source", numbers_of(picture.placement.source)},
          {"target", numbers_of(picture.placement.target)}};
}

void print_elements(const Tensor& tensor) {
  const bool is_cut = tensor.size() > kShownElements;
  print_line("  {}{}", fmt::to_string(fmt::join(element_texts(first_elements(tensor)), " ")),
             is_cut ? " ..." : "");
  if (is_cut && holds_real_numbers(tensor.dtype())) {
    const Statistics statistics = measure(tensor);
    print_line(
        "  minimum {:.6g}, maximum {:.6g}, mean {:.6g}{}", statistics.minimum, statistics.maximum,
        statistics.mean,
        statistics.nan_count > 0 ? fmt::format(", besides {} NaN", statistics.nan_count) : "");
  }
}

void print_entries(const std::string& name, const Value& map) {
  std::vector<std::string> entries = element_texts(first_elements(map.keys()));
  if (map.values().kind() == ValueKind::kSequence) {
    for (size_t index = 0; index < entries.size(); ++index) {
      print_output(fmt::format("{}[{}]", name, entries[index]), map.values().elements()[index]);
    }
    return;
  }
  const std::vector<std::string> scalars = element_texts(first_elements(map.values().tensor()));
  for (size_t index = 0; index < entries.size(); ++index) {
    entries[index] += ": " + scalars[index];
  }
  print_line("  {}{}", fmt::to_string(fmt::join(entries, ", ")),
             map.keys().size() > kShownElements ? ", ..." : "");
}

Json map_values_json(const std::string& name, const Value& map) {
  if (map.values().kind() == ValueKind::kTensor) {
    return elements_json(map.values().tensor());
  }
  Json values = Json::array();
  for (const std::string& key : element_texts(map.keys())) {
    values.push_back(
        output_json(fmt::format("{}[{}]", name, key), map.values().elements()[values.size()]));
  }
  return values;
}

}  // namespace

void print_inputs(const std::vector<Input>& inputs) {
  for (const Input& input : inputs) {
    const std::string source =
        input.is_typed ? "the command line" : fmt::to_string(fmt::join(input.files, ", "));
    print_line("input {}: {}, {}", input.name, type_text(input.value),
               source.empty() ? "generated" : "from " + source);
    if (!input.notes.empty()) {
      print_line("  read {}", fmt::to_string(fmt::join(input.notes, ", ")));
    }
    if (input.picture) {
      print_picture(*input.picture);
    }
  }
}

Json inputs_json(const std::vector<Input>& inputs) {
  Json all = Json::array();
  for (const Input& input : inputs) {
    Json json = type_json(input.name, input.value);
    json["files"] = input.files;
    if (input.picture) {
      json["picture"] = picture_json(*input.picture);
    }
    if (!input.notes.empty()) {
      json["notes"] = input.notes;
    }
    all.push_back(json);
  }
  return all;
}

void print_output(const std::string& name, const Value& value) {
  print_line("output {}: {}", name, type_text(value));
  if (value.kind() == ValueKind::kTensor && value.tensor().size() > 0) {
    print_elements(value.tensor());
  } else if (value.kind() == ValueKind::kMap && value.keys().size() > 0) {
    print_entries(name, value);
  } else if (value.kind() == ValueKind::kSequence) {
    const std::span<const Value> elements = value.elements();
    for (size_t index = 0; index < std::min(elements.size(), kShownElements); ++index) {
      print_output(fmt::format("{}[{}]", name, index), elements[index]);
    }
  }
}

Json output_json(const std::string& name, const Value& value) {
  Json json = type_json(name, value);
  if (value.kind() == ValueKind::kTensor) {
    json["first_values"] = elements_json(first_elements(value.tensor()));
    if (holds_real_numbers(value.tensor().dtype())) {
      const Statistics statistics = measure(value.tensor());
      json["minimum"] = json_number(statistics.minimum);
      json["maximum"] = json_number(statistics.maximum);
      json["mean"] = json_number(statistics.mean);
      json["nan_count"] = statistics.nan_count;
    }
  } else if (value.kind() == ValueKind::kMap) {
    json["keys"] = elements_json(value.keys());
    json["values"] = map_values_json(name, value);
  } else if (value.kind() == ValueKind::kSequence) {
    Json elements = Json::array();
    for (const Value& element : value.elements()) {
      elements.push_back(output_json(fmt::format("{}[{}]", name, elements.size()), element));
    }
    json["elements"] = elements;
  }
  return json;
}

}  // namespace tiercel::cli
