#include "cpu/attention_sights.h"

namespace tiercel {
namespace {

// Exporters hide a key with the lowest float rather than with -infinity. Its weight is exactly 0 as
// long as the query has another key that is not nearly as low, and a query without one weighs all.
constexpr float kHiddenBias = -1e30F;
constexpr float kVisibleBias = -1e29F;

template <class Element, class IsHidden>
Range trim(const Element* row, int64_t length, IsHidden is_hidden) {
  Range keys{std::find_if_not(row, row + length, is_hidden) - row, length};
  while (keys.end > keys.begin && is_hidden(row[keys.end - 1])) {
    --keys.end;
  }
  return keys;
}

Sight read_biases(const float* row, int64_t length) {
  const Range keys = trim(row, length, [](float bias) { return bias <= kHiddenBias; });
  return {keys, std::any_of(row + keys.begin, row + keys.end, [](float x) { return x != 0; })};
}

Sight read_flags(const uint8_t* row, int64_t length, float hidden_score) {
  const Range keys =
      trim(row, length, [&](uint8_t flag) { return flag == 0 && hidden_score <= kHiddenBias; });
  return {keys, std::find(row + keys.begin, row + keys.end, 0) != row + keys.end};
}

}  // namespace

Sights::Sights(KernelContext& context, const AttentionMask<float>& mask)
    : mask_(mask), is_unmasked_(!mask.input().is_given() && mask.future_number() == nullptr) {
  const AttentionMask<float>::Input& input = mask.input();
  if (input.strides[3] == 0 || context.input(kAttentionMask).size() == 0) {
    return;
  }
  const int64_t length = context.input(kAttentionMask).shape.back();
  const int64_t count = context.input(kAttentionMask).size() / length;
  for (size_t axis = 0; axis < row_strides_.size(); ++axis) {
    row_strides_[axis] = input.strides[axis] / length;
  }
  rows_ = context.scratch<Sight>(count);
  context.pool.run_ranges(count, length, [&](Range rows, int) {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      rows_[row] = input.flags != nullptr
                       ? read_flags(input.flags + row * length, length, input.hidden_score)
                       : read_biases(input.biases + row * length, length);
    }
  });
}

Sight Sights::narrow(const Query& query, Range allowed) const {
  const Sight whole{allowed, true};
  const AttentionMask<float>::Input& input = mask_.input();
  Sight sight{{allowed.begin, std::min(allowed.end, mask_.future(query.position))}, false};
  if (sight.keys.end < allowed.end && !(*mask_.future_number() <= kHiddenBias)) {
    return whole;
  }
  if (!input.is_given()) {
    return sight.keys.size() > 0 ? sight : whole;
  }
  if (rows_ == nullptr) {
    return whole;
  }
  const Sight& row = rows_[query.item * row_strides_[0] + query.head * row_strides_[1] +
                           query.position * row_strides_[2]];
  sight = {{std::max(sight.keys.begin, row.keys.begin), std::min(sight.keys.end, row.keys.end)},
           row.is_masked};
  const auto is_visible = [&](int64_t key) {
    const int64_t at = input.row(query) + key;
    return input.flags != nullptr ? input.flags[at] != 0 : input.biases[at] > kVisibleBias;
  };
  const bool sees_a_key =
      sight.keys.size() > 0 &&
      (!row.is_masked || is_visible(sight.keys.begin) || is_visible(sight.keys.end - 1));
  return sees_a_key ? sight : whole;
}

}  // namespace tiercel
