#include "tensor/dtype.h"

#include <array>

#include "base/integer.h"
#include "tensor/strings.h"

namespace tiercel {
namespace {

enum class Family { kOther, kBool, kInteger, kFloat, kMinifloat, kComplex, kString };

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
    {"string", 0, Family::kString},
    {"bool", 8, Family::kBool},
    {"float16", 16, Family::kFloat},
    {"float64", 64, Family::kFloat},
    {"uint32", 32, Family::kInteger},
    {"uint64", 64, Family::kInteger},
    {"complex64", 64, Family::kComplex},
    {"complex128", 128, Family::kComplex},
    {"bfloat16", 16, Family::kFloat},
    {"float8_e4m3fn", 8, Family::kMinifloat},
    {"float8_e4m3fnuz", 8, Family::kMinifloat},
    {"float8_e5m2", 8, Family::kMinifloat},
    {"float8_e5m2fnuz", 8, Family::kMinifloat},
    {"uint4", 4, Family::kInteger},
    {"int4", 4, Family::kInteger},
    {"float4_e2m1fn", 4, Family::kMinifloat},
    {"float8_e8m0fnu", 8, Family::kMinifloat},
    {"uint2", 2, Family::kInteger},
    {"int2", 2, Family::kInteger},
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

bool is_minifloat(DType dtype) { return row(dtype).family == Family::kMinifloat; }
bool is_complex(DType dtype) { return row(dtype).family == Family::kComplex; }
bool is_packed(DType dtype) { return bit_width(dtype) % 8 != 0; }

bool is_numeric(DType dtype) {
  return is_storable(dtype) && !is_complex(dtype) && dtype != DType::kString;
}

DType storable_dtype(int64_t number) {
  if (number <= 0 || number >= std::ssize(kRows)) {
    fail(ErrorCode::kUnsupported, "expected an element type from 1 to {}, found {}{}",
         kRows.size() - 1, number, number == 27 || number == 28 ? " (a 6-bit float)" : "");
  }
  return static_cast<DType>(number);
}

int64_t element_size(DType dtype) {
  if (!is_storable(dtype) || is_packed(dtype)) {
    fail(ErrorCode::kUnsupported, "elements of type {} are not supported here", dtype);
  }
  return dtype == DType::kString ? int64_t{sizeof(StringRef)} : bit_width(dtype) / 8;
}

int64_t bytes_of(DType dtype, int64_t count) {
  return is_packed(dtype) ? ceil_div(count, 8 / bit_width(dtype))
                          : checked_multiply(count, element_size(dtype));
}

DType compute_dtype(DType dtype) {
  if (dtype == DType::kFloat64 || dtype == DType::kUint64) {
    return dtype;
  }
  return is_float(dtype) || is_minifloat(dtype) ? DType::kFloat32 : DType::kInt64;
}

}  // namespace tiercel
