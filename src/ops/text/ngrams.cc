// TfIdfVectorizer: counts the n-grams of each row that a pool lists.
#include <algorithm>
#include <map>
#include <unordered_map>

#include "ops/lookup.h"
#include "ops/op_def.h"

namespace tiercel {
namespace {

enum class Weighting { kCount, kPresence, kWeightedCount };

/// A trie over the pool. A word is named by its last position in the pool, which is also the
/// number of the node that the word alone leads to; longer paths are found in a hash table.
class NgramCounter {
 public:
  explicit NgramCounter(const Attributes& attributes)
      : words_(attribute_as_list(attributes,
                                 only_attribute(attributes, {"pool_strings", "pool_int64s"}))),
        shortest_(attributes.get<int64_t>("min_gram_length")),
        longest_(attributes.get<int64_t>("max_gram_length")),
        skips_(attributes.get<int64_t>("max_skip_count")),
        weighting_(static_cast<Weighting>(attributes.choice("mode", {"TF", "IDF", "TFIDF"}))),
        columns_(words_.size(), kNone) {
    require(shortest_ >= 1 && longest_ >= shortest_,
            "expected 1 <= min_gram_length <= max_gram_length, found {} and {}", shortest_,
            longest_);
    require(skips_ >= 0, "expected 'max_skip_count' to be 0 or more, found {}", skips_);
    const Integers& columns = attributes.get<Integers>("ngram_indexes");
    for (const int64_t column : columns) {
      require(column >= 0, "expected 'ngram_indexes' to be 0 or more, found {}", column);
      width_ = std::max(width_, checked_add(column, 1));
    }
    add_pool(attributes.get<Integers>("ngram_counts"), columns);
    if (weighting_ != Weighting::kCount) {
      add_weights(attributes.reals("weights"), columns);
    }
  }

  const KeyIndex& words() const { return words_; }
  int64_t width() const { return width_; }

  /// `row` holds the words as `words()` numbers them.
  void count(std::span<const int64_t> row, float* output) const {
    std::fill_n(output, width_, 0.0F);
    const int64_t length = std::ssize(row);
    const int64_t widest_step = edges_.empty() ? 0 : std::min(skips_, length) + 1;
    for (int64_t start = 0; start < length; ++start) {
      if (row[start] == KeyIndex::kNotFound) {
        continue;
      }
      tally(row[start], output);
      for (int64_t step = 1; step <= widest_step && start + step < length; ++step) {
        int64_t node = row[start];
        for (int64_t at = start + step; at < length; at += step) {
          node = follow(node, row[at]);
          if (node == kNone) {
            break;
          }
          tally(node, output);
        }
      }
    }
    for (const auto& [column, weight] : weights_) {
      output[column] = output[column] != 0 ? output[column] * weight : 0;
    }
  }

 private:
  static constexpr int64_t kNone = -1;

  int64_t edge(int64_t node, int64_t word) const { return node * words_.size() + word; }

  int64_t follow(int64_t node, int64_t word) const {
    const auto found = word == KeyIndex::kNotFound ? edges_.end() : edges_.find(edge(node, word));
    return found != edges_.end() ? found->second : kNone;
  }

  void tally(int64_t node, float* output) const {
    if (const int64_t column = columns_[node]; column != kNone) {
      output[column] = weighting_ == Weighting::kPresence ? 1 : output[column] + 1;
    }
  }

  void add_pool(const Integers& starts, const Integers& columns) {
    const std::vector<int64_t> pool = words_.find_all(words_.keys());
    // There are at most twice as many nodes as words, so this bounds the keys of the edges.
    checked_multiply(2 * words_.size(), words_.size());
    size_t ngram = 0;
    for (int64_t length = 1; length <= std::ssize(starts); ++length) {
      const int64_t begin = starts[length - 1];
      const int64_t end = length < std::ssize(starts) ? starts[length] : std::ssize(pool);
      require(begin >= 0 && begin <= end && end <= std::ssize(pool) && (end - begin) % length == 0,
              "expected whole {}-grams within the pool of {}, found the range from {} to {}",
              length, pool.size(), begin, end);
      for (int64_t at = begin; at < end; at += length, ++ngram) {
        require(ngram < columns.size(),
                "expected an entry of 'ngram_indexes' for each n-gram, found only {}",
                columns.size());
        if (length >= shortest_ && length <= longest_) {
          add_ngram(std::span(pool).subspan(at, length), columns[ngram]);
        }
      }
    }
  }

