// The gathers and the scatters, whose indices are data on the GPU.
#include "cuda/kernels/indexing.h"

#include "cuda/lowering/copy.h"
#include "ops/indexing.h"
#include "ops/time_axis.h"

namespace tiercel::cuda {
namespace {

enum Input : size_t { kData, kIndices, kUpdates };

/// What IndexedSlices holds, before axes are merged and elements become words.
struct Layout {
  int64_t slice_size = 1;
  std::vector<PlainAxis> axes;
  std::vector<IndexedSlices::Choice> choices;
};

using LayoutRule = Layout (*)(const KernelContext&);

size_t chosen_axis(const KernelContext& context) {
  return normalize_axis(context.attributes.integer("axis", 0), context.input(kData).shape.size());
}

Layout lay_out_slices(const KernelContext& context) {
  const AroundAxis data = around_axis(context.input(kData).shape, chosen_axis(context));
  return {data.inner,
          {{context.input(kIndices).size(), 1, 0}, {data.outer, 0, data.length}},
          {{data.length, 1}}};
}

Layout lay_out_elements(const KernelContext& context) {
  const Operand& indices = context.input(kIndices);
  const Sizes index_strides = indices.strides();
  Sizes strides = context.input(kData).strides();
  const size_t chosen = chosen_axis(context);
  Layout layout;
  layout.choices.push_back({context.input(kData).shape[chosen], std::exchange(strides[chosen], 0)});
  for (size_t axis = strides.size(); axis-- > 0;) {
    layout.axes.push_back({indices.shape[axis], index_strides[axis], strides[axis]});
  }
  return layout;
}

Layout lay_out_tuples(const KernelContext& context, size_t batch_axes) {
  const Sizes& data = context.input(kData).shape;
  const Sizes& indices = context.input(kIndices).shape;
  const int64_t length = indices.back();
  const Sizes sizes = Sizes::from(data.slice(batch_axes, batch_axes + length));
  const Sizes strides = dense_strides(sizes);
  const int64_t per_batch = element_count(indices.slice(batch_axes, indices.size() - 1));
  Layout layout{
      element_count(data.slice(batch_axes + length, data.size())),
      {{per_batch, length, 0},
       {element_count(data.slice(0, batch_axes)), per_batch * length, element_count(sizes)}},
      {}};
  for (size_t i = 0; i < sizes.size(); ++i) {
    layout.choices.push_back({sizes[i], strides[i]});
  }
  return layout;
}

Layout lay_out_gathered_tuples(const KernelContext& context) {
  return lay_out_tuples(context, context.attributes.integer("batch_dims", 0));
}

Layout lay_out_scattered_tuples(const KernelContext& context) { return lay_out_tuples(context, 0); }

/// Nothing if the list is empty.
std::optional<IndexedSlices> in_words(const KernelContext& context, const Layout& layout,
                                      FaultReporter reporter) {
  IndexedSlices slices{};
  slices.count = 1;
  for (const PlainAxis& axis : layout.axes) {
    slices.count *= static_cast<uint32_t>(axis.size);
  }
  if (slices.count == 0) {
    return std::nullopt;
  }
  const int64_t slice_bytes = layout.slice_size * element_size(context.output().dtype);
  slices.word_bytes = widest_word(slice_bytes);
  slices.slice_words = Divisor(slice_bytes / slices.word_bytes);
  const std::vector<WalkedAxis> axes = merge_axes(layout.axes);
  slices.axis_count = static_cast<int>(axes.size());
  std::ranges::copy(axes, slices.axes);
  slices.choice_count = static_cast<int>(layout.choices.size());
  std::ranges::copy(layout.choices, slices.choices);
  slices.indices = indices_of(context.input(kIndices));
  slices.reporter = reporter;
  return slices;
}

class GatherKernel final : public CudaKernel {
 public:
  GatherKernel(const Node& node, LayoutRule rule)
      : site_{node.origin.text, describe_bad_index}, rule_(rule) {}

  std::string_view name() const override { return "gather"; }

 private:
  void queue(KernelContext& context, CudaStream& stream) const override {
    launch_gather(stream.queue(), *in_words(context, rule_(context), stream.reporter(site_)),
                  context.input(kData).data, context.output().data);
  }

