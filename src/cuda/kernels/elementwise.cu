// The interpreter of elementwise programs. A thread takes some consecutive elements, its lanes. The
// accumulator is in registers. Slots are named at run time, which registers cannot be, so each
// thread has its own in shared memory. No thread reads another's, and none has to wait.
#include <algorithm>

#include "cuda/kernels/elementwise_opcodes.cuh"

namespace tiercel::cuda {
namespace {

using elementwise::Operands;

/// Up to 16 bytes, as they lie in memory.
using Bytes = Pack<uint32_t, 4>;

__device__ __forceinline__ Bytes load_bytes(const ElementwiseArray& array, uint32_t offset,
                                            uint32_t count) {
  const void* address = static_cast<const uint8_t*>(array.data) + size_t{offset} * array.width;
  const uint32_t size = count * array.width;
  Bytes bytes{};
  if (size == 16) {
    bytes = load_pack<4>(static_cast<const uint32_t*>(address));
  } else if (size == 8) {
    const Pack<uint32_t, 2> pair = load_pack<2>(static_cast<const uint32_t*>(address));
    bytes.items[0] = pair.items[0];
    bytes.items[1] = pair.items[1];
  } else if (size == 4) {
    bytes.items[0] = *static_cast<const uint32_t*>(address);
  } else if (size == 2) {
    bytes.items[0] = *static_cast<const uint16_t*>(address);
  } else {
    bytes.items[0] = *static_cast<const uint8_t*>(address);
  }
  return bytes;
}

__device__ __forceinline__ void store_bytes(const ElementwiseArray& array, uint32_t offset,
                                            uint32_t count, const Bytes& bytes) {
  void* address = static_cast<uint8_t*>(array.data) + size_t{offset} * array.width;
  const uint32_t size = count * array.width;
  if (size == 16) {
    store_pack(static_cast<uint32_t*>(address), bytes);
  } else if (size == 8) {
    store_pack(static_cast<uint32_t*>(address), Pack<uint32_t, 2>{bytes.items[0], bytes.items[1]});
  } else if (size == 4) {
    *static_cast<uint32_t*>(address) = bytes.items[0];
  } else if (size == 2) {
    *static_cast<uint16_t*>(address) = static_cast<uint16_t>(bytes.items[0]);
  } else {
    *static_cast<uint8_t*>(address) = static_cast<uint8_t>(bytes.items[0]);
  }
}

/// The words that `widen` makes of the elements of type T in `bytes`.
template <class T, class Word, int kLanes, class Widen>
__device__ __forceinline__ Pack<Word, kLanes> unpack(const Bytes& bytes, const Widen& widen) {
  constexpr int kPerItem = 4 / sizeof(T);
  Pack<Word, kLanes> words{};
#pragma unroll
  for (int i = 0; i < kLanes && i < 4 * kPerItem; ++i) {
    const auto element =
        static_cast<T>(bytes.items[i / kPerItem] >> (i % kPerItem * 8 * sizeof(T)));
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): a signed type keeps its sign.
    words.items[i] = static_cast<Word>(widen(element));
  }
  return words;
}

template <class Word, int kLanes>
__device__ __forceinline__ Pack<Word, kLanes> decode(DType dtype, const Bytes& bytes) {
  const auto same = [](auto element) { return element; };
  switch (dtype) {
    case DType::kFloat16:
      return unpack<uint16_t, Word, kLanes>(
          bytes, [](uint16_t bits) { return __float_as_uint(to_float(__ushort_as_half(bits))); });
    case DType::kBFloat16:
      return unpack<uint16_t, Word, kLanes>(bytes,
                                            [](uint16_t bits) { return uint32_t{bits} << 16U; });
    case DType::kBool:
      return unpack<uint8_t, Word, kLanes>(bytes, [](uint8_t byte) { return byte != 0; });
    case DType::kUint8:
      return unpack<uint8_t, Word, kLanes>(bytes, same);
    case DType::kInt8:
      return unpack<int8_t, Word, kLanes>(bytes, same);
    case DType::kUint16:
      return unpack<uint16_t, Word, kLanes>(bytes, same);
    case DType::kInt16:
      return unpack<int16_t, Word, kLanes>(bytes, same);
    case DType::kInt32:
      return unpack<int32_t, Word, kLanes>(bytes, same);
    default:
      if constexpr (sizeof(Word) == sizeof(uint64_t)) {
        return {bytes.items[0] | (Word{bytes.items[1]} << 32U)};
      } else {
        return unpack<uint32_t, Word, kLanes>(bytes, same);
      }
  }
}

/// The elements of type T that `narrow` makes of the low halves of `words`.
template <class T, class Word, int kLanes, class Narrow>
__device__ __forceinline__ Bytes pack(const Pack<Word, kLanes>& words, const Narrow& narrow) {
  constexpr int kPerItem = 4 / sizeof(T);
  Bytes bytes{};
#pragma unroll
  for (int i = 0; i < kLanes && i < 4 * kPerItem; ++i) {
    const auto element = static_cast<T>(narrow(static_cast<uint32_t>(words.items[i])));
    bytes.items[i / kPerItem] |= uint32_t{element} << (i % kPerItem * 8 * sizeof(T));
  }
  return bytes;
}

/// The program has rounded a bfloat16 already.
template <class Word, int kLanes>
__device__ __forceinline__ Bytes encode(const ElementwiseArray& array,
                                        const Pack<Word, kLanes>& words) {
  const auto same = [](uint32_t bits) { return bits; };
  if (array.dtype == DType::kFloat16) {
    return pack<uint16_t>(words, [](uint32_t bits) {
      return __half_as_ushort(from_float<__half>(__uint_as_float(bits)));
    });
  }
  if (array.dtype == DType::kBFloat16) {
    return pack<uint16_t>(words, [](uint32_t bits) { return bits >> 16U; });
  }
  if (array.width < 4) {
    return array.width == 2 ? pack<uint16_t>(words, same) : pack<uint8_t>(words, same);
  }
  Bytes bytes = pack<uint32_t>(words, same);
  if constexpr (sizeof(Word) == sizeof(uint64_t)) {
    bytes.items[1] = static_cast<uint32_t>(words.items[0] >> 32U);
  }
  return bytes;
}

/// How the lanes of a thread lie in an input.
enum class Access : uint8_t {
  kDense,      ///< As in the output.
  kTogether,   ///< One after another, in one aligned pack.
  kSame,       ///< All on one element.
  kScattered,  ///< Some threads reach from one row into the next.
};

template <class Word, int kLanes>
struct Interpreter {
  static constexpr int kThreads = 128;
  /// 128 bytes for each thread leave room for enough threads to keep memory busy.
  static constexpr int kSlots = 128 / (kLanes * sizeof(Word));
  /// A slot lies in parts of one access, with those of neighbouring threads in neighbouring banks.
  static constexpr int kPartLanes = kLanes < 4 ? kLanes : 4;
  static constexpr int kParts = kLanes / kPartLanes;

