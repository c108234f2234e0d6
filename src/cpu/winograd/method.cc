// Chooses cells and tiles for a layer, by estimates of the cycles that they take.
#include "cpu/winograd/method.h"

#include <cmath>

namespace tiercel {
namespace {

constexpr int64_t kMaxStride = 4;
constexpr int64_t kMaxDilation = 1024;
/// The most windows of the model's convolution along a cell.
constexpr int64_t kMaxWindows = 4;
/// For the error gains of both axes times the root of the depth. It keeps a layer's error below
/// about 1e-5 of its largest output.
constexpr double kMaxErrorGain = 380;

double real(int64_t value) { return static_cast<double>(value); }

/// What is known of one axis at compile time.
struct LayerAxis {
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t output = 1;
  bool is_guess = false;

  double tiles(const WinogradAxis& axis) const {
    const int64_t length = ceil_div(output, dilation);
    return real(dilation) * (is_guess ? real(length) / real(axis.output_step()) + 0.5
                                      : real(ceil_div(length, axis.output_step())));
  }
};

class Layer {
 public:
  Layer(const KernelRequest& request, const Filter& filter)
      : kernels_(request.kernels),
        filter_(filter),
        kind_(request.node.op == "Conv" ? WindowKind::kForward : WindowKind::kTransposed) {
    const Dims& shape = *request.graph.type(request.node.outputs[0]).shape;
    const size_t rank = filter.shape.size() - 2;
    batch_ = shape[0].is_number() ? real(shape[0].number()) : 1;
    // Where sizes are free, guess as networks are built: the more channels, the fewer pixels.
    const int64_t side = std::clamp<int64_t>(4096 / std::max(filter.inputs, filter.outputs), 8, 96);
    for (size_t i = 0; i < rank; ++i) {
      const auto attribute = [&](std::string_view name) {
        const std::span<const int64_t> values = request.node.attributes.integers(name);
        return i < values.size() ? values[i] : 1;
      };
      const bool is_guess = !shape[1 + i].is_number();
      const int64_t guess = rank == 1 ? side * side : side;
      LayerAxis& axis = i + 1 == rank ? x_ : y_;
      axis = {filter.shape[2 + i], attribute("strides"), attribute("dilations"),
              is_guess ? guess : shape[1 + i].number(), is_guess};
    }
  }

  std::optional<WinogradMethod> choose() const {
    constexpr double kLeastGain = 1.1;
    std::optional<WinogradMethod> best;
    double least = plain_cycles() / kLeastGain;
    const std::vector<WinogradAxis> across = candidates(x_);
    for (const WinogradAxis& y : candidates(y_)) {
      for (const WinogradAxis& x : across) {
        const WinogradMethod method{
            y, x, y.input_cell * x.input_cell * filter_.inputs,
            round_up(y.output_cell * x.output_cell * filter_.outputs, kernels_.lanes)};
        if (const double cycles = winograd_cycles(method); cycles < least && is_accurate(method)) {
          least = cycles;
          best = method;
        }
      }
    }
    return best;
  }

 private:
  std::vector<WinogradAxis> candidates(const LayerAxis& axis) const {
    const bool forward = kind_ == WindowKind::kForward;
    std::vector<WinogradAxis> found;
    if (axis.stride > kMaxStride ||
        axis.dilation > (forward && axis.stride == 1 ? kMaxDilation : 1)) {
      return found;
    }
    for (int64_t windows = 1; windows <= kMaxWindows; ++windows) {
      const int64_t span = windows * axis.stride;
      const int64_t taps = forward ? ceil_div(axis.kernel + span - axis.stride, span)
                                   : ceil_div((axis.kernel - 1) / axis.stride, windows) + 1;
      for (const WinogradTransform& transform : kernels_.winograd->transforms) {
        if (taps == 1 ? transform.size == 1 : transform.size > taps) {
          found.push_back({kind_, axis.kernel, axis.stride, forward ? span : windows,
                           forward ? windows : span, taps, &transform});
        }
      }
    }
    return found;
  }

