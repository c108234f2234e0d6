// A Record as text. Names come from the model or the caller, and stay plain text in each form.
#pragma once

#include <string>

#include "profile/record.h"

namespace tiercel {

std::string table_report(const Record& record);
std::string json_report(const Record& record);

/// These two need the record's events.
std::string trace_report(const Record& record);
std::string html_report(const Record& record);

}  // namespace tiercel
