// A graph that is lowered for the host, as bytes: reading it back skips import and all rewrites.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "folder/byte_stream.h"
#include "ir/graph.h"
#include "passes/assumptions.h"
#include "tiercel/custom_operator.h"

namespace tiercel {

struct LoweredModel {
  std::shared_ptr<Graph> graph;
  SizeAssumptions assumptions;
};

/// How a graph, or one within it, is numbered once it has been read back.
struct GraphNumbering {
  size_t graph;
  /// By the id that a value has now. kAbsent for those that nothing needs.
  std::vector<ValueId> values;
};

/// Writes to a stream where the elements of a constant will be found.
using WriteElements = FunctionRef<void(std::string_view elements, ByteWriter&)>;

struct Elements {
  std::string_view bytes;
  std::shared_ptr<const void> owner;
};
using ReadElements = FunctionRef<Elements(ByteReader&)>;

std::map<const Graph*, GraphNumbering> write_lowered(const LoweredModel& model,
                                                     WriteElements write_elements, ByteWriter& out);

/// `graphs` receives the main graph and all within it, by their numbers.
LoweredModel read_lowered(ByteReader& in, ReadElements read_elements,
                          std::span<const CustomOperator> custom_operators,
                          std::vector<const Graph*>& graphs);

/// What a node's prepared table is saved as.
enum class TableForm { kNone, kRecipe, kCustomCall, kLinks, kType };

/// For an operator's nodes that have a table.
TableForm table_form(const OpDef& definition);

}  // namespace tiercel
