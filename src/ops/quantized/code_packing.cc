// Pack and Unpack: small codes as one stream of bits in words, lowest bit first. The codes of a
// group are the digits of one number.
#include <bit>
#include <limits>

#include "ops/op_def.h"
#include "ops/shape_checks.h"

namespace tiercel {
namespace {

struct Coding {
  explicit Coding(const Attributes& attributes) {
    if (const auto* bits = attributes.find<int64_t>("bits")) {
      require(!attributes.has("radix") && !attributes.has("group_size"),
              "expected either bits, or radix and group_size; found both");
      require(*bits >= 1 && *bits <= 8, "expected from 1 to 8 bits, found {}", *bits);
      radix = int64_t{1} << *bits;
    } else {
      radix = attributes.get<int64_t>("radix");
      group = attributes.get<int64_t>("group_size");
      require(radix >= 2 && radix <= 256 && group >= 1,
              "expected a radix from 2 to 256 and a positive group_size, found {} and {}", radix,
              group);
    }
    for (int64_t digit = 0; digit < group; ++digit) {
      require(numbers <= std::numeric_limits<int64_t>::max() / radix,
              "expected groups of less than 2^63, found {} digits of the radix {}", group, radix);
      numbers *= radix;
    }
    width = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(numbers - 1)));
  }

  Dim words_for(Dim codes, DType word) const {
    return ceil_div(ceil_div(codes, Dim(group)) * width, Dim(bit_width(word)));
  }

  int64_t radix;
  int64_t group = 1;
  /// How many values a group has, and how many bits hold one.
  int64_t numbers = 1;
  int64_t width;
};

size_t packed_axis(const Attributes& attributes, size_t rank) {
  return normalize_axis(attributes.integer("axis", -1), rank);
}

void require_words(DType dtype) {
  require(dtype == DType::kUint8 || dtype == DType::kUint32,
          "expected words of uint8 or uint32, found {}", dtype);
}

void infer_pack(ShapeContext& context) {
  const Coding coding(context.attributes);
  const DType word = storable_dtype(
      context.attributes.integer("output_type", static_cast<int64_t>(DType::kUint8)));
  require_words(word);
  context.require_dtype(0, DType::kUint8);
  context.output() = Type::tensor(word, context.type(0).shape);
  if (std::optional<Dims>& shape = context.output().shape) {
    Dim& length = (*shape)[packed_axis(context.attributes, shape->size())];
    length = coding.words_for(length, word);
  }
}

void infer_unpack(ShapeContext& context) {
  const Coding coding(context.attributes);
  require_words(context.dtype(0));
  const Dim count = integer_parameter(context, 1);
  require(may_be_at_least(count, 0), "expected a count of 0 or more, found {}", count);
  context.output() = Type::tensor(DType::kUint8, context.type(0).shape);
  if (std::optional<Dims>& shape = context.output().shape) {
    Dim& length = (*shape)[packed_axis(context.attributes, shape->size())];
    const Dim words = coding.words_for(count, context.dtype(0));
    require(may_equal(length, words), "expected {} words for {} codes, found {}", words, count,
            length);
    length = count;
  }
}

/// One line of codes and its words. The elements of each lie `step` apart.
template <class Word>
struct Line {
  static constexpr int64_t kBits = std::numeric_limits<Word>::digits;

  void pack(const Coding& coding) const {
    for (int64_t first = 0, bit = 0; first < count; first += coding.group, bit += coding.width) {
      uint64_t number = 0;
      for (int64_t i = std::min(first + coding.group, count); i-- > first;) {
        if (codes[i * step] >= coding.radix) {
          fail(ErrorCode::kInvalidArgument, "expected codes below {}, found {}", coding.radix,
               int{codes[i * step]});
        }
        number = number * coding.radix + codes[i * step];
      }
      for (int64_t at = bit; number != 0; at += kBits - at % kBits) {
        words[at / kBits * step] |= static_cast<Word>(number << at % kBits);
        number >>= kBits - at % kBits;
      }
    }
  }

  void unpack(const Coding& coding) const {
    for (int64_t first = 0, bit = 0; first < count; first += coding.group, bit += coding.width) {
      uint64_t number = 0;
      for (int64_t at = bit; at < bit + coding.width; at += kBits - at % kBits) {
        number |= uint64_t{words[at / kBits * step]} >> at % kBits << (at - bit);
      }
      number &= (uint64_t{1} << coding.width) - 1;
      if (number >= static_cast<uint64_t>(coding.numbers)) {
        fail(ErrorCode::kInvalidArgument, "expected groups below {}, found {}", coding.numbers,
             number);
      }
      for (int64_t i = first; i < std::min(first + coding.group, count); ++i) {
        codes[i * step] = number % coding.radix;
        number /= coding.radix;
      }
    }
  }

  uint8_t* codes;
  Word* words;
  int64_t count;
  int64_t step;
};

template <class Word, bool kPacks>
void convert_lines(KernelContext& context, const Operand& codes, const Operand& words) {
  const Coding coding(context.attributes);
  const size_t axis = packed_axis(context.attributes, codes.shape.size());
  const AroundAxis shape = around_axis(codes.shape, axis);
  if (kPacks) {
    std::fill_n(words.as<Word>(), words.size(), 0);
  }
  context.pool.run_ranges(shape.outer * shape.inner, 8 * shape.length, [&](Range range, int) {
    for (int64_t index = range.begin; index < range.end; ++index) {
      const int64_t inner = index % shape.inner;
      const Line<Word> line{codes.as<uint8_t>() + (index - inner) * shape.length + inner,
                            words.as<Word>() + (index - inner) * words.shape[axis] + inner,
                            shape.length, shape.inner};
      kPacks ? line.pack(coding) : line.unpack(coding);
    }
  });
}

template <bool kPacks>
void run_packing(KernelContext& context) {
  const Operand& codes = kPacks ? context.input(0) : context.output();
  const Operand& words = kPacks ? context.output() : context.input(0);
  if (words.dtype == DType::kUint8) {
    convert_lines<uint8_t, kPacks>(context, codes, words);
  } else {
    convert_lines<uint32_t, kPacks>(context, codes, words);
  }
}

constexpr auto kOps = std::to_array<OpDef>({
    {"Pack", {1, 1}, infer_pack, run_packing<true>, kAnyRank},
    {"Unpack", {2, 2}, infer_unpack, run_packing<false>, kAnyRank, 1},
});

}  // namespace

std::span<const OpDef> code_packing_ops() { return kOps; }

}  // namespace tiercel
