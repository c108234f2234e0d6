// The mock's form of a cuDNN descriptor: its attributes just as they were set.
#pragma once

#include <cudnn.h>

#include <cstring>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace tiercel::mock::cudnn {

/// A call that the real library would take for a mistake.
struct Misuse : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline void expect(bool condition, const char* what) {
  if (!condition) {
    throw Misuse(std::string("expected ") + what);
  }
}

struct Descriptor {
  using Name = cudnnBackendAttributeName_t;

  struct Attribute {
    std::vector<std::byte> bytes = {};
    /// Copies of the descriptors that it names.
    std::vector<std::shared_ptr<const Descriptor>> parts = {};
  };

  cudnnBackendDescriptorType_t type;
  bool is_final = false;
  std::map<Name, Attribute> attributes = {};

  bool has(Name name) const { return attributes.contains(name); }

  const Attribute& at(Name name) const {
    if (!has(name)) {
      throw Misuse("the attribute " + std::to_string(name) + " was not set");
    }
    return attributes.at(name);
  }

  template <class T>
  std::vector<T> list(Name name) const {
    const std::vector<std::byte>& bytes = at(name).bytes;
    std::vector<T> values(bytes.size() / sizeof(T));
    std::memcpy(static_cast<void*>(values.data()), bytes.data(), bytes.size());
    return values;
  }

  template <class T>
  T one(Name name) const {
    expect(list<T>(name).size() == 1, "an attribute of one element");
    return list<T>(name)[0];
  }

  const Descriptor& part(Name name, cudnnBackendDescriptorType_t part_type) const {
    const auto& parts = at(name).parts;
    expect(parts.size() == 1 && parts[0]->type == part_type, "one descriptor of another type");
    return *parts[0];
  }
};

}  // namespace tiercel::mock::cudnn
