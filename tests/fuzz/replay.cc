// Stands in for libFuzzer in other builds: gives a target each file of a folder once.
#include <cstdio>

#include "base/file.h"
#include "target.h"

// NOLINTNEXTLINE(bugprone-exception-escape): that is how a fault ends the program.
int main(int /*count*/, char** arguments) {
  int files = 0;
  for (const auto& entry : std::filesystem::directory_iterator(arguments[1])) {
    std::fprintf(stderr, "%s\n", entry.path().c_str());
    tiercel::fuzz::try_input(tiercel::MappedFile(entry).bytes());
    ++files;
  }
  return files > 0 ? 0 : 1;
}
