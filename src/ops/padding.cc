// Pad, which runs as one pass for each axis that has pads.
#include "ops/padding.h"

#include "ops/axis_map.h"
#include "ops/op_def.h"

namespace tiercel {
namespace {

enum class PadMode { kConstant, kReflect, kEdge, kWrap };

PadMode pad_mode(const Attributes& attributes) {
  return static_cast<PadMode>(attributes.choice("mode", {"constant", "reflect", "edge", "wrap"}));
}

void infer_pad(ShapeContext& context) {
  Dims shape = context.shape(0);
  if (context.has(2)) {
    context.require_like_first(2);
  }
  const std::optional<Dims> pads = context.integers(1);
  const std::optional<Sizes> given = context.has(3) ? context.numbers(3) : all_axes(shape.size());
  if (!pads || !given) {
    context.output().shape = context.late_dims(shape.size());
    return;
  }
  const Sizes axes = normalize_axes(*given, shape.size());
  require(pads->size() == 2 * axes.size(), "expected {} pads, found {}", 2 * axes.size(), *pads);
  for (size_t i = 0; i < axes.size(); ++i) {
    shape[axes[i]] = shape[axes[i]] + (*pads)[i] + (*pads)[i + axes.size()];
    require(may_be_at_least(shape[axes[i]], 0), "the pads {} remove more than the shape {} has",
            *pads, context.shape(0));
  }
  context.output().shape = shape;
}

/// The position among `length` elements that `index`, which may lie outside, takes its value from.
int64_t padded_position(PadMode mode, int64_t index, int64_t length) {
  const auto modulo = [&](int64_t period) { return index - floor_div(index, period) * period; };
  switch (mode) {
    case PadMode::kEdge:
      return std::clamp<int64_t>(index, 0, length - 1);
    case PadMode::kWrap:
      return modulo(length);
    default: {
      const int64_t period = std::max<int64_t>(2 * (length - 1), 1);
      return std::min(modulo(period), period - modulo(period));
    }
  }
}

void run_pad(KernelContext& context) {
  const Operand& input = context.input(0);
  const Padding padding(context);
  for_each_axis_pass(context, padding.axes(), input, context.output().data,
                     [&](const AxisPass& pass) {
                       gather_slices(context.pool, pass, input.dtype,
                                     padding.positions(pass.axis).data(), padding.fill());
                     });
}

constexpr std::array kOps{OpDef{"Pad", {2, 4}, infer_pad, run_pad, kAnyElements, 1}};

}  // namespace

Padding::Padding(const KernelContext& context)
    : context_(context), before_(context.input(0).shape.size()), after_(before_.size()) {
  const size_t rank = before_.size();
  const Sizes pads = context.values<int64_t>(1);
  const Sizes axes =
      context.has(3) ? normalize_axes(context.values<int64_t>(3), rank) : all_axes(rank);
  for (size_t i = 0; i < axes.size(); ++i) {
    before_[axes[i]] = pads[i];
    after_[axes[i]] = pads[i + axes.size()];
    if (before_[axes[i]] != 0 || after_[axes[i]] != 0) {
      axes_.push_back(axes[i]);
    }
  }
}

std::span<const int64_t> Padding::positions(size_t axis) const {
  const PadMode mode = pad_mode(context_.attributes);
  // Negative pads crop first; the rest is padded from what remains.
  const int64_t size = context_.input(0).shape[axis];
  const int64_t first = -std::clamp<int64_t>(before_[axis], -size, 0);
  const int64_t kept = size - first + std::min<int64_t>(after_[axis], 0);
  require(mode == PadMode::kConstant || kept > 0, "an empty axis can be padded only by a constant");
  const int64_t length = context_.output().shape[axis];
  const std::span table(context_.scratch<int64_t>(length), length);
  for (int64_t i = 0; i < length; ++i) {
    const int64_t index = i - std::max<int64_t>(before_[axis], 0);
    if (mode == PadMode::kConstant) {
      table[i] = index >= 0 && index < kept ? first + index : -1;
    } else {
      table[i] = first + padded_position(mode, index, kept);
    }
  }
  return table;
}

const void* Padding::fill() const {
  return context_.has(2) && context_.input(2).size() > 0 ? context_.input(2).data : nullptr;
}

std::span<const OpDef> padding_ops() { return kOps; }

}  // namespace tiercel
