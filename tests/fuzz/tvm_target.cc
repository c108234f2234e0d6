// The graph, weights and metadata of a TVM artifact, through DLR's API.
#include <cstdlib>

#include "dlr.h"
#include "target.h"

namespace tiercel::fuzz {
namespace {

void* allocate_if_small(size_t alignment, size_t bytes) {
  void* block = nullptr;
  return bytes <= kFuzzCaps.memory && posix_memalign(&block, alignment, bytes) == 0 ? block
                                                                                    : nullptr;
}

void read_outputs(DLRModelHandle& model) {
  int count = 0;
  GetDLRNumOutputs(&model, &count);
  for (int index = 0; index < count; ++index) {
    const char* name = nullptr;
    GetDLROutputName(&model, index, &name);
    int64_t size = 0;
    int rank = 0;
    if (GetDLROutputSizeDim(&model, index, &size, &rank) == 0) {
      std::vector<double> elements(2 * size + 1);
      GetDLROutput(&model, index, elements.data());
    }
  }
}

}  // namespace

void try_input(std::string_view input) {
  SetDLRCustomAllocatorMemalign(allocate_if_small);
  SetDLRCustomAllocatorFree(std::free);
  const std::vector<std::string_view> files = split_files(input, 3);
  // DLR takes the two texts to end in a null character.
  const std::string graph(files[0]);
  const std::string metadata(files[2]);
  const std::array<DLRModelElem, 4> parts{
      {{TVM_LIB, TIERCEL_TVM_KERNELS},
       {TVM_GRAPH, nullptr, graph.c_str(), graph.size()},
       {TVM_PARAMS, nullptr, files[1].data(), files[1].size()},
       {NEO_METADATA, nullptr, metadata.c_str(), metadata.size()}}};
  DLRModelHandle model = nullptr;
  if (CreateDLRModelFromModelElem(&model, parts.data(), metadata.empty() ? 3 : 4, 1, 0) == 0) {
    RunDLRModel(&model);
    read_outputs(model);
    DeleteDLRModel(&model);
  }
}

}  // namespace tiercel::fuzz
