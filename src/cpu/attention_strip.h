// One strip of queries on its way through the keys: the microkernels, with the node's mask, cap and
// special cases round them.
#pragma once

#include "cpu/attention_sights.h"
#include "microkernels/attention.h"

namespace tiercel {

/// What all strips of one run of a node share. The queries that share a head of keys are its rows,
/// and count the heads of the group within each position, so a strip's rows see nearly the same
/// keys.
struct AttentionSetting {
  AttentionSetting(KernelContext& context, const Microkernels& kernels,
                   const AttentionMicrokernels& all_loops, const HeadLayout& keys);

  int64_t rows() const { return group * query_layout.positions; }
  /// The most rows of a strip, in whole vectors if it has many.
  int64_t strip_width() const;
  /// The floats that a strip needs for itself.
  int64_t strip_size() const;

  const Microkernels& kernels;
  const HeadLayout query_layout;
  const HeadLayout result_layout;
  const int64_t group;
  const bool has_few_rows;
  const StripLoops& loops;
  const AttentionMask<float> mask;
  const Sights sights;
  const float softcap;
  const float scale;
  /// The result of a query that sees no key, and of one whose weights are NaN.
  const float blind_result;
  const float undefined_result;
  const float* const queries;
  const std::span<const float> sinks;
  float* const results;
};

/// It has no constructor, so that it can lie in scratch memory.
class Strip {
 public:
  struct Rows {
    int64_t item;
    int64_t key_head;
    Range rows;
  };

  /// `memory` has `strip_size` floats. Of strips that will be merged, only one may have the sinks.
  void begin(const AttentionSetting& setting, const Rows& rows, float* memory, bool has_sinks);

  /// The keys that any of its queries sees.
  Range keys() const { return keys_; }

  /// Takes in the keys `range`, which are the block of the first step, and the values that belong
  /// to them. Both steps have the same scores.
  void attend(Range range, const BlockStep& keys, const BlockStep& values) const;

  /// Takes in what a strip of the same few rows has summed over other keys.
  void merge(const Strip& other) const;

  void finish() const;

 private:
  /// From one query's scores to the next one's, and from one key's to the next one's.
  int64_t row_step() const { return setting_->has_few_rows ? kBlockKeys : 1; }
  int64_t key_step() const { return setting_->has_few_rows ? 1 : width_; }

  void sum_up_sights();
  void take_in_sinks() const;
  void cap(float* scores, int64_t count) const;
  void apply_mask(Range range, float* scores) const;
  void hide_unseen(Range range, float* scores) const;

  const AttentionSetting* setting_;
  QueryStrip state_;
  int64_t width_;
  Range keys_;
  /// The keys that all see.
  Range common_keys_;
  bool is_masked_;
  std::array<Query, kMostStripRows> queries_;
  std::array<const Sight*, kMostStripRows> sights_;
};

}  // namespace tiercel
