// LinearAttention: each head of values keeps a matrix that every token decays, writes to and reads.
#include <cmath>

#include "ops/heads.h"
#include "ops/op_def.h"

namespace tiercel {
namespace {

enum Input : size_t { kQueries, kKeys, kValues, kPastState, kDecay, kBeta };

enum Output : size_t { kResult, kPresentState, kEveryState };

/// With v_num_heads, heads of values share the queries and keys. Otherwise queries share the rest.
std::string_view value_heads_name(const Attributes& attributes) {
  return attributes.integer("v_num_heads", 0) != 0 ? "v_num_heads" : "kv_num_heads";
}

void check_update_rule(const ShapeContext& context) {
  const size_t rule =
      context.attributes.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  const auto check = [&](Input input, std::string_view name, bool is_needed) {
    require(context.has(input) == is_needed, "the update rule '{}' {} the input {}",
            context.attributes.text("update_rule", "gated_delta"),
            is_needed ? "needs" : "does not take", name);
  };
  check(kDecay, "decay", rule <= 1);
  check(kBeta, "beta", rule == 0 || rule == 2);
}

/// An optional input of [batch, positions, either of two widths].
void check_gate(ShapeContext& context, Input input, const Dims& keys, Dim other_width) {
  if (context.has(input)) {
    const Dim width = shape_of_rank(context, input, 3)[2];
    require(may_equal(width, keys[1]) || may_equal(width, other_width),
            "expected the last axis of input {} to have the size {} or {}, found {}",
            static_cast<size_t>(input), keys[1], other_width, width);
    context.require_shape(input, {keys[0], keys[2], width});
  }
}

void infer_linear_attention(ShapeContext& context) {
  check_update_rule(context);
  for (size_t input = 0; input < context.input_count(); ++input) {
    if (context.has(input)) {
      require_narrow_float(context, input);
    }
  }
  for (size_t i = kPresentState; i < context.output_count() && context.has(kPastState); ++i) {
    context.output(i).dtype = context.dtype(kPastState);
  }
  const Dims queries = shape_of_rank(context, kQueries, 3);
  const Dim value_width = shape_of_rank(context, kValues, 3)[2];
  const Dim depth = divide_by_attribute(context, queries[2], "q_num_heads");
  const Dim value_depth =
      divide_by_attribute(context, value_width, value_heads_name(context.attributes));
  const int64_t query_heads = context.attributes.get<int64_t>("q_num_heads");
  const int64_t key_heads = context.attributes.get<int64_t>("kv_num_heads");
  const int64_t heads = context.attributes.get<int64_t>(value_heads_name(context.attributes));
  require_whole_groups(query_heads, key_heads);
  const bool groups_queries = context.attributes.integer("v_num_heads", 0) == 0;
  require(groups_queries || (query_heads == key_heads && heads % key_heads == 0),
          "expected equally many heads of queries and keys that divide the {} of values, found {} "
          "and {}",
          heads, query_heads, key_heads);
  const Dims keys{queries[0], heads, queries[1], depth};
  const Dims state{queries[0], heads, depth, value_depth};
  context.require_shape(kKeys, {queries[0], queries[1], depth * key_heads});
  context.require_shape(kValues, {queries[0], queries[1], value_width});
  context.require_shape(kPastState, state);
  check_gate(context, kDecay, keys, depth * heads);
  check_gate(context, kBeta, keys, 1);
  context.output().shape = Dims{queries[0], queries[1], value_depth * std::max(query_heads, heads)};
  if (context.output_count() > kPresentState) {
    context.output(kPresentState).shape = state;
  }
  if (context.output_count() > kEveryState) {
    context.output(kEveryState).shape = Dims{queries[0], queries[1], heads, depth, value_depth};
  }
}

void add_multiple(float* __restrict sums, float factor, const float* __restrict row,
                  int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    sums[i] += factor * row[i];
  }
}

/// Tokens are counted through the whole batch. A state is [depth, value_depth].
class Recurrence {
 public:
  explicit Recurrence(KernelContext& context)
      : heads(context.attributes.get<int64_t>(value_heads_name(context.attributes))),
        key_heads(context.attributes.get<int64_t>("kv_num_heads")),
        depth(context.input(kKeys).shape[2] / key_heads),
        value_depth(context.input(kValues).shape[2] / heads),
        results(context.stage<float>()),
        group_(context.attributes.get<int64_t>("q_num_heads") / key_heads),
        scale_(context.attributes.real("scale", 0)),
        queries_(context.read<float>(kQueries)),
        keys_(context.read<float>(kKeys)),
        values_(context.read<float>(kValues)),
        decays_(context.read<float>(kDecay)),
        betas_(context.read<float>(kBeta)),
        decays_each_row_(context.has(kDecay) && context.input(kDecay).shape[2] != heads),
        shares_beta_(context.has(kBeta) && context.input(kBeta).shape[2] != heads) {
    if (scale_ == 0) {
      scale_ = 1 / std::sqrt(static_cast<float>(std::max<int64_t>(depth, 1)));
    }
  }

