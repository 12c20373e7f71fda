#include "launcher/client/job_description.hpp"

#include <fnmatch.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

#include "common/sys/blocking.hpp"
#include "common/sys/crypto.hpp"
#include "common/sys/folders.hpp"
#include "common/sys/process.hpp"
#include "common/sys/text_file.hpp"
#include "common/values/parse.hpp"
#include "launcher/client/commands_file.hpp"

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
                                         "OLDPWD"};
  return name.starts_with("SSH_") || name.starts_with("XDG_SESSION_") ||
         std::ranges::count(kNames, name) > 0 ||
         std::ranges::any_of(batch_systems(),
                             [&](const BatchSystem* system) { return system->stays_on_host(name); });
}

wire::StdioOptions stdio_options(const Options& options) {
  const bool is_terminal = !options.detach && isatty(STDOUT_FILENO) != 0;
  return {.merge_stderr = options.output.merge_stderr,
          .pty = options.output.pty.value_or(is_terminal),
          .stdout_is_terminal = is_terminal,
          .stderr_is_terminal = !options.detach && isatty(STDERR_FILENO) != 0,
          .report_activity = options.end.stall_timeout.has_value(),
          .window = is_terminal || options.terminal_rank ? own_window() : wire::Resize{24, 80},
          .terminal_rank = options.terminal_rank};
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

void add_environment(wire::JobDescription& job, const Options& options, bool is_in_allocation,
                     const Environment& environment) {
  Environment own = environment;
  drop_outer_rank_variables(own);
  if (const BatchSystem* system = detect_batch_system(environment);
      system != nullptr && options.dialect == Dialect::plaunch)
    system->drop_own_settings(own);
  const bool masks_were_given = is_in_allocation || environment.contains("PLAUNCH_JOB_ID");
  for (auto& entry : own) {
    const bool is_unset = std::ranges::any_of(options.unset, [&](const std::string& pattern) {
      return fnmatch(pattern.c_str(), entry.first.c_str(), 0) == 0;
    });
    if (!is_gpu_mask(entry.first)) {
      if (!options.clean_environment && !is_unset)
        (belongs_to_this_login(entry.first) ? job.launcher.environment : job.forwarded).insert(entry);
    } else if (!is_unset || masks_were_given) {
      // Even a clean environment must not widen the GPUs that this machine was given.
      (is_in_allocation || options.clean_environment || is_unset ? job.launcher.environment : job.forwarded)
          .insert(entry);
    }
  }
}

std::string folder_for(const ProgramOptions& program, const std::optional<Shipment>& shipment,
                       const Environment& environment) {
  std::string named = program.directory.value_or("");
  if (named.starts_with('/') || named == "~" || named.starts_with("~/")) return named;
  return (shipment ? formatted("{}/{}", wire::kWorkFolder, shipment->name) : working_directory(environment)) +
         (program.directory ? "/" + named : "");
}

std::string shell_word(const std::string& word) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=/.,:@%";
  return !word.empty() && word.find_first_not_of(kPlain) == std::string::npos
             ? word
             : formatted("'{}'", replaced(word, "'", "'\\''"));
}

}  // namespace

