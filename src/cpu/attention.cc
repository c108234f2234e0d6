// Attention on the microkernels: how its queries and keys are cut into tasks. Where strips begin
// and end never depends on the number of threads.
#include "cpu/attention_strip.h"
#include "cpu/kernels.h"
#include "cpu/vector_math.h"

namespace tiercel {
namespace {

/// A task's strips share each block of keys while it is in the cache. Their own numbers must fit
/// into the level 2 cache.
constexpr int64_t kStripsPerTask = 16;
/// For so many strips a block is worth copying. Rows that lie far apart fight over cache sets.
constexpr int64_t kStripsWorthACopy = 3;
/// Few queries have too few heads to keep many threads busy, so their keys are shared out too.
constexpr int64_t kKeysPerTask = 4 * kBlockKeys;

/// The keys or the values.
struct Heads {
  /// Of a copied block. An odd number of cache lines spreads a column over all sets.
  int64_t copy_stride() const {
    return (ceil_div(layout.depth, kFloatsPerLine) | 1) * kFloatsPerLine;
  }

  const Operand& operand;
  HeadLayout layout;
  /// Null if no microkernel can copy them.
  void (*copy)(const BlockCopy&);
};

HeadBlock part_of(const HeadBlock& block, int64_t first, int64_t count) {
  return {block.data + first * block.stride, block.stride, count};
}

Range common_part(Range a, Range b) { return {std::max(a.begin, b.begin), std::min(a.end, b.end)}; }

class Attender {
 public:
  Attender(KernelContext& context, const AttentionSetting& setting, const Heads& keys,
           const Heads& values)
      : context_(context),
        setting_(setting),
        keys_(keys),
        values_(values),
        heads_(keys.layout.batch * keys.layout.heads),
        is_narrow_(keys.operand.dtype != DType::kFloat32 ||
                   values.operand.dtype != DType::kFloat32),
        room_size_(kBlockKeys * (round_up(setting.strip_width(), kFloatsPerLine) +
                                 keys.copy_stride() + values.copy_stride())),
        rooms_(context.scratch<float>(checked_multiply(room_size_, context.pool.size()))) {}

  void run_few() const {
    const int64_t length = keys_.layout.positions;
    const int64_t parts = std::max<int64_t>(ceil_div(length, kKeysPerTask), 1);
    const Strips strips = make_strips(heads_ * parts);
    const int64_t cost = std::min(length, kKeysPerTask) * depths();
    context_.pool.run_ranges(heads_ * parts, cost, [&](Range tasks, int thread) {
      for (int64_t task = tasks.begin; task < tasks.end; ++task) {
        const int64_t head = task / parts;
        const int64_t first = task % parts * kKeysPerTask;
        begin(strips, task, rows_of(head, {0, setting_.rows()}), first == 0);
        sweep({strips.all + task, 1}, head, {first, first + kKeysPerTask}, thread);
      }
    });
    for (int64_t head = 0; head < heads_; ++head) {
      const Strip& first = strips.all[head * parts];
      for (int64_t part = 1; part < parts; ++part) {
        first.merge(strips.all[head * parts + part]);
      }
      first.finish();
    }
  }

  void run_many() const {
    const int64_t lanes = setting_.kernels.lanes;
    const int64_t vectors = ceil_div(setting_.rows(), lanes);
    const int64_t count = ceil_div(vectors, kStripVectors);
    const int threads = context_.pool.size();
    const int64_t for_balance = threads > 1 ? ceil_div(4 * threads, heads_) : 1;
    const int64_t parts = std::clamp(for_balance, ceil_div(count, kStripsPerTask), count);
    const int64_t most = ceil_div(count, parts);
    const Strips strips = make_strips(most * threads);
    const int64_t cost = ceil_div(vectors, parts) * (keys_.layout.positions + 16) * depths();
    context_.pool.run_ranges(heads_ * parts, cost, [&](Range tasks, int thread) {
      for (int64_t task = tasks.begin; task < tasks.end; ++task) {
        const Range own = split_evenly(count, parts, task % parts);
        for (int64_t i = 0; i < own.size(); ++i) {
          const Range part = split_evenly(vectors, count, own.begin + i);
          const Range rows{part.begin * lanes, std::min(part.end * lanes, setting_.rows())};
          begin(strips, thread * most + i, rows_of(task / parts, rows), true);
        }
        const std::span<const Strip> begun(strips.all + thread * most, own.size());
        sweep(begun, task / parts, {0, keys_.layout.positions}, thread);
        std::ranges::for_each(begun, &Strip::finish);
      }
    });
  }

