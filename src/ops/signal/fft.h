// Fourier transforms of any length in O(n log n), for float and double.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

namespace tiercel {

/// Unlike std::complex, its product is four multiplications and no library call.
template <class T>
struct Complex {
  T real;
  T imaginary;

  Complex operator+(Complex other) const {
    return {real + other.real, imaginary + other.imaginary};
  }
  Complex operator-(Complex other) const {
    return {real - other.real, imaginary - other.imaginary};
  }
  Complex operator*(T factor) const { return {real * factor, imaginary * factor}; }
  Complex operator*(Complex other) const {
    return {real * other.real - imaginary * other.imaginary,
            real * other.imaginary + imaginary * other.real};
  }
  Complex conjugate() const { return {real, -imaginary}; }
  Complex times_minus_i() const { return {imaginary, -real}; }
};

/// The plan of a forward transform of complex numbers. The inverse, times the length, is the
/// conjugate of the conjugate's transform.
template <class T>
class Fft {
 public:
  /// `length` must be positive.
  explicit Fft(int64_t length);

  /// The elements that `transform` needs beside its data.
  int64_t work_size() const;
  void transform(Complex<T>* data, Complex<T>* work) const;

 private:
  void plan_convolution();
  void convolve(Complex<T>* data, Complex<T>* work) const;

  int64_t length_;
  std::vector<int> radices_;
  std::vector<Complex<T>> roots_;
  // A length with a large prime factor becomes a convolution with a chirp (Bluestein's method).
  std::shared_ptr<const Fft> padded_;
  std::vector<Complex<T>> chirp_;
  std::vector<Complex<T>> chirp_spectrum_;
};

/// The plan of a transform between real samples and the first `length / 2 + 1` bins. An even length
/// costs a complex transform of half as many.
template <class T>
class RealFft {
 public:
  explicit RealFft(int64_t length);

  int64_t work_size() const;
  /// `data` has room for `length` elements, and the samples are their real parts.
  void forward(Complex<T>* data, Complex<T>* work) const;
  /// Gives the samples times the length. Imaginary parts that a real signal cannot have are
  /// ignored.
  void inverse(Complex<T>* data, Complex<T>* work) const;

 private:
  /// Turns the transform of pairs of samples into that of the samples, or back, for all bins but
  /// the first and the last. Both ways are one formula if the way back is given conjugates.
  void untangle(Complex<T>* data, T factor) const;

  int64_t length_;
  Fft<T> complex_;
  std::vector<Complex<T>> roots_;
};

}  // namespace tiercel
