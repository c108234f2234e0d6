// Runs Attention. Keys and values are packed once, in blocks of positions. A task takes a block of
// the queries that share them, and passes over the blocks that none of those can see.
#include <cmath>
#include <limits>

#include "ops/attention.h"
#include "ops/heads.h"
#include "ops/loop_nest.h"

namespace tiercel {
namespace {

constexpr int64_t kQueryBlock = 48;
constexpr int64_t kKeyBlock = 128;

/// The keys or the values, with those of the past before the new ones.
Operand join_past(KernelContext& context, AttentionInput input, AttentionInput past_input,
                  AttentionOutput output) {
  const Operand& recent = context.input(input);
  const bool is_wanted = output < context.outputs.size();
  if (!is_wanted && !context.has(past_input)) {
    return {recent.dtype, recent.shape, recent.data};
  }
  const HeadLayout layout(recent.shape, context.attributes.integer("kv_num_heads", 0));
  const int64_t past = context.has(past_input) ? context.input(past_input).shape[2] : 0;
  Operand joined{recent.dtype, {layout.batch, layout.heads, past + layout.positions, layout.depth}};
  joined.data =
      is_wanted ? context.output(output).data : context.scratch<std::byte>(joined.byte_size());
  if (past > 0 && joined.size() > 0) {
    const Operand& earlier = context.input(past_input);
    copy_strided(context.pool, joined.dtype, earlier.shape, {earlier.data, earlier.strides()},
                 {joined.data, joined.strides()});
  }
  if (recent.size() > 0) {
    copy_strided(context.pool, joined.dtype, layout.sizes(), {recent.data, layout.strides()},
                 {joined.at(past * layout.depth), joined.strides()});
  }
  return joined;
}

/// Which keys each query sees, and what is added to their scores.
template <class T>
class Mask {
 public:
  Mask(KernelContext& context, int64_t keys)
      : is_causal_(context.attributes.flag("is_causal")),
        past_(context.has(kAttentionPastKeys) ? context.input(kAttentionPastKeys).shape[2] : 0),
        columns_(keys),
        key_counts_(context.read<int64_t>(kAttentionKeyCounts)) {
    for (int64_t item = 0; key_counts_ != nullptr && item < context.input(0).shape[0]; ++item) {
      require(key_counts_[item] >= 0 && key_counts_[item] <= keys,
              "expected nonpad_kv_seqlen from 0 to {}, found {}", keys, key_counts_[item]);
    }
    if (!context.has(kAttentionMask)) {
      return;
    }
    const Operand& mask = context.input(kAttentionMask);
    strides_ = mask.broadcast_strides(4);
    if (!mask.shape.empty() &&
        !(mask.shape.back() == 1 && context.attributes.flag(kBroadcastsMask))) {
      columns_ = std::min(keys, mask.shape.back());
    }
    if (mask.dtype == DType::kBool) {
      flags_ = mask.as<uint8_t>();
    } else {
      biases_ = context.read<T>(kAttentionMask);
    }
  }

  /// No query of the item sees keys from this one on.
  int64_t limit(int64_t item) const {
    return key_counts_ != nullptr ? std::min(columns_, key_counts_[item]) : columns_;
  }

  int64_t limit(int64_t item, int64_t position) const {
    return is_causal_ ? std::min(limit(item), past_ + position + 1) : limit(item);
  }

  /// Applies the mask input to a query's scores below its limit.
  void apply(int64_t item, int64_t head, int64_t position, T* scores) const {
    const int64_t count = limit(item, position);
    const int64_t first = item * strides_[0] + head * strides_[1] + position * strides_[2];
    const int64_t step = strides_[3];
    if (flags_ != nullptr) {
      for (int64_t key = 0; key < count; ++key) {
        const T score = scores[key];
        scores[key] = flags_[first + key * step] != 0 ? score : kHidden;
      }
    } else if (biases_ != nullptr) {
      for (int64_t key = 0; key < count; ++key) {
        scores[key] += biases_[first + key * step];
      }
    }
  }

  static constexpr T kHidden = -std::numeric_limits<T>::infinity();

 private:
  bool is_causal_;
  int64_t past_;
  int64_t columns_;
  const int64_t* key_counts_;
  Sizes strides_ = Sizes(4);
  const uint8_t* flags_ = nullptr;
  const T* biases_ = nullptr;
};

/// Keys or values, and the blocks into which they are packed.
template <class T>
struct Blocks {
  Blocks(KernelContext& context, const Operand& operand)
      : layout(operand.shape, context.attributes.integer("kv_num_heads", 0)),
        source(operand.as<T>()) {
    if (operand.dtype != dtype_of<T>()) {
      T* converted = context.scratch<T>(operand.size());
      convert(operand.dtype, operand.data, dtype_of<T>(), converted, operand.size());
      source = converted;
    }
  }

