// tiercel compile: writes a folder that opens at once.
#include "tiercel/compile.h"

#include "commands.h"
#include "json.h"
#include "text.h"

namespace tiercel::cli {

ExitCode compile(const Options& options) {
  const Model model{std::filesystem::path(options.model)};
  const SessionOptions& session = options.session;
  tiercel::compile(model, options.output,
                   {options.target, parse_shapes(model, options.shapes), session.instruction_set,
                    session.custom_operators});
  if (options.json) {
    print_json({{"folder", options.output}});
  } else {
    print_line("compiled {} into {}", options.model, options.output);
  }
  return ExitCode::kSuccess;
}

}  // namespace tiercel::cli
