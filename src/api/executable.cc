#include "api/executable.h"

#include "api/signature.h"

namespace tiercel {
namespace {

using Kind = OutputRequest::Kind;

bool fits(const Tensor& tensor, const Operand& result) {
  const Shape& shape = tensor.shape();
  return tensor.dtype() == result.dtype && tensor.has_shape() &&
         std::equal(shape.begin(), shape.end(), result.shape.begin(), result.shape.end());
}

Place place_of(const Device& device) {
  return device.kind == DeviceKind::kCpu ? Place::kHost : Place::kDevice;
}

Device device_of(const OutputRequest& request) {
  return request.kind == Kind::kBound ? request.value.tensor().device() : request.device;
}

/// Begins and ends a run on a stream, if there is one. However the run ends, the device has then
/// finished with the caller's memory.
class StreamUse {
 public:
  StreamUse(Stream* stream, const RunContext& context, std::span<const Value> inputs,
            std::span<const OutputRequest> outputs)
      : stream_(stream) {
    if (stream == nullptr) {
      return;
    }
    const auto on_device = [](const Value& value) {
      return value.kind() == ValueKind::kTensor && value.tensor().device() != Device{};
    };
    const bool shares_memory = std::ranges::any_of(inputs, on_device) ||
                               std::ranges::any_of(outputs, [&](const OutputRequest& output) {
                                 return output.device != Device{} || on_device(output.value);
                               });
    stream->begin_run({context.caller_stream, shares_memory});
  }
  StreamUse(const StreamUse&) = delete;
  StreamUse& operator=(const StreamUse&) = delete;

  ~StreamUse() {
    if (stream_ != nullptr) {
      stream_->end_run();
    }
  }

 private:
  Stream* stream_;
};

/// Unset if the request's tensor has another shape, and must keep it.
Tensor target_for(const OutputRequest& request, const Operand& result) {
  if (request.kind == Kind::kFresh) {
    const bool reusable = request.value.kind() == ValueKind::kTensor &&
                          TensorAccess::is_only_handle(request.value.tensor()) &&
                          fits(request.value.tensor(), result);
    return reusable ? request.value.tensor()
                    : Tensor::allocate(result.dtype, to_shape(result.shape), request.device,
                                       request.allocator);
  }
  const Tensor& bound = request.value.tensor();
  if (fits(bound, result)) {
    return bound;
  }
  return TensorAccess::is_resizable(bound)
             ? TensorAccess::allocate_like(bound, to_shape(result.shape))
             : Tensor();
}

/// Has the steps write straight into the caller's tensor, where that is possible and safe.
void aim_output(Frame& frame, size_t index, OutputRequest& request, std::span<const Value> inputs) {
  frame.want(index, request.kind != Kind::kUnwanted);
  if (request.kind == Kind::kUnwanted || !frame.can_redirect(index) ||
      frame.output(index).place != place_of(device_of(request))) {
    return;
  }
  const Tensor& target = request.target = target_for(request, frame.output(index));
  if (target.size() == 0 || (target.device() != Device{} && !is_device_aligned(target.address()))) {
    return;
  }
  const bool is_new = TensorAccess::is_only_handle(target);
  const bool is_read =
      !is_new && std::any_of(inputs.begin(), inputs.end(),
                             [&](const Value& input) { return overlaps(target, input); });
  if (!is_read) {
    frame.redirect(index, target.address());
  }
}

/// Has the steps write straight into a linked state, where that is possible.
void aim_state(Frame& frame, size_t index, LinkedState& state, const Growth* growth,
               std::span<const Value> inputs) {
  frame.want(index, true);
  if (frame.can_redirect(index)) {
    const Operand& target = state.aim(frame.output(index), growth, inputs[state.input()]);
    frame.redirect(index, target.data, target.pitch);
  }
}

/// The number among the program's inputs of the Session's input `index`.
size_t program_input(size_t index, std::span<const Value> inputs, size_t required) {
  const auto is_given = [](const Value& input) { return input.kind() != ValueKind::kNone; };
  return index <= required ? index
                           : required + std::ranges::count_if(
                                            inputs.subspan(required, index - required), is_given);
}

Value deep_copy(const Value& value) {
  if (value.kind() == ValueKind::kSequence) {
    std::vector<Value> elements;
    for (const Value& element : value.elements()) {
      elements.push_back(deep_copy(element));
    }
    return Value::sequence(std::move(elements));
  }
  if (value.kind() == ValueKind::kMap) {
    return Value::map(deep_copy(value.keys()).tensor(), deep_copy(value.values()));
  }
  return value.kind() == ValueKind::kTensor ? value.tensor().to(value.tensor().dtype()) : value;
}

/// Strings, and the tensors in a structured result, may still be those of an input, which a bound
/// output is about to overwrite. So they are taken first.
std::vector<Value> take_shared_results(const Frame& frame, std::span<OutputRequest> outputs) {
  std::vector<Value> strings;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Operand& result = frame.output(i);
    if (outputs[i].kind == Kind::kUnwanted) {
      continue;
    }
    if (result.dtype == DType::kString) {
      strings.push_back(result.to_value());
    } else if (!result.is_tensor()) {
      const bool endangered = std::any_of(outputs.begin(), outputs.end(), [&](const auto& other) {
        return other.kind == Kind::kBound && overlaps(other.value.tensor(), result.structured);
      });
      outputs[i].value = endangered ? deep_copy(result.structured) : result.structured;
    }
  }
  return strings;
}

bool is_download(const Operand& result, const OutputRequest& request) {
  return request.kind != Kind::kUnwanted && request.kind != Kind::kLinked &&
         result.place == Place::kDevice && request.target.device() == Device{};
}

/// Waits only once for them all. If a kernel has failed, no output is written.
void download_results(const Frame& frame, std::span<const OutputRequest> outputs, Stream& stream) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (const Operand& result = frame.output(i); is_download(result, outputs[i])) {
      stream.download(outputs[i].target.address(), result.data, result.byte_size());
    }
  }
  stream.synchronize();
}

