// Gather, which picks slices along one axis by position.
#include "ops/indexing.h"

#include "ops/axis_map.h"
#include "ops/op_def.h"

namespace tiercel {
namespace {

void infer_gather(ShapeContext& context) {
  context.require_index_type(1);
  const Dims& data = context.shape(0);
  const size_t axis = normalize_axis(context.attributes.integer("axis", 0), data.size());
  Dims shape = Dims::from(data.slice(0, axis));
  shape.append(context.shape(1));
  shape.append(data.slice(axis + 1, data.size()));
  context.output().shape = shape;
  const std::optional<Dims> contents = context.contents(0);
  const std::optional<Dims> indices = context.contents(1);
  if (data.size() == 1 && contents && indices && all_numbers(*indices)) {
    Dims& picked = context.output().contents.emplace();
    for (const Dim index : *indices) {
      picked.push_back((*contents)[normalize_index(index.number(), std::ssize(*contents))]);
    }
  }
}

void run_gather(KernelContext& context) {
  const Operand& data = context.input(0);
  const size_t axis = normalize_axis(context.attributes.integer("axis", 0), data.shape.size());
  const int64_t count = context.input(1).size();
  const auto* indices = context.read<int64_t>(1);
  auto* positions = context.scratch<int64_t>(count);
  for (int64_t i = 0; i < count; ++i) {
    positions[i] = normalize_index(indices[i], data.shape[axis]);
  }
  gather_slices(context.pool,
                {axis, around_axis(data.shape, axis), count, data.data, context.output().data},
                data.dtype, positions);
}

constexpr std::array kOps{OpDef{"Gather", {2, 2}, infer_gather, run_gather, kAnyElements}};

}  // namespace

std::string describe_bad_index(int64_t index, int64_t size) {
  return fmt::format("expected an index from {} to {}, found {}", -size, size - 1, index);
}

std::span<const OpDef> indexing_ops() { return kOps; }

}  // namespace tiercel
