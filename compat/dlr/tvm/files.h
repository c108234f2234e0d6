// The graph and the weights of an artifact of TVM's graph executor.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "artifact.h"
#include "tiercel/tensor.h"

namespace tiercel::dlr {

/// All numbers in it have been checked: entries exist, and are made before they are read.
struct TvmGraph {
  /// An output of a node.
  struct Entry {
    DType dtype;
    Shape shape;
    /// Entries with one number share a buffer.
    int64_t storage;
  };

  /// An input or a weight.
  struct Argument {
    std::string name;
    size_t entry;
  };

  struct Call {
    std::string node_name;
    std::string function;
    /// Whether every tensor is passed with one axis.
    bool flattens;
    std::vector<size_t> inputs;
    std::vector<size_t> outputs;
  };

  std::vector<Entry> entries;
  std::vector<Argument> arguments;
  std::vector<Call> calls;
  std::vector<size_t> outputs;
};

/// The function of a node whose output is its input, under another shape.
inline constexpr std::string_view kNoOperation = "__nop";
inline constexpr std::string_view kCopyOperation = "__copy";

TvmGraph read_graph(const Contents& file);

struct TvmParameter {
  DType dtype;
  Shape shape;
  /// A view of the file.
  std::string_view bytes;
};

std::map<std::string_view, TvmParameter> read_parameters(const Contents& file);

}  // namespace tiercel::dlr
