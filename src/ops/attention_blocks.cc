// Runs Attention over whole rows of scores: the portable kernel, and the way to give the scores
// out. Keys and values are packed once, in blocks of positions. A task takes a block of the queries
// that share them, and passes over the blocks that none of those can see.
#include <cmath>

#include "ops/attention_mask.h"

namespace tiercel {
namespace {

constexpr int64_t kQueryBlock = 48;
constexpr int64_t kKeyBlock = 128;

/// Keys or values, and the blocks into which they are packed.
template <class T>
struct Blocks {
  Blocks(KernelContext& context, AttentionInput input, const Operand& operand)
      : layout(joined_layout(context, input, operand)), source(operand.as<T>()) {
    if (operand.dtype != dtype_of<T>()) {
      const int64_t lines = operand.pitch != 0 ? operand.shape[0] * operand.shape[1] : 1;
      const int64_t length = operand.size() / lines;
      T* converted = context.scratch<T>((lines - 1) * operand.pitch + length);
      for (int64_t line = 0; line < lines; ++line) {
        convert(operand.dtype, operand.at(line * operand.pitch), dtype_of<T>(),
                converted + line * operand.pitch, length);
      }
      source = converted;
    }
  }

  HeadLayout layout;
  const T* source;
  T* packed = nullptr;  ///< Null if each task packs the blocks as it comes to them.
  int64_t block_size = 0;
};

/// Queries of one item that share a head of keys. Rows count the heads of the group within each
/// position, so that a block's rows see nearly the same keys.
template <class T>
struct Task {
  int64_t item;
  int64_t key_head;
  int64_t first_row;
  int64_t rows;
  // The thread's own memory: for a packed block, and for the rows of three matrices.
  T* block = nullptr;
  T* queries = nullptr;
  T* sums = nullptr;
  T* scores = nullptr;
};

template <class T>
class Attender {
 public:
  Attender(KernelContext& context, const DenseMath<T>& math, const Operand& keys,
           const Operand& values)
      : context_(context),
        math_(math),
        query_layout_(attention_layout(context, kAttentionQueries, context.input(0).shape)),
        result_layout_(context.output().shape, query_layout_.heads),
        keys_(context, kAttentionKeys, keys),
        values_(context, kAttentionValues, values),
        mask_(context, keys_.layout.positions),
        group_(query_layout_.heads / keys_.layout.heads),
        key_blocks_(ceil_div(keys_.layout.positions, kKeyBlock)),
        scale_(attention_scale<T>(context.attributes, query_layout_.depth)),
        form_(form_of(context.attributes)),
        softcap_(context.attributes.real("softcap", 0)),
        queries_(context.read<T>(kAttentionQueries)),
        sinks_(context.read<T>(kAttentionSinks)),
        results_(context.stage<T>()) {
    if (kAttentionScores < context.outputs.size()) {
      scores_ = context.stage<T>(kAttentionScores);
      stage_ = static_cast<ScoreStage>(context.attributes.integer("qk_matmul_output_mode", 0));
    }
  }

  void run() {
    const HeadLayout& keys = keys_.layout;
    const int64_t rows = group_ * query_layout_.positions;
    const int64_t blocks = ceil_div(rows, kQueryBlock);
    const int64_t length = std::min(keys.positions, kKeyBlock);
    keys_.block_size = math_.packed_size(keys.depth, length);
    values_.block_size = math_.packed_size(length, values_.layout.depth);
    // A block that only one task reads is best packed just before, so that it stays in the cache.
    if (blocks > 1) {
      pack_all(keys_);
      pack_all(values_);
    }
    const int64_t depths = keys.depth + values_.layout.depth;
    const int64_t height = std::min(rows, kQueryBlock);
    const int64_t block_room = std::max(keys_.block_size, values_.block_size);
    const int64_t room =
        round_up(block_room + checked_multiply(height, depths + keys.positions), kKeyBlock);
    T* memory = context_.template scratch<T>(checked_multiply(room, context_.pool.size()));
    const int64_t cost = (height / 8 + 1) * keys.positions * (depths + 32);
    context_.pool.run_ranges(keys.batch * keys.heads * blocks, cost, [&](Range tasks, int thread) {
      for (int64_t index = tasks.begin; index < tasks.end; ++index) {
        const int64_t first = index % blocks * kQueryBlock;
        Task<T> task{index / blocks / keys.heads, index / blocks % keys.heads, first,
                     std::min(kQueryBlock, rows - first)};
        task.block = memory + thread * room;
        task.queries = task.block + block_room;
        task.sums = task.queries + task.rows * keys.depth;
        task.scores = task.queries + task.rows * depths;
        attend(task);
      }
    });
    context_.commit(results_);
    if (stage_) {
      context_.commit(scores_, kAttentionScores);
    }
  }