 private:
  struct Strips {
    Strip* all;
    float* memory;
    int64_t size;
  };

  int64_t depths() const { return keys_.layout.depth + values_.layout.depth; }

  Strips make_strips(int64_t count) const {
    const int64_t size = setting_.strip_size();
    return {context_.scratch<Strip>(count), context_.scratch<float>(checked_multiply(count, size)),
            size};
  }

  /// Heads of keys are counted through all items.
  Strip::Rows rows_of(int64_t head, Range rows) const {
    return {head / keys_.layout.heads, head % keys_.layout.heads, rows};
  }

  void begin(const Strips& strips, int64_t index, const Strip::Rows& rows, bool has_sinks) const {
    strips.all[index].begin(setting_, rows, strips.memory + index * strips.size, has_sinks);
  }

  int64_t offset_of(const Heads& heads, int64_t head, int64_t position) const {
    return heads.layout.offset(head / keys_.layout.heads, head % keys_.layout.heads, position);
  }

  /// Empty if there are no such floats.
  HeadBlock in_place(const Heads& heads, int64_t head, Range range) const {
    if (is_narrow_ || range.size() <= 0 || head == heads_) {
      return {};
    }
    return {heads.operand.as<float>() + offset_of(heads, head, range.begin),
            heads.layout.position_stride, range.size()};
  }

  HeadBlock copied(const Heads& heads, int64_t head, Range range, float* room) const {
    const Operand& source = heads.operand;
    const int64_t first = offset_of(heads, head, range.begin);
    const BlockCopy copy{
        source.at(first),  heads.layout.position_stride, room, heads.copy_stride(), range.size(),
        heads.layout.depth};
    if (heads.copy != nullptr) {
      heads.copy(copy);
    } else {
      for (int64_t row = 0; row < copy.count; ++row) {
        convert(source.dtype, source.at(first + row * copy.source_stride), DType::kFloat32,
                room + row * copy.target_stride, copy.depth);
      }
    }
    return {room, copy.target_stride, copy.count};
  }

  /// Takes the strips through those of the keys `allowed`, which are whole blocks, that they see.
  void sweep(std::span<const Strip> strips, int64_t head, Range allowed, int thread) const {
    Range seen = strips.front().keys();
    for (const Strip& strip : strips) {
      seen = {std::min(seen.begin, strip.keys().begin), std::max(seen.end, strip.keys().end)};
    }
    const auto block_at = [&](int64_t key) {
      return common_part({key, key / kBlockKeys * kBlockKeys + kBlockKeys}, seen);
    };
    const Range own = common_part(seen, allowed);
    for (int64_t key = own.begin; key < own.end;) {
      const Range keys = block_at(key);
      // What follows is probably this thread's next task, and the next head sees the same keys.
      const bool is_last = keys.end == seen.end;
      const Block next{is_last ? head + 1 : head, block_at(is_last ? seen.begin : keys.end)};
      attend(strips, {head, keys}, next, rooms_ + thread * room_size_);
      key = keys.end;
    }
  }

  struct Block {
    int64_t head;
    Range keys;
  };

