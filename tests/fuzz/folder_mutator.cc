// Has libFuzzer mostly change one number of a cache's program, which leaves the rest in its place.
#include <array>
#include <cstring>
#include <random>

#include "target.h"

extern "C" {

size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  constexpr int kTries = 64;
  constexpr int64_t kLargestPlausible = 200;
  std::mt19937 random(seed);
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const size_t program = tiercel::fuzz::split_files(input, 1)[0].size();
  for (int tries = seed % 4 == 0 ? 0 : kTries; tries > 0 && program > sizeof(int64_t); --tries) {
    uint8_t* place = data + random() % (program - sizeof(int64_t));
    int64_t number = 0;
    std::memcpy(&number, place, sizeof(number));
    // Zeros are everywhere, and seldom start where a number does.
    if (number < -1 || number > kLargestPlausible || (number == 0 && random() % 8 != 0)) {
      continue;
    }
    const auto small = static_cast<int64_t>(random() % 20);
    number = std::array<int64_t, 8>{0,
                                    -1,
                                    number - 1,
                                    number + 1,
                                    small,
                                    number * 2,
                                    int64_t{1} << (small * 3),
                                    INT64_MAX}[random() % 8];
    std::memcpy(place, &number, sizeof(number));
    return size;
  }
  return LLVMFuzzerMutate(data, size, room);
}
}
