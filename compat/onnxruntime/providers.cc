// Execution providers, which are ONNX Runtime's way to choose a device.
#include <array>
#include <charconv>

#include "allocators.h"
#include "functions.h"
#include "options.h"
#include "status.h"

struct OrtCUDAProviderOptionsV2 {
  tiercel::ort::Provider provider = {.device = {tiercel::DeviceKind::kCuda}};
};

namespace tiercel::ort {
namespace {

constexpr std::string_view kStreamKey = "user_compute_stream";

template <class Number>
Number parse(std::string_view key, std::string_view text) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  require(error == std::errc() && end == text.data() + text.size(),
          "the CUDA option '{}': expected a whole number, found '{}'", key, text);
  return number;
}

/// The other keys tune parts that Tiercel does not have.
void set_option(Provider& provider, std::string_view key, std::string_view text) {
  if (key == "device_id") {
    provider.device.index = parse<int>(key, text);
  } else if (key == "use_tf32") {
    provider.allow_tf32 = text == "true" || text == "True" ||
                          (text != "false" && text != "False" && parse<int>(key, text) != 0);
  } else if (key == kStreamKey) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the interface gives it as a number.
    provider.stream = reinterpret_cast<void*>(parse<uintptr_t>(key, text));
  }
}

/// A GPU that cannot be used fails here, where programs catch that and go on with the CPU.
void append(OrtSessionOptions* options, const Provider& provider) {
  if (provider.device != Device{}) {
    describe(provider.device);
  }
  if (!given(options).provider) {
    options->provider = provider;
  }
}

}  // namespace

void GetAvailableProviders(char*** out, int* count) {
  static constexpr std::array kNames = {"CUDAExecutionProvider", "CPUExecutionProvider"};
  given(count) = list_devices().size() > 1 ? 2 : 1;
  given(out) = const_cast<char**>(kNames.data() + kNames.size() - *count);
}

void ReleaseAvailableProviders(char** /*names*/, int /*count*/) {}

void SessionOptionsAppendExecutionProvider(OrtSessionOptions* options, const char* name,
                                           const char* const* keys, const char* const* values,
                                           size_t count) {
  const std::string_view wanted = given_text(name);
  if (wanted == "CPU" || wanted == "CPUExecutionProvider") {
    append(options, {});
    return;
  }
  require(wanted == "CUDA" || wanted == "CUDAExecutionProvider",
          "expected the provider CPU or CUDA, found '{}'", wanted);
  OrtCUDAProviderOptionsV2 cuda;
  UpdateCUDAProviderOptions(&cuda, keys, values, count);
  append(options, cuda.provider);
}

void SessionOptionsAppendExecutionProvider_CUDA(OrtSessionOptions* options,
                                                const OrtCUDAProviderOptions* cuda) {
  append(options, {.device = {DeviceKind::kCuda, given(cuda).device_id},
                   .stream = cuda->has_user_compute_stream ? cuda->user_compute_stream : nullptr});
}

void SessionOptionsAppendExecutionProvider_CUDA_V2(OrtSessionOptions* options,
                                                   const OrtCUDAProviderOptionsV2* cuda) {
  append(options, given(cuda).provider);
}

void CreateCUDAProviderOptions(OrtCUDAProviderOptionsV2** out) { hand_out(out); }
void ReleaseCUDAProviderOptions(OrtCUDAProviderOptionsV2* cuda) noexcept { delete cuda; }

void UpdateCUDAProviderOptions(OrtCUDAProviderOptionsV2* cuda, const char* const* keys,
                               const char* const* values, size_t count) {
  Provider updated = given(cuda).provider;
  for (size_t i = 0; i < count; ++i) {
    set_option(updated, given_text(given(keys, count)[i]), given_text(given(values, count)[i]));
  }
  cuda->provider = updated;
}

void UpdateCUDAProviderOptionsWithValue(OrtCUDAProviderOptionsV2* cuda, const char* key,
                                        void* value) {
  if (given_text(key) == kStreamKey) {
    given(cuda).provider.stream = value;
  }
}

void GetCUDAProviderOptionsByName(const OrtCUDAProviderOptionsV2* cuda, const char* key,
                                  void** out) {
  given(out) = given_text(key) == kStreamKey ? given(cuda).provider.stream : nullptr;
}

void GetCUDAProviderOptionsAsString(const OrtCUDAProviderOptionsV2* cuda, OrtAllocator* allocator,
                                    char** out) {
  const Provider& provider = given(cuda).provider;
  hand_out_text(
      fmt::format("device_id={};use_tf32={:d};{}={}", provider.device.index, provider.allow_tf32,
                  kStreamKey, reinterpret_cast<uintptr_t>(provider.stream)),
      allocator, out);
}

}  // namespace tiercel::ort