  using Lanes = Pack<Word, kLanes>;
  using Part = Pack<Word, kPartLanes>;

  std::array<Access, kMaxElementwiseInputs> accesses;
  ElementwiseJob job;

  /// The part of this thread's slot that holds `lane`.
  __device__ __forceinline__ static Part& part(int slot, int lane) {
    __shared__ Part parts[kSlots * kParts][kThreads];
    return parts[slot * kParts + lane / kPartLanes][threadIdx.x];
  }

  __device__ __forceinline__ static void write(int slot, const Lanes& lanes) {
#pragma unroll
    for (int first = 0; first < kLanes; first += kPartLanes) {
      Part values;
#pragma unroll
      for (int i = 0; i < kPartLanes; ++i) {
        values.items[i] = lanes.items[first + i];
      }
      part(slot, first) = values;
    }
  }

  __device__ __forceinline__ static void fill(Lanes& lanes, Word word) {
#pragma unroll
    for (int i = 0; i < kLanes; ++i) {
      lanes.items[i] = word;
    }
  }

  /// Leaves `lanes` as they are if the operand is the accumulator.
  __device__ __forceinline__ void read(uint8_t operand, Lanes& lanes) const {
    if (operand < kAccumulator) {
#pragma unroll
      for (int first = 0; first < kLanes; first += kPartLanes) {
        const Part values = part(operand, first);
#pragma unroll
        for (int i = 0; i < kPartLanes; ++i) {
          lanes.items[first + i] = values.items[i];
        }
      }
    } else if (operand > kAccumulator) {
      fill(lanes, static_cast<Word>(job.program.constants[operand - kFirstConstant]));
    }
  }

  /// Where an input has what the output's element `index` needs.
  __device__ __forceinline__ uint32_t offset_in(int input, uint32_t index) const {
    if (accesses[input] == Access::kDense) {
      return index;
    }
    uint32_t offset = 0;
    uint32_t stride = 1;
    int axis = 0;
#pragma unroll 1
    for (uint32_t axes = job.inputs[input].axes; axes != 0; axes >>= 1U, ++axis) {
      const uint32_t position = job.sizes[axis].split(index);
      if ((axes & 1U) != 0) {
        offset += position * stride;
        stride *= job.sizes[axis].value();
      }
    }
    return offset;
  }

  __device__ __forceinline__ bool is_one_access(int input, uint32_t first) const {
    return kLanes == 1 || (accesses[input] != Access::kScattered && first + kLanes <= job.count);
  }

  __device__ __forceinline__ Bytes begin_load(int input, uint32_t first) const {
    if (input >= job.input_count || !is_one_access(input, first)) {
      return {};
    }
    return load_bytes(job.inputs[input], offset_in(input, first),
                      accesses[input] == Access::kSame ? 1 : kLanes);
  }

