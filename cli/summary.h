// Short descriptions of inputs and results, for people and as JSON.
#pragma once

#include <string>
#include <vector>

#include "inputs.h"
#include "json.h"
#include "tiercel/value.h"

namespace tiercel::cli {

/// Where each input came from and, for a picture, the format that it was given.
void print_inputs(const std::vector<Input>& inputs);
Json inputs_json(const std::vector<Input>& inputs);

/// Type, shape, statistics and the first few elements, also of what a sequence or a map holds.
void print_output(const std::string& name, const Value& value);
Json output_json(const std::string& name, const Value& value);

}  // namespace tiercel::cli
