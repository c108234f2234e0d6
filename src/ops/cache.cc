// The operator that appends to a cache.
#include "ops/cache.h"

#include <cstring>

#include "ops/op_def.h"

namespace tiercel {
namespace {

void infer_append(ShapeContext& context) {
  static const ShapeRule concat = find_op("Concat")->infer;
  concat(context);
}

/// Copies the lines of `part` into those of `whole`, from `position` on.
void copy_lines(ThreadPool& pool, const Operand& part, const Operand& whole, size_t axis,
                int64_t position) {
  const auto [lines, length, inner] = around_axis(part.shape, axis);
  const int64_t bytes = length * inner * element_size(part.dtype);
  const int64_t from = line_stride(part, axis);
  const int64_t to = line_stride(whole, axis);
  pool.run_ranges(bytes > 0 ? lines : 0, bytes / 8, [&, start = position * inner](Range own, int) {
    for (int64_t line = own.begin; line < own.end; ++line) {
      std::memcpy(whole.at(line * to + start), part.at(line * from), bytes);
    }
  });
}

void run_append(KernelContext& context) {
  const Operand& past = context.input(0);
  const Operand& present = context.output();
  const auto axis = static_cast<size_t>(context.attributes.get<int64_t>("axis"));
  if (past.data != present.data) {
    copy_lines(context.pool, past, present, axis, 0);
  }
  copy_lines(context.pool, context.input(1), present, axis, past.shape[axis]);
}

constexpr std::array kOps{OpDef{kAppendOp, {2, 2}, infer_append, run_append, kExactTypes}};

}  // namespace

int64_t line_stride(const Operand& cache, size_t axis) {
  return cache.pitch != 0 ? cache.pitch
                          : element_count(cache.shape.slice(axis, cache.shape.size()));
}

std::span<const OpDef> cache_ops() { return kOps; }

}  // namespace tiercel
