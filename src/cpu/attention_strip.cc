#include "cpu/attention_strip.h"

namespace tiercel {
namespace {

constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

int64_t in_lines(int64_t floats) { return round_up(floats, kFloatsPerLine); }

std::span<const float> read_sinks(const KernelContext& context) {
  const int64_t count = context.has(kAttentionSinks) ? context.input(kAttentionSinks).size() : 0;
  return {context.read<float>(kAttentionSinks), static_cast<size_t>(count)};
}

}  // namespace

// The cap is softcap * tanh(score / softcap), whose division is taken into the scale.
AttentionSetting::AttentionSetting(KernelContext& context, const Microkernels& kernels,
                                   const AttentionMicrokernels& all_loops, const HeadLayout& keys)
    : kernels(kernels),
      query_layout(attention_layout(context, kAttentionQueries, context.input(0).shape)),
      result_layout(context.output().shape, query_layout.heads),
      group(query_layout.heads / keys.heads),
      has_few_rows(rows() <= kFewQueries),
      loops(has_few_rows ? all_loops.few : all_loops.many),
      mask(context, keys.positions),
      sights(context, mask, query_layout),
      softcap(context.attributes.real("softcap", 0)),
      scale(attention_scale<float>(context.attributes, keys.depth) / (softcap > 0 ? softcap : 1)),
      blind_result(
          form_of(context.attributes) == AttentionForm::kFormula && keys.positions > 0 ? kNaN : 0),
      undefined_result(form_of(context.attributes) == AttentionForm::kGuardedFormula ? 0 : kNaN),
      queries(context.read<float>(kAttentionQueries)),
      sinks(read_sinks(context)),
      results(context.stage<float>()) {}

int64_t AttentionSetting::strip_width() const {
  return has_few_rows ? rows() : kStripVectors * kernels.lanes;
}

int64_t AttentionSetting::strip_size() const {
  const int64_t depths = in_lines(query_layout.depth) + in_lines(result_layout.depth);
  return checked_multiply(strip_width(), depths) + 2 * in_lines(strip_width());
}

void Strip::begin(const AttentionSetting& setting, const Rows& rows, float* memory,
                  bool has_sinks) {
  const int64_t count = rows.rows.size();
  setting_ = &setting;
  width_ = setting.has_few_rows ? count : round_up(count, setting.kernels.lanes);
  state_ = {.rows = count,
            .depth = setting.query_layout.depth,
            .value_depth = setting.result_layout.depth,
            .queries = memory + 2 * in_lines(width_),
            .highest = memory,
            .totals = memory + in_lines(width_)};
  state_.sums = state_.queries + width_ * in_lines(state_.depth);
  // Finite, so that keys which all score -infinity do not spoil those after them.
  std::fill_n(state_.highest, width_, std::numeric_limits<float>::lowest());
  std::fill_n(state_.totals, width_, 0.0F);
  std::array<const float*, kMostStripRows> sources;
  const int64_t first_head = rows.key_head * setting.group;
  int64_t head = first_head + rows.rows.begin % setting.group;
  int64_t position = rows.rows.begin / setting.group;
  for (int64_t row = 0; row < count; ++row) {
    queries_[row] = {rows.item, head, position};
    sights_[row] = &setting.sights.of(rows.item, head, position);
    sources[row] = setting.queries + setting.query_layout.offset(rows.item, head, position);
    if (++head == first_head + setting.group) {
      head = first_head;
      ++position;
    }
  }
  setting.loops.begin(state_, sources.data(), setting.scale);
  sum_up_sights();
  if (has_sinks && !setting.sinks.empty()) {
    take_in_sinks();
  }
}

void Strip::sum_up_sights() {
  Range any = sights_[0]->keys;
  Range all = any;
  bool is_masked = false;
  for (const Sight* sight : std::span(sights_).first(state_.rows)) {
    any = {std::min(any.begin, sight->keys.begin), std::max(any.end, sight->keys.end)};
    all = {std::max(all.begin, sight->keys.begin), std::min(all.end, sight->keys.end)};
    is_masked = is_masked || sight->is_masked;
  }
  keys_ = any;
  common_keys_ = all;
  is_masked_ = is_masked;
}

void Strip::take_in_sinks() const {
  for (int64_t row = 0; row < state_.rows; ++row) {
    const float sink = setting_->sinks[queries_[row].head % setting_->sinks.size()];
    state_.highest[row] = std::max(sink, state_.highest[row]);
    state_.totals[row] = sink > -kInfinity ? 1 : 0;
  }
}

void Strip::attend(Range range, const BlockStep& keys, const BlockStep& values) const {
  setting_->loops.score(state_, keys);
  if (setting_->softcap > 0) {
    cap(keys.scores, range.size());
  }
  if (is_masked_) {
    apply_mask(range, keys.scores);
  }
  if (range.begin < common_keys_.begin || range.end > common_keys_.end) {
    hide_unseen(range, keys.scores);
  }
  setting_->loops.absorb(state_, values);
}

void Strip::cap(float* scores, int64_t count) const {
  const int64_t rows = setting_->has_few_rows ? state_.rows : 1;
  const int64_t columns = count * key_step();
  const Microkernels& kernels = setting_->kernels;
  kernels.activate_rows({ActivationKind::kTanh},
                        {scores, kBlockKeys, scores, kBlockKeys, rows, columns});
  kernels.binary(BinaryKind::kMul, {.a = {scores, kBlockKeys, false},
                                    .b = {&setting_->softcap, 0, true},
                                    .output = scores,
                                    .output_stride = kBlockKeys,
                                    .rows = rows,
                                    .columns = columns});
}

// Applying it to a query that does not need it changes only scores that are hidden next.
void Strip::apply_mask(Range range, float* scores) const {
  const AttentionMask<float>& mask = setting_->mask;
  const AttentionMask<float>::Input& input = mask.input();
  if (input.biases != nullptr && input.strides[3] == 1 &&
      range.end <= mask.future(queries_[0].position)) {
    std::array<const float*, kMostStripRows> biases;
    for (int64_t row = 0; row < state_.rows; ++row) {
      biases[row] = input.biases + input.row(queries_[row]) + range.begin;
    }
    setting_->loops.add_biases(state_, biases.data(), range.size(), scores);
    return;
  }
  for (int64_t row = 0; row < state_.rows; ++row) {
    if (sights_[row]->is_masked) {
      mask.apply(queries_[row], range, scores + row * row_step(), key_step());
    }
  }
}

void Strip::hide_unseen(Range range, float* scores) const {
  const int64_t step = key_step();
  for (int64_t row = 0; row < state_.rows; ++row) {
    float* const own = scores + row * row_step();
    const auto hide = [&](int64_t begin, int64_t end) {
      for (int64_t key = begin; key < end; ++key) {
        own[(key - range.begin) * step] = -kInfinity;
      }
    };
    hide(range.begin, std::min(sights_[row]->keys.begin, range.end));
    hide(std::max(sights_[row]->keys.end, range.begin), range.end);
  }
}

void Strip::merge(const Strip& other) const {
  const int64_t stride = round_up(state_.value_depth, setting_->kernels.lanes);
  for (int64_t row = 0; row < state_.rows; ++row) {
    const float highest = std::max(state_.highest[row], other.state_.highest[row]);
    const auto blend = [own = std::exp(state_.highest[row] - highest),
                        others = std::exp(other.state_.highest[row] - highest)](float a, float b) {
      return a * own + b * others;
    };
    float* const sums = state_.sums + row * stride;
    std::transform(sums, sums + state_.value_depth, other.state_.sums + row * stride, sums, blend);
    state_.totals[row] = blend(state_.totals[row], other.state_.totals[row]);
    state_.highest[row] = highest;
  }
}

void Strip::finish() const {
  std::array<float*, kMostStripRows> targets;
  for (int64_t row = 0; row < state_.rows; ++row) {
    const auto [item, head, position] = queries_[row];
    targets[row] = setting_->results + setting_->result_layout.offset(item, head, position);
  }
  setting_->loops.finish(state_, targets.data());
  for (int64_t row = 0; row < state_.rows; ++row) {
    if (const float total = state_.totals[row]; !(total > 0)) {
      std::fill_n(targets[row], state_.value_depth,
                  total == 0 ? setting_->blind_result : setting_->undefined_result);
    }
  }
}

}  // namespace tiercel
