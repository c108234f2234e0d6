// What every test of the engine needs: making and comparing tensors, errors, and a scratch folder.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "tiercel/tiercel.h"

namespace tiercel::testing {

/// float32 from -1 to 1.
Tensor random_tensor(const Shape& shape, uint64_t seed);

Tensor floats(const Shape& shape, const std::vector<float>& values);
Tensor int64s(const Shape& shape, const std::vector<int64_t>& values);
Tensor boolean(bool value);
std::vector<double> values_of(const Value& value);

/// Random tensors for a model's inputs. `sizes` gives the free ones, by name.
std::vector<NamedValue> random_inputs(const Model& model,
                                      const std::map<std::string, int64_t>& sizes = {});

/// Types and shapes must be equal, and NaNs and infinities in the same places. The largest error
/// may be `tolerance` of the largest expected magnitude.
::testing::AssertionResult is_close(const Tensor& actual, const Tensor& expected, double tolerance);
::testing::AssertionResult is_close(const Results& actual, const Results& expected,
                                    double tolerance);

/// Whether `action` throws an Error with this code whose message has all the `parts`.
::testing::AssertionResult fails_with(ErrorCode code, const std::vector<std::string>& parts,
                                      const std::function<void()>& action);

/// A new folder that is removed with the object.
class ScratchFolder {
 public:
  ScratchFolder();
  ~ScratchFolder();
  const std::filesystem::path& path() const { return path_; }
  /// Returns the file's path.
  std::filesystem::path write(const std::string& name, std::string_view contents) const;

 private:
  std::filesystem::path path_;
};

}  // namespace tiercel::testing
