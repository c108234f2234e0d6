// tiercel operators: the names of those that the command can run.
#include <algorithm>

#include "commands.h"
#include "json.h"
#include "text.h"
#include "tiercel/picture.h"
#include "tiercel/tiercel.h"

namespace tiercel::cli {

ExitCode operators(const Options& options) {
  std::vector<std::string> names = supported_operators();
  names.push_back(image_decoder().name);
  std::sort(names.begin(), names.end());
  if (options.json) {
    print_json({{"operators", names}});
  } else {
    for (const std::string& name : names) {
      print_line("{}", name);
    }
  }
  return ExitCode::kSuccess;
}

}  // namespace tiercel::cli
