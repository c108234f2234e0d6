#include "metadata.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"

namespace tiercel::dlr {
namespace {

using Json = nlohmann::json;

constexpr auto kDeviceTypes = std::to_array<std::pair<std::string_view, DLDeviceType>>(
    {{"cpu", kDLCPU}, {"gpu", kDLCUDA}, {"opencl", kDLOpenCL}});

const Json& member(const Json& object, const char* key) {
  static const Json kNothing;
  const auto found = object.find(key);
  return found != object.end() ? *found : kNothing;
}

std::optional<std::string> text_of(const Json& value) {
  return value.is_string() ? std::optional(value.get<std::string>()) : std::nullopt;
}

}  // namespace

Metadata::Metadata(const std::optional<Contents>& file) {
  const Json document = file ? Json::parse(file->bytes, nullptr, false) : Json();
  is_present_ = !document.is_null() && !document.is_discarded();
  device_type_ = text_of(member(member(document, "Requirements"), "TargetDeviceType"));
  for (const Json& output : member(member(document, "Model"), "Outputs")) {
    output_names_.push_back(text_of(member(output, "name")));
  }
}

Metadata Metadata::of_names(const std::vector<std::string>& output_names) {
  Metadata metadata;
  metadata.is_present_ = true;
  metadata.output_names_.assign(output_names.begin(), output_names.end());
  return metadata;
}

const std::string& Metadata::output_name(int index) const {
  require(is_present_, "No metadata file was found!");
  require(index >= 0 && index < std::ssize(output_names_) && output_names_[index],
          "Output node with index {} was not found in metadata file!", index);
  return *output_names_[index];
}

int Metadata::output_index(std::string_view name, int output_count) const {
  for (int index = 0; index < output_count; ++index) {
    if (output_name(index) == name) {
      return index;
    }
  }
  fail(ErrorCode::kInvalidArgument, "Couldn't find index for output node {}!", name);
}

void Metadata::check_names(const Metadata& own) const {
  const auto& names = own.output_names_;
  const std::set<std::optional<std::string>> known(names.begin(), names.end());
  for (size_t i = 0; i < std::min(names.size(), output_names_.size()); ++i) {
    if (output_names_[i] != names[i] && known.contains(output_names_[i])) {
      fail(ErrorCode::kInvalidFile,
           "the metadata is not this model's: expected '{}' as output {}, found '{}'", *names[i], i,
           *output_names_[i]);
    }
  }
}

DLDeviceType Metadata::device_type() const {
  require(device_type_.has_value(), "TargetDeviceType was not found in metadata!");
  for (const auto& [name, type] : kDeviceTypes) {
    if (name == *device_type_) {
      return type;
    }
  }
  fail(ErrorCode::kInvalidFile, "expected cpu, gpu or opencl as TargetDeviceType, found '{}'",
       *device_type_);
}

void Metadata::check_device_type(int given) const {
  std::string given_name = std::to_string(given);
  for (const auto& [name, type] : kDeviceTypes) {
    given_name = type == given ? std::string(name) : given_name;
  }
  if (device_type_ && *device_type_ != given_name) {
    fail(ErrorCode::kInvalidArgument,
         R"(Compiled model requires device type "{}" but user gave "{}".)", *device_type_,
         given_name);
  }
}

}  // namespace tiercel::dlr