 private:
  /// Padding may hold anything, so it is read only if its scores are wanted.
  int64_t used_keys(int64_t item) const {
    return stage_ ? keys_.layout.positions : mask_.limit(item);
  }

  /// Blocks are counted through all heads and items.
  void pack(const Blocks<T>& blocks, int64_t index, T* packed) const {
    const HeadLayout& layout = blocks.layout;
    const int64_t item = index / key_blocks_ / layout.heads;
    const int64_t first = index % key_blocks_ * kKeyBlock;
    const int64_t size = std::clamp<int64_t>(used_keys(item) - first, 0, kKeyBlock);
    const T* data = blocks.source + layout.offset(item, index / key_blocks_ % layout.heads, first);
    math_.pack(&blocks == &keys_
                   ? RightMatrix<T>{data, layout.depth, 1, size, layout.position_stride}
                   : RightMatrix<T>{data, size, layout.position_stride, layout.depth, 1},
               packed);
  }

  void pack_all(Blocks<T>& blocks) const {
    const int64_t count = blocks.layout.batch * blocks.layout.heads * key_blocks_;
    blocks.packed = context_.template scratch<T>(checked_multiply(count, blocks.block_size));
    context_.pool.run_ranges(count, blocks.block_size, [&](Range range, int) {
      for (int64_t index = range.begin; index < range.end; ++index) {
        pack(blocks, index, blocks.packed + index * blocks.block_size);
      }
    });
  }

  const T* packed_block(const Blocks<T>& blocks, const Task<T>& task, int64_t first_key) const {
    const int64_t index =
        (task.item * blocks.layout.heads + task.key_head) * key_blocks_ + first_key / kKeyBlock;
    if (blocks.packed != nullptr) {
      return blocks.packed + index * blocks.block_size;
    }
    pack(blocks, index, task.block);
    return task.block;
  }

  int64_t head_of(const Task<T>& task, int64_t row) const {
    return task.key_head * group_ + (task.first_row + row) % group_;
  }

  int64_t position_of(const Task<T>& task, int64_t row) const {
    return (task.first_row + row) / group_;
  }

  void attend(const Task<T>& task) const {
    const int64_t visible = mask_.limit(task.item, position_of(task, task.rows - 1));
    const int64_t used = used_keys(task.item);
    const int64_t width = stage_ ? used : std::min(round_up(visible, kKeyBlock), used);
    score(task, width);
    for (int64_t row = 0; row < task.rows; ++row) {
      weigh(task, row, {task.scores + row * width, static_cast<size_t>(width)});
    }
    sum_values(task, width);
  }

  /// Multiplies the queries by the first `width` keys.
  void score(const Task<T>& task, int64_t width) const {
    const int64_t depth = keys_.layout.depth;
    for (int64_t row = 0; row < task.rows; ++row) {
      const T* query =
          queries_ + query_layout_.offset(task.item, head_of(task, row), position_of(task, row));
      std::transform(query, query + depth, task.queries + row * depth,
                     [scale = scale_](T x) { return x * scale; });
    }
    for (int64_t key = 0; key < width; key += kKeyBlock) {
      math_.multiply(ThreadPool::serial(), {.left = task.queries,
                                            .left_stride = depth,
                                            .rows = task.rows,
                                            .depth = depth,
                                            .packed = packed_block(keys_, task, key),
                                            .columns = std::min(kKeyBlock, width - key),
                                            .output = task.scores + key,
                                            .output_stride = width});
    }
  }