void deliver(const Frame& frame, std::span<OutputRequest> outputs, Stream* stream) {
  const std::vector<Value> strings = take_shared_results(frame, outputs);
  auto next_strings = strings.begin();
  if (stream != nullptr) {
    download_results(frame, outputs, *stream);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Operand& result = frame.output(i);
    OutputRequest& request = outputs[i];
    request.computed = request.kind != Kind::kUnwanted;
    if (!request.computed || !result.is_tensor()) {
      continue;
    }
    if (request.kind == Kind::kLinked) {
      if (const Operand& target = request.state->target(); target.data != result.data) {
        transfer(stream, result, target.place, target.data);
      }
      continue;
    }
    const bool has_arrived = is_download(result, request);
    Tensor target = std::exchange(request.target, {});
    if (result.dtype == DType::kString) {
      const std::span<std::string> texts = next_strings++->tensor().mutable_span<std::string>();
      std::move(texts.begin(), texts.end(), target.mutable_span<std::string>().begin());
    } else if (!has_arrived && target.address() != result.data) {
      transfer(stream, result, place_of(target.device()), target.address());
    }
    if (request.kind == Kind::kFresh) {
      request.value = std::move(target);
    } else if (!target.is(request.value.tensor())) {
      TensorAccess::refill(request.value.tensor(), target);
    }
  }
  if (stream != nullptr) {
    stream->synchronize();
  }
}

/// Whether a run that has just ended could be repeated by its steps alone.
bool is_repeatable(const Frame& frame, std::span<const Value> inputs,
                   std::span<const OutputRequest> outputs) {
  const auto is_fixed = [](const Value& value) {
    return value.kind() == ValueKind::kTensor && !TensorAccess::is_resizable(value.tensor());
  };
  for (size_t i = 0; i < outputs.size(); ++i) {
    const OutputRequest& output = outputs[i];
    const bool is_in_place = output.kind == Kind::kBound && is_fixed(output.value) &&
                             frame.can_redirect(i) &&
                             frame.output(i).data == output.value.tensor().address();
    if (!is_in_place && output.kind != Kind::kUnwanted) {
      return false;
    }
  }
  return std::ranges::all_of(inputs, [&](const Value& input) {
    return input.kind() == ValueKind::kNone || is_fixed(input);
  });
}

}  // namespace

std::unique_ptr<Executable::Lane> Executable::take_lane() {
  if (Lane* latest = latest_lane_.exchange(nullptr)) {
    return std::unique_ptr<Lane>(latest);
  }
  if (const std::lock_guard lock(mutex_); !idle_lanes_.empty()) {
    std::unique_ptr<Lane> lane = std::move(idle_lanes_.back());
    idle_lanes_.pop_back();
    return lane;
  }
  return std::make_unique<Lane>(program_);
}

void Executable::give_back(std::unique_ptr<Lane> lane) {
  lane->frame.release_structured();
  lane.reset(latest_lane_.exchange(lane.release()));
  if (lane) {
    const std::lock_guard lock(mutex_);
    idle_lanes_.push_back(std::move(lane));
  }
}

