#include <array>

#include "allocators.h"
#include "functions.h"

using Place = OrtMemoryInfo::Place;

OrtMemoryInfo OrtMemoryInfo::of(const tiercel::Device& device) {
  return {device == tiercel::Device{} ? Place::kCpu : Place::kCuda, device.index};
}

tiercel::Device OrtMemoryInfo::device() const {
  return place == Place::kCuda ? tiercel::Device{tiercel::DeviceKind::kCuda, id}
                               : tiercel::Device{};
}

namespace tiercel::ort {
namespace {

/// By Place.
constexpr std::array kPlaceNames = {"Cpu", "Cuda", "CudaPinned"};
constexpr uint32_t kNvidia = 0x10DE;

Place place_named(std::string_view name) {
  const auto* found = std::ranges::find(kPlaceNames, name);
  require(found != kPlaceNames.end(), "expected the memory Cpu, Cuda or CudaPinned, found '{}'",
          name);
  return static_cast<Place>(found - kPlaceNames.begin());
}

}  // namespace

void CreateCpuMemoryInfo(OrtAllocatorType allocator_type, OrtMemType memory_type,
                         OrtMemoryInfo** out) {
  hand_out(out, Place::kCpu, 0, allocator_type, memory_type);
}

void CreateMemoryInfo(const char* name, OrtAllocatorType allocator_type, int id,
                      OrtMemType memory_type, OrtMemoryInfo** out) {
  const Place place = place_named(given_text(name));
  hand_out(out, place, place == Place::kCpu ? 0 : id, allocator_type, memory_type);
}

void CreateMemoryInfo_V2(const char* /*name*/, OrtMemoryInfoDeviceType device_type, uint32_t vendor,
                         int32_t id, OrtDeviceMemoryType memory_type, size_t /*alignment*/,
                         OrtAllocatorType allocator_type, OrtMemoryInfo** out) {
  if (device_type == OrtMemoryInfoDeviceType::kCpu) {
    hand_out(out, Place::kCpu, id, allocator_type);
    return;
  }
  require(device_type == OrtMemoryInfoDeviceType::kGpu && vendor == kNvidia,
          "expected the CPU or a GPU of NVIDIA's, found the device type {} of the vendor {:#x}",
          static_cast<int>(device_type), vendor);
  hand_out(out, memory_type == OrtDeviceMemoryType::kDefault ? Place::kCuda : Place::kPinned, id,
           allocator_type);
}

void ReleaseMemoryInfo(OrtMemoryInfo* info) noexcept { delete info; }

void CompareMemoryInfo(const OrtMemoryInfo* first, const OrtMemoryInfo* second, int* out) {
  given(out) = given(first) == given(second) ? 0 : -1;
}

void MemoryInfoGetName(const OrtMemoryInfo* info, const char** out) {
  given(out) = kPlaceNames[static_cast<size_t>(given(info).place)];
}

void MemoryInfoGetId(const OrtMemoryInfo* info, int* out) { given(out) = given(info).id; }

void MemoryInfoGetMemType(const OrtMemoryInfo* info, OrtMemType* out) {
  given(out) = given(info).memory_type;
}

void MemoryInfoGetType(const OrtMemoryInfo* info, OrtAllocatorType* out) {
  given(out) = given(info).allocator_type;
}

void MemoryInfoGetDeviceType(const OrtMemoryInfo* info, OrtMemoryInfoDeviceType* out) noexcept {
  *out =
      info->place == Place::kCuda ? OrtMemoryInfoDeviceType::kGpu : OrtMemoryInfoDeviceType::kCpu;
}

OrtDeviceMemoryType MemoryInfoGetDeviceMemType(const OrtMemoryInfo* info) noexcept {
  return info->place == Place::kPinned ? OrtDeviceMemoryType::kHostAccessible
                                       : OrtDeviceMemoryType::kDefault;
}

uint32_t MemoryInfoGetVendorId(const OrtMemoryInfo* info) noexcept {
  return info->place == Place::kCpu ? 0 : kNvidia;
}

}  // namespace tiercel::ort
