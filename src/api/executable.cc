#include "api/executable.h"

#include "api/signature.h"

namespace tiercel {
namespace {

using Kind = OutputRequest::Kind;

bool has_shape(const Tensor& tensor, const Sizes& shape) {
  return std::equal(shape.begin(), shape.end(), tensor.shape().begin(), tensor.shape().end());
}

/// Has the steps write straight into the caller's tensor, where that is possible and safe.
void aim_output(Frame& frame, size_t index, OutputRequest& request, std::span<const Value> inputs) {
  frame.want(index, request.kind != Kind::kUnwanted);
  if (request.kind == Kind::kFresh) {
    request.value = {};
  }
  if (request.kind == Kind::kUnwanted || !frame.can_redirect(index)) {
    return;
  }
  const Operand& planned = frame.output(index);
  if (request.kind == Kind::kFresh) {
    request.value = Tensor::allocate(planned.dtype, to_shape(planned.shape));
  }
  const Tensor& tensor = request.value.tensor();
  const bool is_read = request.kind == Kind::kBound &&
                       std::any_of(inputs.begin(), inputs.end(),
                                   [&](const Value& input) { return overlaps(tensor, input); });
  if (has_shape(tensor, planned.shape) && tensor.size() > 0 && !is_read) {
    frame.redirect(index, tensor.mutable_data());
  }
}

}  // namespace

std::unique_ptr<Frame> Executable::take_frame() {
  if (const std::lock_guard lock(mutex_); !idle_frames_.empty()) {
    std::unique_ptr<Frame> frame = std::move(idle_frames_.back());
    idle_frames_.pop_back();
    return frame;
  }
  return std::make_unique<Frame>(program_);
}

void Executable::give_back(std::unique_ptr<Frame> frame) {
  frame->release_structured();
  const std::lock_guard lock(mutex_);
  idle_frames_.push_back(std::move(frame));
}

void Executable::deliver(const Frame& frame, std::span<OutputRequest> outputs) const {
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Operand& result = frame.output(i);
    if (outputs[i].kind == Kind::kBound && !has_shape(outputs[i].value.tensor(), result.shape)) {
      fail(ErrorCode::kInvalidArgument,
           "output '{}' is bound to the wrong shape: expected {} for these inputs, found {}",
           outputs_[i].name, result.shape, to_string(outputs[i].value.tensor().shape()));
    }
  }
  // Results may refer to the strings of an input, which a bound output may be about to replace.
  std::vector<std::pair<Tensor, Value>> bound_strings;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Operand& result = frame.output(i);
    Value& value = outputs[i].value;
    outputs[i].computed = outputs[i].kind != Kind::kUnwanted;
    if (!outputs[i].computed) {
      continue;
    }
    if (value.kind() == ValueKind::kNone) {
      value = result.to_value();
    } else if (result.dtype == DType::kString) {
      bound_strings.emplace_back(value.tensor(), result.to_value());
    } else if (value.tensor().data() != result.data) {
      convert(result.dtype, result.data, result.dtype, value.tensor().mutable_data(),
              result.size());
    }
  }
  for (const auto& [target, copy] : bound_strings) {
    const std::span<std::string> texts = copy.tensor().mutable_span<std::string>();
    std::move(texts.begin(), texts.end(), target.mutable_span<std::string>().begin());
  }
}

// A run that throws drops its frame, and with it the memory that an absurd input made it take.
void Executable::run(std::span<const Value> inputs, std::span<OutputRequest> outputs,
                     ThreadPool& pool, size_t required) {
  std::unique_ptr<Frame> frame = take_frame();
  size_t next_input = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (i < required || inputs[i].kind() != ValueKind::kNone) {
      const bool is_tensor = program_.values[program_.inputs[next_input]].type.is_tensor();
      frame->set_input(next_input++, is_tensor ? Operand::of(inputs[i].tensor())
                                               : Operand{.structured = inputs[i]});
    }
  }
  StringPool strings;
  try {
    frame->prepare();
    for (size_t i = 0; i < outputs.size(); ++i) {
      aim_output(*frame, i, outputs[i], inputs);
    }
    frame->execute(pool, strings);
    deliver(*frame, outputs);
  } catch (...) {
    for (OutputRequest& output : outputs) {
      output.value = output.kind == Kind::kBound ? output.value : Value();
      output.computed = false;
    }
    throw;
  }
  give_back(std::move(frame));
}

}  // namespace tiercel
