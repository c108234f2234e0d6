#include "onnx/support.h"

#include <algorithm>
#include <map>

#include "onnx/expansion.h"
#include "onnx/subgraphs.h"

namespace tiercel {
namespace {

constexpr int64_t kNewestIrVersion = 14;

constexpr auto kNewestOpsets = std::to_array<std::pair<std::string_view, int64_t>>({
    {kOnnxDomain, 29},
    {"ai.onnx.ml", 5},
    {"ai.onnx.preview", 1},
    {"com.microsoft", 1},
});

/// For a type that has no name here.
std::string numbered(DType dtype) {
  return fmt::format("element type {}", static_cast<int>(dtype));
}

/// Walks what the main graph can reach, and each function once.
class Survey {
 public:
  Survey(const ModelProto& model, std::span<const CustomOperator> custom_operators)
      : model_(model), custom_operators_(custom_operators) {}

  std::vector<std::string> run() {
    for (const ValueInfo& input : model_.graph.inputs) {
      if (!is_supported(input.type)) {
        const bool is_tensor = input.type.kind == ValueKind::kTensor;
        note(is_tensor && input.type.dtype != DType::kUndefined ? numbered(input.type.dtype)
                                                                : "type " + to_string(input.type),
             fmt::format("input '{}'", input.name));
      }
    }
    if (visit(model_.graph, 0) > kMaxInlinedNodes) {
      note(fmt::format("functions that come to more than {} nodes", kMaxInlinedNodes), "the graph");
    }
    std::vector<std::string> lines;
    for (const auto& [what, where] : found_) {
      const std::string others =
          where.count > 1 ? fmt::format(" and {} more", where.count - 1) : "";
      lines.push_back(fmt::format("{}, in {}{}", what, where.first, others));
    }
    return lines;
  }

 private:
  struct Occurrences {
    int count = 0;
    std::string first;
  };

  void note(const std::string& what, const std::string& where) {
    ++found_.try_emplace(what, Occurrences{0, where}).first->second.count;
  }

  /// Returns how many nodes inlining makes of it, up to just beyond the limit.
  int64_t visit(const GraphProto& body, int depth) {
    int64_t inlined = 0;
    for_each_graph(body, [&](const GraphProto& graph) {
      for (const NodeProto& node : graph.nodes) {
        inlined = std::min(inlined + visit(node, depth), kMaxInlinedNodes + 1);
      }
      for (const TensorProto& tensor : graph.initializers) {
        if (!is_storable(tensor.dtype)) {
          note(numbered(tensor.dtype), fmt::format("initializer '{}'", tensor.name));
        }
      }
    });
    return inlined;
  }

  int64_t visit(const NodeProto& node, int depth) {
    const int64_t own = depth > 0 ? inlined_size(node) : 0;
    if (find_custom_operator(custom_operators_, node) != nullptr) {
      return own;
    }
    const FunctionProto* function = find_function(model_, node);
    if (function == nullptr) {
      const std::string op = qualified_name(node);
      if (find_subgraph_import(op) == nullptr && !is_importable(op)) {
        note("operator " + op, origin_of(node));
      }
      return own;
    }
    constexpr int64_t kOpen = -1;
    const auto [size, is_new] = function_sizes_.try_emplace(function, kOpen);
    if (is_new && depth < kMaxCallDepth) {
      size->second = visit(function->body, depth + 1);
    }
    if (size->second == kOpen) {
      note(fmt::format("functions that call themselves or nest more than {} deep", kMaxCallDepth),
           origin_of(node));
      return own;
    }
    return own + size->second;
  }

  const ModelProto& model_;
  std::span<const CustomOperator> custom_operators_;
  std::map<const FunctionProto*, int64_t> function_sizes_;
  std::map<std::string, Occurrences> found_;
};

}  // namespace

int64_t inlined_size(const NodeProto& node) {
  constexpr int64_t kUsualValues = 8;
  return 1 +
         std::max<int64_t>(std::ssize(node.inputs) + std::ssize(node.outputs) - kUsualValues, 0);
}

int64_t newest_opset(std::string_view domain) {
  for (const auto& [name, version] : kNewestOpsets) {
    if (name == domain) {
      return version;
    }
  }
  return INT64_MAX;
}

bool is_supported(const TypeInfo& type) {
  if (type.kind == ValueKind::kTensor) {
    return is_storable(type.dtype);
  }
  const bool keys_fit =
      type.kind != ValueKind::kMap || type.dtype == DType::kInt64 || type.dtype == DType::kString;
  return keys_fit && type.element && is_supported(*type.element);
}

Type shapeless_type(const TypeInfo& declared) {
  if (!declared.element) {
    return Type::tensor(declared.dtype);
  }
  const DType key = declared.kind == ValueKind::kMap ? declared.dtype : DType::kUndefined;
  return Type::holding(declared.kind, shapeless_type(*declared.element), key);
}

const CustomOperator* find_custom_operator(std::span<const CustomOperator> operators,
                                           const NodeProto& node) {
  for (const CustomOperator& custom : operators) {
    const std::string_view domain = custom.domain;
    if (custom.name == node.op && (domain == kOnnxDomain ? "" : domain) == node.domain) {
      return &custom;
    }
  }
  return nullptr;
}

std::vector<std::string> find_unsupported(const ModelProto& model,
                                          std::span<const CustomOperator> custom_operators) {
  return Survey(model, custom_operators).run();
}

std::vector<std::string> version_warnings(const ModelMetadata& metadata) {
  std::vector<std::string> warnings;
  if (metadata.ir_version > kNewestIrVersion) {
    warnings.push_back(fmt::format("the model's IR version is {}; it is read as version {}",
                                   metadata.ir_version, kNewestIrVersion));
  }
  for (const auto& [domain, version] : metadata.opsets) {
    if (version > newest_opset(domain)) {
      warnings.push_back(
          fmt::format("the model's opset is {} for {}; its operators are read as those of opset {}",
                      version, domain, newest_opset(domain)));
    }
  }
  return warnings;
}

}  // namespace tiercel
