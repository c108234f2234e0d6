#include "cuda/cudnn/descriptor.h"

#include <array>

#include "base/error.h"

namespace tiercel::cuda::cudnn {

void check(cudnnStatus_t status, const char* call) {
  if (status == CUDNN_STATUS_SUCCESS) {
    return;
  }
  std::array<char, 512> reason{};
  cudnnGetLastErrorString(reason.data(), reason.size() - 1);
  const std::string message =
      fmt::format("cuDNN failed in {}: {}{}{}", call, cudnnGetErrorString(status),
                  reason[0] != 0 ? ": " : "", reason.data());
  if (status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
      status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED) {
    throw Error(ErrorCode::kOutOfMemory, message);
  }
  if (status < CUDNN_STATUS_BAD_PARAM ||
      status == CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE) {
    throw Error(ErrorCode::kDevice, message);
  }
  throw Refusal(ErrorCode::kDevice, message);
}

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t descriptor = nullptr;
  check(cudnnBackendCreateDescriptor(type, &descriptor), "cudnnBackendCreateDescriptor");
  descriptor_.reset(descriptor);
}

Descriptor& Descriptor::refer(Name name, const std::vector<cudnnBackendDescriptor_t>& others) {
  return set_elements(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(others),
                      static_cast<const void*>(others.data()));
}

cudnnBackendDescriptor_t Descriptor::finalize() {
  check(cudnnBackendFinalize(get()), "cudnnBackendFinalize");
  return get();
}

// cuDNN fills in descriptors that the caller has made.
std::vector<Descriptor> Descriptor::read_descriptors(Name name, cudnnBackendDescriptorType_t type,
                                                     int64_t most) const {
  std::vector<Descriptor> results;
  std::vector<cudnnBackendDescriptor_t> blanks(most);
  for (cudnnBackendDescriptor_t& blank : blanks) {
    blank = results.emplace_back(type).get();
  }
  if (most > 0) {
    const int64_t count =
        read_elements(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, static_cast<void*>(blanks.data()));
    results.erase(results.begin() + std::min(count, most), results.end());
  }
  return results;
}

int64_t Descriptor::count_descriptors(Name name) const {
  return read_elements(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr);
}

Descriptor& Descriptor::set_elements(Name name, cudnnBackendAttributeType_t type, int64_t count,
                                     const void* elements) {
  check(cudnnBackendSetAttribute(get(), name, type, count, elements), "cudnnBackendSetAttribute");
  return *this;
}

int64_t Descriptor::read_elements(Name name, cudnnBackendAttributeType_t type, int64_t most,
                                  void* elements) const {
  int64_t count = 0;
  check(cudnnBackendGetAttribute(get(), name, type, most, &count, elements),
        "cudnnBackendGetAttribute");
  return count;
}

}  // namespace tiercel::cuda::cudnn
