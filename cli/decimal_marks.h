// Telling decimal commas from commas between thousands, which takes the whole table.
#pragma once

#include "number_text.h"

namespace tiercel::cli {

/// Rewrites cells such as "1,5" and "1.234,5" with a decimal point and no grouping. Throws on one
/// such as "1,234" if nothing tells which it means. `likely_commas` tips that balance.
void settle_decimal_marks(NumberText& table, bool likely_commas);

}  // namespace tiercel::cli
