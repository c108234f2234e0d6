#include "api/link.h"

#include "api/signature.h"

namespace tiercel {
namespace {

/// Whether a result of these sizes, numbers or Dims, may be an input of the declared type. As for
/// any input, a scalar may come with axes.
template <class Shape>
bool may_fit(const TypeInfo& type, const Shape& shape) {
  if (!type.shape || type.shape->empty()) {
    return !type.shape || std::ranges::all_of(shape, [](Dim size) { return may_equal(size, 1); });
  }
  return std::ranges::equal(*type.shape, shape, [](const Dimension& declared, Dim size) {
    return declared.size < 0 || may_equal(size, declared.size);
  });
}

}  // namespace

StateLink::StateLink(End output, End input, const Type& computed, bool has_final_shape,
                     Device device)
    : output_(output), input_(input) {
  const TypeInfo& declared = input.info->type;
  const Type* result = &computed;
  for (const TypeInfo* type = &declared; type != nullptr; type = type->element.get()) {
    if (type->kind == ValueKind::kOptional && result->kind != ValueKind::kOptional) {
      continue;
    }
    if (type->kind != result->kind || type->dtype != result->dtype) {
      refuse(to_string(computed));
    }
    result = result->element.get();
  }
  if (declared.kind != ValueKind::kTensor) {
    return;
  }
  if (has_final_shape && computed.shape && !may_fit(declared, *computed.shape)) {
    refuse(to_string(computed));
  }
  if (declared.dtype != DType::kString) {
    state_ = std::make_unique<LinkedState>(input.index, device);
  }
}

void StateLink::refuse(std::string_view found) const {
  fail(ErrorCode::kInvalidArgument, "output '{}' cannot feed input '{}': expected {}, found {}",
       output_.info->name, input_.info->name, to_string(input_.info->type), found);
}

OutputRequest StateLink::request() const {
  using Kind = OutputRequest::Kind;
  return {.kind = state_ ? Kind::kLinked : Kind::kFresh, .state = state_.get()};
}

void StateLink::check(const Value& input) const {
  const TypeInfo& declared = input_.info->type;
  if (state_ && !may_fit(declared, state_->shape())) {
    refuse(fmt::format("{}{}", declared.dtype, state_->shape()));
  }
  if (!state_) {
    try {
      check_input(*input_.info, input);
    } catch (const Error& error) {
      rethrow_in(fmt::format("the link from output '{}'", output_.info->name), error);
    }
  }
}

// The stand-in has axes if the state does, since the Session chooses a program by that.
void StateLink::carry(OutputRequest& output, Value& input) {
  if (!state_) {
    input = output.value;
  } else {
    const bool is_scalar = state_->target().shape.empty();
    if (!is_carrying_ || input.tensor().shape().empty() != is_scalar) {
      const DType dtype = input_.info->type.dtype;
      input = is_scalar ? Tensor::zeros(dtype, {}) : Tensor::empty(dtype);
    }
    state_->commit();
  }
  output.value = {};
  is_carrying_ = true;
}

void StateLink::restart() {
  is_carrying_ = false;
  if (state_) {
    state_->forget();
  }
}

Value StateLink::read(const Value& input) const {
  require(is_carrying_, "no run has computed output '{}' since its linked input '{}' was bound",
          output_.info->name, input_.info->name);
  return state_ ? Value(state_->copy()) : input;
}

}  // namespace tiercel
