// Stockham's form of the transform: one pass for each factor of the length, back and forth between
// two arrays, which leaves the bins in order.
#include "ops/signal/fft.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

namespace tiercel {
namespace {

// A pass costs each element about as many operations as its radix. Beyond this, a convolution wins.
constexpr int kLargestRadix = 61;

/// exp(-2 pi i index / count), exact at the quarter turns. `index` is below `count`.
template <class T>
Complex<T> root_of_unity(int64_t index, int64_t count) {
  const double angle =
      std::numbers::pi / 2 * static_cast<double>(4 * index % count) / static_cast<double>(count);
  Complex<T> root{static_cast<T>(std::cos(angle)), static_cast<T>(-std::sin(angle))};
  for (int64_t quarter = 0; quarter < 4 * index / count; ++quarter) {
    root = root.times_minus_i();
  }
  return root;
}

template <class T>
std::vector<Complex<T>> first_roots(int64_t wanted, int64_t count) {
  std::vector<Complex<T>> roots(wanted);
  for (int64_t index = 0; index < wanted; ++index) {
    roots[index] = root_of_unity<T>(index, count);
  }
  return roots;
}

/// The least length from `least` on that has no prime factor above 5.
int64_t smooth_length(int64_t least) {
  int64_t best = 2 * least;
  for (int64_t fives = 1; fives < best; fives *= 5) {
    for (int64_t odd = fives; odd < best; odd *= 3) {
      int64_t length = odd;
      while (length < least) {
        length *= 2;
      }
      best = std::min(best, length);
    }
  }
  return best;
}

template <class T>
struct Pass {
  int radix;
  int64_t length;
  /// The product of the earlier passes' radices, which is how many transforms lie interleaved.
  int64_t stride;
  const Complex<T>* roots;
  const Complex<T>* source;
  Complex<T>* target;
};

/// The transform of `radix` elements that are `step` apart, as are the roots of that order.
template <int kRadix, class T>
[[gnu::always_inline]] inline void butterfly(int radix, const Complex<T>* x,
                                             const Complex<T>* roots, int64_t step, Complex<T>* y) {
  if constexpr (kRadix == 2) {
    y[0] = x[0] + x[step];
    y[1] = x[0] - x[step];
  } else if constexpr (kRadix == 4) {
    const Complex<T> even_sum = x[0] + x[2 * step];
    const Complex<T> even_difference = x[0] - x[2 * step];
    const Complex<T> odd_sum = x[step] + x[3 * step];
    const Complex<T> odd_difference = (x[step] - x[3 * step]).times_minus_i();
    y[0] = even_sum + odd_sum;
    y[1] = even_difference + odd_difference;
    y[2] = even_sum - odd_sum;
    y[3] = even_difference - odd_difference;
  } else {
    // Elements j and radix - j meet conjugate roots, and so do bins k and radix - k.
    y[0] = x[0];
#pragma GCC unroll 2
    for (int k = 1; 2 * k < radix; ++k) {
      y[0] = y[0] + (x[k * step] + x[(radix - k) * step]);
      Complex<T> cosines = x[0];
      Complex<T> sines{};
      int turn = 0;
#pragma GCC unroll 2
      for (int j = 1; 2 * j < radix; ++j) {
        turn += turn + k < radix ? k : k - radix;
        cosines = cosines + (x[j * step] + x[(radix - j) * step]) * roots[turn * step].real;
        sines = sines + (x[j * step] - x[(radix - j) * step]) * roots[turn * step].imaginary;
      }
      y[k] = cosines - sines.times_minus_i();
      y[radix - k] = cosines + sines.times_minus_i();
    }
  }
}

/// `kRadix` is the pass's radix, or 0 for any odd one.
template <int kRadix, class T>
void run_pass(const Pass<T> pass) {
  const int radix = kRadix != 0 ? kRadix : pass.radix;
  const int64_t step = pass.length / radix;
  std::array<Complex<T>, kRadix != 0 ? kRadix : kLargestRadix> bins;
  for (int64_t first = 0; first < step; first += pass.stride) {
    for (int64_t i = 0; i < pass.stride; ++i) {
      butterfly<kRadix>(radix, pass.source + first + i, pass.roots, step, bins.data());
      Complex<T>* target = pass.target + first * radix + i;
      target[0] = bins[0];
#pragma GCC unroll 4
      for (int k = 1; k < radix; ++k) {
        target[k * pass.stride] = first == 0 ? bins[k] : bins[k] * pass.roots[k * first];
      }
    }
  }
}

template <class T>
auto pass_function(int radix) {
  switch (radix) {
    case 2:
      return run_pass<2, T>;
    case 3:
      return run_pass<3, T>;
    case 4:
      return run_pass<4, T>;
    case 5:
      return run_pass<5, T>;
    default:
      return run_pass<0, T>;
  }
}

}  // namespace

template <class T>
Fft<T>::Fft(int64_t length) : length_(length) {
  int64_t rest = length;
  const auto take = [&](int radix) {
    for (; rest % radix == 0; rest /= radix) {
      radices_.push_back(radix);
    }
  };
  take(4);
  for (int radix = 2; radix <= kLargestRadix; ++radix) {
    take(radix);
  }
  if (rest == 1) {
    roots_ = first_roots<T>(length, length);
  } else {
    plan_convolution();
  }
}

template <class T>
void Fft<T>::plan_convolution() {
  const int64_t padded = smooth_length(2 * length_ - 1);
  padded_ = std::make_shared<const Fft>(padded);
  chirp_.resize(length_);
  chirp_spectrum_.resize(padded);
  int64_t square = 0;  // Of the index, modulo twice the length.
  for (int64_t i = 0; i < length_; ++i) {
    chirp_[i] = root_of_unity<T>(square, 2 * length_);
    chirp_spectrum_[i] = chirp_[i].conjugate() * (1 / static_cast<T>(padded));
    chirp_spectrum_[(padded - i) % padded] = chirp_spectrum_[i];
    square = (square + 2 * i + 1) % (2 * length_);
  }
  std::vector<Complex<T>> work(padded_->work_size());
  padded_->transform(chirp_spectrum_.data(), work.data());
}

template <class T>
int64_t Fft<T>::work_size() const {
  return padded_ ? 2 * padded_->length_ : length_;
}

template <class T>
void Fft<T>::transform(Complex<T>* data, Complex<T>* work) const {
  if (padded_) {
    convolve(data, work);
    return;
  }
  Complex<T>* current = data;
  int64_t stride = 1;
  for (const int radix : radices_) {
    pass_function<T>(radix)({radix, length_, stride, roots_.data(), current, work});
    std::swap(current, work);
    stride *= radix;
  }
  if (current != data) {
    std::copy_n(current, length_, data);
  }
}

template <class T>
void Fft<T>::convolve(Complex<T>* data, Complex<T>* work) const {
  const int64_t padded = padded_->length_;
  for (int64_t i = 0; i < padded; ++i) {
    work[i] = i < length_ ? data[i] * chirp_[i] : Complex<T>{};
  }
  padded_->transform(work, work + padded);
  for (int64_t i = 0; i < padded; ++i) {
    work[i] = (work[i] * chirp_spectrum_[i]).conjugate();
  }
  padded_->transform(work, work + padded);
  for (int64_t i = 0; i < length_; ++i) {
    data[i] = work[i].conjugate() * chirp_[i];
  }
}

template <class T>
RealFft<T>::RealFft(int64_t length)
    : length_(length),
      complex_(length % 2 == 0 ? length / 2 : length),
      roots_(first_roots<T>(length % 2 == 0 ? length / 4 + 1 : 0, length)) {}

template <class T>
int64_t RealFft<T>::work_size() const {
  return complex_.work_size();
}

template <class T>
void RealFft<T>::untangle(Complex<T>* data, T factor) const {
  const int64_t half = length_ / 2;
  for (int64_t k = 1; 2 * k <= half; ++k) {
    const Complex<T> mirrored = data[half - k].conjugate();
    const Complex<T> even = data[k] + mirrored;
    const Complex<T> odd = (data[k] - mirrored).times_minus_i() * roots_[k];
    data[k] = (even + odd) * factor;
    data[half - k] = (even - odd).conjugate() * factor;
  }
}

template <class T>
void RealFft<T>::forward(Complex<T>* data, Complex<T>* work) const {
  if (length_ % 2 != 0) {
    complex_.transform(data, work);
    data[0].imaginary = 0;
    return;
  }
  const int64_t half = length_ / 2;
  for (int64_t i = 0; i < half; ++i) {
    data[i] = {data[2 * i].real, data[2 * i + 1].real};
  }
  complex_.transform(data, work);
  untangle(data, 0.5);
  data[half] = {data[0].real - data[0].imaginary, 0};
  data[0] = {data[0].real + data[0].imaginary, 0};
}

template <class T>
void RealFft<T>::inverse(Complex<T>* data, Complex<T>* work) const {
  const int64_t half = length_ / 2;
  for (int64_t k = 1; k <= half; ++k) {
    data[length_ - k] = data[k];
    data[k] = data[k].conjugate();
  }
  if (length_ % 2 != 0) {
    data[0].imaginary = 0;
    complex_.transform(data, work);
    return;
  }
  untangle(data, 1);
  data[0] = {data[0].real + data[half].real, data[half].real - data[0].real};
  complex_.transform(data, work);
  for (int64_t i = half; i-- > 0;) {
    data[2 * i + 1].real = -data[i].imaginary;
    data[2 * i].real = data[i].real;
  }
}

template class Fft<float>;
template class Fft<double>;
template class RealFft<float>;
template class RealFft<double>;

}  // namespace tiercel
