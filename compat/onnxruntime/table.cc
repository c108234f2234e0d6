// The function table, and the few symbols that the library exports.
#include <array>

#include "functions.h"
#include "status.h"

namespace tiercel::ort {
namespace {

#define CALL(name, ...) k##name,
#define PLAIN(name, ...) k##name,
#define ACCEPT(name) k##name,
#define REFUSE(name) k##name,
#define ZERO(name) k##name,
enum SlotIndex {
#include "slots.inc"
  kKnownSlots
};

#define CALL(name, ...) #name,
#define PLAIN(name, ...) #name,
#define ACCEPT(name) #name,
#define REFUSE(name) #name,
#define ZERO(name) #name,
constexpr std::array<const char*, kKnownSlots> kNames = {
#include "slots.inc"
};

template <SlotIndex kIndex, auto kFunction, class... Parameters>
OrtStatus* call(Parameters... arguments) noexcept {
  try {
    kFunction(arguments...);
    return nullptr;
  } catch (...) {
    return current_status(kNames[kIndex]);
  }
}

// These two are called with arguments that they do not declare, which every C calling convention of
// a 64-bit Linux allows.
template <SlotIndex kIndex>
OrtStatus* refuse() noexcept {
  return not_implemented(kNames[kIndex]);
}

void* zero() noexcept { return nullptr; }

using Table = std::array<Slot, kTableLength>;

#define CALL(name, ...) reinterpret_cast<Slot>(&call<k##name, &name, __VA_ARGS__>),
#define PLAIN(name, ...) reinterpret_cast<Slot>(&(name)),
#define ACCEPT(name) reinterpret_cast<Slot>(&zero),
#define REFUSE(name) reinterpret_cast<Slot>(&refuse<k##name>),
#define ZERO(name) reinterpret_cast<Slot>(&zero),
Table make_table() noexcept {
  Table table = {
#include "slots.inc"
  };
  std::fill(table.begin() + kKnownSlots, table.end(), reinterpret_cast<Slot>(&unknown_slot));
  return table;
}

/// The table only ever grows, so one serves every version.
const Table* get_api(uint32_t version) noexcept {
  static const Table table = make_table();
  return version > 0 ? &table : nullptr;
}

const char* get_version_string() noexcept { return CLAIMED_RELEASE; }

struct ApiBase {
  decltype(&get_api) api = &get_api;
  decltype(&get_version_string) version = &get_version_string;
};

template <class Api>
const Api* unimplemented_table() {
  return reinterpret_cast<const Api*>(unknown_slot());
}

}  // namespace

const char* GetBuildInfoString() noexcept { return "Tiercel " TIERCEL_VERSION; }

const OrtCompileApi* GetCompileApi() noexcept { return unimplemented_table<OrtCompileApi>(); }
const OrtEpApi* GetEpApi() noexcept { return unimplemented_table<OrtEpApi>(); }
const OrtInteropApi* GetInteropApi() noexcept { return unimplemented_table<OrtInteropApi>(); }
const OrtModelEditorApi* GetModelEditorApi() noexcept {
  return unimplemented_table<OrtModelEditorApi>();
}

#pragma GCC visibility push(default)
extern "C" {

const void* OrtGetApiBase() noexcept {
  static constexpr ApiBase kBase;
  return &kBase;
}

OrtStatus* OrtSessionOptionsAppendExecutionProvider_CPU(OrtSessionOptions* options,
                                                        int /*use_arena*/) noexcept {
  return call<kSessionOptionsAppendExecutionProvider, &SessionOptionsAppendExecutionProvider>(
      options, "CPU", nullptr, nullptr, 0);
}

OrtStatus* OrtSessionOptionsAppendExecutionProvider_CUDA(OrtSessionOptions* options,
                                                         int device_id) noexcept {
  const OrtCUDAProviderOptions cuda{.device_id = device_id};
  return call<kSessionOptionsAppendExecutionProvider_CUDA,
              &SessionOptionsAppendExecutionProvider_CUDA>(options, &cuda);
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace tiercel::ort
