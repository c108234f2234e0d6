// AffineGrid, which makes a grid for GridSample by mapping each pixel's coordinates with a matrix.
#include "ops/op_def.h"

namespace tiercel {
namespace {

void infer_affine_grid(ShapeContext& context) {
  context.require_float(0);
  const Dims& theta = context.shape(0);
  require(theta.size() == 3, "expected matrices of shape [N, 2, 3] or [N, 3, 4], found {}", theta);
  const std::optional<Dims> sizes = context.sizes(1);
  if (!sizes) {
    return;
  }
  const int64_t rank = std::ssize(*sizes) - 2;
  require(rank == 2 || rank == 3, "expected 4 or 5 sizes, found {}", *sizes);
  context.require_shape(0, {(*sizes)[0], rank, rank + 1});
  Dims shape{theta[0]};
  for (const Dim size : sizes->slice(2, sizes->size())) {
    require(may_be_at_least(size, 0), "expected sizes of 0 or more, found {}", *sizes);
    shape.push_back(size);
  }
  shape.push_back(rank);
  context.output().shape = shape;
}

template <class T>
void make_affine_grid(KernelContext& context) {
  const Sizes& shape = context.output().shape;
  const int64_t rank = shape.back();
  const int64_t width = shape[rank];
  const bool aligns_corners = context.attributes.flag("align_corners");
  const auto coordinate = [&](int64_t index, int64_t size) {
    const int64_t extent = aligns_corners ? size - 1 : size;
    return extent == 0 ? -1
                       : static_cast<double>(2 * index + 1 - size) / static_cast<double>(extent);
  };
  const auto* theta = context.read<double>(0);
  T* output = context.stage<T>();
  auto* columns = context.scratch<double>(width);
  for (int64_t x = 0; x < width; ++x) {
    columns[x] = coordinate(x, width);
  }
  const int64_t lines = element_count(shape.slice(0, rank));
  context.pool.run_ranges(lines, width * rank, [&](Range range, int) {
    for (int64_t line = range.begin; line < range.end; ++line) {
      for (int64_t row = 0; row < rank; ++row) {
        const double* factors = theta + (line / (lines / shape[0]) * rank + row) * (rank + 1);
        double start = factors[rank];
        int64_t rest = line;
        for (int64_t index = 1; index < rank; rest /= shape[rank - index], ++index) {
          start += factors[index] * coordinate(rest % shape[rank - index], shape[rank - index]);
        }
        for (int64_t x = 0; x < width; ++x) {
          output[(line * width + x) * rank + row] = static_cast<T>(start + factors[0] * columns[x]);
        }
      }
    }
  });
  context.commit(output);
}

void run_affine_grid(KernelContext& context) {
  with_float_type(context.output().dtype, [&]<class T>(T) { make_affine_grid<T>(context); });
}

constexpr std::array kOps{OpDef{"AffineGrid", {2, 2}, infer_affine_grid, run_affine_grid, 0, 1}};

}  // namespace

std::span<const OpDef> affine_grid_ops() { return kOps; }

}  // namespace tiercel
