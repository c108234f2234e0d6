// NonMaxSuppression. A class's boxes come off a heap, so those after the last that is wanted are
// never put in order.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "ops/op_def.h"

namespace tiercel {
namespace {

enum Input : size_t { kBoxes, kScores, kLimit, kOverlapThreshold, kScoreThreshold };

void require_shapes(const Dims& boxes, const Dims& scores) {
  require(boxes.size() == 3 && may_equal(boxes[2], 4),
          "expected boxes of shape [batch, count, 4], found {}", boxes);
  require(scores.size() == 3 && may_equal(scores[0], boxes[0]) && may_equal(scores[2], boxes[1]),
          "expected scores of shape [{}, classes, {}], found {}", boxes[0], boxes[1], scores);
}

bool has_centres(const Attributes& attributes) {
  const int64_t format = attributes.integer("center_point_box", 0);
  require(format == 0 || format == 1, "expected 'center_point_box' to be 0 or 1, found {}", format);
  return format == 1;
}

void infer_suppression(ShapeContext& context) {
  context.output() = Type::tensor(DType::kInt64, Dims{context.late(), 3});
  has_centres(context.attributes);
  for (size_t input = 0; input < context.input_count(); ++input) {
    if (context.has(input)) {
      input == kLimit ? context.require_index_type(input) : context.require_float(input);
    }
  }
}

/// Absent if the input is left out or empty.
template <class T>
std::optional<T> parameter(const KernelContext& context, size_t input) {
  if (!context.has(input) || context.input(input).size() == 0) {
    return std::nullopt;
  }
  require(context.input(input).size() == 1, "expected input {} to have one element, found {}",
          input, context.input(input).shape);
  return context.values<T>(input)[0];
}

struct Box {
  std::array<float, 2> low;
  std::array<float, 2> high;
  float area;

  static Box of(const float* numbers, bool centred) {
    Box box{};
    for (size_t axis = 0; axis < 2; ++axis) {
      const float first = numbers[axis];
      const float second = numbers[axis + 2];
      box.low[axis] = centred ? first - second / 2 : std::min(first, second);
      box.high[axis] = centred ? first + second / 2 : std::max(first, second);
    }
    box.area = (box.high[0] - box.low[0]) * (box.high[1] - box.low[1]);
    return box;
  }

  /// Whether the intersection over the union is above `threshold`.
  bool overlaps(const Box& other, float threshold) const {
    const auto shared = [&](size_t axis) {
      return std::min(high[axis], other.high[axis]) - std::max(low[axis], other.low[axis]);
    };
    // One branch, which is seldom taken.
    if (!(std::min(shared(0), shared(1)) > 0)) {
      return false;
    }
    const float intersection = shared(0) * shared(1);
    return intersection / (area + other.area - intersection) > threshold;
  }
};

struct Candidate {
  float score;
  int64_t index;

  /// Of equal scores, the earlier box is the better.
  bool operator<(const Candidate& other) const {
    return score < other.score || (score == other.score && index > other.index);
  }
};

struct Selection {
  explicit Selection(const KernelContext& context)
      : count(context.input(kBoxes).shape[1]),
        limit(std::clamp<int64_t>(parameter<int64_t>(context, kLimit).value_or(0), 0, count)),
        overlap_threshold(parameter<float>(context, kOverlapThreshold).value_or(0)),
        score_threshold(parameter<float>(context, kScoreThreshold)),
        centred(has_centres(context.attributes)) {
    require(overlap_threshold >= 0 && overlap_threshold <= 1,
            "expected an iou_threshold from 0 to 1, found {}", overlap_threshold);
  }

  /// Makes a heap of the boxes whose scores are high enough, and returns its end.
  Candidate* find_candidates(const float* scores, Candidate* heap) const {
    Candidate* end = heap;
    for (int64_t index = 0; index < count; ++index) {
      const float score = scores[index];
      if (!score_threshold || score > *score_threshold) {
        *end++ = {std::isnan(score) ? -std::numeric_limits<float>::infinity() : score, index};
      }
    }
    std::make_heap(heap, end);
    return end;
  }

  /// Writes the boxes that are kept and their indices, and returns how many there are.
  int64_t select(const float* boxes, std::span<Candidate> heap, Box* kept, int64_t* indices) const {
    int64_t found = 0;
    for (; found < limit && !heap.empty(); heap = heap.first(heap.size() - 1)) {
      std::pop_heap(heap.begin(), heap.end());
      const Box box = Box::of(boxes + 4 * heap.back().index, centred);
      if (std::none_of(kept, kept + found,
                       [&](const Box& other) { return box.overlaps(other, overlap_threshold); })) {
        kept[found] = box;
        indices[found++] = heap.back().index;
      }
    }
    return found;
  }

  int64_t count;
  int64_t limit;
  float overlap_threshold;
  std::optional<float> score_threshold;
  bool centred;
};

void run_suppression(KernelContext& context) {
  const Sizes& shape = context.input(kScores).shape;
  require_shapes(Dims::from(context.input(kBoxes).shape), Dims::from(shape));
  const Selection selection(context);
  if (selection.limit == 0 || context.input(kScores).size() == 0) {
    context.output().resize({0, 3});
    return;
  }
  const int64_t classes = shape[1];
  const int64_t lists = shape[0] * classes;
  const auto* boxes = context.read<float>(kBoxes);
  const auto* scores = context.read<float>(kScores);
  auto* heaps = context.scratch<Candidate>(selection.count * context.pool.size());
  auto* kept = context.scratch<Box>(selection.limit * context.pool.size());
  auto* indices = context.scratch<int64_t>(selection.limit * lists);
  auto* counts = context.scratch<int64_t>(lists);
  context.pool.run_ranges(lists, 8 * selection.count, [&](Range range, int thread) {
    Candidate* heap = heaps + thread * selection.count;
    for (int64_t list = range.begin; list < range.end; ++list) {
      Candidate* end = selection.find_candidates(scores + list * selection.count, heap);
      counts[list] =
          selection.select(boxes + list / classes * selection.count * 4, {heap, end},
                           kept + thread * selection.limit, indices + list * selection.limit);
    }
  });
  context.output().resize({std::reduce(counts, counts + lists), 3});
  auto* output = context.output().as<int64_t>();
  for (int64_t list = 0; list < lists; ++list) {
    for (int64_t i = 0; i < counts[list]; ++i) {
      *output++ = list / classes;
      *output++ = list % classes;
      *output++ = indices[list * selection.limit + i];
    }
  }
}

constexpr auto kOps = std::to_array<OpDef>({
    {"NonMaxSuppression", {2, 5}, infer_suppression, run_suppression, kAnyRank | kSizesItself},
});

}  // namespace

std::span<const OpDef> suppression_ops() { return kOps; }

}  // namespace tiercel