  FaultSite site_;
  LayoutRule rule_;
};

class ScatterKernel final : public CudaKernel {
 public:
  ScatterKernel(const Node& node, LayoutRule rule)
      : site_{node.origin.text, describe_bad_index}, rule_(rule) {}

  std::string_view name() const override { return "scatter"; }
  KernelTraits traits() const override { return {.overwritable_inputs = 1U << kData}; }

 private:
  void queue(KernelContext& context, CudaStream& stream) const override {
    const Operand& output = context.output();
    if (output.data != context.input(kData).data) {
      queue_copy(stream, output.dtype,
                 {{output.size()}, {context.input(kData).data, {1}}, {output.data, {1}}});
    }
    const Layout layout = rule_(context);
    if (const auto slices = in_words(context, layout, stream.reporter(site_))) {
      int32_t* winners =
          slices->count > 1 ? stream.scratch<int32_t>(output.size() / layout.slice_size) : nullptr;
      launch_scatter(stream.queue(), *slices, context.input(kUpdates).data, output.data, winners);
    }
  }

  FaultSite site_;
  LayoutRule rule_;
};

class CacheKernel final : public CudaKernel {
 public:
  explicit CacheKernel(const Node& node) : site_{node.origin.text, describe_bad_write_index} {}

  std::string_view name() const override { return "cache update"; }
  KernelTraits traits() const override { return {.overwritable_inputs = 1U << kData}; }

 private:
  void queue(KernelContext& context, CudaStream& stream) const override {
    const Operand& cache = context.input(kData);
    const Operand& update = context.input(1);
    const size_t axis = sequence_axis(context.attributes, cache.shape.size());
    const AroundAxis shape = around_axis(cache.shape, axis);
    const int64_t step_bytes = shape.inner * element_size(cache.dtype);
    launch_cache_update(stream.queue(),
                        {.cache = cache.data,
                         .update = update.data,
                         .output = context.output().data,
                         .starts = context.has(2) ? indices_of(context.input(2)) : Indices{},
                         .is_circular = is_circular(context.attributes),
                         .batch = cache.shape[0],
                         .rows = Divisor(shape.outer / cache.shape[0]),
                         .steps = static_cast<uint32_t>(update.shape[axis]),
                         .length = static_cast<uint32_t>(shape.length),
                         .words = Divisor(step_bytes / widest_word(step_bytes)),
                         .word_bytes = widest_word(step_bytes),
                         .reporter = stream.reporter(site_)});
  }

  FaultSite site_;
};

bool is_scatter(const Node& node) { return node.op == "ScatterElements" || node.op == "ScatterND"; }

/// Null for other operators.
LayoutRule find_rule(std::string_view op) {
  if (op == "Gather") {
    return lay_out_slices;
  }
  if (op == "GatherElements" || op == "ScatterElements") {
    return lay_out_elements;
  }
  return op == "GatherND"    ? lay_out_gathered_tuples
         : op == "ScatterND" ? lay_out_scattered_tuples
                             : nullptr;
}

// A reduction would have to take its updates one after the other to be repeatable.
bool supports(const Graph& graph, const Node& node) {
  if (node.op == "TensorScatter" || node.op == "Gather") {
    return is_movable(graph.type(node.inputs[kData]));
  }
  if (find_rule(node.op) == nullptr ||
      (is_scatter(node) && node.attributes.text("reduction", "none") != "none")) {
    return false;
  }
  const Type& data = graph.type(node.inputs[kData]);
  return is_movable(data) && data.shape && data.shape->size() <= kMaxIndexedAxes;
}

std::unique_ptr<Kernel> make(const KernelRequest& request) {
  const Node& node = request.node;
  if (node.op == "TensorScatter") {
    return std::make_unique<CacheKernel>(node);
  }
  if (is_scatter(node)) {
    return std::make_unique<ScatterKernel>(node, find_rule(node.op));
  }
  return std::make_unique<GatherKernel>(node, find_rule(node.op));
}

}  // namespace

Lowering indexing_lowering() { return {supports, make}; }

}  // namespace tiercel::cuda
