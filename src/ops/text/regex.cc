// The operators that take regular expressions: RegexFullMatch and ONNX Runtime's Tokenizer.
#include <re2/re2.h>

#include "ops/op_def.h"
#include "ops/text/pieces.h"
#include "ops/text/unicode.h"

namespace tiercel {
namespace {

using Regex = std::shared_ptr<const RE2>;

Regex compile(std::string_view pattern, bool finds_longest) {
  RE2::Options options;
  options.set_log_errors(false);
  options.set_longest_match(finds_longest);
  auto regex = std::make_shared<const RE2>(std::string(pattern), options);
  require(regex->ok(), "expected a regular expression in RE2's syntax, found '{}': {}", pattern,
          regex->error());
  return regex;
}

Prepared prepare_full_match(Attributes& attributes) {
  return compile(attributes.text("pattern", ""), false);
}

void infer_full_match(ShapeContext& context) {
  context.require_dtype(0, DType::kString);
  context.output() = Type::tensor(DType::kBool, context.type(0).shape);
}

void run_full_match(KernelContext& context) {
  constexpr int64_t kMatchCost = 256;
  const auto& regex = context.attributes.prepared<RE2>();
  const auto* texts = context.input(0).as<const StringRef>();
  auto* matches = context.output().as<bool>();
  context.pool.run_ranges(context.input(0).size(), kMatchCost, [&](Range range, int) {
    for (int64_t i = range.begin; i < range.end; ++i) {
      const std::string_view text = texts[i].view();
      matches[i] = RE2::FullMatch({text.data(), text.size()}, regex);
    }
  });
}

/// The first match that starts at or after `from` and is not empty, as offsets into `text`.
std::optional<Range> find_match(const RE2& regex, std::string_view text, size_t from) {
  re2::StringPiece match;
  while (from < text.size() &&
         regex.Match({text.data(), text.size()}, from, text.size(), RE2::UNANCHORED, &match, 1)) {
    const int64_t start = match.data() - text.data();
    if (!match.empty()) {
      return Range{start, start + static_cast<int64_t>(match.size())};
    }
    from = start < std::ssize(text) ? start + first_character(text.substr(start)).bytes : start;
  }
  return std::nullopt;
}

using ByteSet = std::array<bool, 256>;

/// The bytes of a pattern that is a run of one plain ASCII class, as skl2onnx's default is. A table
/// finds such tokens several times faster than RE2.
std::optional<ByteSet> plain_class(const RE2& regex) {
  static const RE2 plain(R"((\\w|\[[\w-]+\])\+)");
  if (!RE2::FullMatch(regex.pattern(), plain)) {
    return std::nullopt;
  }
  ByteSet members{};
  for (int byte = 0; byte < 0x80; ++byte) {
    members[byte] = RE2::FullMatch(std::string(1, static_cast<char>(byte)), regex);
  }
  return members;
}

/// With neither a token nor separators, each character is a token.
struct Tokenizer {
  Regex token = {};
  std::optional<ByteSet> token_bytes = {};
  std::vector<Regex> separators = {};
  int64_t least_characters = 1;
  bool marks = false;
  std::string padding = {};

  void cut(std::string_view text, Pieces& pieces) const {
    if (token_bytes) {
      find_runs(text, pieces);
    } else if (token != nullptr) {
      find_tokens(text, pieces);
    } else if (!separators.empty()) {
      separate(text, pieces);
    } else {
      while (!text.empty()) {
        const size_t bytes = first_character(text).bytes;
        pieces.add(text.substr(0, bytes));
        text.remove_prefix(bytes);
      }
    }
  }

 private:
  bool is_long_enough(std::string_view piece) const {
    return least_characters == 1 ? !piece.empty() : character_count(piece) >= least_characters;
  }

  void find_runs(std::string_view text, Pieces& pieces) const {
    const auto is_member = [&](char byte) { return (*token_bytes)[static_cast<uint8_t>(byte)]; };
    for (auto end = text.begin(); end != text.end();) {
      const auto start = std::find_if(end, text.end(), is_member);
      end = std::find_if_not(start, text.end(), is_member);
      if (end - start >= least_characters) {
        pieces.add({start, end});
      }
    }
  }

