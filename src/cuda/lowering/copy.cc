// Operators that are strided copies, and a value's copy in memory of its own.
#include "cuda/lowering/copy.h"

#include <cstring>
#include <numeric>

#include "cuda/kernels/strided_copy.h"
#include "ops/movement.h"

namespace tiercel::cuda {
namespace {

WordCopy in_words(int64_t element_bytes, const StridedCopy& copy) {
  // The innermost axis is a run of bytes that is dense in both arrays. The others count bytes too.
  std::vector<PlainAxis> axes{{element_bytes, 1, 1}};
  int64_t& run = axes.front().size;
  size_t rank = copy.shape.size();
  const auto axis_at = [&](size_t axis) {
    return PlainAxis{copy.shape[axis], copy.source.strides[axis] * element_bytes,
                     copy.target.strides[axis] * element_bytes};
  };
  const auto runs_on = [&](const PlainAxis& axis) {
    return axis.size == 1 || (axis.source_stride == run && axis.target_stride == run);
  };
  while (rank > 0 && runs_on(axis_at(rank - 1))) {
    run *= copy.shape[--rank];
  }
  int64_t offsets = run | reinterpret_cast<intptr_t>(copy.source.data) |
                    reinterpret_cast<intptr_t>(copy.target.data);
  while (rank-- > 0) {
    if (copy.shape[rank] > 1) {
      axes.push_back(axis_at(rank));
      offsets |= axes.back().source_stride | axes.back().target_stride;
    }
  }
  const int word = widest_word(offsets);
  axes.front().size /= word;
  for (PlainAxis& axis : std::span(axes).subspan(1)) {
    axis.source_stride /= word;
    axis.target_stride /= word;
  }
  return {copy.source.data, copy.target.data, word, merge_axes(axes)};
}

class StridedCopyKernel final : public CudaKernel {
 public:
  explicit StridedCopyKernel(CopyLister list) : list_(list) {}

  std::string_view name() const override { return "strided copy"; }

 private:
  void queue(KernelContext& context, CudaStream& stream) const override {
    std::vector<StridedCopy> copies;
    list_(context, [&](const StridedCopy& copy) { copies.push_back(copy); });
    queue_copies(stream, context.output().dtype, copies);
  }

  CopyLister list_;
};

bool supports(const Graph& graph, const Node& node) {
  if (node.op == kCopyOp) {
    return graph.type(node.inputs[0]).dtype != DType::kString;
  }
  return find_copy_lister(node.op) != nullptr && is_movable(graph.type(node.inputs[0]));
}

std::unique_ptr<Kernel> make(const KernelRequest& request) {
  if (request.node.op != kCopyOp) {
    return std::make_unique<StridedCopyKernel>(find_copy_lister(request.node.op));
  }
  return make_function_kernel("copy", [](KernelContext& context, CudaStream& stream) {
    transfer(&stream, context.input(0), context.output());
  });
}

}  // namespace

void queue_copies(CudaStream& stream, DType dtype, std::span<const StridedCopy> copies) {
  std::vector<WordCopy> word_copies;
  for (const StridedCopy& copy : copies) {
    if (element_count(copy.shape) > 0) {
      word_copies.push_back(in_words(element_size(dtype), copy));
    }
  }
  launch_copies(stream.queue(), word_copies);
}

bool is_movable(const Type& type) { return type.is_tensor() && bit_width(type.dtype) >= 8; }

bool is_index(const Type& type) {
  return type.dtype == DType::kInt32 || type.dtype == DType::kInt64;
}

Indices indices_of(const Operand& operand) {
  return {operand.data, operand.dtype == DType::kInt64};
}

int widest_word(int64_t bytes) { return static_cast<int>(std::gcd(bytes, kWidestWord)); }

Filler make_filler(DType dtype, const void* element) {
  std::array<std::byte, sizeof(Filler)> bytes{};
  const auto width = static_cast<size_t>(element_size(dtype));
  for (size_t offset = 0; element != nullptr && offset < bytes.size(); offset += width) {
    std::memcpy(&bytes[offset], element, width);
  }
  return std::bit_cast<Filler>(bytes);
}

std::vector<WalkedAxis> merge_axes(std::span<const PlainAxis> axes) {
  std::vector<WalkedAxis> merged;
  for (const PlainAxis& axis : axes) {
    const int64_t inner = merged.empty() ? 0 : merged.back().size.value();
    if (inner > 0 && axis.source_stride == inner * merged.back().source_stride &&
        axis.target_stride == inner * merged.back().target_stride) {
      merged.back().size = Divisor(inner * axis.size);
    } else if (axis.size > 1) {
      merged.push_back({Divisor(axis.size), static_cast<int32_t>(axis.source_stride),
                        static_cast<int32_t>(axis.target_stride)});
    }
  }
  return merged;
}

Lowering copy_lowering() { return {supports, make}; }

}  // namespace tiercel::cuda