  /// `written` is room for one row of the state.
  void step(int64_t token, int64_t head, float* state, float* written) const {
    const int64_t index = token * heads + head;
    const int64_t key_index = index / (heads / key_heads);
    const float* key = keys_ + key_index * depth;
    if (decays_ != nullptr) {
      decay(index, state);
    }
    std::copy_n(values_ + index * value_depth, value_depth, written);
    float rate = 1;
    if (betas_ != nullptr) {
      rate = betas_[shares_beta_ ? token : index];
      for (int64_t row = 0; row < depth; ++row) {
        add_multiple(written, -key[row], state + row * value_depth, value_depth);
      }
    }
    const float* queries = queries_ + key_index * group_ * depth;
    float* sums = results + index * group_ * value_depth;
    std::fill_n(sums, group_ * value_depth, 0.0F);
    for (int64_t row = 0; row < depth; ++row) {
      float* line = state + row * value_depth;
      add_multiple(line, rate * key[row], written, value_depth);
      for (int64_t member = 0; member < group_; ++member) {
        add_multiple(sums + member * value_depth, scale_ * queries[member * depth + row], line,
                     value_depth);
      }
    }
  }

  const int64_t heads;
  const int64_t key_heads;
  const int64_t depth;
  const int64_t value_depth;
  float* const results;

 private:
  void decay(int64_t index, float* state) const {
    const int64_t parts = decays_each_row_ ? depth : 1;
    const int64_t size = decays_each_row_ ? value_depth : depth * value_depth;
    for (int64_t part = 0; part < parts; ++part) {
      const float factor = std::exp(decays_[index * parts + part]);
      for (int64_t i = part * size; i < (part + 1) * size; ++i) {
        state[i] *= factor;
      }
    }
  }

  const int64_t group_;
  float scale_;
  const float* const queries_;
  const float* const keys_;
  const float* const values_;
  const float* const decays_;
  const float* const betas_;
  const bool decays_each_row_;
  const bool shares_beta_;
};

void run_linear_attention(KernelContext& context) {
  const Recurrence recurrence(context);
  const int64_t length = context.input(kQueries).shape[1];
  const int64_t count = context.input(kQueries).shape[0] * recurrence.heads;
  const int64_t size = checked_multiply(recurrence.depth, recurrence.value_depth);
  const bool gives_state = context.outputs.size() > kPresentState;
  float* states = gives_state ? context.stage<float>(kPresentState)
                              : context.scratch<float>(checked_multiply(count, size));
  float* every_state =
      context.outputs.size() > kEveryState ? context.stage<float>(kEveryState) : nullptr;
  auto* written = context.scratch<float>(checked_multiply(count, recurrence.value_depth));
  const auto* past = context.read<float>(kPastState);
  context.pool.run_ranges(count, checked_multiply(length + 1, size), [&](Range range, int) {
    for (int64_t index = range.begin; index < range.end; ++index) {
      float* state = states + index * size;
      if (past != nullptr) {
        std::copy_n(past + index * size, size, state);
      } else {
        std::fill_n(state, size, 0.0F);
      }
      for (int64_t position = 0; position < length; ++position) {
        const int64_t token = index / recurrence.heads * length + position;
        const int64_t head = index % recurrence.heads;
        recurrence.step(token, head, state, written + index * recurrence.value_depth);
        if (every_state != nullptr) {
          std::copy_n(state, size, every_state + (token * recurrence.heads + head) * size);
        }
      }
    }
  });
  context.commit(recurrence.results);
  if (gives_state) {
    context.commit(states, kPresentState);
  }
  if (every_state != nullptr) {
    context.commit(every_state, kEveryState);
  }
}

constexpr std::array kOps{
    OpDef{"LinearAttention", {3, 6, 3}, infer_linear_attention, run_linear_attention, kAnyRank}};

}  // namespace

std::span<const OpDef> linear_attention_ops() { return kOps; }

}  // namespace tiercel
