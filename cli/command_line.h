// Reading the command line: the subcommands, their options and their help.
#pragma once

#include "commands.h"

namespace tiercel::cli {

using Command = ExitCode (*)(const Options&);

/// Fills in `options`, and returns the subcommand. Null if it has printed help or the version.
Command parse_command_line(int count, char** arguments, Options& options);

}  // namespace tiercel::cli
