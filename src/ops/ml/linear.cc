// What is left of LinearClassifier and LinearRegressor once import has made their product a MatMul:
// both take the raw scores, of the shape [rows, functions].
#include "ops/ml/scores.h"
#include "ops/op_def.h"

namespace tiercel {
namespace {

Prepared prepare_classifier(Attributes& attributes) {
  return std::make_shared<Classifier>(attributes, "classlabels_ints");
}

void infer_classifier(ShapeContext& context) {
  const auto& classifier = context.attributes.prepared<Classifier>();
  const int64_t classes = classifier.classes();
  const auto [rows, functions] = feature_rows(context);
  require(may_equal(functions, classes) || (functions == 1 && classes == 2),
          "expected coefficients for each of {} classes, found them for {}", classes, functions);
  classifier.infer(context, rows, classes);
}

void run_classifier(KernelContext& context) {
  const auto& classifier = context.attributes.prepared<Classifier>();
  const int64_t classes = classifier.classes();
  const int64_t functions = context.input(0).shape.back();
  const auto* raw = context.read<float>(0);
  classifier.run(context, classes, classes, [&](const Classifier::Block& block) {
    const float* scores = raw + block.rows.begin * functions;
    if (functions == classes) {
      std::copy_n(scores, block.rows.size() * classes, block.scores);
    }
    for (int64_t row = 0; row < block.rows.size(); ++row) {
      if (functions == classes) {
        block.winners[row] = highest_score(scores + row * classes, classes);
      } else {
        // As in ONNX Runtime, the scores add up to 1 although the boundary is at 0.
        classifier.write_pair(scores[row], true, block.scores + row * classes);
        block.winners[row] = scores[row] > 0 ? 1 : 0;
      }
    }
  });
}

void infer_transform(ShapeContext& context) {
  context.require_dtype(0, DType::kFloat32);
  context.require_rank_at_least(0, 2);
  context.output().shape = context.shape(0);
}

void run_transform(KernelContext& context) {
  const PostTransform transform = post_transform(context.attributes);
  const int64_t width = context.input(0).shape.back();
  context.pool.run_ranges(context.input(0).size() / width, width * 16, [&](Range rows, int) {
    float* scores = context.output().as<float>() + rows.begin * width;
    std::copy_n(context.input(0).as<float>() + rows.begin * width, rows.size() * width, scores);
    transform_scores(transform, scores, rows.size(), width);
  });
}

constexpr auto kOps = std::to_array<OpDef>({
    {"tiercel.Classify",
     {1, 1, 2},
     infer_classifier,
     run_classifier,
     kAnyRank | kExactTypes,
     kAnyCount,
     prepare_classifier},
    {"tiercel.PostTransform", {1, 1}, infer_transform, run_transform},
});

}  // namespace

std::span<const OpDef> linear_model_ops() { return kOps; }

}  // namespace tiercel