  void sum_values(const Task<T>& task, int64_t width) const {
    const int64_t depth = values_.layout.depth;
    std::fill_n(task.sums, task.rows * depth, T{0});
    for (int64_t key = 0; key < width; key += kKeyBlock) {
      math_.multiply(ThreadPool::serial(), {.left = task.scores + key,
                                            .left_stride = width,
                                            .rows = task.rows,
                                            .depth = std::min(kKeyBlock, width - key),
                                            .packed = packed_block(values_, task, key),
                                            .columns = depth,
                                            .output = task.sums,
                                            .output_stride = depth,
                                            .addend = task.sums,
                                            .addend_stride = depth});
    }
    for (int64_t row = 0; row < task.rows; ++row) {
      std::copy_n(
          task.sums + row * depth, depth,
          results_ + result_layout_.offset(task.item, head_of(task, row), position_of(task, row)));
    }
  }

  /// Turns one query's scores into the weights of the values.
  void weigh(const Task<T>& task, int64_t row, std::span<T> scores) const {
    const int64_t head = head_of(task, row);
    const int64_t position = position_of(task, row);
    const auto give_out = [&](ScoreStage stage) {
      if (stage_ == stage) {
        const int64_t query =
            (task.item * query_layout_.heads + head) * query_layout_.positions + position;
        std::copy(scores.begin(), scores.end(), scores_ + query * std::ssize(scores));
      }
    };
    give_out(ScoreStage::kProduct);
    if (softcap_ > 0) {
      cap(scores);
    }
    give_out(ScoreStage::kCapped);
    int64_t visible = mask_.limit(task.item, position);
    mask_.apply({task.item, head, position}, {0, visible}, scores.data(), 1);
    std::fill_n(scores.begin(), mask_.first(task.item, position), AttentionMask<T>::kHidden);
    if (stage_ == ScoreStage::kMasked) {
      std::fill(scores.begin() + visible, scores.end(), AttentionMask<T>::kHidden);
      give_out(ScoreStage::kMasked);
    }
    while (visible > 0 && scores[visible - 1] == AttentionMask<T>::kHidden) {
      --visible;
    }
    if (visible > 0) {
      softmax(scores.first(visible), head);
      // If one weight is NaN, all are.
      visible = form_ == AttentionForm::kGuardedFormula && std::isnan(scores[0]) ? 0 : visible;
    }
    const bool is_undefined = visible == 0 && form_ == AttentionForm::kFormula;
    std::fill(scores.begin() + visible, scores.end(),
              is_undefined ? std::numeric_limits<T>::quiet_NaN() : T{0});
    give_out(ScoreStage::kSoftmax);
  }

  void softmax(std::span<T> scores, int64_t head) const {
    if (sinks_ == nullptr) {
      math_.softmax(scores.data(), std::ssize(scores));
      return;
    }
    // The top score's weight tells what the sink's would be.
    const auto top = std::ranges::max_element(scores);
    const T odds = std::exp(sinks_[head % context_.input(kAttentionSinks).size()] - *top);
    math_.softmax(scores.data(), std::ssize(scores));
    const T share = 1 / (1 + odds * *top);
    std::ranges::transform(scores, scores.begin(), [=](T weight) { return weight * share; });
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
  const AttentionMask<T> mask_;
  const int64_t group_;
  const int64_t key_blocks_;
  const T scale_;
  const AttentionForm form_;
  const T softcap_;
  const T* const queries_;
  const T* const sinks_;  // May be null.
  T* const results_;
  T* scores_ = nullptr;
  std::optional<ScoreStage> stage_;  // Absent if no scores are wanted.
};

}  // namespace

template <class T>
void run_attention(KernelContext& context, const DenseMath<T>& math) {
  const Operand keys = join_past(context, kCachedKeys);
  const Operand values = join_past(context, kCachedValues);
  const bool has_scores =
      kAttentionScores < context.outputs.size() && context.output(kAttentionScores).size() > 0;
  if (context.output().size() > 0 || has_scores) {
    Attender<T>(context, math, keys, values).run();
  }
}

template void run_attention(KernelContext&, const DenseMath<float>&);
template void run_attention(KernelContext&, const DenseMath<double>&);

}  // namespace tiercel
