// A picture's file. BMP, PNM and EXIF have readers of our own.
#include "target.h"
#include "tiercel/picture.h"

namespace tiercel::fuzz {

void try_input(std::string_view input) {
  succeeds([&] { load_picture(std::as_bytes(std::span(input))); });
}

}  // namespace tiercel::fuzz