  HeadLayout layout;
  const T* source;
  T* packed = nullptr;
  int64_t block_size = 0;
};

/// Queries of one item that share a head of keys. Rows count the heads of the group within each
/// position, so that a block's rows see nearly the same keys.
struct QueryBlock {
  int64_t item;
  int64_t key_head;
  Range rows;
};

template <class T>
class Attender {
 public:
  Attender(KernelContext& context, const DenseMath<T>& math, const Operand& keys,
           const Operand& values)
      : context_(context),
        math_(math),
        query_layout_(context.input(0).shape, context.attributes.integer("q_num_heads", 0)),
        result_layout_(context.output().shape, query_layout_.heads),
        keys_(context, keys),
        values_(context, values),
        mask_(context, keys_.layout.positions),
        group_(query_layout_.heads / keys_.layout.heads),
        key_blocks_(ceil_div(keys_.layout.positions, kKeyBlock)),
        scale_(context.attributes.has("scale")
                   ? context.attributes.get<float>("scale")
                   : 1 / std::sqrt(static_cast<T>(std::max<int64_t>(query_layout_.depth, 1)))),
        softcap_(context.attributes.real("softcap", 0)),
        queries_(context.read<T>(kAttentionQueries)),
        results_(context.stage<T>()) {
    if (kAttentionScores < context.outputs.size()) {
      scores_ = context.stage<T>(kAttentionScores);
      stage_ = static_cast<ScoreStage>(context.attributes.integer("qk_matmul_output_mode", 0));
    }
  }

  void run() {
    pack();
    const HeadLayout& keys = keys_.layout;
    const int64_t rows = group_ * query_layout_.positions;
    const int64_t blocks = ceil_div(rows, kQueryBlock);
    const int64_t depths = keys.depth + values_.layout.depth;
    const int64_t height = std::min(rows, kQueryBlock);
    const int64_t room = round_up(checked_multiply(height, depths + keys.positions), kKeyBlock);
    T* memory = context_.template scratch<T>(checked_multiply(room, context_.pool.size()));
    context_.pool.run_ranges(keys.batch * keys.heads * blocks,
                             height * keys.positions * (depths / 8 + 4),
                             [&](Range tasks, int thread) {
                               for (int64_t task = tasks.begin; task < tasks.end; ++task) {
                                 const int64_t first = task % blocks * kQueryBlock;
                                 attend({task / blocks / keys.heads,
                                         task / blocks % keys.heads,
                                         {first, std::min(first + kQueryBlock, rows)}},
                                        memory + thread * room);
                               }
                             });
    context_.commit(results_);
    if (stage_) {
      context_.commit(scores_, kAttentionScores);
    }
  }

 private:
  /// Padding may hold anything, so it is read only if its scores are wanted.
  int64_t packed_keys(int64_t item) const {
    return stage_ ? keys_.layout.positions : mask_.limit(item);
  }

  void pack() {
    const HeadLayout& keys = keys_.layout;
    const HeadLayout& values = values_.layout;
    const int64_t length = std::min(keys.positions, kKeyBlock);
    const int64_t count = keys.batch * keys.heads * key_blocks_;
    keys_.block_size = math_.packed_size(keys.depth, length);
    values_.block_size = math_.packed_size(length, values.depth);
    for (Blocks<T>* blocks : {&keys_, &values_}) {
      blocks->packed = context_.template scratch<T>(checked_multiply(count, blocks->block_size));
    }
    context_.pool.run_ranges(count, length * (keys.depth + values.depth), [&](Range range, int) {
      for (int64_t index = range.begin; index < range.end; ++index) {
        const int64_t item = index / key_blocks_ / keys.heads;
        const int64_t head = index / key_blocks_ % keys.heads;
        const int64_t first = index % key_blocks_ * kKeyBlock;
        const int64_t size = std::clamp<int64_t>(packed_keys(item) - first, 0, kKeyBlock);
        math_.pack({keys_.source + keys.offset(item, head, first), keys.depth, 1, size,
                    keys.position_stride},
                   keys_.packed + index * keys_.block_size);
        math_.pack({values_.source + values.offset(item, head, first), size, values.position_stride,
                    values.depth, 1},
                   values_.packed + index * values_.block_size);
      }
    });
  }

  int64_t head_of(const QueryBlock& block, int64_t row) const {
    return block.key_head * group_ + (block.rows.begin + row) % group_;
  }

  int64_t position_of(const QueryBlock& block, int64_t row) const {
    return (block.rows.begin + row) / group_;
  }

