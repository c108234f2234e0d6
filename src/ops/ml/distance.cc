// CDist: the distance from each row of one matrix to each row of another.
#include <cmath>

#include "ops/ml/panels.h"
#include "ops/op_def.h"

namespace tiercel {
namespace {

bool takes_root(const Attributes& attributes) {
  return attributes.choice("metric", {"sqeuclidean", "euclidean"}) == 1;
}

void infer_distances(ShapeContext& context) {
  context.require_float(0);
  context.require_like_first(1);
  takes_root(context.attributes);
  const Dims& a = context.shape(0);
  const Dims& b = context.shape(1);
  require(a.size() == 2 && b.size() == 2 && may_equal(a[1], b[1]),
          "expected two matrices with rows of one length, found {} and {}", a, b);
  context.output().shape = Dims{a[0], b[0]};
}

void run_distances(KernelContext& context) {
  const int64_t count = context.input(1).shape[0];
  const int64_t features = context.input(1).shape[1];
  const bool roots = takes_root(context.attributes);
  with_float_type(context.input(0).dtype, [&]<class T>(T) {
    T* packed = context.scratch<T>(Panels<T>::packed_size(count, features));
    const auto panels = Panels<T>::pack(context.read<T>(1), count, features, packed);
    const T* rows = context.read<T>(0);
    T* output = context.stage<T>();
    context.pool.run_ranges(context.output().shape[0], count * features, [&](Range range, int) {
      for (int64_t row = range.begin; row < range.end; ++row) {
        T* distances = output + row * count;
        panels.squared_distances(rows + row * features, distances);
        if (roots) {
          std::transform(distances, distances + count, distances, [](T x) { return std::sqrt(x); });
        }
      }
    });
    context.commit(output);
  });
}

constexpr auto kOps = std::to_array<OpDef>({
    {"com.microsoft.CDist", {2, 2}, infer_distances, run_distances},
});

}  // namespace

std::span<const OpDef> distance_ops() { return kOps; }

}  // namespace tiercel
