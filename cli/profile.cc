// tiercel profile: the time of each phase and of each step.
#include <chrono>

#include "commands.h"
#include "text.h"
#include "tiercel/binding.h"

namespace tiercel::cli {
namespace {

/// Finds a mistyped folder before any run is spent, and an input that was taken for the target.
void check_target(std::string_view flag, const std::filesystem::path& path,
                  std::string_view extension) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) {
    fail(ErrorCode::kIo, "{}: expected a file, found the folder '{}'", flag, path.native());
  }
  if (std::filesystem::exists(path, ignored) && to_lower(path.extension().string()) != extension) {
    fail(ErrorCode::kInvalidArgument,
         "{}: expected a new file or a {} one, found '{}', which would be overwritten", flag,
         extension, path.native());
  }
  if (path.has_parent_path() && !std::filesystem::is_directory(path.parent_path(), ignored)) {
    fail(ErrorCode::kNoSuchFile, "{}: cannot write '{}': there is no folder '{}'", flag,
         path.native(), path.parent_path().native());
  }
}

void run_repeatedly(const Session& session, Binding& binding, int runs) {
  constexpr int kFewestRuns = 3;
  constexpr int kMostRuns = 50;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  const int fewest = runs > 0 ? runs : kFewestRuns;
  const int most = runs > 0 ? runs : kMostRuns;
  for (int done = 0; done < most && (done < fewest || std::chrono::steady_clock::now() < deadline);
       ++done) {
    session.run(binding);
  }
}

}  // namespace

ExitCode profile(const Options& options) {
  check_target("--trace", options.trace, ".json");
  check_target("--html", options.html, ".html");
  const Profiler profiler;
  SessionOptions session_options = options.session;
  session_options.profiler = profiler;
  const Session session(std::filesystem::path(options.model), session_options);
  Binding binding(session);
  for (const Input& input : complete_inputs(session.model(), options)) {
    binding.bind_input(input.name, input.value);
  }
  session.run(binding);
  run_repeatedly(session, binding, options.runs);

  if (!options.trace.empty()) {
    profiler.save(options.trace, ReportFormat::kTrace);
  }
  if (!options.html.empty()) {
    profiler.save(options.html, ReportFormat::kHtml);
  }
  fmt::print("{}", profiler.report(options.json ? ReportFormat::kJson : ReportFormat::kTable));
  return ExitCode::kSuccess;
}

}  // namespace tiercel::cli