  void attend(std::span<const Strip> strips, Block block, Block next, float* room) const {
    const bool copies = is_narrow_ || (std::ssize(strips) >= kStripsWorthACopy &&
                                       keys_.copy != nullptr && values_.copy != nullptr);
    float* const key_room = room;
    float* const value_room = key_room + kBlockKeys * keys_.copy_stride();
    float* const scores = value_room + kBlockKeys * values_.copy_stride();
    const auto read = [&](const Heads& heads, float* own_room) {
      return copies ? copied(heads, block.head, block.keys, own_room)
                    : in_place(heads, block.head, block.keys);
    };
    const HeadBlock keys = read(keys_, key_room);
    const HeadBlock values = read(values_, value_room);
    for (const Strip& strip : strips) {
      const Range own = common_part(block.keys, strip.keys());
      if (own.size() <= 0) {
        continue;
      }
      const int64_t first = own.begin - block.keys.begin;
      BlockStep scoring{part_of(keys, first, own.size()), {}, scores};
      BlockStep weighing{part_of(values, first, own.size()), {}, scores};
      if (&strip == &strips.back()) {
        weighing.ahead = in_place(keys_, next.head, next.keys);
      }
      if (&strip == (copies ? &strips.back() : &strips.front())) {
        scoring.ahead = copies ? in_place(values_, next.head, next.keys) : weighing.block;
      }
      strip.attend(own, scoring, weighing);
    }
  }

  KernelContext& context_;
  const AttentionSetting& setting_;
  const Heads& keys_;
  const Heads& values_;
  const int64_t heads_;
  /// Whether blocks must be converted to float32.
  const bool is_narrow_;
  /// Each thread's memory for a block's keys, values and scores.
  const int64_t room_size_;
  float* const rooms_;
};

class AttentionKernel final : public Kernel {
 public:
  explicit AttentionKernel(const Microkernels& kernels)
      : kernels_(kernels), loops_(attention_microkernels(kernels)) {}

  std::string_view name() const override { return "attention"; }

  void run(KernelContext& context) const override {
    // Giving out the scores takes whole rows of them. Heads of no depth leave nothing to multiply.
    if (kAttentionScores < context.outputs.size() || context.output().size() == 0 ||
        context.input(kAttentionQueries).size() == 0) {
      run_attention(context, VectorMath(kernels_));
      return;
    }
    const Operand joined_keys = join_past(context, kCachedKeys);
    const Operand joined_values = join_past(context, kCachedValues);
    Heads keys = heads_of(context, kAttentionKeys, joined_keys);
    const Heads values = heads_of(context, kAttentionValues, joined_values);
    if (keys.layout.head_stride == 0 && values.layout.head_stride == 0) {
      keys.layout.heads = 1;  // All queries share one read of a head that is broadcast.
    }
    const AttentionSetting setting(context, kernels_, loops_, keys.layout);
    const Attender attender(context, setting, keys, values);
    setting.has_few_rows ? attender.run_few() : attender.run_many();
    context.commit(setting.results);
  }

 private:
  Heads heads_of(const KernelContext& context, AttentionInput input, const Operand& joined) const {
    const HeadLayout layout = joined_layout(context, input, joined);
    const auto copy = joined.dtype == DType::kFloat32    ? loops_.copy_float32
                      : joined.dtype == DType::kFloat16  ? loops_.copy_float16
                      : joined.dtype == DType::kBFloat16 ? loops_.copy_bfloat16
                                                         : nullptr;
    return {joined, layout, layout.depth % kernels_.lanes == 0 ? copy : nullptr};
  }

  const Microkernels& kernels_;
  const AttentionMicrokernels loops_;
};

}  // namespace

std::unique_ptr<Kernel> make_attention(const KernelRequest& request) {
  const Node& node = request.node;
  const bool is_own =
      node.op == "Attention" && request.graph.type(node.outputs[0]).dtype != DType::kFloat64;
  return is_own ? std::make_unique<AttentionKernel>(request.kernels) : nullptr;
}

}  // namespace tiercel
