#include "cuda/lowering/elementwise_assembler.h"

#include <algorithm>
#include <bit>

#include "tensor/convert.h"

namespace tiercel::cuda {
namespace {

/// Whether a signed word of 32 bits cannot hold it.
bool needs_wide_word(DType dtype) { return bit_width(dtype) == 64 || dtype == DType::kUint32; }

uint64_t low_bits(int count) { return ~uint64_t{0} >> (64 - count); }

/// The operand that names a constant. It may lie beyond what the program has room for.
uint8_t place_constant(std::vector<uint64_t>& constants, uint64_t word) {
  const auto index = std::ranges::find(constants, word) - constants.begin();
  if (index == std::ssize(constants)) {
    constants.push_back(word);
  }
  return static_cast<uint8_t>(kFirstConstant + index);
}

}  // namespace

Term constant_term(DType dtype, const void* data) {
  return is_float(dtype) ? number_term(element_as<double>(dtype, data), dtype)
                         : word_term(element_as<int64_t>(dtype, data), dtype);
}

Term number_term(double value, DType dtype) {
  if (dtype == DType::kFloat64) {
    return word_term(std::bit_cast<uint64_t>(value), dtype);
  }
  return is_float(dtype) ? word_term(std::bit_cast<uint32_t>(static_cast<float>(value)), dtype)
                         : word_term(static_cast<int64_t>(value), dtype);
}

bool is_signed_integer(DType dtype) {
  return dtype == DType::kInt8 || dtype == DType::kInt16 || dtype == DType::kInt32 ||
         dtype == DType::kInt64;
}

Term Assembler::input(DType dtype) {
  is_general_ = is_general_ || needs_wide_word(dtype);
  return {Term::Kind::kInput, input_count_++, dtype};
}

Term Assembler::emit(Opcode opcode, DType dtype, std::initializer_list<Term> operands) {
  is_general_ = is_general_ || opcode >= Opcode::kSin || needs_wide_word(dtype) ||
                std::ranges::any_of(operands, needs_wide_word, &Term::dtype);
  operations_.push_back({opcode, operands});
  const bool is_short_float = is_float(dtype) && bit_width(dtype) == 16;
  return {Term::Kind::kResult, operations_.size() - 1, dtype, is_short_float};
}

Term Assembler::wrap(Term value) {
  const int bits = bit_width(value.dtype);
  if (value.dtype == DType::kBool) {
    return cast_to_bool(value);
  }
  if (is_float(value.dtype) || bits == 64) {
    return value;
  }
  return is_signed_integer(value.dtype)
             ? emit(Opcode::kExtendSign, value.dtype, {value, word_term(bits)})
             : emit(Opcode::kAnd, value.dtype, {value, word_term(low_bits(bits))});
}

Term Assembler::settle(Term value) {
  if (value.has_excess) {
    const bool is_half = value.dtype == DType::kFloat16;
    value =
        emit(is_half ? Opcode::kRoundToFloat16 : Opcode::kRoundToBFloat16, value.dtype, {value});
    value.has_excess = false;
  }
  return value;
}

Term Assembler::cast(Term value, DType to) {
  if (value.dtype == to) {
    return value;
  }
  if (to == DType::kBool) {
    return cast_to_bool(value);
  }
  if (to == DType::kFloat64) {
    return cast_to_double(value);
  }
  return is_float(to) ? cast_to_float(value, to) : cast_to_integer(value, to);
}

Term Assembler::cast_to_bool(Term value) {
  if (is_float(value.dtype)) {
    const uint64_t magnitude = low_bits(value.dtype == DType::kFloat64 ? 63 : 31);
    value = emit(Opcode::kAnd, value.dtype, {value, word_term(magnitude)});
  }
  return emit(Opcode::kSelect, DType::kBool, {value, word_term(1), word_term(0)});
}

Term Assembler::cast_to_integer(Term value, DType to) {
  if (!is_float(value.dtype)) {
    is_general_ = is_general_ || needs_wide_word(value.dtype) || needs_wide_word(to);
    value.dtype = to;
    return wrap(value);
  }
  const bool is_signed = is_signed_integer(to);
  const uint64_t highest = low_bits(bit_width(to) - (is_signed ? 1 : 0));
  const bool is_double = value.dtype == DType::kFloat64;
  return wrap(emit(is_double ? Opcode::kDoubleToInteger : Opcode::kFloatToInteger, to,
                   {value, word_term(is_signed ? ~highest : 0), word_term(highest)}));
}

Term Assembler::cast_to_float(Term value, DType to) {
  const bool is_short = bit_width(to) == 16;
  // An integer that a float32 has to round is beyond every float16, but not every bfloat16.
  if (to == DType::kBFloat16 && !is_float(value.dtype) && bit_width(value.dtype) > 16) {
    value = cast_to_double(value);
  }
  if (value.dtype == DType::kFloat64) {
    value = emit(is_short ? Opcode::kDoubleToOddFloat : Opcode::kDoubleToFloat, to, {value});
  } else if (value.dtype == DType::kUint64) {
    value = emit(Opcode::kUnsignedToFloat, to, {value});
  } else if (!is_float(value.dtype) && value.kind == Term::Kind::kConstant) {
    value = number_term(static_cast<float>(static_cast<int64_t>(value.content)));
  } else if (!is_float(value.dtype)) {
    value = emit(Opcode::kIntegerToFloat, to, {value});
  }
  value.dtype = to;
  value.has_excess = is_short;
  return settle(value);
}

Term Assembler::cast_to_double(Term value) {
  const Opcode from_integer =
      value.dtype == DType::kUint64 ? Opcode::kUnsignedToDouble : Opcode::kIntegerToDouble;
  return emit(is_float(value.dtype) ? Opcode::kFloatToDouble : from_integer, DType::kFloat64,
              {value});
}

size_t Assembler::position_of(const Term& term) const {
  return term.content + (term.kind == Term::Kind::kResult ? input_count_ : 0);
}

std::vector<size_t> Assembler::find_last_reads() const {
  std::vector<size_t> last_reads(input_count_ + operations_.size());
  for (size_t step = 0; step < operations_.size(); ++step) {
    for (const Term& operand : operations_[step].operands) {
      if (operand.kind != Term::Kind::kConstant) {
        last_reads[position_of(operand)] = step;
      }
    }
  }
  return last_reads;
}

std::optional<ElementwiseProgram> Assembler::finish(Term result) {
  if (result.kind != Term::Kind::kResult || result.content + 1 != operations_.size()) {
    emit(Opcode::kMove, result.dtype, {result});
  }
  ElementwiseProgram program{.is_general = is_general_};
  if (operations_.size() > program.instructions.size() || input_count_ > kMaxElementwiseInputs) {
    return std::nullopt;
  }
  const std::vector<size_t> last_reads = find_last_reads();
  std::vector<uint8_t> slots;
  std::vector<size_t> busy_until;
  for (size_t input = 0; input < input_count_; ++input) {
    slots.push_back(static_cast<uint8_t>(input));
    busy_until.push_back(last_reads[input]);
  }
  std::vector<uint64_t> constants;
  for (size_t step = 0; step < operations_.size(); ++step) {
    Instruction& instruction = program.instructions[step];
    instruction.opcode = operations_[step].opcode;
    const auto locate = [&](const Term& term) {
      if (term.kind == Term::Kind::kConstant) {
        return place_constant(constants, term.content);
      }
      const bool is_fresh = term.kind == Term::Kind::kResult && term.content + 1 == step;
      return is_fresh ? kAccumulator : slots[position_of(term)];
    };
    std::ranges::transform(operations_[step].operands, instruction.operands.begin(), locate);
    if (const size_t last_read = last_reads[input_count_ + step]; last_read > step + 1) {
      const auto vacant = std::ranges::find_if(busy_until, [&](size_t end) { return end <= step; });
      instruction.target = static_cast<uint8_t>(vacant - busy_until.begin());
      busy_until.resize(std::max<size_t>(busy_until.size(), instruction.target + 1));
      busy_until[instruction.target] = last_read;
    }
    slots.push_back(instruction.target);
  }
  if (busy_until.size() > kSlotCount || constants.size() > program.constants.size()) {
    return std::nullopt;
  }
  program.instruction_count = static_cast<int>(operations_.size());
  program.slot_count = static_cast<int>(busy_until.size());
  std::ranges::copy(constants, program.constants.begin());
  return program;
}

}  // namespace tiercel::cuda
