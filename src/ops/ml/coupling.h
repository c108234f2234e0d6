// Turns an SVM's decisions between pairs of classes into a probability for each class.
#pragma once

#include <cstdint>
#include <span>

namespace tiercel {

/// The first class of a pair wins with the probability 1 / (1 + exp(slope * decision + offset)).
struct Sigmoid {
  float slope;
  float offset;
};

/// How many numbers of room `couple_pairs` needs.
constexpr int64_t coupling_room(int64_t classes) { return classes * (classes + 2); }

/// The second method of Wu, Lin and Weng (2004). It stops as early as LIBSVM does, since that
/// shows in the third digit. The pairs are in the order (0, 1), (0, 2), ... (1, 2), ...
void couple_pairs(std::span<const Sigmoid> sigmoids, const float* decisions, double* room,
                  std::span<float> probabilities);

}  // namespace tiercel
