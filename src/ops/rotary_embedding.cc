// RotaryEmbedding: turns pairs of a head's elements by angles that depend on the position.
#include "ops/rotary_embedding.h"

#include "ops/heads.h"
#include "ops/op_def.h"

namespace tiercel {
namespace {

void infer_rotary(ShapeContext& context) {
  require_narrow_float(context, 0);
  context.output().shape = context.shape(0);
  context.require_like_first(kRotaryCosines);
  context.require_like_first(kRotarySines);
  const Dims x = head_dims(context, kRotaryHeads, "num_heads");
  const int64_t given = context.attributes.integer("rotary_embedding_dim", 0);
  require(given >= 0 && may_be_at_least(x[3], given),
          "expected a rotary_embedding_dim from 0 to {}, found {}", x[3], given);
  const Dim turned = given != 0 ? Dim(given) : x[3];
  require(!turned.is_number() || turned.number() % 2 == 0,
          "expected an even number of elements to rotate, found {}", turned);
  Dims angles = shape_of_rank(context, kRotaryCosines, context.has(kRotaryPositions) ? 2 : 3);
  angles.back() = floor_div(turned, Dim(2));
  context.require_shape(kRotaryCosines, angles);
  context.require_shape(kRotarySines, angles);
  if (context.has(kRotaryPositions)) {
    context.require_index_type(kRotaryPositions);
  }
  const Dims tokens = context.has(kRotaryPositions) ? shape_of_rank(context, kRotaryPositions, 2)
                                                    : Dims{angles[0], angles[1]};
  require(may_broadcast_to(tokens, {x[0], x[2]}),
          "expected positions for a batch and length of [{}, {}], found {}", x[0], x[2], tokens);
}

/// The row of the tables of angles for each token.
const int64_t* find_table_rows(KernelContext& context, const HeadLayout& layout) {
  const int64_t* positions = context.read<int64_t>(kRotaryPositions);
  const Sizes strides = rotary_token_strides(context);
  const int64_t count = context.input(kRotaryCosines).shape[0];
  auto* rows = context.scratch<int64_t>(layout.batch * layout.positions);
  for (int64_t token = 0; token < layout.batch * layout.positions; ++token) {
    int64_t row = token / layout.positions * strides[0] + token % layout.positions * strides[1];
    if (positions != nullptr) {
      row = positions[row];
      if (row < -count || row >= count) {
        fail(ErrorCode::kInvalidArgument, "{}", describe_bad_position(count, row));
      }
    }
    rows[token] = row < 0 ? row + count : row;
  }
  return rows;
}

/// A pair is two neighbours if `kInterleaved`, and otherwise an element of each half.
template <bool kInterleaved>
void rotate(const float* __restrict input, const float* __restrict cosines,
            const float* __restrict sines, int64_t pairs, float* __restrict output) {
  for (int64_t pair = 0; pair < pairs; ++pair) {
    const int64_t first = kInterleaved ? 2 * pair : pair;
    const int64_t second = kInterleaved ? first + 1 : first + pairs;
    output[first] = cosines[pair] * input[first] - sines[pair] * input[second];
    output[second] = sines[pair] * input[first] + cosines[pair] * input[second];
  }
}

void run_rotary(KernelContext& context) {
  const HeadLayout layout(context.input(kRotaryHeads).shape,
                          context.attributes.integer("num_heads", 0));
  const int64_t pairs = context.input(kRotaryCosines).shape.back();
  const auto turn = context.attributes.flag("interleaved") ? rotate<true> : rotate<false>;
  const int64_t* table_rows = find_table_rows(context, layout);
  const auto* input = context.read<float>(kRotaryHeads);
  const auto* cosines = context.read<float>(kRotaryCosines);
  const auto* sines = context.read<float>(kRotarySines);
  auto* output = context.stage<float>();
  const int64_t tokens = layout.batch * layout.positions;
  context.pool.run_ranges(tokens, layout.heads * layout.depth, [&](Range range, int) {
    for (int64_t token = range.begin; token < range.end; ++token) {
      const int64_t angles = table_rows[token] * pairs;
      int64_t at = layout.offset(token / layout.positions, 0, token % layout.positions);
      for (int64_t head = 0; head < layout.heads; ++head, at += layout.head_stride) {
        turn(input + at, cosines + angles, sines + angles, pairs, output + at);
        std::copy(input + at + 2 * pairs, input + at + layout.depth, output + at + 2 * pairs);
      }
    }
  });
  context.commit(output);
}

constexpr std::array kOps{OpDef{"RotaryEmbedding", {3, 4}, infer_rotary, run_rotary}};

}  // namespace

Sizes rotary_token_strides(const KernelContext& context) {
  const Sizes& shape =
      context.input(context.has(kRotaryPositions) ? kRotaryPositions : kRotaryCosines).shape;
  return Operand{.shape = {shape[0], shape[1]}}.broadcast_strides(2);
}

std::string describe_bad_position(int64_t table_rows, int64_t position) {
  return fmt::format("expected positions from {} to {}, found {}", -table_rows, table_rows - 1,
                     position);
}

std::span<const OpDef> rotary_embedding_ops() { return kOps; }

}  // namespace tiercel
