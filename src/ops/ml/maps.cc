// Operators between maps and tensors: ZipMap, DictVectorizer and CastMap.
#include <algorithm>
#include <cstring>
#include <numeric>

#include "ops/lookup.h"
#include "ops/op_def.h"
#include "tensor/value_access.h"

namespace tiercel {
namespace {

Prepared prepare_zip_map(Attributes& attributes) {
  const Tensor keys = attribute_as_list(
      attributes, only_attribute(attributes, {"classlabels_int64s", "classlabels_strings"}));
  require(keys.dtype() == DType::kInt64 || keys.dtype() == DType::kString,
          "expected labels of int64 or string, found {}", keys.dtype());
  require(keys.size() > 0, "expected at least one label, found none");
  require(!KeyIndex(keys).has_repeats(), "expected {} distinct labels, found one twice",
          keys.size());
  // Every map of every run shares the keys, so nobody may write to them.
  return std::make_shared<Tensor>(Tensor::borrow(keys.dtype(), keys.data(), keys.byte_size(),
                                                 keys.shape(), std::make_shared<Tensor>(keys)));
}

template <class Size>
void require_rows(const SmallVector<Size>& shape, const Tensor& keys) {
  require((shape.size() == 1 || shape.size() == 2) && may_equal(shape.back(), keys.shape()[0]),
          "expected rows with a value for each of {} labels, found the shape {}", keys.size(),
          shape);
}

void infer_zip_map(ShapeContext& context) {
  const auto& keys = context.attributes.prepared<Tensor>();
  require(context.type(0).is_tensor() && is_float(context.dtype(0)),
          "expected a tensor of floats, found {}", context.type(0));
  if (context.type(0).shape) {
    require_rows(context.shape(0), keys);
  }
  // The standard has only float32 here, but skl2onnx also writes models that zip float64.
  context.output() = Type::sequence(Type::map(keys.dtype(), context.type(0)));
}

void run_zip_map(KernelContext& context) {
  const auto& keys = context.attributes.prepared<Tensor>();
  const Operand& input = context.input(0);
  require_rows(input.shape, keys);
  const auto values = std::make_shared<Tensor>(input.to_value().tensor());
  const size_t row_bytes = keys.size() * element_size(input.dtype);
  auto* next = static_cast<std::byte*>(values->mutable_data());
  const int64_t rows = input.shape.size() == 2 ? input.shape[0] : 1;
  MemoryBudget::require_room(rows * int64_t{sizeof(Value)});
  std::vector<Value> maps(rows);
  for (Value& map : maps) {
    map = ValueAccess::map_unchecked(
        keys, Tensor::borrow(input.dtype, next, row_bytes, keys.shape(), values));
    next += row_bytes;
  }
  context.output().structured = Value::sequence(std::move(maps));
}

/// Input 0 must map keys of type `key` to tensors. Returns their element type.
DType require_map(const ShapeContext& context, DType key) {
  const Type& type = context.type(0);
  require(type.kind == ValueKind::kMap && type.dtype == key && type.element->is_tensor() &&
              !is_packed(type.element->dtype),
          "expected a map from {} to numbers or strings, found {}", key, type);
  return type.element->dtype;
}

/// Entry i of a map, which must be one element, in the form that kernels have.
const void* map_element(const Value& map, size_t index) {
  const Value& values = map.values();
  if (values.kind() == ValueKind::kTensor) {
    return Operand::of(values.tensor()).at(static_cast<int64_t>(index));
  }
  const Tensor& value = values.elements()[index].tensor();
  require(value.size() == 1, "expected one element for each key, found {}", value.size());
  return TensorAccess::elements(value);
}

/// Strings are copied, since the map may be gone before the run ends.
void copy_element(KernelContext& context, const void* element, int64_t position) {
  const Operand& output = context.output();
  if (output.dtype == DType::kString) {
    output.as<StringRef>()[position] =
        context.strings.add(std::string(static_cast<const StringRef*>(element)->view()));
  } else {
    std::memcpy(output.at(position), element, element_size(output.dtype));
  }
}

struct Vocabulary {
  KeyIndex words;
  /// Each earlier column of a repeated word, and its last.
  std::vector<std::pair<int64_t, int64_t>> repeats = {};
};

Prepared prepare_dict_vectorizer(Attributes& attributes) {
  const std::string_view name =
      only_attribute(attributes, {"string_vocabulary", "int64_vocabulary"});
  auto vocabulary =
      std::make_shared<Vocabulary>(Vocabulary{KeyIndex(attribute_as_list(attributes, name))});
  attributes.erase(name);
  if (vocabulary->words.has_repeats()) {
    const std::vector<int64_t> last = vocabulary->words.find_all(vocabulary->words.keys());
    for (int64_t column = 0; column < std::ssize(last); ++column) {
      if (last[column] != column) {
        vocabulary->repeats.emplace_back(column, last[column]);
      }
    }
  }
  return vocabulary;
}

void infer_dict_vectorizer(ShapeContext& context) {
  const KeyIndex& words = context.attributes.prepared<Vocabulary>().words;
  context.output() =
      Type::tensor(require_map(context, words.keys().dtype()), Dims{1, words.size()});
}

/// Keys that the vocabulary lacks are passed over, as scikit-learn does.
void run_dict_vectorizer(KernelContext& context) {
  const auto& [words, repeats] = context.attributes.prepared<Vocabulary>();
  const Value& map = context.input(0).structured;
  Operand& output = context.output();
  output.resize({1, words.size()});
  std::fill_n(output.at(0), output.byte_size(), std::byte{0});
  const std::vector<int64_t> columns = words.find_all(map.keys());
  for (size_t i = 0; i < columns.size(); ++i) {
    if (columns[i] != KeyIndex::kNotFound) {
      copy_element(context, map_element(map, i), columns[i]);
    }
  }
  for (const auto& [column, last] : repeats) {
    copy_element(context, output.at(last), column);
  }
}

bool is_sparse(const Attributes& attributes) {
  return attributes.choice("map_form", {"DENSE", "SPARSE"}) == 1;
}

void infer_cast_map(ShapeContext& context) {
  constexpr std::array kTargets{DType::kFloat32, DType::kString, DType::kInt64};
  const Attributes& attributes = context.attributes;
  const DType source = require_map(context, DType::kInt64);
  require(source == DType::kString || is_numeric(source),
          "expected a map to numbers or strings, found {}", context.type(0));
  const Dim length = is_sparse(attributes) ? attributes.integer("max_map", 1) : context.late();
  require(may_be_at_least(length, 1), "expected 'max_map' to be 1 or more, found {}", length);
  context.output() =
      Type::tensor(kTargets[attributes.choice("cast_to", {"TO_FLOAT", "TO_STRING", "TO_INT64"})],
                   Dims{1, length});
}

void cast_map_entry(KernelContext& context, size_t index, int64_t position) {
  const Value& map = context.input(0).structured;
  const Value& values = map.values();
  const DType source =
      (values.kind() == ValueKind::kTensor ? values : values.elements()[index]).tensor().dtype();
  const void* element = map_element(map, index);
  const Operand& output = context.output();
  if (source == output.dtype) {
    copy_element(context, element, position);
  } else if (output.dtype == DType::kString) {
    // With six decimals, as in ONNX Runtime.
    output.as<StringRef>()[position] =
        context.strings.add(fmt::format("{:f}", element_as<double>(source, element)));
  } else {
    convert(source, element, output.dtype, output.at(position), 1);
  }
}

void run_cast_map(KernelContext& context) {
  const std::span<const int64_t> keys = context.input(0).structured.keys().span<int64_t>();
  Operand& output = context.output();
  if (!is_sparse(context.attributes)) {
    const std::span<size_t> order(context.scratch<size_t>(std::ssize(keys)), keys.size());
    std::iota(order.begin(), order.end(), 0);
    std::sort(order.begin(), order.end(), [&](size_t a, size_t b) { return keys[a] < keys[b]; });
    output.resize({1, std::ssize(keys)});
    for (int64_t position = 0; position < std::ssize(order); ++position) {
      cast_map_entry(context, order[position], position);
    }
    return;
  }
  const int64_t length = context.attributes.integer("max_map", 1);
  output.resize({1, length});
  if (output.dtype == DType::kString) {
    std::fill_n(output.as<StringRef>(), length,
                context.strings.add("0.f"));  // ONNX Runtime's zero.
  } else {
    std::fill_n(output.at(0), output.byte_size(), std::byte{0});
  }
  for (size_t i = 0; i < keys.size(); ++i) {
    require(keys[i] >= 0 && keys[i] < length, "expected keys from 0 to {}, found {}", length - 1,
            keys[i]);
    cast_map_entry(context, i, keys[i]);
  }
}

constexpr uint32_t kTraits = kAnyRank | kSizesItself | kExactTypes;
constexpr uint32_t kTakesMap = kTraits | kStructured | kAnyElements;

constexpr auto kOps = std::to_array<OpDef>({
    {"ai.onnx.ml.CastMap", {1, 1}, infer_cast_map, run_cast_map, kTakesMap},
    {"ai.onnx.ml.DictVectorizer",
     {1, 1},
     infer_dict_vectorizer,
     run_dict_vectorizer,
     kTakesMap,
     kAnyCount,
     prepare_dict_vectorizer},
    {"ai.onnx.ml.ZipMap", {1, 1}, infer_zip_map, run_zip_map, kTraits, kAnyCount, prepare_zip_map},
});

}  // namespace

std::span<const OpDef> map_ops() { return kOps; }

}  // namespace tiercel