  void add_ngram(std::span<const int64_t> ngram, int64_t column) {
    int64_t node = ngram.front();
    for (const int64_t word : ngram.subspan(1)) {
      const auto [entry, is_new] = edges_.try_emplace(edge(node, word), std::ssize(columns_));
      if (is_new) {
        columns_.push_back(kNone);
      }
      node = entry->second;
    }
    require(columns_[node] == kNone, "the pool has one {}-gram twice, for the outputs {} and {}",
            ngram.size(), columns_[node], column);
    columns_[node] = column;
  }

  /// Weight i is that of n-gram i of the pool, wherever its column is.
  void add_weights(std::span<const float> weights, const Integers& columns) {
    require(weights.empty() || weights.size() == columns.size(), "expected {} weights, found {}",
            columns.size(), weights.size());
    std::map<int64_t, float> by_column;
    for (size_t i = 0; i < weights.size(); ++i) {
      if (weights[i] != 1) {
        by_column[columns[i]] = weights[i];
      }
    }
    weights_.assign(by_column.begin(), by_column.end());
  }

  KeyIndex words_;
  int64_t shortest_;
  int64_t longest_;
  int64_t skips_;
  Weighting weighting_;
  int64_t width_ = 0;
  std::vector<int64_t> columns_;  // For each node, where its n-gram is counted.
  std::unordered_map<int64_t, int64_t> edges_;
  std::vector<std::pair<int64_t, float>> weights_;  // Of the columns for which it is not 1.
};

Prepared prepare_counter(Attributes& attributes) {
  auto counter = std::make_shared<NgramCounter>(attributes);
  for (const std::string_view name : {"pool_strings", "pool_int64s", "ngram_indexes", "weights"}) {
    attributes.erase(name);
  }
  return counter;
}

void infer_counter(ShapeContext& context) {
  const auto& counter = context.attributes.prepared<NgramCounter>();
  require(counter.words().accepts(context.dtype(0)),
          "expected the input to hold {} like the pool, found {}", counter.words().keys().dtype(),
          context.dtype(0));
  context.output() = Type::tensor(DType::kFloat32);
  if (const std::optional<Dims>& shape = context.type(0).shape) {
    require(shape->size() <= 2, "expected words of the shape [rows, count] or [count], found {}",
            *shape);
    context.output().shape =
        shape->size() == 2 ? Dims{(*shape)[0], counter.width()} : Dims{counter.width()};
  }
}

void run_counter(KernelContext& context) {
  constexpr int64_t kWordCost = 16;
  const auto& counter = context.attributes.prepared<NgramCounter>();
  const std::span<const int64_t> words = counter.words().find_input(context);
  const int64_t rows = context.output().size() / counter.width();
  const int64_t length = std::ssize(words) / rows;
  context.pool.run_ranges(rows, counter.width() + length * kWordCost, [&](Range range, int) {
    for (int64_t row = range.begin; row < range.end; ++row) {
      counter.count(words.subspan(row * length, length),
                    context.output().as<float>() + row * counter.width());
    }
  });
}

constexpr auto kOps = std::to_array<OpDef>({
    {"TfIdfVectorizer",
     {1, 1},
     infer_counter,
     run_counter,
     kAnyElements | kAnyRank | kExactTypes,
     kAnyCount,
     prepare_counter},
});

}  // namespace

std::span<const OpDef> ngram_ops() { return kOps; }

}  // namespace tiercel
