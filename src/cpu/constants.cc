// Keeps the packed constants of fast kernels in the weight store.
#include "cpu/kernels.h"

namespace tiercel {

const float* store_floats(const KernelRequest& request, std::vector<ValueId> sources,
                          std::string_view packing, int64_t count, FunctionRef<void(float*)> fill) {
  const WeightStore::Key key{&request.graph, std::move(sources),
                             fmt::format("{} for {}", packing, request.kernels.name)};
  const std::byte* blob =
      request.weights.get(key, checked_multiply(count, sizeof(float)),
                          [&](std::byte* bytes) { fill(reinterpret_cast<float*>(bytes)); });
  return reinterpret_cast<const float*>(blob);
}

const float* store_bias(const KernelRequest& request, ValueId bias) {
  const Tensor& values = *request.graph.constant(bias);
  // A whole vector more, since a group of channels may start anywhere.
  const int64_t spare = request.kernels.lanes;
  return store_floats(request, {bias}, "bias", std::ssize(values) + spare, [&](float* target) {
    std::fill_n(std::ranges::copy(to_vector<float>(values), target).out, spare, 0.0F);
  });
}

}  // namespace tiercel
