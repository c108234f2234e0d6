// Has libFuzzer change a model's fields, and only now and then its bytes.
#include <cstring>

#include "mutations.h"

namespace {

using tiercel::fuzz::Field;

std::optional<Field> parse(const uint8_t* data, size_t size) {
  return parse_tree({reinterpret_cast<const char*>(data), size}, tiercel::fuzz::Message::kModel);
}

size_t write(const Field& model, uint8_t* data, size_t room) {
  return serialize(model).copy(reinterpret_cast<char*>(data), room);
}

}  // namespace

extern "C" {

size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  std::mt19937 random(seed);
  std::optional<Field> model = random() % 8 != 0 ? parse(data, size) : std::nullopt;
  if (!model) {
    return LLVMFuzzerMutate(data, size, room);
  }
  mutate(*model, random);
  return write(*model, data, room);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t* first, size_t first_size, const uint8_t* second,
                                 size_t second_size, uint8_t* data, size_t room, unsigned seed) {
  std::mt19937 random(seed);
  std::optional<Field> model = parse(first, first_size);
  std::optional<Field> donor = parse(second, second_size);
  // libFuzzer would otherwise cross as often as it mutates, and few crosses make sense.
  if (!model || !donor || random() % 4 != 0) {
    return 0;
  }
  cross(*model, *donor, random);
  return write(*model, data, room);
}
}
