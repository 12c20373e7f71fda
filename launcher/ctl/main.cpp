#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <optional>

#include "common/sys/descriptor.hpp"
#include "common/sys/heap.hpp"
#include "common/values/parse.hpp"
#include "launcher/cli/option_values.hpp"
#include "launcher/cli/options.hpp"
#include "launcher/client/table.hpp"
#include "launcher/client/watchdog.hpp"
#include "launcher/ctl/command_line.hpp"
#include "launcher/ctl/commands.hpp"

namespace plaunch::ctl {
namespace {

struct Command {
  std::string_view name;
  std::string_view arguments;
  std::string_view help;
  int (*run)(const Strings&);
};

constexpr Command kCommands[] = {
    {"start", "NAME [OPTIONS] [--idle T]", "Start a pool, and return when it is up", start_pool},
    {"stop", "NAME", "End a pool's jobs and daemons", stop_pool},
    {"hosts", "[NAME]", "Show each host's state and free room", show_hosts},
    {"ps", "[JOB] [--json]", "List your jobs on this machine, or one job's ranks", show_jobs},
    {"top", "[JOB]", "The same, live, with each rank's last line and GPU use", show_jobs_live},
    {"logs", "JOB [-f|--follow] [--show-ranks LIST]",
     "Print a detached job's output; -f goes on until it ends", show_logs},
    {"wait", "JOB", "Wait for a job, and exit with its status", wait_for_job},
    {"attach", "JOB", "Follow its output, and exit with its status; Ctrl-C leaves it running", attach_to_job},
    {"stacks", "JOB", "Show each rank's state and stack", show_stacks},
    {"kill", "JOB... [-s|--signal SIGNAL]", "Send the job's plaunch a signal (default TERM)", signal_job},
    {"rm", "JOB...", "Remove an ended job's record", remove_record},
};

std::string help() {
  Table table({"Commands:", ""});
  for (const Command& command : kCommands)
    table.add({formatted("  {} {}", command.name, command.arguments), command.help});
  return "Manages plaunch's pools and running jobs.\nUsage:\n  plaunch-ctl COMMAND [ARGS...]\n  plaunch-ctl "
         "--help | --version\n\n" +
         table.text("") +
         "\n"
         "\nJOB is an id, or the start of one. plaunch --pool NAME runs a job in a pool, and plaunch "
         "--detach prints an id.\n"
         "plaunch-ctl start --help lists a pool's options. The manual is plaunch-ctl(1).\n";
}

Millis default_launch_timeout() {
  constexpr std::string_view kVariable = "PLAUNCH_OPT_LAUNCH_TIMEOUT";
  const std::string value = value_of(own_environment(), kVariable);
  return value.empty() ? SpawnOptions().launch_timeout
                       : at_place(kVariable, [&] { return parse_positive_duration(value); });
}

bool is_help(std::string_view word) { return word == "--help" || word == "-h"; }

int run(const Strings& arguments) {
  if (arguments.empty()) throw Error("no command was given; see plaunch-ctl --help");
  const std::string& name = arguments.front();
  const Strings rest(arguments.begin() + 1, arguments.end());
  const auto* command = std::ranges::find(kCommands, name, &Command::name);
  if (name == "--version" || name == "-V") {
    print("plaunch-ctl " PLAUNCH_VERSION "\n");
  } else if (name == "help" && rest.size() == 1) {
    return run({rest[0], "--help"});
  } else if (is_help(name) || name == "help") {
    print(help());
  } else if (command == std::end(kCommands)) {
    Strings names;
    for (const Command& known : kCommands) names.emplace_back(known.name);
    const auto guess = closest_word(name, names);
    throw Error(formatted("unknown command {}; {}", quoted_text(name),
                          guess ? formatted("did you mean {}?", *guess) : "see plaunch-ctl --help"));
  } else if (std::ranges::any_of(rest, is_help)) {
    print(name == "start"
              ? pool_options_help()
              : formatted("{}.\nUsage:\n  plaunch-ctl {} {}\n", command->help, name, command->arguments));
  } else {
    // A pool's own option sets the limit for its start.
    std::optional<Watchdog> watchdog;
    if (name != "start") watchdog.emplace("plaunch-ctl", default_launch_timeout());
    return command->run(rest);
  }
  return 0;
}

}  // namespace
}  // namespace plaunch::ctl

int main(int argc, char** argv) {
  using namespace plaunch;
  try {
    fill_standard_descriptors();
    tune_heap();
    std::signal(SIGPIPE, SIG_IGN);
    std::signal(SIGCHLD, SIG_DFL);
    // Threads may be blocked on stdout, so nothing is torn down.
    leave(ctl::run(Strings(argv + 1, argv + argc)));
  } catch (const std::exception& error) {
    ctl::say(text_of(error));
    leave(exit_status::kOwnFailure);
  }
}
