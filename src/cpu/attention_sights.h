// Most masks only hide the keys before and after some range. Knowing each query's range lets
// attention skip the rest, and leave the mask unread.
#pragma once

#include "ops/attention_mask.h"

namespace tiercel {

/// The keys that may have a weight for a query.
struct Sight {
  Range keys;
  /// Whether the mask must still be applied to their scores.
  bool is_masked;
};

/// Those of all queries, in scratch memory. Heads that share a mask share them.
class Sights {
 public:
  Sights(KernelContext& context, const AttentionMask<float>& mask, const HeadLayout& queries);

  const Sight& of(int64_t item, int64_t head, int64_t position) const {
    return sights_[(item * heads_ + (heads_ > 1 ? head : 0)) * positions_ + position];
  }

 private:
  int64_t heads_;
  int64_t positions_;
  Sight* sights_;
};

}  // namespace tiercel
