// Pad and Resize. The portable kernels' own tables are uploaded when sizes change, so the GPU takes
// exactly the pixels that the CPU does.
#include "cuda/kernels/resample.h"

#include "cuda/lowering/copy.h"
#include "ops/padding.h"
#include "ops/resize_tables.h"

namespace tiercel::cuda {
namespace {

/// Tables for some axes, which lie one after the other on the GPU.
template <class Entry>
class Tables {
 public:
  explicit Tables(Memory& memory) : buffer_(std::make_shared<Buffer>(memory)) {}

  /// Gives where the table starts.
  int64_t add(const std::vector<Entry>& table) {
    entries_.insert(entries_.end(), table.begin(), table.end());
    return std::ssize(entries_) - std::ssize(table);
  }

  /// Gives the address of the first table, and starts afresh.
  const Entry* upload(CudaStream& stream) {
    const auto bytes = static_cast<int64_t>(entries_.size() * sizeof(Entry));
    stream.upload(buffer_->reserve(bytes), entries_.data(), bytes);
    entries_.clear();
    return reinterpret_cast<const Entry*>(buffer_->data());
  }

 private:
  std::shared_ptr<Buffer> buffer_;
  std::vector<Entry> entries_;
};

/// What is kept for a frame, with the tables' memory from the last plan.
template <class Plan>
Plan& plan_in(KernelContext& context, Memory& memory) {
  if (!context.kept.has_value()) {
    context.kept = Plan{decltype(Plan::tables)(memory)};
  }
  return std::any_cast<Plan&>(context.kept);
}

/// Takes each element of the output from the input, by a table for each axis that changes.
class PickingKernel : public CudaKernel {
 public:
  explicit PickingKernel(Memory& memory) : memory_(memory) {}

 protected:
  struct Picks {
    /// For each axis. Empty if it stays as it is.
    std::vector<std::span<const int64_t>> positions;
    Filler filler;
  };

  virtual Picks pick(KernelContext& context) const = 0;

 private:
  struct Plan {
    Tables<int32_t> tables;
    Picking picking = {};
  };

  void prepare(KernelContext& context, CudaStream& stream) const final {
    const Picks picks = pick(context);
    const Sizes& source = context.input(0).shape;
    const Operand& output = context.output();
    size_t rank = source.size();
    int64_t run = element_size(output.dtype);
    for (; rank > 0 && picks.positions[rank - 1].empty(); --rank) {
      run *= source[rank - 1];
    }
    auto& [tables, picking] = plan_in<Plan>(context, memory_);
    picking = {};
    picking.word_bytes = widest_word(run);
    picking.count = static_cast<uint32_t>(output.byte_size() / picking.word_bytes);
    picking.filler = picks.filler;
    // Where each axis has its table, or -1.
    Sizes starts;
    int64_t stride = 1;
    const auto add_axis = [&](int64_t from, int64_t to, int64_t start) {
      picking.axes[picking.axis_count++] = {Divisor(to), static_cast<uint32_t>(stride), nullptr};
      starts.push_back(start);
      stride *= from;
    };
    if (run > picking.word_bytes) {
      add_axis(run / picking.word_bytes, run / picking.word_bytes, -1);
    }
    while (rank-- > 0) {
      const std::span<const int64_t> positions = picks.positions[rank];
      if (!positions.empty()) {
        add_axis(source[rank], output.shape[rank],
                 tables.add({positions.begin(), positions.end()}));
      } else if (source[rank] > 1) {
        add_axis(source[rank], source[rank], -1);
      }
    }
    const int32_t* first_table = tables.upload(stream);
    for (size_t i = 0; i < starts.size(); ++i) {
      picking.axes[i].positions = starts[i] < 0 ? nullptr : first_table + starts[i];
    }
  }

  void queue(KernelContext& context, CudaStream& stream) const final {
    Picking picking = plan_in<Plan>(context, memory_).picking;
    picking.source = context.input(0).data;
    picking.target = context.output().data;
    launch_picking(stream.queue(), picking);
  }

  Memory& memory_;
};

class PadKernel final : public PickingKernel {
 public:
  using PickingKernel::PickingKernel;

  std::string_view name() const override { return "pad"; }

 private:
  Picks pick(KernelContext& context) const override {
    const Padding padding(context);
    Picks picks{{}, make_filler(context.output().dtype, padding.fill())};
    picks.positions.resize(context.output().shape.size());
    for (const int64_t axis : padding.axes()) {
      picks.positions[axis] = padding.positions(axis);
    }
    return picks;
  }
};

class NearestKernel final : public PickingKernel {
 public:
  using PickingKernel::PickingKernel;

  std::string_view name() const override { return "resize nearest"; }

