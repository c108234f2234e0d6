// An owner for the descriptors of cuDNN's graph API, and its return codes as errors.
#pragma once

#include <cudnn.h>

#include <algorithm>
#include <cstdint>
#include <span>
#include <type_traits>
#include <vector>

#include "cuda/handles.h"
#include "tiercel/error.h"

namespace tiercel::cuda::cudnn {

/// cuDNN cannot do this one thing, but is in order otherwise, so another way may work.
class Refusal : public Error {
 public:
  using Error::Error;
};

/// Throws a Refusal, or a plain Error if cuDNN is out of memory or not installed as it should be.
void check(cudnnStatus_t status, const char* call);

/// cuDNN's name for the type of an attribute's elements.
template <class T>
extern const cudnnBackendAttributeType_t kTypeOf;

#define TIERCEL_ATTRIBUTE_TYPE(Type, name) \
  template <>                              \
  inline constexpr cudnnBackendAttributeType_t kTypeOf<Type> = name
TIERCEL_ATTRIBUTE_TYPE(bool, CUDNN_TYPE_BOOLEAN);
TIERCEL_ATTRIBUTE_TYPE(int64_t, CUDNN_TYPE_INT64);
TIERCEL_ATTRIBUTE_TYPE(float, CUDNN_TYPE_FLOAT);
TIERCEL_ATTRIBUTE_TYPE(void*, CUDNN_TYPE_VOID_PTR);
TIERCEL_ATTRIBUTE_TYPE(cudnnHandle_t, CUDNN_TYPE_HANDLE);
TIERCEL_ATTRIBUTE_TYPE(cudnnDataType_t, CUDNN_TYPE_DATA_TYPE);
TIERCEL_ATTRIBUTE_TYPE(cudnnConvolutionMode_t, CUDNN_TYPE_CONVOLUTION_MODE);
TIERCEL_ATTRIBUTE_TYPE(cudnnPointwiseMode_t, CUDNN_TYPE_POINTWISE_MODE);
TIERCEL_ATTRIBUTE_TYPE(cudnnNanPropagation_t, CUDNN_TYPE_NAN_PROPOGATION);
TIERCEL_ATTRIBUTE_TYPE(cudnnBackendHeurMode_t, CUDNN_TYPE_HEUR_MODE);
TIERCEL_ATTRIBUTE_TYPE(cudnnBackendNumericalNote_t, CUDNN_TYPE_NUMERICAL_NOTE);
TIERCEL_ATTRIBUTE_TYPE(cudnnBackendBehaviorNote_t, CUDNN_TYPE_BEHAVIOR_NOTE);
#undef TIERCEL_ATTRIBUTE_TYPE

/// It is set, then finalised, and only then read or used in another.
class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type);

  cudnnBackendDescriptor_t get() const { return descriptor_.get(); }

  template <class T>
  Descriptor& set(Name name, T value) {
    return set_elements(name, kTypeOf<T>, 1, static_cast<const void*>(&value));
  }

  template <class T>
  Descriptor& set_list(Name name, const std::vector<T>& values) {
    return set_elements(name, kTypeOf<T>, std::ssize(values),
                        static_cast<const void*>(values.data()));
  }

  /// `others` must outlive this one.
  Descriptor& refer(Name name, const std::vector<cudnnBackendDescriptor_t>& others);

  /// Gives `get()`.
  cudnnBackendDescriptor_t finalize();

  /// An attribute of `most` elements or fewer.
  template <class T>
  std::vector<T> read(Name name, int64_t most) const {
    std::vector<T> values(most);
    values.resize(std::min(most, read_elements(name, kTypeOf<T>, most, values.data())));
    return values;
  }

  /// An attribute that is `most` descriptors of `type`, or fewer.
  std::vector<Descriptor> read_descriptors(Name name, cudnnBackendDescriptorType_t type,
                                           int64_t most) const;
  /// No fewer than the descriptors that the attribute has.
  int64_t count_descriptors(Name name) const;

 private:
  Descriptor& set_elements(Name name, cudnnBackendAttributeType_t type, int64_t count,
                           const void* elements);
  int64_t read_elements(Name name, cudnnBackendAttributeType_t type, int64_t most,
                        void* elements) const;

  Owned<cudnnBackendDescriptor_t, cudnnBackendDestroyDescriptor> descriptor_;
};

}  // namespace tiercel::cuda::cudnn