std::string working_directory(const Environment& environment) {
  std::string named = value_of(environment, "PWD");
  const Blocking blocking(named.starts_with('/') ? named : link_target("/proc/self/cwd"));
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

wire::Resize own_window() {
  for (const int fd : {STDOUT_FILENO, STDIN_FILENO}) {
    if (winsize size{}; ioctl(fd, TIOCGWINSZ, &size) == 0) return {size.ws_row, size.ws_col};
  }
  return {24, 80};
}

std::optional<QueueSpec> make_queue(Options& options, const std::function<void(const std::string&)>& warn) {
  if (!options.queue) return std::nullopt;
  QueueSpec queue{
      options.programs.front().demand.count.value_or(0), {}, options.retries, options.ranks_per_task};
  if (options.commands_file.empty()) return queue;
  CommandsFile file = parse_commands(read_text_file(options.commands_file, "the commands file"),
                                     options.commands_file, options.shell);
  for (const std::string& warning : file.warnings) warn(warning);
  options.programs.front().arguments = std::move(file.shell);
  queue.commands = std::move(file.commands);
  queue.tasks = static_cast<uint32_t>(queue.commands.size());
  return queue;
}

wire::JobDescription describe_job(const Options& options, const Selection& selection,
                                  const std::optional<Shipment>& shipment, const Environment& environment,
                                  const std::string& user) {
  const RankVariables sets = options.rank_variables.value_or(
      RankVariables{true, true, options.is_per_gpu(), options.dialect == Dialect::plaunch});
  wire::JobDescription job{.launching_user = user,
                           .launcher = own_limits(),
                           .stdio = stdio_options(options),
                           .grace = options.end.grace,
                           .is_queue = options.queue,
                           .confirms_start = options.detach || options.look.process_table,
                           .logs = options.look.verbose || !options.log_file.empty(),
                           .survives_failures = options.survives_failures,
                           .sets_threads = sets.threads,
                           .interface = options.interface,
                           .wrappers = options.wrappers,
                           .starts_in_stage = options.starts_in_stage,
                           .tells_universe = options.is_open_mpi(),
                           .numbers_programs = options.numbers_programs,
                           .sets_mpi = sets.mpi,
                           .sets_torch = sets.torch,
                           .sets_jax = sets.jax,
                           .health_check = options.health_check,
                           .task_timeout = options.task_timeout,
                           .shipped_name = shipment ? shipment->name : ""};
  add_environment(job, options, selection.is_in_allocation, environment);
  if (options.programs.front().arguments.empty() && !options.look.check) return job;
  for (const ProgramOptions& program : options.programs) {
    wire::Program described{program.arguments, folder_for(program, shipment, environment),
                            program.directory || shipment, options.preload_binary, options.environment};
    // --check wants only its folder and variables, for the health check.
    if (options.look.check) described = {{"/bin/sh"}, described.directory, false, false, options.environment};
    described.process_set = program.process_set;
    described.search_first = program.search_first;
    described.forwards_only = program.forwards_only;
    described.not_forwarded = program.not_forwarded;
    overlay(described.environment, program.environment);
    job.programs.push_back(std::move(described));
  }
  return job;
}

protocol::Submit describe_submission(const Options& options, const Selection& selection,
                                     std::optional<QueueSpec> queue, const std::optional<Shipment>& shipment,
                                     const Environment& environment, const std::string& user) {
  const LookOptions& look = options.look;
  const bool has_displays = look.tree || look.allocation || look.map || look.bindings;
  protocol::Submit job{
      .spec = {.description = describe_job(options, selection, shipment, environment, user),
               .end = options.end,
               .stdin_target = queue ? StdinTarget{StdinTarget::Kind::none}
                                     : options.stdin_target.value_or(StdinTarget()),
               .has_files = !options.preload.empty() || options.preload_binary,
               .binding_required = selection.request.requires_binding(),
               .carried = options.files.carried,
               .collected = options.files.collected},
      .placement = selection.request,
      .chosen = selection.chosen,
      .names_hosts = selection.names_hosts,
      .declared = options.pool.empty() ? selection.hosts : Hosts(),
      .source = selection.source,
      .keep_for = options.keep,
      .skip_bad_hosts = options.skip_bad_hosts,
      .check_only = look.check,
      .wants_plan = has_displays || options.output.has_files() || !options.output.shown_ranks.empty(),
      .wants_inventories = look.allocation || look.map || look.check,
      .wants_results = look.check || options.detach || look.exit_codes || !look.report.empty() ||
                       options.end.restarts > 0};
  job.spec.queue = std::move(queue);
  const std::string secret = random_bytes(6 + 16);
  job.spec.description.job_id = to_hex(secret.substr(0, 6));
  job.spec.description.pmix_namespace = "plaunch-" + to_hex(secret.substr(6));
  return job;
}

std::string describe_command(const Options& options) {
  if (!options.commands_file.empty()) return "--commands " + shell_word(options.commands_file);
  if (options.look.check) return "--check";
  Strings words;
  for (const ProgramOptions& program : options.programs) {
    if (!words.empty()) words.emplace_back(":");
    for (const std::string& argument : program.arguments) words.push_back(shell_word(argument));
  }
  return joined(words, " ");
}

Strings files_to_preload(const Options& options, const Environment& environment) {
  Strings files = options.preload;
  if (!options.preload_binary || options.look.check) return files;
  for (const ProgramOptions& program : options.programs) {
    const std::string& name = program.arguments.front();
    const auto path = find_program(name, program.search_first + (program.search_first.empty() ? "" : ":") +
                                             value_of(environment, "PATH") + ":.");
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
