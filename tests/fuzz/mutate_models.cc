// Loads and runs seeded mutations of real models, each in a process with caps on memory and time.
//
//     mutate_models FIRST_SEED COUNT MODEL...
//
// A mutation that gives neither a result nor an Error is saved as SEED.onnx in the current folder.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>

#include "base/error.h"
#include "base/file.h"
#include "exercise.h"
#include "mutations.h"

namespace tiercel::fuzz {
namespace {

constexpr Caps kCaps{int64_t{1} << 30, std::chrono::seconds(2)};
constexpr unsigned kMostSeconds = 60;
constexpr int kFirstOutcomeStatus = 100;

/// One in eight has damaged bytes, and the others changed fields.
std::string mutation_of(std::string_view model, uint32_t seed) {
  std::mt19937 random(seed);
  if (random() % 8 != 0) {
    Field tree = parse_tree(model, Message::kModel).value();
    mutate(tree, random);
    return serialize(tree);
  }
  std::string bytes(
      model.substr(0, random() % 8 == 0 ? random() % model.size() + 1 : model.size()));
  // Nodes come before the weights, and the inputs' types after them.
  const size_t offset = random() % std::min<size_t>(bytes.size(), 4096);
  bytes[random() % 2 == 0 ? offset : bytes.size() - 1 - offset] = static_cast<char>(random());
  return bytes;
}

/// The status of the process, as `waitpid` gives it.
int try_apart(std::string_view bytes, uint32_t seed) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(kMostSeconds);
#ifndef __SANITIZE_ADDRESS__
    const rlimit memory{4 * kCaps.memory, 4 * kCaps.memory};
    setrlimit(RLIMIT_AS, &memory);
#endif
    Outcome outcome = Outcome::kRefused;
    succeeds([&] { outcome = exercise(Model(std::as_bytes(std::span(bytes))), {}, kCaps, seed); });
    _exit(kFirstOutcomeStatus + static_cast<int>(outcome));
  }
  int status = 0;
  waitpid(child, &status, 0);
  return status;
}

int mutate_models(uint32_t first_seed, uint32_t count, std::span<char*> paths) {
  std::array<int, 3> outcomes{};
  int faults = 0;
  for (uint32_t seed = first_seed; seed < first_seed + count; ++seed) {
    const char* path = paths[seed % paths.size()];
    const std::string bytes = mutation_of(MappedFile(path).bytes(), seed);
    const int status = try_apart(bytes, seed / paths.size());
    if (WIFEXITED(status) && WEXITSTATUS(status) >= kFirstOutcomeStatus) {
      ++outcomes.at(WEXITSTATUS(status) - kFirstOutcomeStatus);
      continue;
    }
    ++faults;
    write_file(fmt::format("{}.onnx", seed), {bytes});
    fmt::print(stderr, "seed {} of {}: {}\n", seed, path,
               WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "a sanitizer's report");
  }
  fmt::print("{} were refused, {} failed to run, {} ran, and {} crashed or hung\n", outcomes[0],
             outcomes[1], outcomes[2], faults);
  return faults == 0 && outcomes[2] > 0 ? 0 : 1;
}

}  // namespace
}  // namespace tiercel::fuzz

// NOLINTNEXTLINE(bugprone-exception-escape): that is how a fault ends a child.
int main(int count, char** arguments) {
  if (count < 4) {
    fmt::print(stderr, "usage: mutate_models FIRST_SEED COUNT MODEL...\n");
    return 2;
  }
  return tiercel::fuzz::mutate_models(std::stoul(arguments[1]), std::stoul(arguments[2]),
                                      std::span(arguments, count).subspan(3));
}
