// The usual feed, a dict of NumPy arrays that can be read in place, with no help from Python code.
#pragma once

#include <nanobind/nanobind.h>

#include <vector>

#include "tiercel/session.h"

namespace tiercel::python {

/// Holds the arrays for as long as it lives. It is made and ends with the GIL.
class PlainFeed {
 public:
  PlainFeed() = default;
  PlainFeed(const PlainFeed&) = delete;
  PlainFeed& operator=(const PlainFeed&) = delete;
  ~PlainFeed();

  /// `declared` has a ValueInfo for each input's name. Returns false if anything in the feed must
  /// be converted or refused, which is the business of `tiercel._feed`.
  bool read(nanobind::handle feed, const nanobind::dict& declared);

  const std::vector<NamedValue>& inputs() const { return inputs_; }

 private:
  bool add(const ValueInfo& input, nanobind::handle array);

  std::vector<Py_buffer> buffers_;
  std::vector<NamedValue> inputs_;
};

}  // namespace tiercel::python
