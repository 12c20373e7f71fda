#include "launcher/client/job_description.hpp"

#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

#include "common/sys/crypto.hpp"
#include "common/sys/process.hpp"
#include "common/sys/text_file.hpp"
#include "common/values/parse.hpp"

namespace plaunch {
namespace {

bool belongs_to_this_login(std::string_view name) {
  constexpr std::string_view kNames[] = {"HOSTNAME",
                                         "HOST",
                                         "DISPLAY",
                                         "WAYLAND_DISPLAY",
                                         "XAUTHORITY",
                                         "XDG_RUNTIME_DIR",
                                         "DBUS_SESSION_BUS_ADDRESS",
                                         "KRB5CCNAME",
                                         "TMUX",
                                         "TMUX_PANE",
                                         "STY",
                                         "WINDOWID",
                                         "GPG_TTY",
                                         "OLDPWD",
                                         "SLURMD_NODENAME",
                                         "SLURM_TOPOLOGY_ADDR",
                                         "SLURM_TASK_PID"};
  return name.starts_with("SSH_") || name.starts_with("XDG_SESSION_") || std::ranges::count(kNames, name) > 0;
}

/// As the shell names it, since the path through a symbolic link is the one that other hosts share.
std::string working_directory(const Environment& environment) {
  std::string named = value_of(environment, "PWD");
  struct stat there {};
  struct stat here {};
  if (named.starts_with('/') && stat(named.c_str(), &there) == 0 && stat(".", &here) == 0 &&
      there.st_dev == here.st_dev && there.st_ino == here.st_ino) {
    return named;
  }
  std::array<char, PATH_MAX> path{};
  if (getcwd(path.data(), path.size()) == nullptr) throw_errno("cannot tell the working directory");
  return path.data();
}

wire::StdioOptions stdio_options(const Options& options) {
  const bool is_terminal = isatty(STDOUT_FILENO) != 0;
  winsize size{24, 80};
  if (is_terminal) ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
  return {.merge_stderr = options.output.merge_stderr,
          .pty = options.output.pty.value_or(is_terminal),
          .stdout_is_terminal = is_terminal,
          .stderr_is_terminal = isatty(STDERR_FILENO) != 0,
          .report_activity = options.end.stall_timeout.has_value(),
          .rows = size.ws_row,
          .columns = size.ws_col};
}

wire::LauncherContext own_limits() {
  wire::LauncherContext context{.umask = umask(0)};
  umask(context.umask);
  for (int resource = 0; resource < RLIMIT_NLIMITS; ++resource) {
    rlimit limit{};
    if (getrlimit(resource, &limit) == 0) context.limits.push_back({resource, limit.rlim_cur});
  }
  return context;
}

}  // namespace

std::optional<QueueSpec> make_queue(const Options& options) {
  if (!options.queue) return std::nullopt;
  QueueSpec queue{options.programs.front().demand.count.value_or(0), {}, options.retries};
  if (options.commands_file.empty()) return queue;
  const std::string text = read_text_file(options.commands_file, "the commands file");
  for (const std::string_view line : split(text, '\n')) {
    if (const std::string_view command = trimmed(line); !command.empty() && !command.starts_with('#'))
      queue.commands.emplace_back(line);
  }
  if (queue.commands.empty()) throw Error(formatted("{} has no command", options.commands_file));
  if (queue.commands.size() > kMostRanks)
    throw Error(formatted("{} has more than the limit of 16,000,000 commands", options.commands_file));
  queue.tasks = static_cast<uint32_t>(queue.commands.size());
  return queue;
}

wire::Prepare describe_job(const Options& options, const Selection& selection, const Environment& environment,
                           const std::string& user) {
  wire::Prepare job{
      .launching_user = user,
      .launcher = own_limits(),
      .stdio = stdio_options(options),
      .grace = options.end.grace,
      .probe_devices = options.topology.empty() &&
                       (selection.request.wants_devices() || options.look.check || options.look.allocation),
      .is_queue = options.queue};
  Environment own = environment;
  drop_outer_rank_variables(own);
  for (auto& entry : own) {
    // Even a clean environment must not widen the GPUs that this machine was given.
    const bool stays_here = belongs_to_this_login(entry.first) ||
                            (is_gpu_mask(entry.first) && (selection.allocation || options.clean_environment));
    if (!options.clean_environment || is_gpu_mask(entry.first))
      (stays_here ? job.launcher.environment : job.forwarded).insert(entry);
  }
  if (options.look.check) return job;
  for (const ProgramOptions& program : options.programs) {
    wire::Program described{program.arguments.empty() ? Strings{"/bin/sh"} : program.arguments,
                            program.directory.value_or(""), program.directory.has_value(),
                            options.preload_binary, options.environment};
    if (!described.directory.starts_with('/')) {
      described.directory =
          working_directory(environment) + (program.directory ? "/" + *program.directory : "");
    }
    overlay(described.environment, program.environment);
    job.programs.push_back(std::move(described));
  }
  return job;
}

Strings files_to_preload(const Options& options, const Environment& environment) {
  Strings files = options.preload;
  if (!options.preload_binary || options.look.check) return files;
  for (const ProgramOptions& program : options.programs) {
    const std::string& name = program.arguments.front();
    const auto path = find_program(name, value_of(environment, "PATH") + ":.");
    if (!path)
      throw Error(formatted("cannot preload {}: it was not found on this machine", name),
                  exit_status::kNotFound);
    if (!is_executable_file(*path))
      throw Error(formatted("cannot preload {}: it is not executable", name), exit_status::kNotExecutable);
    files.push_back(*path);
  }
  return files;
}

}  // namespace plaunch
