// Operators that look up each element in a list: CategoryMapper, LabelEncoder and OneHotEncoder.
#include <cmath>
#include <numeric>
#include <optional>

#include "ops/lookup.h"
#include "ops/op_def.h"

namespace tiercel {
namespace {

/// The attribute that gives the value for keys that are not found, or else the standard one.
Tensor default_value(const Attributes& attributes, DType dtype) {
  if (attributes.has("default_tensor")) {
    Tensor given = attribute_as_list(attributes, "default_tensor");
    require(given.size() == 1 && given.dtype() == dtype,
            "expected 'default_tensor' to hold one {}, found {} of {}", dtype, given.size(),
            given.dtype());
    return given;
  }
  if (dtype == DType::kString) {
    Tensor text = Tensor::zeros(DType::kString, {1});
    text.mutable_span<std::string>()[0] = attributes.text("default_string", "_Unused");
    return text;
  }
  return is_float(dtype)
             ? make_tensor<float>({attributes.real("default_float", -0.0F)}, {1}, dtype)
             : make_tensor<int64_t>({attributes.integer("default_int64", -1)}, {1}, dtype);
}

struct Mapping {
  Mapping(const Attributes& attributes, const Tensor& keys, const Tensor& values)
      : keys(keys), values(values), fallback(default_value(attributes, values.dtype())) {
    require(keys.size() == values.size(), "expected a value for each of {} keys, found {}",
            keys.size(), values.size());
  }

  KeyIndex keys;
  ElementList values;
  ElementList fallback;
};

/// The older operators map either way, as the input's type asks.
struct Encoder {
  Mapping forward;
  std::optional<Mapping> backward = {};

  const Mapping& mapping_for(DType dtype) const {
    const Mapping& mapping = backward && backward->keys.accepts(dtype) ? *backward : forward;
    require(mapping.keys.accepts(dtype), "expected the input to hold {} like the keys, found {}",
            mapping.keys.keys().dtype(), dtype);
    return mapping;
  }
};

Prepared map_both_ways(const Attributes& attributes, const Tensor& strings,
                       const Tensor& integers) {
  return std::make_shared<Encoder>(
      Encoder{{attributes, strings, integers}, Mapping(attributes, integers, strings)});
}

Prepared prepare_category_mapper(Attributes& attributes) {
  return map_both_ways(attributes, attribute_as_list(attributes, "cats_strings"),
                       attribute_as_list(attributes, "cats_int64s"));
}

Prepared prepare_label_encoder(Attributes& attributes) {
  const std::string_view keys = only_attribute(
      attributes, {"keys_strings", "keys_int64s", "keys_floats", "keys_tensor", "classes_strings"});
  const Tensor key_list = attribute_as_list(attributes, keys);
  attributes.erase(keys);
  if (keys == "classes_strings") {
    Integers positions(key_list.size());
    std::iota(positions.begin(), positions.end(), 0);
    return map_both_ways(attributes, key_list, make_tensor(positions, key_list.shape()));
  }
  const std::string_view values = only_attribute(
      attributes, {"values_strings", "values_int64s", "values_floats", "values_tensor"});
  const Tensor value_list = attribute_as_list(attributes, values);
  attributes.erase(values);
  return std::make_shared<Encoder>(Encoder{{attributes, key_list, value_list}});
}

void infer_encoder(ShapeContext& context) {
  const Mapping& mapping = context.attributes.prepared<Encoder>().mapping_for(context.dtype(0));
  context.output() = Type::tensor(mapping.values.dtype(), context.type(0).shape);
}

void run_encoder(KernelContext& context) {
  const Mapping& mapping =
      context.attributes.prepared<Encoder>().mapping_for(context.input(0).dtype);
  mapping.values.gather(mapping.keys.find_input(context), context.output().data,
                        mapping.fallback.data());
}

Prepared prepare_one_hot(Attributes& attributes) {
  return std::make_shared<KeyIndex>(
      attribute_as_list(attributes, only_attribute(attributes, {"cats_int64s", "cats_strings"})));
}

void infer_one_hot(ShapeContext& context) {
  const auto& categories = context.attributes.prepared<KeyIndex>();
  const DType expected = categories.keys().dtype();
  require(expected == DType::kString ? context.dtype(0) == expected : is_numeric(context.dtype(0)),
          "expected the input to hold {} like the categories, found {}", expected,
          context.dtype(0));
  context.output() = Type::tensor(DType::kFloat32, context.type(0).shape);
  if (context.output().shape) {
    context.output().shape->push_back(categories.size());
  }
}

void run_one_hot(KernelContext& context) {
  const auto& categories = context.attributes.prepared<KeyIndex>();
  const std::span<int64_t> positions = categories.find_input(context);
  if (is_float(context.input(0).dtype)) {
    // A NaN converts to 0, but is not that category.
    const auto* reals = context.read<double>(0);
    for (size_t i = 0; i < positions.size(); ++i) {
      positions[i] = std::isnan(reals[i]) ? KeyIndex::kNotFound : positions[i];
    }
  }
  const bool allows_unknown = context.attributes.flag("zeros", true);
  const int64_t width = categories.size();
  auto* output = context.output().as<float>();
  context.pool.run_ranges(std::ssize(positions), width, [&](Range range, int) {
    std::fill(output + range.begin * width, output + range.end * width, 0.0F);
    for (int64_t i = range.begin; i < range.end; ++i) {
      if (positions[i] != KeyIndex::kNotFound) {
        output[i * width + positions[i]] = 1;
      }
    }
  });
  const auto unknown = std::find(positions.begin(), positions.end(), KeyIndex::kNotFound);
  if (!allows_unknown && unknown != positions.end()) {
    const Operand& input = context.input(0);
    const int64_t index = unknown - positions.begin();
    fail(ErrorCode::kInvalidArgument, "expected one of the {} known categories, found '{}'", width,
         input.dtype == DType::kString
             ? std::string(input.as<StringRef>()[index].view())
             : fmt::format("{}", element_as<double>(input.dtype, input.at(index))));
  }
}

constexpr uint32_t kTraits = kAnyRank | kAnyElements | kExactTypes;

constexpr auto kOps = std::to_array<OpDef>({
    {"ai.onnx.ml.CategoryMapper",
     {1, 1},
     infer_encoder,
     run_encoder,
     kTraits,
     kAnyCount,
     prepare_category_mapper},
    {"ai.onnx.ml.LabelEncoder",
     {1, 1},
     infer_encoder,
     run_encoder,
     kTraits,
     kAnyCount,
     prepare_label_encoder},
    {"ai.onnx.ml.OneHotEncoder",
     {1, 1},
     infer_one_hot,
     run_one_hot,
     kTraits,
     kAnyCount,
     prepare_one_hot},
});

}  // namespace

std::span<const OpDef> encoder_ops() { return kOps; }

}  // namespace tiercel
