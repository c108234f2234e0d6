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

using MaskInput = AttentionMask<float>::Input;

/// What the row of the mask that starts at `first` lets be seen.
Sight read_row(const MaskInput& input, int64_t first, int64_t length) {
  return input.flags != nullptr ? read_flags(input.flags + first, length, input.hidden_score)
                                : read_biases(input.biases + first, length);
}

Sight find_sight(const AttentionMask<float>& mask, const Query& query, const Sight& row) {
  const Range allowed{mask.first(query.item, query.position),
                      mask.limit(query.item, query.position)};
  const int64_t known = std::min(allowed.end, mask.future(query.position));
  const Range keys{std::max(allowed.begin, row.keys.begin), std::min(known, row.keys.end)};
  const MaskInput& input = mask.input();
  const auto is_visible = [&](int64_t key) {
    const int64_t at = input.row(query) + key * input.strides[3];
    return input.flags != nullptr ? input.flags[at] != 0 : input.biases[at] > kVisibleBias;
  };
  const bool hides_future = known == allowed.end || *mask.future_number() <= kHiddenBias;
  const bool sees_a_key =
      keys.size() > 0 && (!row.is_masked || is_visible(keys.begin) || is_visible(keys.end - 1));
  return hides_future && sees_a_key ? Sight{keys, row.is_masked} : Sight{allowed, true};
}

}  // namespace

Sights::Sights(KernelContext& context, const AttentionMask<float>& mask, const HeadLayout& queries)
    : heads_(mask.input().strides[1] != 0 ? queries.heads : 1),
      positions_(queries.positions),
      sights_(context.scratch<Sight>(queries.batch * heads_ * positions_)) {
  const MaskInput& input = mask.input();
  const int64_t length = input.strides[3] != 0 ? context.input(kAttentionMask).shape.back() : 0;
  const int64_t cost = input.strides[2] != 0 ? length : 16;
  context.pool.run_ranges(queries.batch * heads_ * positions_, cost, [&](Range own, int) {
    // A mask that is broadcast along the keys hides no range of them.
    Sight row{{0, std::numeric_limits<int64_t>::max()}, input.is_given()};
    int64_t last_read = -1;
    for (int64_t index = own.begin; index < own.end; ++index) {
      const int64_t head = index / positions_;
      const Query query{head / heads_, head % heads_, index % positions_};
      if (length > 0 && std::exchange(last_read, input.row(query)) != input.row(query)) {
        row = read_row(input, last_read, length);
      }
      sights_[index] = find_sight(mask, query, row);
    }
  });
}

}  // namespace tiercel
