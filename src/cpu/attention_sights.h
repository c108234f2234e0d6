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

class Sights {
 public:
  /// Reads each row of the mask once, however many heads share it.
  Sights(KernelContext& context, const AttentionMask<float>& mask);

  Sight of(const Query& query) const {
    const Range allowed{mask_.first(query.item, query.position),
                        mask_.limit(query.item, query.position)};
    return is_unmasked_ ? Sight{allowed, false} : narrow(query, allowed);
  }

 private:
  Sight narrow(const Query& query, Range allowed) const;

  const AttentionMask<float>& mask_;
  bool is_unmasked_;
  /// For each row of the mask. Null if it has no column for each key.
  Sight* rows_ = nullptr;
  /// From one item, head and position to the next, in rows.
  std::array<int64_t, 3> row_strides_{};
};

}  // namespace tiercel
