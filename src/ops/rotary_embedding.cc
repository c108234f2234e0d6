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

/// A pair is two neighbours if `kInterleaved`, and otherwise an element of each half. The tables
/// have an angle for each pair, or with `kEachElement` for each element.
template <bool kInterleaved, bool kEachElement>
void rotate(const float* __restrict input, const float* __restrict cosines,
            const float* __restrict sines, int64_t pairs, float* __restrict output) {
  for (int64_t pair = 0; pair < pairs; ++pair) {
    const int64_t first = kInterleaved ? 2 * pair : pair;
    const int64_t second = kInterleaved ? first + 1 : first + pairs;
    const int64_t first_angle = kEachElement ? first : pair;
    const int64_t second_angle = kEachElement ? second : pair;
    output[first] = cosines[first_angle] * input[first] - sines[first_angle] * input[second];
    output[second] = sines[second_angle] * input[first] + cosines[second_angle] * input[second];
  }
}

auto choose_rotation(const Attributes& attributes, bool has_angle_for_each_element) {
  if (attributes.flag("interleaved")) {
    return has_angle_for_each_element ? rotate<true, true> : rotate<true, false>;
  }
  return has_angle_for_each_element ? rotate<false, true> : rotate<false, false>;
}

void run_rotary(KernelContext& context) {
  const HeadLayout layout(context.input(kRotaryHeads).shape,
                          context.attributes.integer("num_heads", 0));
  const int64_t pairs = context.input(kRotaryCosines).shape.back();
  const auto turn = choose_rotation(context.attributes, false);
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

void infer_split_heads(ShapeContext& context) {
  const Dims& x = context.shape(kRotaryHeads);
  for (size_t output = 0; output < context.output_count(); ++output) {
    const HeadPart part = HeadPart::of(context.attributes, output);
    Dims shape =
        x.size() == 4 ? x : Dims{x[0], part.heads, x[1], context.attributes.get<int64_t>("depth")};
    context.output(output).shape = shape;
    for (size_t table = kRotaryCosines; part.is_turned && table <= kRotarySines; ++table) {
      shape.back() = context.shape(table).back();
      require(may_broadcast_to(context.shape(table), shape),
              "the shapes {} and {} do not broadcast", *context.output(output).shape,
              context.shape(table));
    }
  }
}

/// The operands of a kSplitHeadsOp as float32.
struct SplitFloats {
  const float* heads;
  const float* cosines;
  const float* sines;
  std::array<float*, 3> outputs = {};
};

/// Where the rows of one output of a kSplitHeadsOp come from.
class HeadSource {
 public:
  HeadSource(const KernelContext& context, const SplitFloats& floats, size_t output)
      : floats_(floats), result_(context.output(output)), target_(floats.outputs[output]) {
    const HeadPart part = HeadPart::of(context.attributes, output);
    strides_ = split_head_strides(context.input(kRotaryHeads), result_.shape[3]);
    heads_ = floats.heads + part.first_column;
    if (part.is_turned) {
      turned_ = context.attributes.get<int64_t>("turned");
      turn_ = choose_rotation(context.attributes,
                              context.input(kRotaryCosines).shape.back() == turned_);
      cosine_strides_ = context.input(kRotaryCosines).broadcast_strides(4);
      sine_strides_ = context.input(kRotarySines).broadcast_strides(4);
    }
  }

  void copy_token(int64_t item, int64_t position) const {
    const Sizes& shape = result_.shape;
    for (int64_t head = 0; head < shape[1]; ++head) {
      const auto offset = [&](const Sizes& strides) {
        return item * strides[0] + head * strides[1] + position * strides[2];
      };
      const float* input = heads_ + offset(strides_);
      float* output = target_ + ((item * shape[1] + head) * shape[2] + position) * shape[3];
      if (turn_ != nullptr) {
        turn_(input, floats_.cosines + offset(cosine_strides_),
              floats_.sines + offset(sine_strides_), turned_ / 2, output);
      }
      std::copy(input + turned_, input + shape[3], output + turned_);
    }
  }

 private:
  const SplitFloats& floats_;
  const Operand& result_;
  float* target_;
  const float* heads_;
  Sizes strides_;
  int64_t turned_ = 0;
  decltype(&rotate<true, true>) turn_ = nullptr;
  Sizes cosine_strides_;
  Sizes sine_strides_;
};

void run_split_heads(KernelContext& context) {
  const int64_t positions = context.output().shape[2];
  const int64_t tokens = context.output().shape[0] * positions;
  SplitFloats floats{context.read<float>(kRotaryHeads), context.read<float>(kRotaryCosines),
                     context.read<float>(kRotarySines)};
  for (size_t output = 0; output < context.outputs.size(); ++output) {
    floats.outputs[output] = context.stage<float>(output);
  }
  context.pool.run_ranges(tokens, context.input(0).size() / tokens, [&](Range range, int) {
    for (size_t output = 0; output < context.outputs.size(); ++output) {
      const HeadSource source(context, floats, output);
      for (int64_t token = range.begin; token < range.end; ++token) {
        source.copy_token(token / positions, token % positions);
      }
    }
  });
  for (size_t output = 0; output < context.outputs.size(); ++output) {
    context.commit(floats.outputs[output], output);
  }
}

constexpr auto kOps = std::to_array<OpDef>({
    {"RotaryEmbedding", {3, 4}, infer_rotary, run_rotary},
    {kSplitHeadsOp, {1, 3, 3}, infer_split_heads, run_split_heads},
});

}  // namespace

HeadPart HeadPart::of(const Attributes& attributes, size_t output) {
  const std::span<const int64_t> parts = attributes.integers("parts");
  return parts.empty()
             ? HeadPart{}
             : HeadPart{parts[3 * output], parts[3 * output + 1], parts[3 * output + 2] != 0};
}

Sizes split_head_strides(const Operand& input, int64_t depth) {
  const Sizes strides = input.strides();
  return strides.size() == 3 ? Sizes{strides[0], depth, strides[1]} : strides;
}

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
