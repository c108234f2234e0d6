#include "support/tensors.h"

#include <cmath>
#include <fstream>
#include <random>

#include "tensor/convert.h"

namespace tiercel::testing {

using ::testing::AssertionFailure;
using ::testing::AssertionResult;
using ::testing::AssertionSuccess;

Tensor random_tensor(const Shape& shape, uint64_t seed) {
  std::minstd_rand generator(seed * 7919 + 1);
  Tensor tensor = Tensor::allocate(DType::kFloat32, shape);
  for (float& value : tensor.mutable_span<float>()) {
    value = static_cast<float>(generator()) * 0x1p-30F - 1;
  }
  return tensor;
}

Tensor floats(const Shape& shape, const std::vector<float>& values) {
  return make_tensor(values, shape);
}
Tensor int64s(const Shape& shape, const std::vector<int64_t>& values) {
  return make_tensor(values, shape);
}
Tensor boolean(bool value) { return int64s({}, {value ? 1 : 0}).to(DType::kBool); }
std::vector<double> values_of(const Value& value) { return to_vector<double>(value.tensor()); }

std::vector<NamedValue> random_inputs(const Model& model,
                                      const std::map<std::string, int64_t>& sizes) {
  std::vector<NamedValue> inputs;
  for (const ValueInfo& input : model.inputs()) {
    Shape shape;
    for (const Dimension& dimension : input.type.shape.value()) {
      shape.push_back(dimension.size >= 0 ? dimension.size : sizes.at(dimension.name));
    }
    inputs.emplace_back(input.name,
                        random_tensor(shape, 1000 + inputs.size()).to(input.type.dtype));
  }
  return inputs;
}

AssertionResult is_close(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
    return AssertionFailure() << "expected " << to_string(expected.dtype())
                              << to_string(expected.shape()) << ", found "
                              << to_string(actual.dtype()) << to_string(actual.shape());
  }
  const std::vector<double> found = values_of(actual);
  const std::vector<double> wanted = values_of(expected);
  double largest = 0;
  for (const double value : wanted) {
    largest = std::isfinite(value) ? std::max(largest, std::fabs(value)) : largest;
  }
  for (size_t i = 0; i < wanted.size(); ++i) {
    const bool same = found[i] == wanted[i] || (std::isnan(found[i]) && std::isnan(wanted[i]));
    if (!same && !(std::fabs(found[i] - wanted[i]) <= tolerance * largest)) {
      return AssertionFailure() << "element " << i << " of " << to_string(actual.shape()) << " is "
                                << found[i] << ", not " << wanted[i] << "; the largest is "
                                << largest;
    }
  }
  return AssertionSuccess();
}

AssertionResult is_close(const Results& actual, const Results& expected, double tolerance) {
  for (const auto& [name, value] : expected) {
    if (AssertionResult result = is_close(actual[name].tensor(), value.tensor(), tolerance);
        !result) {
      return result << ", in output " << name;
    }
  }
  return AssertionSuccess();
}

AssertionResult fails_with(ErrorCode code, const std::vector<std::string>& parts,
                           const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    const std::string message = error.what();
    for (const std::string& part : parts) {
      if (message.find(part) == std::string::npos) {
        return AssertionFailure() << "no \"" << part << "\" in: " << message;
      }
    }
    return AssertionResult(error.code() == code)
           << "code " << static_cast<int>(error.code()) << ": " << message;
  }
  return AssertionFailure() << "nothing was thrown";
}

ScratchFolder::ScratchFolder() {
  std::string name = std::filesystem::temp_directory_path() / "tiercel-XXXXXX";
  path_ = mkdtemp(name.data());
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path ScratchFolder::write(const std::string& name,
                                           std::string_view contents) const {
  std::filesystem::path file = path_ / name;
  std::filesystem::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << contents;
  return file;
}

}  // namespace tiercel::testing
