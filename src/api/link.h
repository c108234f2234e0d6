// What a binding does for an output that feeds an input of the next run.
#pragma once

#include <memory>

#include "api/executable.h"
#include "tiercel/model.h"

namespace tiercel {

/// The methods take the binding's own value for the input, and its request for the output. A tensor
/// of numbers is carried by a LinkedState, and the value is then an empty stand-in for it. Anything
/// else is carried as the value itself.
class StateLink {
 public:
  /// An input or an output: its number in the Session, and its declaration.
  struct End {
    size_t index;
    const ValueInfo* info;
  };

  /// Throws if no result of the type `computed` can be fed to the input. Unless `has_final_shape`,
  /// runs may give other shapes than that type's.
  StateLink(End output, End input, const Type& computed, bool has_final_shape, Device device);

  size_t output() const { return output_.index; }
  size_t input() const { return input_.index; }
  /// Whether the input is a run's result, rather than what the caller bound.
  bool is_carrying() const { return is_carrying_; }

  OutputRequest request() const;
  /// Throws unless the input can take what is carried.
  void check(const Value& input) const;
  /// After a run that succeeded.
  void carry(OutputRequest& output, Value& input);
  void restart();

  /// What is carried, as a value that no run changes.
  Value read(const Value& input) const;

 private:
  [[noreturn]] void refuse(std::string_view found) const;

  End output_;
  End input_;
  std::unique_ptr<LinkedState> state_;
  bool is_carrying_ = false;
};

}  // namespace tiercel
