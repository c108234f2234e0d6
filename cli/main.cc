// The start of `tiercel`, and the one place where errors become messages and exit codes.
#include <algorithm>
#include <cstdio>
#include <sstream>

#include "command_line.h"
#include "json.h"
#include "text.h"
#include "tiercel/picture.h"

namespace tiercel::cli {
namespace {

// A message may be a whole listing, so it keeps its lines.
void print_log(const LogMessage& message) {
  std::istringstream lines{std::string(message.text)};
  for (std::string line; std::getline(lines, line);) {
    fmt::print(stderr, "tiercel: {}\n", printable(line));
  }
}

ExitCode parse_and_execute(int count, char** arguments) {
  Options options;
  options.session.log_sink = print_log;
  options.session.custom_operators = {image_decoder()};
  const Command command = parse_command_line(count, arguments, options);
  if (command == nullptr) {
    return ExitCode::kSuccess;
  }
  // Without its device no model can work, which is not the fault of a model or a test folder.
  if (options.session.device != Device{}) {
    describe(options.session.device);
  }
  return command(options);
}

ExitCode exit_code_of(ErrorCode code) {
  switch (code) {
    case ErrorCode::kInvalidArgument:
      return ExitCode::kBadArgument;
    case ErrorCode::kNoSuchFile:
    case ErrorCode::kIo:
    case ErrorCode::kInvalidFile:
    case ErrorCode::kInvalidModel:
      return ExitCode::kBadFile;
    case ErrorCode::kUnsupported:
      return ExitCode::kUnsupported;
    case ErrorCode::kDevice:
      return ExitCode::kDevice;
    default:
      return ExitCode::kInternal;
  }
}

int report(ExitCode code, std::string_view message, bool json) {
  std::fprintf(stderr, "tiercel: error: %s\n", printable(message).c_str());
  if (json && std::ferror(stdout) == 0) {
    print_json({{"error", message}, {"exit_code", static_cast<int>(code)}});
  }
  return static_cast<int>(code);
}

int execute_and_report(int count, char** arguments) {
  // Looked for by hand, since a script wants JSON even if the command line does not parse.
  const bool json = std::count(arguments, arguments + count, std::string_view("--json")) > 0;
  try {
    const ExitCode code = parse_and_execute(count, arguments);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
      fail(ErrorCode::kIo, "cannot write to standard output");
    }
    return static_cast<int>(code);
  } catch (const Error& error) {
    return report(exit_code_of(error.code()), error.what(), json);
  } catch (const std::bad_alloc&) {
    return report(ExitCode::kInternal, "out of memory", json);
  } catch (const std::exception& error) {
    const ExitCode code = std::ferror(stdout) != 0 ? ExitCode::kBadFile : ExitCode::kInternal;
    return report(code, error.what(), json);
  }
}

}  // namespace
}  // namespace tiercel::cli

// NOLINTNEXTLINE(bugprone-exception-escape): only a failure to report a failure can escape.
int main(int count, char** arguments) { return tiercel::cli::execute_and_report(count, arguments); }
