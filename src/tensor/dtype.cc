#include "tensor/dtype.h"

#include <array>

namespace tiercel {
namespace {

enum class Family { kOther, kBool, kInteger, kFloat };

struct Row {
  std::string_view name;
  int bits;
  Family family = Family::kOther;
};

// In the order of DType's numbers.
constexpr auto kRows = std::to_array<Row>({
    {"undefined", 0},
    {"float32", 32, Family::kFloat},
    {"uint8", 8, Family::kInteger},
    {"int8", 8, Family::kInteger},
    {"uint16", 16, Family::kInteger},
    {"int16", 16, Family::kInteger},
    {"int32", 32, Family::kInteger},
    {"int64", 64, Family::kInteger},
    {"string", 0},
    {"bool", 8, Family::kBool},
    {"float16", 16, Family::kFloat},
    {"float64", 64, Family::kFloat},
    {"uint32", 32, Family::kInteger},
    {"uint64", 64, Family::kInteger},
    {"complex64", 64},
    {"complex128", 128},
    {"bfloat16", 16, Family::kFloat},
    {"float8_e4m3fn", 8},
    {"float8_e4m3fnuz", 8},
    {"float8_e5m2", 8},
    {"float8_e5m2fnuz", 8},
    {"uint4", 4},
    {"int4", 4},
    {"float4_e2m1fn", 4},
    {"float8_e8m0fnu", 8},
    {"uint2", 2},
    {"int2", 2},
});

const Row& row(DType dtype) {
  const auto index = static_cast<size_t>(dtype);
  return kRows[index < kRows.size() ? index : 0];
}

}  // namespace

std::string_view to_string(DType dtype) { return row(dtype).name; }
int bit_width(DType dtype) { return row(dtype).bits; }
bool is_storable(DType dtype) { return row(dtype).family != Family::kOther; }
bool is_float(DType dtype) { return row(dtype).family == Family::kFloat; }
bool is_integer(DType dtype) { return row(dtype).family == Family::kInteger; }

int64_t element_size(DType dtype) {
  if (!is_storable(dtype)) {
    fail(ErrorCode::kUnsupported, "tensors of type {} are not supported", dtype);
  }
  return bit_width(dtype) / 8;
}

DType compute_dtype(DType dtype) {
  if (dtype == DType::kFloat64 || dtype == DType::kUint64) {
    return dtype;
  }
  return is_float(dtype) ? DType::kFloat32 : DType::kInt64;
}

}  // namespace tiercel
