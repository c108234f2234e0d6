// What trees, linear models and SVMs share: rows of features in, transformed scores and labels out.
#pragma once

#include <cstdint>
#include <string_view>

#include "ops/lookup.h"
#include "ops/shape_context.h"

namespace tiercel {

/// Set on a tree ensemble at import if its input is float64, which decides the form of its table.
inline constexpr std::string_view kComparesDoubles = "tiercel.compares_doubles";

/// Set on an SVM at import if its input is not the features, but their products with its vectors.
inline constexpr std::string_view kTakesProducts = "tiercel.takes_products";

/// Numbered as in TreeEnsemble.
enum class PostTransform { kNone, kSoftmax, kLogistic, kSoftmaxZero, kProbit };

/// Of an operator that names it in a string.
PostTransform post_transform(const Attributes& attributes);

/// Transforms `rows` rows of `width` scores in place.
void transform_scores(PostTransform transform, float* scores, int64_t rows, int64_t width);
void transform_scores(PostTransform transform, double* scores, int64_t rows, int64_t width);

/// The position of the first highest score.
int64_t highest_score(const float* scores, int64_t count);

/// The sizes of input 0, which must be numbers of the shape [rows, features] or [features].
struct FeatureRows {
  Dim rows;
  Dim features;
};
FeatureRows feature_rows(ShapeContext& context);

/// The two outputs of a classifier: a label and a row of scores for each row of features.
class Classifier {
 public:
  /// Where a model writes one winning class and one row of raw scores for each of `rows`. The
  /// pointers are those of the range's first row.
  struct Block {
    Range rows;
    int thread;
    int64_t* winners;
    float* scores;
  };

  /// Takes the labels from `classlabels_strings` or from the attribute `integer_labels`.
  Classifier(const Attributes& attributes, std::string_view integer_labels);

  int64_t classes() const { return labels_.size(); }
  PostTransform transform() const { return transform_; }

  /// A model of two classes often gives one score, that of the second. This writes the raw scores
  /// of both: 1 - score and score for a probability, else -score and score.
  void write_pair(float score, bool is_probability, float* pair) const;

  void infer(ShapeContext& context, Dim rows, int64_t width) const;

  /// Calls `model` on threads, for rows that cost about `cost` each, and finishes both outputs.
  void run(KernelContext& context, int64_t width, int64_t cost,
           FunctionRef<void(const Block&)> model) const;

 private:
  ElementList labels_;
  PostTransform transform_;
};

}  // namespace tiercel
