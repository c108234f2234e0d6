#include "ops/custom.h"

#include "ops/op_def.h"
#include "ops/recipe.h"

namespace tiercel {
namespace {

struct CustomCall {
  CustomOperator custom;
  NodeAttributes attributes;
};

/// Runs the caller's code, whose exceptions must become ours to be given the node's name.
void guarded(FunctionRef<void()> action) {
  try {
    action();
  } catch (const Error&) {
    throw;
  } catch (const std::exception& error) {
    fail(ErrorCode::kInvalidArgument, "{}", error.what());
  }
}

std::vector<TensorType> apply_rule(const CustomCall& call, std::span<const TensorType> inputs,
                                   size_t output_count) {
  std::vector<TensorType> types;
  guarded([&] { types = call.custom.shape_rule(call.attributes, inputs); });
  require(types.size() >= output_count, "expected the shape rule to give {} types, found {}",
          output_count, types.size());
  for (size_t i = 0; i < types.size(); ++i) {
    require(is_storable(types[i].dtype), "the shape rule gave output {} no element type", i);
  }
  return types;
}

void infer_custom(ShapeContext& context) {
  std::vector<TensorType> inputs(context.input_count());
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs[i].dtype = context.has(i) ? context.dtype(i) : DType::kUndefined;
    if (context.has(i) && context.type(i).shape) {
      Shape& shape = inputs[i].shape.emplace();
      for (const Dim dim : context.shape(i)) {
        shape.push_back(dim.is_number() ? dim.number() : -1);
      }
    }
  }
  const std::vector<TensorType> types =
      apply_rule(context.attributes.prepared<CustomCall>(), inputs, context.output_count());
  for (size_t i = 0; i < context.output_count(); ++i) {
    Type& output = context.output(i) = Type::tensor(types[i].dtype);
    if (types[i].shape) {
      output.shape.emplace();
      for (const int64_t size : *types[i].shape) {
        output.shape->push_back(size >= 0 ? size : context.late());
      }
    }
  }
}

/// Strings have another form inside the engine, so they alone are copied.
Tensor input_tensor(const Operand& input) {
  if (input.dtype == DType::kString) {
    return input.to_value().tensor();
  }
  return Tensor::borrow(input.dtype, static_cast<const void*>(input.data), input.byte_size(),
                        to_shape(input.shape));
}

/// `output` is null for one that the node does not name.
Tensor output_tensor(const TensorType& type, Operand* output) {
  if (!type.shape ||
      std::any_of(type.shape->begin(), type.shape->end(), [](int64_t size) { return size < 0; })) {
    return {};
  }
  if (output == nullptr || output->dtype == DType::kString) {
    return Tensor::allocate(type.dtype, *type.shape);
  }
  output->resize(Sizes::from(*type.shape));
  return Tensor::borrow(output->dtype, output->data, output->byte_size(), *type.shape);
}

bool fits(const TensorType& type, const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  return !type.shape || std::equal(type.shape->begin(), type.shape->end(), shape.begin(),
                                   shape.end(), [](int64_t expected, int64_t size) {
                                     return expected < 0 || expected == size;
                                   });
}

void run_custom(KernelContext& context) {
  const auto& call = context.attributes.prepared<CustomCall>();
  std::vector<Tensor> inputs;
  std::vector<TensorType> input_types;
  for (const Operand* input : context.inputs) {
    inputs.push_back(input != nullptr ? input_tensor(*input) : Tensor());
    input_types.push_back(input != nullptr ? TensorType{input->dtype, to_shape(input->shape)}
                                           : TensorType{});
  }
  const std::vector<TensorType> types = apply_rule(call, input_types, context.outputs.size());
  std::vector<Tensor> outputs;
  outputs.reserve(types.size());
  for (size_t i = 0; i < types.size(); ++i) {
    outputs.push_back(
        output_tensor(types[i], i < context.outputs.size() ? context.outputs[i] : nullptr));
  }
  guarded([&] { call.custom.kernel(call.attributes, inputs, outputs); });
  for (size_t i = 0; i < context.outputs.size(); ++i) {
    Operand& output = context.output(i);
    const Tensor& result = outputs[i];
    require(result.dtype() == output.dtype && fits(types[i], result),
            "expected the kernel to give {}{} as output {}, found {}{}", output.dtype,
            types[i].shape ? to_string(*types[i].shape) : "", i, result.dtype(),
            to_string(result.shape()));
    if (result.data() != output.data || Sizes::from(result.shape()) != output.shape) {
      // The kernel's tensor may view strings that will not outlive this call.
      output.assign(result.dtype() == DType::kString ? result.to(DType::kString) : result,
                    context.strings);
    }
  }
}

// Below kAnyCount, so that inputs may be left out.
constexpr int kMaxInputs = kAnyCount - 1;

constexpr std::array kOps{OpDef{kCustomOp,
                                {0, kMaxInputs, kAnyCount},
                                infer_custom,
                                run_custom,
                                (kAnyValue & ~kStructured) | kImpure}};

}  // namespace

Attributes custom_attributes(const CustomOperator& custom, const Attributes& attributes) {
  auto call = std::make_shared<CustomCall>(CustomCall{custom});
  for (const Attributes::Entry& entry : attributes.entries()) {
    std::visit(
        [&]<class T>(const T& value) {
          if constexpr (std::is_constructible_v<AttributeValue, std::in_place_type_t<T>, T>) {
            call->attributes.emplace(entry.first, value);
          }
        },
        entry.second);
  }
  const Prepared recipe = std::make_shared<Recipe>(Recipe{custom.domain, custom.name, attributes});
  return {{std::string(kPrepared), Prepared(std::move(call))}, {std::string(kRecipe), recipe}};
}

std::span<const OpDef> custom_ops() { return kOps; }

}  // namespace tiercel