void Executable::trim() {
  const std::unique_ptr<Lane> latest(latest_lane_.exchange(nullptr));
  std::vector<std::unique_ptr<Lane>> idle;
  const std::lock_guard lock(mutex_);
  idle.swap(idle_lanes_);
}

// All that can fail comes before the first copy, so a failed run leaves its inputs as they were.
void Executable::choose_targets(const Frame& frame, std::span<OutputRequest> outputs) const {
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Operand& result = frame.output(i);
    OutputRequest& request = outputs[i];
    if (request.kind == Kind::kLinked) {
      if (!frame.can_redirect(i)) {
        request.state->aim(result, nullptr, {});
      }
      continue;
    }
    if (request.kind == Kind::kUnwanted || !result.is_tensor() || fits(request.target, result)) {
      continue;
    }
    request.target = target_for(request, result);
    if (request.target.dtype() == DType::kUndefined) {
      fail(ErrorCode::kInvalidArgument,
           "output '{}' is bound to the wrong shape: expected {} for these inputs, found {}",
           output_names_[i], result.shape, to_string(request.value.tensor().shape()));
    }
  }
}

const Growth* Executable::growth_from(size_t input, size_t output) const {
  const std::optional<Growth>& growth = growths_[output];
  return growth && growth->input == input ? &*growth : nullptr;
}

void Executable::set_inputs(Frame& frame, std::span<const Value> inputs,
                            std::span<const OutputRequest> outputs, size_t required) const {
  size_t next = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (i >= required && inputs[i].kind() == ValueKind::kNone) {
      continue;
    }
    if (!program_.values[program_.inputs[next]].type.is_tensor()) {
      frame.set_input(next, {.structured = inputs[i]});
    } else if (inputs[i].tensor().has_shape()) {
      frame.set_input(next, Operand::of(inputs[i].tensor()));
    }
    ++next;
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (LinkedState* state = outputs[i].state; state != nullptr && state->is_set()) {
      const size_t input = program_input(state->input(), inputs, required);
      frame.set_input(input, state->feed(growth_from(input, i)));
    }
  }
}

void Executable::aim_outputs(Frame& frame, std::span<const Value> inputs,
                             std::span<OutputRequest> outputs, size_t required) const {
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (LinkedState* state = outputs[i].state) {
      const bool is_fed = inputs[state->input()].kind() != ValueKind::kNone;
      const size_t input = program_input(state->input(), inputs, required);
      aim_state(frame, i, *state, is_fed ? growth_from(input, i) : nullptr, inputs);
    } else {
      aim_output(frame, i, outputs[i], inputs);
    }
  }
}

// A run that throws drops its frame, and with it the memory that an absurd input made it take.
std::optional<Receipt> Executable::run(std::span<const Value> inputs,
                                       std::span<OutputRequest> outputs, RunContext& context,
                                       size_t required) {
  std::unique_ptr<Lane> lane = take_lane();
  Frame& frame = lane->frame;
  context.stream = lane->stream.get();
  set_inputs(frame, inputs, outputs, required);
  const auto size_of = [&](SizeAssumptions::Axis at) {
    return frame.input(at.input).shape[at.axis];
  };
  if (!assumptions_.empty() && !assumptions_.hold(size_of)) {
    lane->receipt = Receipt::kNone;
    give_back(std::move(lane));
    return std::nullopt;
  }
  try {
    const StreamUse use(context.stream, context, inputs, outputs);
    frame.prepare();
    aim_outputs(frame, inputs, outputs, required);
    frame.execute(context);
    choose_targets(frame, outputs);
    const auto copy = [&] { deliver(frame, outputs, context.stream); };
    if (context.observer != nullptr && context.stream != nullptr) {
      context.observer->deliver([&] { context.stream->time(copy); });
    } else {
      copy();
    }
  } catch (...) {
    for (OutputRequest& output : outputs) {
      output.value = output.kind == Kind::kBound ? output.value : Value();
      output.target = {};
      output.computed = false;
    }
    throw;
  }
  const bool repeatable =
      !lane->stream && program_.structured.empty() && is_repeatable(frame, inputs, outputs);
  const Receipt receipt = lane->receipt = repeatable ? Receipt{++receipts_} : Receipt::kNone;
  give_back(std::move(lane));
  return receipt;
}

bool Executable::run_again(Receipt receipt, RunContext& context) {
  std::unique_ptr<Lane> lane = take_lane();
  const bool is_unchanged = lane->receipt == receipt;
  if (is_unchanged) {
    lane->frame.execute(context);
  }
  give_back(std::move(lane));
  return is_unchanged;
}

}  // namespace tiercel
