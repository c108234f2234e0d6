// Attention on the microkernels.
#include "ops/attention.h"

#include "cpu/kernels.h"
#include "cpu/vector_math.h"

namespace tiercel {
namespace {

/// Whether the node is the plain formula, for many queries and heads too narrow to fill the vectors
/// of a matrix product.
bool is_narrow(const KernelContext& context, int64_t lanes) {
  const auto fits = [](const Operand* operand) {
    return operand != nullptr && operand->dtype == DType::kFloat32 && operand->shape.size() == 4 &&
           operand->size() > 0 && operand->shape[3] <= kNarrowHead;
  };
  return form_of(context.attributes) == AttentionForm::kFormula && context.inputs.size() == 3 &&
         std::ranges::all_of(context.inputs, fits) && fits(&context.output()) &&
         context.output().shape[2] >= lanes;
}

void run_narrow(const KernelContext& context, const Microkernels& kernels) {
  const auto layout = [&](AttentionInput input) {
    return attention_layout(context, input, context.input(input).shape);
  };
  const HeadLayout queries = layout(kAttentionQueries);
  const HeadLayout keys = layout(kAttentionKeys);
  const HeadLayout values = layout(kAttentionValues);
  const HeadLayout result(context.output().shape, 0);
  const auto scale = attention_scale<float>(context.attributes, queries.depth);
  const int64_t at_once = kAttentionVectors * kernels.lanes;
  const int64_t blocks = ceil_div(result.positions, at_once);
  context.pool.run_ranges(
      result.batch * result.heads * blocks, at_once * keys.positions, [&](Range tasks, int) {
        for (int64_t task = tasks.begin; task < tasks.end; ++task) {
          const int64_t first = task % blocks * at_once;
          const auto at = [&](const Operand& operand, const HeadLayout& own, int64_t position) {
            const int64_t head = task / blocks;
            return operand.as<float>() +
                   own.offset(head / result.heads, head % result.heads, position);
          };
          kernels.narrow_attention({.queries = at(context.input(kAttentionQueries), queries, first),
                                    .query_count = std::min(at_once, result.positions - first),
                                    .keys = at(context.input(kAttentionKeys), keys, 0),
                                    .values = at(context.input(kAttentionValues), values, 0),
                                    .key_count = keys.positions,
                                    .depth = keys.depth,
                                    .value_depth = values.depth,
                                    .scale = scale,
                                    .output = at(context.output(), result, first)});
        }
      });
}

class AttentionKernel final : public Kernel {
 public:
  explicit AttentionKernel(const Microkernels& kernels) : kernels_(kernels), math_(kernels) {}

  std::string_view name() const override { return "attention"; }

  void run(KernelContext& context) const override {
    if (is_narrow(context, kernels_.lanes)) {
      run_narrow(context, kernels_);
    } else {
      run_attention(context, math_);
    }
  }

 private:
  const Microkernels& kernels_;
  VectorMath math_;
};

}  // namespace

std::unique_ptr<Kernel> make_attention(const KernelRequest& request) {
  return request.node.op == "Attention" ? std::make_unique<AttentionKernel>(request.kernels)
                                        : nullptr;
}

}  // namespace tiercel
