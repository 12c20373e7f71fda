#include <sys/auxv.h>

#include <csignal>

#include "common/sys/heap.hpp"
#include "launcher/cli/dialect.hpp"
#include "launcher/client/background.hpp"
#include "launcher/client/displays.hpp"
#include "launcher/client/launch.hpp"

namespace plaunch {
namespace {

/// argv[0] lacks the folder when a shell has found it on the PATH.
std::string path_as_run() {
  return reinterpret_cast<const char*>(getauxval(AT_EXECFN));  // NOLINT(performance-no-int-to-ptr)
}

std::string version_text(Dialect dialect) {
  return formatted("plaunch " PLAUNCH_VERSION "{}\n",
                   dialect == Dialect::plaunch
                       ? ""
                       : formatted(", reading command lines as {} does", launcher_of(dialect)));
}

/// On an error it replaces an older report, so that that is not taken for this run's.
Options parse_or_report(const Strings& arguments, const Environment& environment, Instant began) {
  const Dialect implied = dialect_of_path(path_as_run());
  const TimeLimits limits = time_limits_in(arguments, environment, implied);
  Watchdog watchdog("plaunch", limits.launch_timeout);
  if (limits.timeout)
    watchdog.set_time_limit(began + *limits.timeout,
                            time_out_text(*limits.timeout) + ", still reading its options");
  try {
    return parse_options(arguments, environment, implied);
  } catch (const Error& error) {
    const NamedReport report = report_named_in(arguments, environment, implied);
    try {
      report_usage_error(report.path, report.is_certain, error);
    } catch (const Error& unwritten) {
      throw Error(formatted("{}\nplaunch: {}", error.what(), unwritten.what()));
    }
    throw;
  }
}

int run(const Strings& arguments) {
  const Instant began = Clock::now();
  fill_standard_descriptors();
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);
  tune_heap();
  if (arguments == Strings{std::string(kControllerArgument)}) serve_in_background();
  Environment environment = own_environment();
  Options options = parse_or_report(arguments, environment, began);
  if (options.look.help || options.look.version || options.look.request) {
    print(options.look.help      ? help_text()
          : options.look.version ? version_text(options.dialect)
                                 : describe_request(options));
    return 0;
  }
  std::optional<Detachment> detachment;
  if (options.detach) detachment.emplace();
  Launch launch(std::move(options), std::move(environment), began, std::move(detachment));
  // Threads may be blocked on stdin or stdout, so nothing is torn down.
  leave(launch.run());
}

}  // namespace
}  // namespace plaunch

int main(int argc, char** argv) {
  using namespace plaunch;
  try {
    return run(Strings(argv + 1, argv + argc));
  } catch (const std::exception& error) {
    write_all(STDERR_FILENO, "plaunch: " + escaped(text_of(error)) + "\n");
    leave(exit_status::kOwnFailure);
  }
}
