// StringConcat, StringSplit and StringNormalizer.
#include <limits>
#include <unordered_set>

#include "ops/loop_nest.h"
#include "ops/op_def.h"
#include "ops/text/pieces.h"
#include "ops/text/unicode.h"

namespace tiercel {
namespace {

void infer_concat(ShapeContext& context) {
  context.require_dtype(0, DType::kString);
  context.require_dtype(1, DType::kString);
  context.output().shape = broadcast_shapes(context.shape(0), context.shape(1));
}

void run_concat(KernelContext& context) {
  const Operand& output = context.output();
  const size_t rank = output.shape.size();
  const std::array strides{context.input(0).broadcast_strides(rank),
                           context.input(1).broadcast_strides(rank), output.strides()};
  const LoopNest nest(output.shape, strides);
  nest.run(ThreadPool::serial(), output.size(), [&](const LoopNest::Block& block) {
    for (int64_t row = 0; row < block.rows; ++row) {
      for (int64_t column = 0; column < block.columns; ++column) {
        const auto element = [&](size_t array, const Operand& operand) -> StringRef& {
          return operand.as<StringRef>()[block.offsets[array] + row * nest.row_strides()[array] +
                                         column * nest.column_strides()[array]];
        };
        std::string joined(element(0, context.input(0)).view());
        joined += element(1, context.input(1)).view();
        element(2, output) = context.strings.add(std::move(joined));
      }
    }
  });
}

void infer_split(ShapeContext& context) {
  infer_pieces(context);
  if (context.output_count() > 1) {
    context.output(1) = Type::tensor(DType::kInt64, context.type(0).shape);
  }
}

void split_at_delimiter(std::string_view text, std::string_view delimiter, int64_t splits,
                        Pieces& pieces) {
  for (size_t at = 0; splits > 0 && (at = text.find(delimiter)) != std::string_view::npos;
       --splits) {
    pieces.add(text.substr(0, at));
    text.remove_prefix(at + delimiter.size());
  }
  pieces.add(text);
}

/// Where the run of spaces, or of other characters, that starts at `at` ends.
size_t end_of_run(std::string_view text, size_t at, bool of_spaces) {
  while (at < text.size()) {
    const Character character = first_character(text.substr(at));
    if (is_space(character.code_point) != of_spaces) {
      break;
    }
    at += character.bytes;
  }
  return at;
}

void split_at_spaces(std::string_view text, int64_t splits, Pieces& pieces) {
  size_t start = end_of_run(text, 0, true);
  for (size_t at = start; at < text.size();) {
    const size_t end = end_of_run(text, at, false);
    at = end_of_run(text, end, true);
    if (splits > 0 || at == text.size()) {
      pieces.add(text.substr(start, end - start));
      start = at;
      --splits;
    }
  }
}

void run_split(KernelContext& context) {
  const Operand& input = context.input(0);
  const std::string_view delimiter = context.attributes.text("delimiter", "");
  const int64_t given = context.attributes.integer("maxsplit", -1);
  const int64_t splits = given < 0 ? std::numeric_limits<int64_t>::max() : given;
  int64_t* counts = nullptr;
  if (context.outputs.size() > 1) {
    context.output(1).resize(input.shape);
    counts = context.output(1).as<int64_t>();
  }
  Pieces pieces;
  for (const StringRef text : std::span(input.as<StringRef>(), input.size())) {
    if (delimiter.empty()) {
      split_at_spaces(text.view(), splits, pieces);
    } else {
      split_at_delimiter(text.view(), delimiter, splits, pieces);
    }
    const int64_t count = pieces.end_row();
    if (counts != nullptr) {
      *counts++ = count;
    }
  }
  pieces.write(context, pieces.longest(), StringRef{});
}

struct Normalizer {
  Case action;
  /// Words are compared in this case.
  Case compared;
  std::unordered_set<std::string> stop_words = {};
};

Prepared prepare_normalizer(Attributes& attributes) {
  auto normalizer = std::make_shared<Normalizer>(Normalizer{
      static_cast<Case>(attributes.choice("case_change_action", {"NONE", "LOWER", "UPPER"})),
      attributes.flag("is_case_sensitive") ? Case::kUnchanged : Case::kLower});
  for (const std::string& word : attributes.strings("stopwords")) {
    normalizer->stop_words.insert(change_case(word, normalizer->compared));
  }
  return normalizer;
}

template <class Size>
void require_one_row(const SmallVector<Size>& shape) {
  require(shape.size() == 1 || (shape.size() == 2 && may_equal(shape[0], 1)),
          "expected strings of the shape [count] or [1, count], found {}", shape);
}

void infer_normalizer(ShapeContext& context) {
  context.require_dtype(0, DType::kString);
  if (context.type(0).shape) {
    require_one_row(context.shape(0));
    context.output().shape = context.shape(0);
    context.output().shape->back() = context.late();
  }
}

void run_normalizer(KernelContext& context) {
  const auto& normalizer = context.attributes.prepared<Normalizer>();
  const Operand& input = context.input(0);
  require_one_row(input.shape);
  auto* kept = context.scratch<StringRef>(input.size() + 1);
  int64_t count = 0;
  for (const StringRef text : std::span(input.as<StringRef>(), input.size())) {
    if (normalizer.stop_words.empty() ||
        !normalizer.stop_words.contains(change_case(text.view(), normalizer.compared))) {
      kept[count++] = normalizer.action == Case::kUnchanged
                          ? text
                          : context.strings.add(change_case(text.view(), normalizer.action));
    }
  }
  if (count == 0) {
    kept[count++] = StringRef{};
  }
  Sizes shape = input.shape;
  shape.back() = count;
  context.output().resize(shape);
  std::copy_n(kept, count, context.output().as<StringRef>());
}

constexpr auto kOps = std::to_array<OpDef>({
    {"StringConcat", {2, 2}, infer_concat, run_concat, kAnyElements},
    {"StringNormalizer",
     {1, 1},
     infer_normalizer,
     run_normalizer,
     kAnyElements | kAnyRank | kSizesItself,
     kAnyCount,
     prepare_normalizer},
    {"StringSplit", {1, 1, 2}, infer_split, run_split, kAnyElements | kAnyRank | kSizesItself},
});

}  // namespace

std::span<const OpDef> string_ops() { return kOps; }

}  // namespace tiercel
