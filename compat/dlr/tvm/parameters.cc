// Reads the .params file of an artifact.
#include <cstring>

#include "base/error.h"
#include "tensors.h"
#include "tvm/files.h"

namespace tiercel::dlr {
namespace {

constexpr uint64_t kListMagic = 0xF7E58D4F05049CB7;
constexpr uint64_t kArrayMagic = 0xDD5E40F096B4A13F;

class ParameterReader {
 public:
  explicit ParameterReader(std::string_view bytes) : rest_(bytes) {}

  std::map<std::string_view, TvmParameter> read_all() {
    expect_header(kListMagic, "a list of weights");
    std::vector<std::string_view> names;
    for (auto count = read<uint64_t>(); count > 0; --count) {
      names.push_back(take(read<uint64_t>()));
    }
    const auto count = read<uint64_t>();
    require(count == names.size(), "expected {} arrays, found {}", names.size(), count);
    std::map<std::string_view, TvmParameter> parameters;
    for (const std::string_view name : names) {
      try {
        parameters[name] = read_array();
      } catch (const Error& error) {
        rethrow_in(fmt::format("weight '{}'", name), error);
      }
    }
    return parameters;
  }

 private:
  std::string_view take(uint64_t size) {
    require(size <= rest_.size(), "it is cut short: expected {} more bytes, found {}", size,
            rest_.size());
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  template <class T>
  T read() {
    T value;
    std::memcpy(&value, take(sizeof(T)).data(), sizeof(T));
    return value;
  }

  void expect_header(uint64_t magic, std::string_view what) {
    const auto found = read<uint64_t>();
    require(found == magic, "expected {}, which starts with {:#x}; found {:#x}", what, magic,
            found);
    read<uint64_t>();
  }

  TvmParameter read_array() {
    expect_header(kArrayMagic, "an array");
    take(sizeof(DLDevice));
    const auto rank = read<uint32_t>();
    TvmParameter parameter{from_dlpack(read<DLDataType>())};
    for (uint32_t axis = 0; axis < rank; ++axis) {
      parameter.shape.push_back(read<int64_t>());
    }
    const size_t needed = count_bytes(parameter.dtype, parameter.shape);
    const auto stated = read<uint64_t>();
    require(stated == needed, "expected {} bytes, found {}", needed, stated);
    parameter.bytes = take(needed);
    return parameter;
  }

  std::string_view rest_;
};

}  // namespace

std::map<std::string_view, TvmParameter> read_parameters(const Contents& file) {
  try {
    return ParameterReader(file.bytes).read_all();
  } catch (const Error& error) {
    rethrow_in(file.name, error);
  }
}

}  // namespace tiercel::dlr
