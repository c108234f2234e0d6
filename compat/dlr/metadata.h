// What DLR reads from compiled.meta, with its error texts.
#pragma once

#include <dlpack/dlpack.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "artifact.h"

namespace tiercel::dlr {

class Metadata {
 public:
  /// What is absent, empty or not JSON counts as no metadata.
  explicit Metadata(const std::optional<Contents>& file = std::nullopt);

  /// For an ONNX file, which names its outputs itself.
  static Metadata of_names(const std::vector<std::string>& output_names);

  bool is_present() const { return is_present_; }
  const std::string& output_name(int index) const;
  int output_index(std::string_view name, int output_count) const;

  /// Throws if it gives one of a model's own names to another of its outputs.
  void check_names(const Metadata& own) const;

  DLDeviceType device_type() const;
  /// Throws if it names another.
  void check_device_type(int given) const;

 private:
  bool is_present_ = false;
  std::optional<std::string> device_type_;
  std::vector<std::optional<std::string>> output_names_;
};

}  // namespace tiercel::dlr
