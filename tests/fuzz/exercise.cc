#include "exercise.h"

#include <cstring>

#include "onnx/tensor_proto.h"
#include "onnx/wire.h"
#include "proto_tree.h"
#include "tensor/dtype.h"
#include "tensor/sizes.h"

namespace tiercel::fuzz {
namespace {

constexpr int64_t kFreeSize = 32;
constexpr int64_t kSequenceLength = 2;

class InputMaker {
 public:
  InputMaker(Tensor feed, int64_t growth, int64_t most_elements)
      : feed_(std::move(feed)), growth_(growth), most_elements_(most_elements) {}

  Value make(const TypeInfo& type) const {
    if (type.kind == ValueKind::kTensor) {
      return filled(type.dtype, shape_for(type));
    }
    if (!type.element || (type.kind == ValueKind::kOptional && growth_ > 0)) {
      return {};
    }
    if (type.kind == ValueKind::kMap) {
      return Value::map(Tensor::zeros(type.dtype, {1}), filled(type.element->dtype, {1}));
    }
    const Value element = make(*type.element);
    return type.kind == ValueKind::kOptional
               ? element
               : Value::sequence(std::vector(kSequenceLength, element));
  }

 private:
  Shape shape_for(const TypeInfo& type) const {
    if (!type.shape) {
      return feed_.shape();
    }
    Shape shape;
    for (const Dimension& axis : *type.shape) {
      const size_t index = shape.size();
      const int64_t usual = index == 0 ? 1 : kFreeSize;
      const int64_t fed = index < feed_.shape().size() ? feed_.shape()[index] : usual;
      shape.push_back(axis.size >= 0 ? axis.size : std::min(fed, most_elements_) + growth_);
    }
    return shape;
  }

  Tensor filled(DType dtype, const Shape& shape) const {
    require(element_count(shape) <= most_elements_, "the input is too large to try");
    Tensor tensor = Tensor::zeros(dtype, shape);
    if (feed_.size() == 0) {
      return tensor;
    }
    const Tensor source = feed_.to(dtype);
    if (dtype == DType::kString) {
      size_t next = 0;
      for (std::string& text : tensor.mutable_span<std::string>()) {
        text = source.span<std::string>()[next++ % source.size()];
      }
      return tensor;
    }
    for (size_t done = 0; done < tensor.byte_size(); done += source.byte_size()) {
      std::memcpy(static_cast<char*>(tensor.mutable_data()) + done, source.data(),
                  std::min(source.byte_size(), tensor.byte_size() - done));
    }
    return tensor;
  }

  Tensor feed_;
  int64_t growth_;
  int64_t most_elements_;
};

void run(const Session& session, const Feeds& feeds, const Caps& caps, int64_t growth) {
  std::vector<NamedValue> inputs;
  for (const auto& [name, type] : session.inputs()) {
    const InputMaker maker(feeds.contains(name) ? feeds.at(name) : Tensor(), growth,
                           caps.memory / 16);
    inputs.emplace_back(name, maker.make(type));
  }
  const auto deadline = std::chrono::steady_clock::now() + caps.time;
  session.run(inputs, {},
              {.cancelled = [&] { return std::chrono::steady_clock::now() > deadline; }});
}

}  // namespace

bool succeeds(FunctionRef<void()> work) {
  try {
    work();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kInternal) {
      throw;
    }
    return false;
  }
  return true;
}

Feeds read_feeds(std::string_view model) {
  Feeds feeds;
  TensorReader tensors(nullptr, {});
  try {
    for (wire::Reader reader = wire::open(model); reader.next();) {
      if (reader.tag_and_type() != wire::bytes(kFeedField)) {
        reader.skip();
        continue;
      }
      succeeds([&, message = wire::read_bytes(reader)] {
        const TensorProto proto = parse_tensor(message);
        const Tensor view = tensors.read(proto);
        feeds.emplace(proto.name, view.to(view.dtype()));
      });
    }
  } catch (const protozero::exception&) {
    // The model will be refused too.
  }
  return feeds;
}

Outcome exercise(const Model& model, const Feeds& feeds, const Caps& caps, size_t variety) {
  SessionOptions options{.threads = 1, .memory_limit = caps.memory, .log_level = LogLevel::kOff};
  if (variety % 4 == 1) {
    options.optimization = OptimizationLevel::kNone;
  }
  std::optional<Session> session;
  if (!succeeds([&] { session.emplace(model, options); })) {
    return Outcome::kRefused;
  }
  const bool has_run = succeeds([&] { run(*session, feeds, caps, 0); });
  succeeds([&] { run(*session, feeds, caps, 1); });
  return has_run ? Outcome::kRan : Outcome::kFailedToRun;
}

}  // namespace tiercel::fuzz
