// Elementwise work as a short program, which every thread interprets for a few elements.
//
// A value is one word. Floats of up to 32 bits are held as float32 in its low half, a bool is 0 or
// 1, and an integer is extended by its sign or by zeros.
#pragma once

#include <array>
#include <cstdint>

#include "cuda/kernels/divisor.h"
#include "cuda/kernels/queue.h"
#include "tiercel/dtype.h"

namespace tiercel::cuda {

/// The operands are x, y and z. The kernel relies on the order of the groups.
enum class Opcode : uint8_t {
  // Arithmetic on floats.
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kMax,
  kMin,
  kEqual,
  kLess,
  kLessOrEqual,
  kLeakyRelu,  ///< x < 0 ? x * y : x
  kHardSwish,
  kRound,
  kFloor,
  kCeil,
  kRoundToFloat16,
  kRoundToBFloat16,

  // Integers, bits and conversions.
  kMove,
  kSelect,  ///< x != 0 ? y : z
  kAddIntegers,
  kSubtractIntegers,
  kMultiplyIntegers,
  kLessIntegers,
  kEqualBits,
  kAnd,
  kOr,
  kXor,
  kExtendSign,  ///< Of the low y bits.
  kIntegerToFloat,
  kFloatToInteger,  ///< Into a type that goes from y to z. It is still to be wrapped.
  kSaturate,        ///< A whole float as an integer, held between the floats y and z.

  // Common functions of a float.
  kSqrt,
  kExp,
  kExpMinusOne,
  kLog,
  kLogOfOnePlus,
  kTanh,
  kErf,
  kSigmoid,
  kSwish,  ///< x * sigmoid(x * y)
  kGelu,
  kTanhGelu,
  kSoftplus,
  kMish,

  // From here on, opcodes need the general kernel. Rare functions of floats.
  kSin,
  kCos,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kSinh,
  kCosh,
  kAsinh,
  kAcosh,
  kAtanh,
  kRemainder,

  // Words of 64 bits.
  kShiftLeft,
  kShiftRight,
  kShiftRightUnsigned,
  kPowerOfIntegers,
  kPowerOfDoubles,
  kUnsignedToFloat,
  kFloatToDouble,
  kIntegerToDouble,
  kUnsignedToDouble,
  kDoubleToFloat,
  kDoubleToOddFloat,  ///< Rounds so that rounding once more stays correct.
  kDoubleToInteger,

  // These report a divisor of 0, with the dividend and whether that is unsigned.
  kDivideIntegers,
  kDivideUnsigned,
  kRemainderOfIntegers,
  kRemainderOfUnsigned,
};

/// Where an instruction finds an operand: a slot, the previous result, or a constant.
inline constexpr uint8_t kSlotCount = 16;
inline constexpr uint8_t kAccumulator = kSlotCount;
inline constexpr uint8_t kFirstConstant = kAccumulator + 1;

struct alignas(8) Instruction {
  Opcode opcode = Opcode::kMove;
  /// Those that the opcode lacks are the accumulator.
  std::array<uint8_t, 3> operands{kAccumulator, kAccumulator, kAccumulator};
  /// The slot that keeps a copy of the result, if it is not the accumulator.
  uint8_t target = kAccumulator;
};

/// Input i starts in slot i, and the last result is the output.
struct ElementwiseProgram {
  int instruction_count = 0;
  int slot_count = 0;
  /// Whether it needs words of 64 bits, or one of the rare opcodes.
  bool is_general = false;
  std::array<Instruction, 64> instructions{};
  std::array<uint64_t, 32> constants{};
};

struct ElementwiseArray {
  void* data = nullptr;
  DType dtype = DType::kUndefined;
  /// Bytes of one element.
  uint32_t width = 0;
  /// Bit i is set if an input has the job's axis i, and clear if it is broadcast along it.
  uint32_t axes = 0;
};

inline constexpr int kMaxElementwiseInputs = 8;

/// The output may be an input of its own type and size.
struct ElementwiseJob {
  uint32_t count = 0;
  int rank = 0;
  int input_count = 0;
  ElementwiseArray output;
  std::array<ElementwiseArray, kMaxElementwiseInputs> inputs{};
  /// The output's axes, innermost first. None has size 1, so fewer than 2^31 elements need no more.
  std::array<Divisor, 30> sizes{};
  FaultReporter reporter{};
  ElementwiseProgram program;
};

void launch_elementwise(const Queue& queue, const ElementwiseJob& job);

}  // namespace tiercel::cuda
