// The subcommands and their options as plain data, so that only one file has to compile CLI11.
#pragma once

#include <string>
#include <vector>

#include "inputs.h"
#include "tiercel/session.h"

namespace tiercel::cli {

/// Scripts rely on these numbers; --help and docs/command.md list them.
enum class ExitCode {
  kSuccess = 0,
  kTestFailed = 1,
  kBadArgument = 2,
  kBadFile = 3,
  kUnsupported = 4,
  kInternal = 5,
  kDiverged = 6,
  kNotFinite = 7,
  kDevice = 8,
};

/// Everything that the command line can say. Each subcommand offers and reads a part.
struct Options {
  bool json = false;
  SessionOptions session;
  std::string model;
  std::vector<std::string> inputs;  ///< Each is [NAME=]FILE or [NAME=]NUMBERS.
  std::vector<std::string> texts;   ///< Each is [NAME=]TEXT.
  std::vector<std::string> shapes;  ///< Each is NAME=1x3x224x224.
  PictureFlags picture;
  std::optional<DeviceKind> target;
  std::string labels;
  std::string output;
  int runs = 0;  ///< 0 lets the clock decide.
  int warmup = 3;
  bool keep_on_device = false;
  std::string trace;
  std::string html;
  std::vector<std::string> folders;
  std::optional<double> tolerance;
};

ExitCode run(const Options& options);
ExitCode inspect(const Options& options);
ExitCode compile(const Options& options);
ExitCode bench(const Options& options);
ExitCode profile(const Options& options);
ExitCode test(const Options& options);
ExitCode diff(const Options& options);
ExitCode operators(const Options& options);
ExitCode devices(const Options& options);

}  // namespace tiercel::cli
