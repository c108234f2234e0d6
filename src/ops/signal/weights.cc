// Weights for spectra, made from a few numbers: the cosine windows and the mel filter bank.
#include <cmath>
#include <numbers>

#include "ops/op_def.h"
#include "ops/shape_checks.h"

namespace tiercel {
namespace {

void set_output(ShapeContext& context, const Dims& shape) {
  const DType dtype = storable_dtype(
      context.attributes.integer("output_datatype", static_cast<int64_t>(DType::kFloat32)));
  require(is_float(dtype) || (is_integer(dtype) && !is_packed(dtype)),
          "expected 'output_datatype' to name a type of floats or integers, found {}", dtype);
  context.output() = Type::tensor(dtype, shape);
}

Dim size_parameter(ShapeContext& context, size_t input) {
  const Dim size = integer_parameter(context, input);
  require(may_be_at_least(size, 0), "expected input {} to be 0 or more, found {}", input, size);
  return size;
}

void infer_window(ShapeContext& context) { set_output(context, {size_parameter(context, 0)}); }

/// The factors of 1, cos(angle) and cos(2 angle).
struct CosineSum {
  double constant;
  double first;
  double second;
};

void write_window(KernelContext& context, const CosineSum& sum) {
  const int64_t size = context.output().size();
  const int64_t period = context.attributes.flag("periodic", true) ? size : size - 1;
  auto* output = context.stage<double>();
  for (int64_t i = 0; i < size; ++i) {
    const double angle =
        2 * std::numbers::pi * static_cast<double>(i) / static_cast<double>(period);
    output[i] = sum.first * std::cos(angle) + sum.second * std::cos(2 * angle) + sum.constant;
  }
  context.commit(output);
}

void run_blackman(KernelContext& context) { write_window(context, {0.42, -0.5, 0.08}); }

void run_hann(KernelContext& context) { write_window(context, {0.5, -0.5, 0}); }

/// Import gives both attributes to a node of opset 29, whose defaults are others.
void run_hamming(KernelContext& context) {
  const auto factor = [&](std::string_view name, double fallback) {
    return context.attributes.has(name) ? context.attributes.get<float>(name) : fallback;
  };
  write_window(context, {factor("alpha", 25.0 / 46), -factor("beta", 21.0 / 46), 0});
}

enum MelInput : size_t { kBands, kDftLength, kSampleRate, kLowerEdge, kUpperEdge };

void infer_mel(ShapeContext& context) {
  const Dim bands = size_parameter(context, kBands);
  set_output(context, {floor_div(size_parameter(context, kDftLength), 2) + 1, bands});
  const Dim rate = integer_parameter(context, kSampleRate);
  require(may_be_at_least(rate, 1), "expected a positive sample rate, found {}", rate);
  for (const size_t edge : {kLowerEdge, kUpperEdge}) {
    context.require_float(edge);
    context.require_one_element(edge);
  }
}

double to_mel(double hertz) { return 2595 * std::log10(1 + hertz / 700); }
double to_hertz(double mel) { return 700 * (std::pow(10.0, mel / 2595) - 1); }

void run_mel(KernelContext& context) {
  const auto parameter = [&](size_t input) { return context.values<double>(input)[0]; };
  const int64_t bins = context.output().shape[0];
  const int64_t bands = context.output().shape[1];
  const double lower = parameter(kLowerEdge);
  const double upper = parameter(kUpperEdge);
  require(lower >= 0 && lower <= upper, "expected edges that rise from 0 or more, found {} and {}",
          lower, upper);
  // ONNX's test case divides by the number of corners, so the last one falls short of the edge.
  const double step = (to_mel(upper) - to_mel(lower)) / static_cast<double>(bands + 2);
  const auto corner = [&](int64_t index, int64_t highest) {
    // The way to mels and back could round an edge that lies on a bin into the one below.
    const double hertz =
        std::max(to_hertz(to_mel(lower) + static_cast<double>(index) * step), lower);
    const double bin = std::floor((parameter(kDftLength) + 1) * hertz / parameter(kSampleRate));
    require(bin <= static_cast<double>(highest),
            "expected edges up to half the sample rate {}, found {} and {}", parameter(kSampleRate),
            lower, upper);
    return static_cast<int64_t>(bin);
  };
  auto* output = context.stage<double>();
  std::fill_n(output, bins * bands, 0.0);
  for (int64_t band = 0; band < bands; ++band) {
    const int64_t left = corner(band, bins - 1);
    const int64_t peak = corner(band + 1, bins - 1);
    const int64_t right = corner(band + 2, bins);
    for (int64_t bin = left; bin < right; ++bin) {
      const int64_t foot = bin <= peak ? left : right;
      output[bin * bands + band] =
          static_cast<double>(bin - foot) / static_cast<double>(peak - foot);
    }
    output[peak * bands + band] = 1;
  }
  context.commit(output);
}

constexpr auto kOps = std::to_array<OpDef>({
    {"BlackmanWindow", {1, 1}, infer_window, run_blackman, kAnyRank, 0},
    {"HammingWindow", {1, 1}, infer_window, run_hamming, kAnyRank, 0},
    {"HannWindow", {1, 1}, infer_window, run_hann, kAnyRank, 0},
    {"MelWeightMatrix", {5, 5}, infer_mel, run_mel, kAnyRank | kExactTypes, 0},
});

}  // namespace

std::span<const OpDef> signal_weight_ops() { return kOps; }

}  // namespace tiercel