  void find_tokens(std::string_view text, Pieces& pieces) const {
    size_t from = 0;
    while (const std::optional<Range> match = find_match(*token, text, from)) {
      const std::string_view piece = text.substr(match->begin, match->size());
      if (is_long_enough(piece)) {
        pieces.add(piece);
        from = match->end;
      } else {
        // A longer token may start inside this one.
        from = match->begin + first_character(piece).bytes;
      }
    }
  }

  /// Each separator in turn cuts the parts that the earlier ones left.
  void separate(std::string_view text, Pieces& pieces) const {
    std::vector<std::string_view> parts{text};
    std::vector<std::string_view> finer;
    for (const Regex& separator : separators) {
      finer.clear();
      for (const std::string_view part : parts) {
        size_t from = 0;
        while (const std::optional<Range> match = find_match(*separator, part, from)) {
          finer.push_back(part.substr(from, match->begin - from));
          from = match->end;
        }
        finer.push_back(part.substr(from));
      }
      std::erase_if(finer, [&](std::string_view part) { return !is_long_enough(part); });
      parts.swap(finer);
    }
    for (const std::string_view part : parts) {
      pieces.add(part);
    }
  }
};

Prepared prepare_tokenizer(Attributes& attributes) {
  auto tokenizer = std::make_shared<Tokenizer>();
  tokenizer->least_characters = attributes.integer("mincharnum", 1);
  tokenizer->marks = attributes.flag("mark");
  tokenizer->padding = attributes.text("pad_value", "");
  require(tokenizer->least_characters >= 1, "expected 'mincharnum' to be 1 or more, found {}",
          tokenizer->least_characters);
  const std::span<const std::string> separators = attributes.strings("separators");
  const std::string_view token = attributes.text("tokenexp", "");
  require(!separators.empty() || !token.empty(),
          "expected one of the attributes 'separators' and 'tokenexp', found neither");
  if (separators.empty() ? token == "." : separators.size() == 1 && separators[0].empty()) {
    require(tokenizer->least_characters == 1,
            "expected 'mincharnum' to be 1 where each character is a token, found {}",
            tokenizer->least_characters);
  } else if (separators.empty()) {
    tokenizer->token = compile(token, true);
    tokenizer->token_bytes = plain_class(*tokenizer->token);
  } else {
    for (const std::string& separator : separators) {
      tokenizer->separators.push_back(compile(separator, true));
    }
  }
  return tokenizer;
}

void run_tokenizer(KernelContext& context) {
  constexpr std::string_view kStartOfText = "\x02";
  constexpr std::string_view kEndOfText = "\x03";
  const auto& tokenizer = context.attributes.prepared<Tokenizer>();
  const Operand& input = context.input(0);
  Pieces pieces;
  for (const StringRef text : std::span(input.as<StringRef>(), input.size())) {
    character_count(text.view());  // Refuses what is not UTF-8.
    if (tokenizer.marks) {
      pieces.add(kStartOfText);
    }
    tokenizer.cut(text.view(), pieces);
    if (tokenizer.marks) {
      pieces.add(kEndOfText);
    }
    pieces.end_row();
  }
  // If no string has a token, not even the marks are written.
  const bool has_tokens = pieces.longest() > (tokenizer.marks ? 2 : 0);
  pieces.write(context, has_tokens ? pieces.longest() : 0, StringRef{&tokenizer.padding});
}

constexpr uint32_t kTraits = kAnyElements | kAnyRank;

constexpr auto kOps = std::to_array<OpDef>({
    {"RegexFullMatch",
     {1, 1},
     infer_full_match,
     run_full_match,
     kTraits,
     kAnyCount,
     prepare_full_match},
    {"com.microsoft.Tokenizer",
     {1, 1},
     infer_pieces,
     run_tokenizer,
     kTraits | kSizesItself,
     kAnyCount,
     prepare_tokenizer},
});

}  // namespace

std::span<const OpDef> regex_ops() { return kOps; }

}  // namespace tiercel
