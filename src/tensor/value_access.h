// Ways to make a Value that the public API does not offer.
#pragma once

#include "tiercel/value.h"

namespace tiercel {

struct ValueAccess {
  /// `Value::map` for arguments that are known to be right.
  static Value map_unchecked(Tensor keys, Value values);

  /// A sequence that has one more element than `sequence`. The two share storage where they can,
  /// so that a loop builds a sequence in linear time.
  static Value append(const Value& sequence, Tensor element);
};

}  // namespace tiercel