  void attend(const QueryBlock& block, T* memory) const {
    const int64_t rows = block.rows.size();
    const int64_t depth = keys_.layout.depth;
    const int64_t value_depth = values_.layout.depth;
    const int64_t visible = mask_.limit(block.item, position_of(block, rows - 1));
    const int64_t width = stage_ ? packed_keys(block.item)
                                 : std::min(round_up(visible, kKeyBlock), packed_keys(block.item));
    const int64_t first_block = (block.item * keys_.layout.heads + block.key_head) * key_blocks_;
    T* queries = memory;
    T* sums = queries + rows * depth;
    T* scores = sums + rows * value_depth;
    for (int64_t row = 0; row < rows; ++row) {
      const T* query =
          queries_ + query_layout_.offset(block.item, head_of(block, row), position_of(block, row));
      std::transform(query, query + depth, queries + row * depth,
                     [scale = scale_](T x) { return x * scale; });
    }
    for (int64_t key = 0; key < width; key += kKeyBlock) {
      math_.multiply(ThreadPool::serial(),
                     {.left = queries,
                      .left_stride = depth,
                      .rows = rows,
                      .depth = depth,
                      .packed = keys_.packed + (first_block + key / kKeyBlock) * keys_.block_size,
                      .columns = std::min(kKeyBlock, width - key),
                      .output = scores + key,
                      .output_stride = width});
    }
    for (int64_t row = 0; row < rows; ++row) {
      weigh(block, row, {scores + row * width, static_cast<size_t>(width)});
    }
    std::fill_n(sums, rows * value_depth, T{0});
    for (int64_t key = 0; key < width; key += kKeyBlock) {
      math_.multiply(
          ThreadPool::serial(),
          {.left = scores + key,
           .left_stride = width,
           .rows = rows,
           .depth = std::min(kKeyBlock, width - key),
           .packed = values_.packed + (first_block + key / kKeyBlock) * values_.block_size,
           .columns = value_depth,
           .output = sums,
           .output_stride = value_depth,
           .addend = sums,
           .addend_stride = value_depth});
    }
    for (int64_t row = 0; row < rows; ++row) {
      std::copy_n(sums + row * value_depth, value_depth,
                  results_ + result_layout_.offset(block.item, head_of(block, row),
                                                   position_of(block, row)));
    }
  }

  /// Turns one query's scores into the weights of the values.
  void weigh(const QueryBlock& block, int64_t row, std::span<T> scores) const {
    const int64_t head = head_of(block, row);
    const int64_t position = position_of(block, row);
    const auto give_out = [&](ScoreStage stage) {
      if (stage_ == stage) {
        const int64_t query =
            (block.item * query_layout_.heads + head) * query_layout_.positions + position;
        std::copy(scores.begin(), scores.end(), scores_ + query * std::ssize(scores));
      }
    };
    give_out(ScoreStage::kProduct);
    if (softcap_ > 0) {
      cap(scores);
    }
    give_out(ScoreStage::kCapped);
    mask_.apply(block.item, head, position, scores.data());
    int64_t visible = mask_.limit(block.item, position);
    if (stage_ == ScoreStage::kMasked) {
      std::fill(scores.begin() + visible, scores.end(), Mask<T>::kHidden);
      give_out(ScoreStage::kMasked);
    }
    while (visible > 0 && scores[visible - 1] == Mask<T>::kHidden) {
      --visible;
    }
    if (visible > 0) {
      math_.softmax(scores.data(), visible);
    }
    std::fill(scores.begin() + visible, scores.end(), T{0});
    give_out(ScoreStage::kSoftmax);
  }

  void cap(std::span<T> scores) const {
    const T bound = softcap_;
    std::transform(scores.begin(), scores.end(), scores.begin(), [=](T x) { return x / bound; });
    math_.activate({ActivationKind::kTanh}, scores.data(), scores.data(), std::ssize(scores));
    std::transform(scores.begin(), scores.end(), scores.begin(), [=](T x) { return x * bound; });
  }

  KernelContext& context_;
  const DenseMath<T>& math_;
  const HeadLayout query_layout_;
  const HeadLayout result_layout_;
  Blocks<T> keys_;
  Blocks<T> values_;
  const Mask<T> mask_;
  const int64_t group_;
  const int64_t key_blocks_;
  const T scale_;
  const T softcap_;
  const T* const queries_;
  T* const results_;
  T* scores_ = nullptr;
  std::optional<ScoreStage> stage_;  // Absent if no scores are wanted.
};

}  // namespace

template <class T>
void run_attention(KernelContext& context, const DenseMath<T>& math) {
  const Operand keys =
      join_past(context, kAttentionKeys, kAttentionPastKeys, kAttentionPresentKeys);
  const Operand values =
      join_past(context, kAttentionValues, kAttentionPastValues, kAttentionPresentValues);
  const bool has_scores =
      kAttentionScores < context.outputs.size() && context.output(kAttentionScores).size() > 0;
  if (context.output().size() > 0 || has_scores) {
    Attender<T>(context, math, keys, values).run();
  }
}

template void run_attention(KernelContext&, const DenseMath<float>&);
template void run_attention(KernelContext&, const DenseMath<double>&);

}  // namespace tiercel
