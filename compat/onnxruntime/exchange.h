// The named values of a run, on their way to and from the engine. Run and RunWithBinding share it,
// so that both report what is wrong with ONNX Runtime's codes, and open with its words.
#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "session.h"
#include "tiercel/binding.h"
#include "value.h"

namespace tiercel::ort {

/// An output that holds a tensor is written in place. Any other gets new memory, where its memory
/// info says.
struct Port {
  std::string name;
  OrtValue held;
  /// For an output, once `bind` has found it in the model.
  const ValueInfo* declared = nullptr;
};

struct Ports {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

/// Checks the ports, and ties them to the session.
Binding bind(const Runner& runner, Ports& ports);

/// Runs the binding that was made of `ports`, and puts the results in the outputs that had no
/// tensor. Returns whether one of them has a tensor now. `terminate` may be null.
bool execute(const Runner& runner, Binding& binding, Ports& ports,
             const std::atomic<bool>* terminate);

}  // namespace tiercel::ort
