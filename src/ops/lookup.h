// Lists of labels, categories and words that attributes give, and hash tables over them.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ops/kernel.h"
#include "tensor/tensor_access.h"

namespace tiercel {

/// A 1-D copy of an attribute that is a number, a string, a list or a tensor.
Tensor attribute_as_list(const Attributes& attributes, std::string_view name);

/// The one among `names` that the node has. Empty lists count only if there is no other.
std::string_view only_attribute(const Attributes& attributes,
                                std::initializer_list<std::string_view> names);

/// Elements of any type, in the form that kernels write to their outputs.
class ElementList {
 public:
  explicit ElementList(Tensor elements) : elements_(std::move(elements)) {}

  DType dtype() const { return elements_.dtype(); }
  int64_t size() const { return static_cast<int64_t>(elements_.size()); }
  const void* data() const { return TensorAccess::elements(elements_); }

  /// Element i of `target` becomes the one at `positions[i]`, or `*fill` where that is negative.
  void gather(std::span<const int64_t> positions, void* target, const void* fill = nullptr) const;

 private:
  Tensor elements_;
};

/// Finds where strings or numbers stand in a list. Of equal keys the last counts. All NaNs are
/// equal, and so are the two zeros.
class KeyIndex {
 public:
  static constexpr int64_t kNotFound = -1;

  explicit KeyIndex(Tensor keys);

  const Tensor& keys() const { return keys_; }
  int64_t size() const { return static_cast<int64_t>(keys_.size()); }
  bool has_repeats() const { return strings_.size() + numbers_.size() < keys_.size(); }

  int64_t find(std::string_view key) const;

  /// Whether `find_input` takes elements of this type: strings, floats or integers, like the keys.
  bool accepts(DType dtype) const;

  /// The position of each element of a kernel's input, in scratch memory. For keys that are
  /// integers, floats are truncated.
  std::span<int64_t> find_input(const KernelContext& context, size_t input = 0) const;

  /// The same for a tensor of the keys' type.
  std::vector<int64_t> find_all(const Tensor& keys) const;

 private:
  int64_t find_number(int64_t key) const;

  Tensor keys_;
  int64_t salt_;  // The bits that are flipped in the keys of `numbers_`.
  std::unordered_map<std::string_view, int64_t> strings_;  // Views of `keys_`.
  std::unordered_map<int64_t, int64_t> numbers_;           // Floats are keyed by their bits.
};

}  // namespace tiercel