  __device__ __forceinline__ void finish_load(int input, uint32_t first, const Bytes& bytes) const {
    const ElementwiseArray& array = job.inputs[input];
    if (is_one_access(input, first)) {
      Lanes lanes = decode<Word, kLanes>(array.dtype, bytes);
      if (accesses[input] == Access::kSame) {
        fill(lanes, lanes.items[0]);
      }
      write(input, lanes);
      return;
    }
#pragma unroll 1
    for (uint32_t lane = 0; lane < kLanes; ++lane) {
      // Lanes beyond the end repeat the last element.
      const uint32_t offset = offset_in(input, min(first + lane, job.count - 1));
      part(input, lane).items[lane % kPartLanes] =
          decode<Word, 1>(array.dtype, load_bytes(array, offset, 1)).items[0];
    }
  }

  __device__ __forceinline__ void store(uint32_t first, const Lanes& lanes) const {
    if (kLanes == 1 || first + kLanes <= job.count) {
      store_bytes(job.output, first, kLanes, encode(job.output, lanes));
      return;
    }
    write(0, lanes);
#pragma unroll 1
    for (uint32_t lane = 0; first + lane < job.count; ++lane) {
      const Pack<Word, 1> word{part(0, lane).items[lane % kPartLanes]};
      store_bytes(job.output, first + lane, 1, encode(job.output, word));
    }
  }

  __device__ __forceinline__ void operator()() const {
    const uint32_t first = (blockIdx.x * kThreads + threadIdx.x) * kLanes;
    if (first >= job.count) {
      return;
    }
    // Two loads are under way before the thread waits for either.
#pragma unroll 1
    for (int input = 0; input < job.input_count; input += 2) {
      const Bytes one = begin_load(input, first);
      const Bytes other = begin_load(input + 1, first);
      finish_load(input, first, one);
      if (input + 1 < job.input_count) {
        finish_load(input + 1, first, other);
      }
    }
    Operands<Word, kLanes> operands{};
#pragma unroll 1
    for (int step = 0; step < job.program.instruction_count; ++step) {
      const Instruction instruction = job.program.instructions[step];
      operands.y = operands.x;
      operands.z = operands.x;
      read(instruction.operands[2], operands.z);
      read(instruction.operands[1], operands.y);
      read(instruction.operands[0], operands.x);
      elementwise::compute(instruction.opcode, operands, job.reporter);
      if (instruction.target != kAccumulator) {
        write(instruction.target, operands.x);
      }
    }
    store(first, operands.x);
  }
};

Access access_of(const ElementwiseJob& job, uint32_t axes, uint32_t lanes) {
  // A row is the innermost axes, as far as the input has all of them or none.
  uint32_t row = 1;
  for (int axis = 0; axis < job.rank && ((axes >> axis) & 1U) == (axes & 1U); ++axis) {
    row *= job.sizes[axis].value();
  }
  if (row < job.count && row % lanes != 0) {
    return Access::kScattered;
  }
  if ((axes & 1U) == 0) {
    return Access::kSame;
  }
  return row == job.count ? Access::kDense : Access::kTogether;
}

template <class Word, int kLanes>
void interpret(const Queue& queue, const ElementwiseJob& job) {
  Interpreter<Word, kLanes> kernel{{}, job};
  for (int i = 0; i < job.input_count; ++i) {
    kernel.accesses[i] = access_of(job, job.inputs[i].axes, kLanes);
  }
  launch(queue, dim3(blocks_for(job.count, kernel.kThreads * kLanes)), kernel);
}

/// Eight lanes must fit in one access, and pay only once four give every processor enough threads.
bool suits_eight_lanes(const Queue& queue, const ElementwiseJob& job) {
  const auto fits = [&](const ElementwiseArray& input) {
    const Access access = access_of(job, input.axes, 8);
    return access == Access::kSame || (access != Access::kScattered && input.width <= 2);
  };
  return job.program.slot_count <= Interpreter<uint32_t, 8>::kSlots && job.output.width <= 2 &&
         job.count >= int64_t{2048} * queue.multiprocessors &&
         std::all_of(job.inputs.begin(), job.inputs.begin() + job.input_count, fits);
}

}  // namespace

void launch_elementwise(const Queue& queue, const ElementwiseJob& job) {
  static_assert(Interpreter<uint64_t, 1>::kSlots == kSlotCount);
  if (job.program.is_general || job.program.slot_count > Interpreter<uint32_t, 4>::kSlots) {
    interpret<uint64_t, 1>(queue, job);
  } else if (suits_eight_lanes(queue, job)) {
    interpret<uint32_t, 8>(queue, job);
  } else {
    interpret<uint32_t, 4>(queue, job);
  }
}

}  // namespace tiercel::cuda
