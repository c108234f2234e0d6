// The words in which the formulas of elementwise operators are written.
#pragma once

#include "cuda/lowering/elementwise_formulas.h"

namespace tiercel::cuda {

/// An operator's inputs, and arithmetic that suits the type of its left operand.
struct Call {
  using enum Opcode;

  Assembler& code;
  const Application& node;
  Term x = node.inputs[0];
  Term y = node.inputs[node.inputs.size() > 1 ? 1 : 0];
  Term z = node.inputs.back();
  bool has_floats = is_float(x.dtype);

  Term number(double value) const { return number_term(value, x.dtype); }
  Term attribute(std::string_view name, float fallback) const {
    return number(node.attributes.real(name, fallback));
  }

  Term emit(Opcode opcode, Term a) const { return code.emit(opcode, a.dtype, {a}); }
  Term emit(Opcode opcode, Term a, Term b) const { return code.emit(opcode, a.dtype, {a, b}); }
  Term test(Opcode opcode, Term a, Term b) const { return code.emit(opcode, DType::kBool, {a, b}); }
  Term select(Term flag, Term a, Term b) const { return code.emit(kSelect, a.dtype, {flag, a, b}); }
  Term truth(Term a) const { return code.cast(a, DType::kBool); }
  Term invert(Term flag) const { return test(kXor, flag, word_term(1)); }

  Term wrapping(Opcode of_floats, Opcode of_integers, Term a, Term b) const {
    return is_float(a.dtype) ? emit(of_floats, a, b) : code.wrap(emit(of_integers, a, b));
  }
  Term add(Term a, Term b) const { return wrapping(kAdd, kAddIntegers, a, b); }
  Term subtract(Term a, Term b) const { return wrapping(kSubtract, kSubtractIntegers, a, b); }
  Term multiply(Term a, Term b) const { return wrapping(kMultiply, kMultiplyIntegers, a, b); }
  Term divide(Term a, Term b) const {
    return wrapping(kDivide, a.dtype == DType::kUint64 ? kDivideUnsigned : kDivideIntegers, a, b);
  }

  Term equal(Term a, Term b) const { return test(is_float(a.dtype) ? kEqual : kEqualBits, a, b); }
  Term less(Term a, Term b) const {
    if (a.dtype == DType::kUint64) {
      a = emit(kXor, a, word_term(uint64_t{1} << 63U));
      b = emit(kXor, b, word_term(uint64_t{1} << 63U));
    }
    return test(is_float(a.dtype) ? kLess : kLessIntegers, a, b);
  }
  Term at_most(Term a, Term b) const {
    return is_float(a.dtype) ? test(kLessOrEqual, a, b) : invert(less(b, a));
  }
  Term larger(Term a, Term b) const {
    return is_float(a.dtype) ? emit(kMax, a, b) : select(less(b, a), a, b);
  }
  Term smaller(Term a, Term b) const {
    return is_float(a.dtype) ? emit(kMin, a, b) : select(less(a, b), a, b);
  }
  Term is_negative(Term a) const { return less(a, number(0)); }
  Term is_positive(Term a) const { return less(number(0), a); }

  Term negate(Term a) const {
    return has_floats ? emit(kXor, a, number(-0.0)) : subtract(number(0), a);
  }
  Term magnitude(Term a) const {
    return has_floats ? emit(kAnd, a, word_term(0x7FFFFFFF)) : select(is_positive(a), a, negate(a));
  }
};

}  // namespace tiercel::cuda
