// Writes an elementwise program from expressions, and gives their values slots.
#pragma once

#include <initializer_list>
#include <optional>
#include <vector>

#include "cuda/kernels/elementwise.h"
#include "tensor/dtype.h"

namespace tiercel::cuda {

/// A value that a program has for each element.
struct Term {
  enum class Kind { kInput, kConstant, kResult };

  Kind kind = Kind::kConstant;
  /// The number of the input or the instruction, or the constant's word.
  uint64_t content = 0;
  DType dtype = DType::kUndefined;
  /// Whether a 16-bit float may have more digits than its type, as the result of arithmetic does.
  bool has_excess = false;
};

/// The element at `data`, which need not be aligned.
Term constant_term(DType dtype, const void* data);

/// `value` as a number of `dtype`. A 16-bit float keeps the digits of a float32.
Term number_term(double value, DType dtype = DType::kFloat32);

inline Term word_term(uint64_t word, DType dtype = DType::kInt32) {
  return {Term::Kind::kConstant, word, dtype};
}

bool is_signed_integer(DType dtype);

class Assembler {
 public:
  /// The next of the job's inputs.
  Term input(DType dtype);

  Term emit(Opcode opcode, DType dtype, std::initializer_list<Term> operands);

  /// An integer result as its type holds it.
  Term wrap(Term value);
  /// Rounds away the excess digits of a 16-bit float.
  Term settle(Term value);
  /// By the rules of `convert`.
  Term cast(Term value, DType to);

  /// Nothing if the kernel has no room for the program.
  std::optional<ElementwiseProgram> finish(Term result);

 private:
  struct Operation {
    Opcode opcode;
    std::vector<Term> operands;
  };

  Term cast_to_bool(Term value);
  Term cast_to_integer(Term value, DType to);
  Term cast_to_float(Term value, DType to);
  Term cast_to_double(Term value);

  /// Inputs come first, then results.
  size_t position_of(const Term& term) const;
  /// For each input and result, the last instruction that reads it.
  std::vector<size_t> find_last_reads() const;

  size_t input_count_ = 0;
  std::vector<Operation> operations_;
  bool is_general_ = false;
};

}  // namespace tiercel::cuda