 private:
  Picks pick(KernelContext& context) const override {
    const resize::Resampling resampling(context);
    const DoubleWord outside = resampling.outside_element();
    Picks picks{{}, make_filler(context.output().dtype, &outside)};
    picks.positions.resize(context.output().shape.size());
    for (const int64_t axis : resampling.axes()) {
      picks.positions[axis] = resampling.nearest(axis);
    }
    return picks;
  }
};

/// The axes of one pass: the last, and perhaps the one before it.
struct Pass {
  int64_t axis;
  bool is_pair;
  bool shrinks;
};

/// Those that shrink come first, so that nothing between them is larger than both ends.
std::vector<Pass> plan_passes(const KernelContext& context, const resize::Resampling& resampling) {
  const Sizes& from = context.input(0).shape;
  const Sizes& to = context.output().shape;
  Sizes axes = resampling.axes();
  std::vector<Pass> passes;
  while (!axes.empty()) {
    const int64_t axis = axes.back();
    axes.pop_back();
    // The taps of a pair multiply, and with antialiasing there may be any number.
    const bool is_pair =
        !axes.empty() && axes.back() == axis - 1 && !resampling.settings().antialias;
    if (is_pair) {
      axes.pop_back();
    }
    passes.push_back(
        {axis, is_pair,
         is_pair ? to[axis] * to[axis - 1] < from[axis] * from[axis - 1] : to[axis] < from[axis]});
  }
  std::ranges::stable_partition(passes, &Pass::shrinks);
  return passes;
}

std::vector<WeightedTap> narrow_taps(std::span<const resize::Tap> taps) {
  std::vector<WeightedTap> narrowed(taps.size());
  std::ranges::transform(taps, narrowed.begin(), [](const resize::Tap& tap) {
    return WeightedTap{static_cast<int32_t>(tap.position), static_cast<float>(tap.weight)};
  });
  return narrowed;
}

/// Linear and cubic Resize. Results between passes are float32.
class InterpolationKernel final : public CudaKernel {
 public:
  explicit InterpolationKernel(Memory& memory) : memory_(memory) {}

  std::string_view name() const override { return "resize"; }

 private:
  struct Plan {
    Tables<WeightedTap> tables;
    std::vector<Interpolation> passes = {};
  };

  void prepare(KernelContext& context, CudaStream& stream) const override {
    const resize::Resampling resampling(context);
    Plan& plan = plan_in<Plan>(context, memory_);
    plan.passes.clear();
    Sizes shape = context.input(0).shape;
    // Where the tables start, for x and y in turn.
    Sizes starts;
    const auto resized = [&](int64_t axis) {
      const std::span<const resize::Tap> taps = resampling.taps(axis);
      const int64_t before = std::exchange(shape[axis], context.output().shape[axis]);
      starts.push_back(plan.tables.add(narrow_taps(taps)));
      return Interpolation::Axis{static_cast<uint32_t>(before), Divisor(shape[axis]),
                                 static_cast<uint32_t>(std::ssize(taps) / shape[axis]), nullptr};
    };
    const auto trivial = [&] {
      starts.push_back(plan.tables.add({{0, 1}, {0, 0}}));
      return Interpolation::Axis{1, Divisor(1), 2, nullptr};
    };
    for (const Pass& pass : plan_passes(context, resampling)) {
      Interpolation& job = plan.passes.emplace_back();
      job.outer = around_axis(shape, pass.axis - (pass.is_pair ? 1 : 0)).outer;
      job.inner = around_axis(shape, pass.axis).inner;
      job.x = resized(pass.axis);
      job.y = pass.is_pair ? resized(pass.axis - 1) : trivial();
      job.outside_value = static_cast<float>(resampling.settings().outside_value);
    }
    const WeightedTap* first_table = plan.tables.upload(stream);
    for (size_t i = 0; i < plan.passes.size(); ++i) {
      plan.passes[i].x.taps = first_table + starts[2 * i];
      plan.passes[i].y.taps = first_table + starts[2 * i + 1];
    }
  }

  void queue(KernelContext& context, CudaStream& stream) const override {
    const std::vector<Interpolation>& passes = plan_in<Plan>(context, memory_).passes;
    if (passes.empty()) {
      transfer(&stream, context.input(0), context.output());
    }
    const void* source = context.input(0).data;
    for (size_t i = 0; i < passes.size(); ++i) {
      Interpolation job = passes[i];
      const bool is_last = i + 1 == passes.size();
      const int64_t pixels = int64_t{job.y.target_length.value()} * job.x.target_length.value();
      job.source_dtype = i == 0 ? context.input(0).dtype : DType::kFloat32;
      job.target_dtype = is_last ? context.output().dtype : DType::kFloat32;
      job.source = source;
      job.target =
          is_last ? context.output().data : stream.scratch<float>(job.outer * pixels * job.inner);
      launch_interpolation(stream.queue(), job);
      source = job.target;
    }
  }

  Memory& memory_;
};

bool interpolates(const Node& node) {
  return node.op == "Resize" && node.attributes.text("mode", "nearest") != "nearest";
}

bool supports(const Graph& graph, const Node& node) {
  if (node.op != "Pad" && node.op != "Resize") {
    return false;
  }
  const Type& input = graph.type(node.inputs[0]);
  return interpolates(node)
             ? is_gpu_float(input.dtype)
             : is_movable(input) && input.shape && input.shape->size() <= kMaxPickedAxes;
}

std::unique_ptr<Kernel> make(const KernelRequest& request) {
  if (request.node.op == "Pad") {
    return std::make_unique<PadKernel>(request.memory);
  }
  if (interpolates(request.node)) {
    return std::make_unique<InterpolationKernel>(request.memory);
  }
  return std::make_unique<NearestKernel>(request.memory);
}

}  // namespace

Lowering resample_lowering() { return {supports, make}; }

}  // namespace tiercel::cuda
