// An ONNX file, through compiling and running.
#include "target.h"

namespace tiercel::fuzz {

void try_input(std::string_view input) {
  succeeds([&] {
    const Model model(std::as_bytes(std::span(input)));
    // The version is a number that mutations change and the engine ignores.
    exercise(model, read_feeds(input), kFuzzCaps, model.metadata().version);
  });
}

}  // namespace tiercel::fuzz