  static bool is_accurate(const WinogradMethod& method) {
    const double gain = method.y.transform->error_gain * method.x.transform->error_gain;
    return gain * std::sqrt(real(method.depth)) <= kMaxErrorGain;
  }

  /// Arithmetic mostly hides the fetching of weights. Weights also cost memory and time to load,
  /// which is charged as if a few dozen runs had to pay for it.
  static double product_cycles(double vector_products, double weights) {
    constexpr double kProductsPerCycle = 2;
    constexpr double kBytesPerCycle = 5;
    constexpr double kLoadCyclesPerByte = 0.04;
    const double arithmetic = vector_products / kProductsPerCycle;
    const double bytes = weights * sizeof(float);
    const double fetching = bytes / kBytesPerCycle;
    return std::max(arithmetic, fetching) + std::min(arithmetic, fetching) / 4 +
           bytes * kLoadCyclesPerByte;
  }

  double vectors(int64_t floats) const { return real(ceil_div(floats, kernels_.lanes)); }

  double plain_cycles() const {
    constexpr double kStoreCycles = 2;
    // Few output channels share their vectors with those of neighbouring pixels, at a price.
    constexpr double kSharingPrice = 1.6;
    const bool forward = kind_ == WindowKind::kForward;
    const double pixels = batch_ * real(y_.output) * real(x_.output);
    const double windows = forward ? pixels : pixels / real(y_.stride) / real(x_.stride);
    const double width = std::min(vectors(filter_.outputs),
                                  kSharingPrice * real(filter_.outputs) / real(kernels_.lanes));
    const double weights = real(filter_.taps * filter_.inputs) * width;
    const double stores = (forward ? pixels : 2 * windows * real(filter_.taps));
    return product_cycles(windows * weights, weights * real(kernels_.lanes)) +
           stores * vectors(filter_.outputs) * kStoreCycles;
  }

  /// For a vector of each coefficient.
  static double pass_cycles(const WinogradAxis& axis) { return 2 * real(axis.size()) + 2; }

  /// For one tile's inputs, or for its outputs.
  double transform_cycles(const WinogradMethod& method, int64_t cell_rows, int64_t row) const {
    const double down = real(method.x.outputs() * row) / real(kernels_.lanes);
    const double across = real(method.y.size()) * vectors(row);
    return real(cell_rows) * (down * pass_cycles(method.y) + across * pass_cycles(method.x));
  }

  double winograd_cycles(const WinogradMethod& method) const {
    constexpr double kCallCycles = 40;
    constexpr double kStartSteps = 3;
    const WinogradAxis& y = method.y;
    const WinogradAxis& x = method.x;
    const double lines = batch_ * y_.tiles(y);
    const double tiles = lines * x_.tiles(x);
    const double transforms =
        tiles * (transform_cycles(method, y.input_cell, x.input_cell * filter_.inputs) +
                 transform_cycles(method, y.output_cell, x.output_cell * filter_.outputs));
    const double calls =
        lines * real(x_.dilation * (y.size() + 2) * (y.input_cell + y.output_cell)) +
        real(method.coefficients());
    // A last panel of one vector has too few sums to hide their latency.
    const double width =
        vectors(method.columns) +
        (method.columns % kernels_.winograd->panel_width == kernels_.lanes ? 0.4 : 0);
    const double products = std::max(tiles, real(kWinogradSpareRows + 1)) *
                            real(method.coefficients()) * (real(method.depth) + kStartSteps) *
                            width;
    return product_cycles(products, real(method.weight_count())) + transforms + calls * kCallCycles;
  }

  const Microkernels& kernels_;
  const Filter& filter_;
  WindowKind kind_;
  double batch_ = 1;
  LayerAxis y_;
  LayerAxis x_;
};

}  // namespace

std::optional<WinogradMethod> choose_winograd_method(const KernelRequest& request,
                                                     const Filter& filter) {
  if (filter.groups != 1 || filter.taps == 1) {
    return std::nullopt;
  }
  return Layer(request, filter).choose();
}

}  // namespace tiercel
