// Transpose, Slice, Concat and their like, and the Gather that is a channel shuffle.
#include "cpu/copy.h"
#include "cpu/kernels.h"
#include "cpu/listed_copies.h"
#include "ops/line_kernel.h"
#include "ops/shape_context.h"

namespace tiercel {
namespace {

constexpr size_t kLineAxis = 1;
constexpr size_t kChannelAxis = 3;

WindowAxis line_by_line(const KernelContext& context) {
  const int64_t lines = context.output().shape[kLineAxis];
  return {.input = lines, .output = lines};
}

/// Makes the job's lines of a copy whose first axes are pictures and lines, and whose arrays start
/// at the job's picture.
void copy_lines(StridedCopy copy, const float* source, const LineJob& job) {
  copy.shape[0] = 1;
  copy.shape[kLineAxis] = job.lines.size();
  copy.source.data = const_cast<float*>(source) + job.lines.begin * copy.source.strides[kLineAxis];
  copy.target.data = job.output + job.lines.begin * copy.target.strides[kLineAxis];
  copy_floats(ThreadPool::serial(), copy);
}

class CopyKernel : public ListedCopies {
 public:
  CopyKernel(CopyLister list, KernelTraits traits) : list_(list), traits_(traits) {}

  std::string_view name() const override { return "copy"; }
  KernelTraits traits() const override { return traits_; }

 private:
  void list(const KernelContext& context, CopyVisitor visit) const override {
    list_(context, visit);
  }

  CopyLister list_;
  KernelTraits traits_;
};

/// The Transpose that puts a picture's channels last.
class InterleaveKernel final : public CopyKernel, public LineKernel {
 public:
  using CopyKernel::CopyKernel;

  bool reads_lines() const override { return false; }
  WindowAxis line_window(const KernelContext& context) const override {
    return line_by_line(context);
  }

  void run_lines(const KernelContext& context, const LineJob& job) const override {
    const Operand& output = context.output();
    const Sizes from = context.input(0).strides();
    copy_lines({output.shape,
                {nullptr, {from[0], from[2], from[3], from[1]}},
                {nullptr, output.strides()}},
               context.input(0).as<float>() + job.picture * from[0], job);
  }
};

/// Deals out the members of `groups` groups in turn, which transposes one axis seen as two.
class ShuffleKernel : public ListedCopies {
 public:
  ShuffleKernel(size_t axis, int64_t groups) : axis_(axis), groups_(groups) {}

  std::string_view name() const override { return "shuffle"; }
  KernelTraits traits() const override { return {.pitched_inputs = 1, .pitched_output = true}; }

 protected:
  StridedCopy copy_of(const KernelContext& context) const {
    const Operand& input = context.input(0);
    const Operand& output = context.output();
    const int64_t members = input.shape[axis_] / groups_;
    const Sizes source = input.strides();
    const Sizes target = output.strides();
    return {split(input.shape, members, groups_),
            {input.data, split(source, source[axis_], source[axis_] * members)},
            {output.data, split(target, target[axis_] * groups_, target[axis_])}};
  }

 private:
  void list(const KernelContext& context, CopyVisitor visit) const override {
    visit(copy_of(context));
  }

  Sizes split(const Sizes& items, int64_t first, int64_t second) const {
    Sizes result = Sizes::from(items.slice(0, axis_));
    result.append(std::array{first, second});
    result.append(items.slice(axis_ + 1, items.size()));
    return result;
  }

  size_t axis_;
  int64_t groups_;
};

/// A shuffle along the last of four axes.
class ChannelShuffleKernel final : public ShuffleKernel, public LineKernel {
 public:
  using ShuffleKernel::ShuffleKernel;

  WindowAxis line_window(const KernelContext& context) const override {
    return line_by_line(context);
  }

  void run_lines(const KernelContext& context, const LineJob& job) const override {
    copy_lines(copy_of(context), job.input, job);
  }
};

}  // namespace

std::unique_ptr<Kernel> make_copy(const KernelRequest& request) {
  const std::string_view op = request.node.op;
  const CopyLister list = find_copy_lister(op);
  if (list == nullptr) {
    return nullptr;
  }
  const bool takes_pitches = op == "Concat" || op == "Slice" || op == "Split" || op == "Transpose";
  const KernelTraits traits{.pitched_inputs = takes_pitches ? ~0U : 0U,
                            .pitched_output = takes_pitches};
  if (op == "Transpose" &&
      std::ranges::equal(request.node.attributes.integers("perm"), std::array{0, 2, 3, 1})) {
    return std::make_unique<InterleaveKernel>(list, traits);
  }
  return std::make_unique<CopyKernel>(list, traits);
}

std::unique_ptr<Kernel> make_shuffle(const KernelRequest& request) {
  const Node& node = request.node;
  const Tensor* indices = node.op == "Gather" ? request.graph.constant(node.inputs[1]) : nullptr;
  if (indices == nullptr || indices->shape().size() != 1 || indices->size() < 4 ||
      !request.graph.type(node.inputs[0]).shape) {
    return nullptr;
  }
  const Dims& shape = *request.graph.type(node.inputs[0]).shape;
  const size_t axis = normalize_axis(node.attributes.integer("axis", 0), shape.size());
  const Integers sources = to_vector<int64_t>(*indices);
  const int64_t count = std::ssize(sources);
  const int64_t members = sources[1];
  if (shape[axis] != count || members < 1 || count % members != 0) {
    return nullptr;
  }
  const int64_t groups = count / members;
  for (int64_t i = 0; i < count; ++i) {
    if (sources[i] != i % groups * members + i / groups) {
      return nullptr;
    }
  }
  if (axis == kChannelAxis && shape.size() == kChannelAxis + 1) {
    return std::make_unique<ChannelShuffleKernel>(axis, groups);
  }
  return std::make_unique<ShuffleKernel>(axis, groups);
}

}  // namespace tiercel
