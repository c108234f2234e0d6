// NegativeLogLikelihoodLoss, which is also the second half of SoftmaxCrossEntropyLoss.
#include "ops/op_def.h"

namespace tiercel {
namespace {

enum Input : size_t { kScores, kTargets, kWeights };
enum class Reduction { kMean, kSum, kNone };

Reduction reduction_of(const Attributes& attributes) {
  return static_cast<Reduction>(attributes.choice("reduction", {"mean", "sum", "none"}));
}

void infer_loss(ShapeContext& context) {
  context.require_float(kScores);
  context.require_rank_at_least(kScores, 2);
  const Dims& scores = context.shape(kScores);
  Dims samples{scores[0]};
  samples.append(scores.slice(2, scores.size()));
  context.require_index_type(kTargets);
  context.require_shape(kTargets, samples);
  if (context.has(kWeights)) {
    context.require_like_first(kWeights);
    context.require_shape(kWeights, {scores[1]});
  }
  context.output().shape = reduction_of(context.attributes) == Reduction::kNone ? samples : Dims{};
}

template <class T>
void negative_log_likelihood(KernelContext& context) {
  const AroundAxis shape = around_axis(context.input(kScores).shape, 1);
  const Reduction reduction = reduction_of(context.attributes);
  const auto* ignored = context.attributes.find<int64_t>("ignore_index");
  const T* scores = context.read<T>(kScores);
  const auto* targets = context.read<int64_t>(kTargets);
  const T* weights = context.read<T>(kWeights);
  T* result = context.stage<T>();
  double total_loss = 0;
  double total_weight = 0;
  for (int64_t sample = 0; sample < shape.outer * shape.inner; ++sample) {
    const int64_t target = targets[sample];
    double loss = 0;
    if (ignored == nullptr || target != *ignored) {
      require(target >= 0 && target < shape.length, "expected a class from 0 to {}, found {}",
              shape.length - 1, target);
      const int64_t row = sample / shape.inner * shape.length + target;
      const double weight = weights != nullptr ? weights[target] : 1;
      loss = -weight * scores[row * shape.inner + sample % shape.inner];
      total_weight += weight;
    }
    total_loss += loss;
    if (reduction == Reduction::kNone) {
      result[sample] = static_cast<T>(loss);
    }
  }
  if (reduction != Reduction::kNone) {
    *result = static_cast<T>(reduction == Reduction::kSum ? total_loss : total_loss / total_weight);
  }
  context.commit(result);
}

void run_loss(KernelContext& context) {
  with_float_type(context.input(kScores).dtype,
                  [&]<class T>(T) { negative_log_likelihood<T>(context); });
}

constexpr auto kOps = std::to_array<OpDef>({
    {"NegativeLogLikelihoodLoss", {2, 3}, infer_loss, run_loss},
});

}  // namespace

std::span<const OpDef> loss_ops() { return kOps; }

}  // namespace tiercel
