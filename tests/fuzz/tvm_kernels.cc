// Stands in for an artifact's kernels. Each touches all that it is told its tensors hold.
#include <dlpack/dlpack.h>

#include <cstring>

extern "C" [[gnu::visibility("default")]] int fill(DLTensor** tensors, int* /*codes*/, int count) {
  for (int index = 0; index < count; ++index) {
    const DLTensor& tensor = *tensors[index];
    size_t bytes = tensor.dtype.bits / 8;
    for (int axis = 0; axis < tensor.ndim; ++axis) {
      bytes *= tensor.shape[axis];
    }
    if (bytes > 0) {
      std::memset(tensor.data, 0, bytes);
    }
  }
  return 0;
}
