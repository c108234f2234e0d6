#include "summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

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

template <class T>
std::vector<T> first_elements(const Tensor& tensor) {
  const auto count = static_cast<int64_t>(std::min(tensor.size(), kShownElements));
  const Tensor first = Tensor::borrow(tensor.dtype(), tensor.data(), tensor.byte_size(), {count});
  const Tensor converted = first.to(dtype_of<T>());
  return {converted.span<T>().begin(), converted.span<T>().end()};
}

// Integers do not pass through double, which would round the large ones.
Json first_elements_json(const Tensor& tensor) {
  if (tensor.dtype() == DType::kUint64) {
    return first_elements<uint64_t>(tensor);
  }
  if (!is_float(tensor.dtype())) {
    return first_elements<int64_t>(tensor);
  }
  Json elements = Json::array();
  for (const double element : first_elements<double>(tensor)) {
    elements.push_back(json_number(element));
  }
  return elements;
}

std::string first_elements_text(const Tensor& tensor) {
  if (tensor.dtype() == DType::kUint64) {
    return fmt::format("{}", fmt::join(first_elements<uint64_t>(tensor), " "));
  }
  if (!is_float(tensor.dtype())) {
    return fmt::format("{}", fmt::join(first_elements<int64_t>(tensor), " "));
  }
  return fmt::format("{:.6g}", fmt::join(first_elements<double>(tensor), " "));
}

std::string type_text(const Value& value) {
  if (value.kind() == ValueKind::kTensor) {
    return std::string(to_string(value.tensor().dtype())) + to_string(value.tensor().shape());
  }
  if (value.kind() == ValueKind::kSequence) {
    return fmt::format("sequence of {}", value.elements().size());
  }
  return "no value";
}

Json type_json(const std::string& name, const Value& value) {
  Json json = {{"name", name}, {"kind", to_string(value.kind())}};
  if (value.kind() == ValueKind::kTensor) {
    json["dtype"] = to_string(value.tensor().dtype());
    json["shape"] = value.tensor().shape();
  }
  return json;
}

void print_picture(const PictureSource& picture) {
  const PictureFormat& format = picture.format;
  const PictureFormat plain;
  std::string normalization;
  if (format.mean != plain.mean || format.deviation != plain.deviation) {
    normalization = fmt::format(", mean {}, deviation {}", fmt::join(format.mean, ","),
                                fmt::join(format.deviation, ","));
  }
  print_line("  a {}x{} picture, given as {}, {}, {}{}", picture.width, picture.height,
             to_string(format.layout), to_string(format.order), to_string(format.range),
             normalization);
}

}  // namespace

void print_inputs(const std::vector<Input>& inputs) {
  for (const Input& input : inputs) {
    print_line("input {}: {}, {}", input.name, type_text(input.value),
               input.file.empty() ? "generated" : "from " + input.file);
    if (input.picture) {
      print_picture(*input.picture);
    }
  }
}

Json inputs_json(const std::vector<Input>& inputs) {
  Json all = Json::array();
  for (const Input& input : inputs) {
    Json json = type_json(input.name, input.value);
    json["file"] = input.file.empty() ? Json() : Json(input.file);
    if (input.picture) {
      const PictureFormat& format = input.picture->format;
      json["picture"] = {
          {"width", input.picture->width},          {"height", input.picture->height},
          {"layout", to_string(format.layout)},     {"channel_order", to_string(format.order)},
          {"pixel_range", to_string(format.range)}, {"mean", format.mean},
          {"deviation", format.deviation}};
    }
    all.push_back(json);
  }
  return all;
}

void print_output(const std::string& name, const Value& value) {
  print_line("output {}: {}", name, type_text(value));
  if (value.kind() == ValueKind::kSequence) {
    const std::span<const Value> elements = value.elements();
    for (size_t index = 0; index < std::min(elements.size(), kShownElements); ++index) {
      print_output(fmt::format("{}[{}]", name, index), elements[index]);
    }
  }
  if (value.kind() != ValueKind::kTensor || value.tensor().size() == 0) {
    return;
  }
  const Tensor& tensor = value.tensor();
  const bool is_cut = tensor.size() > kShownElements;
  print_line("  {}{}", first_elements_text(tensor), is_cut ? " ..." : "");
  if (is_cut) {
    const Statistics statistics = measure(tensor);
    print_line(
        "  minimum {:.6g}, maximum {:.6g}, mean {:.6g}{}", statistics.minimum, statistics.maximum,
        statistics.mean,
        statistics.nan_count > 0 ? fmt::format(", besides {} NaN", statistics.nan_count) : "");
  }
}

Json output_json(const std::string& name, const Value& value) {
  Json json = type_json(name, value);
  if (value.kind() == ValueKind::kTensor) {
    const Statistics statistics = measure(value.tensor());
    json["first_values"] = first_elements_json(value.tensor());
    json["minimum"] = json_number(statistics.minimum);
    json["maximum"] = json_number(statistics.maximum);
    json["mean"] = json_number(statistics.mean);
    json["nan_count"] = statistics.nan_count;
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
