#include "launcher/cli/options.hpp"

#include <algorithm>

#include "launcher/cli/conventions.hpp"
#include "launcher/cli/option_builder.hpp"
#include "launcher/cli/option_files.hpp"
#include "launcher/cli/typed_values.hpp"

namespace plaunch {
namespace {

void refuse_if(bool conflict, std::string_view message) {
  if (conflict) throw Error(std::string(message));
}

void check_queue(const Options& options) {
  const ProgramOptions& first = options.programs.front();
  refuse_if(options.retries > 0 && !options.queue,
            "--retries is for queued tasks; use --restarts to start a whole job again");
  if (!options.queue) return;
  refuse_if(options.programs.size() > 1, "a queue runs one program; use --commands for different ones");
  refuse_if(options.commands_file.empty() && !first.demand.count, "--queue needs the number of tasks: -np N");
  refuse_if(!options.commands_file.empty() && first.demand.count,
            "--commands runs every line once, so it takes no -np; use -N to limit the tasks per host");
  refuse_if(!options.commands_file.empty() && options.preload_binary,
            "--commands has no program to preload; use --preload");
  refuse_if(options.stdin_target && options.stdin_target->kind != StdinTarget::Kind::none,
            "queued tasks cannot read plaunch's stdin");
  refuse_if(first.demand.least.has_value(), "-np is a queue's number of tasks, so it cannot be MIN:MAX");
  refuse_if(options.survives_failures && options.ranks_per_task,
            "a task ends with its first failure, so leave out --with-ft");
  refuse_if(options.survives_failures, "queued tasks are no MPI ranks, so leave out --with-ft");
  refuse_if(!first.process_set.empty() && !options.ranks_per_task,
            "queued tasks are no MPI ranks, so leave out --pset");
  refuse_if(options.rank_variables && !options.ranks_per_task &&
                (options.rank_variables->mpi || options.rank_variables->torch || options.rank_variables->jax),
            "queued tasks get no variables of MPI, PyTorch or JAX without --ranks-per-task, so give "
            "--rank-env threads or none");
  refuse_if(options.placement.rank_by != RankBy::mapping,
            "queued tasks start in their own order, so leave out --rank-by");
  refuse_if(!options.rankfile.empty(), "a rankfile cannot place queued tasks");
  refuse_if(options.end.restarts > 0, "--restarts would run finished tasks again; use --retries");
}

void check_size_and_folder(const Options& options) {
  for (const ProgramOptions& program : options.programs) {
    const Demand& demand = program.demand;
    refuse_if(demand.least && options.programs.size() > 1, "-np MIN:MAX is for a job of one program");
    refuse_if(demand.least && (options.turns || !options.rankfile.empty()),
              "-np MIN:MAX counts slots, so it cannot be combined with a rankfile, --map-by seq, or Hydra's "
              "way of mapping");
    refuse_if(demand.per_gpu && options.placement.per_part,
              "-pergpu and --map-by ppr both count each host's ranks; give one or the other");
    refuse_if(!options.files.shipped.empty() && program.directory &&
                  (program.directory->starts_with('/') || (*program.directory + "/").starts_with("~/")),
              "--ship starts the ranks in its copy, so -wdir must be a folder within that");
  }
  const bool has_files =
      !options.files.shipped.empty() || !options.files.carried.empty() || !options.files.collected.empty();
  refuse_if(options.starts_in_stage && has_files,
            "--set-cwd-to-session-dir cannot be combined with --ship, --carry or --collect");
  refuse_if(options.survives_failures && options.rank_variables && !options.rank_variables->mpi,
            "--with-ft is for MPI ranks, so add mpi to --rank-env");
}

void check_gpu_masks(const Options& options) {
  if (!asks_for_gpus(options)) return;
  for (const std::string_view mask : kGpuMaskVariables) {
    for (const ProgramOptions& program : options.programs) {
      refuse_if(value_of(program.environment, mask) != value_of(options.programs.front().environment, mask),
                formatted("all programs draw their GPUs from one pool, so set {} with -genv", mask));
    }
  }
}

void check_programs(const Options& options) {
  const bool has_commands = !options.commands_file.empty();
  for (const ProgramOptions& program : options.programs) {
    refuse_if(has_commands && !program.arguments.empty(),
              "--commands takes the place of a program; give one or the other");
    refuse_if(program.arguments.empty() && !has_commands && !options.look.check,
              options.programs.size() > 1
                  ? "a ':' needs a program on each side; write '\\:' to pass one as an argument"
                  : "no program to run; see plaunch --help");
    refuse_if(
        options.programs.size() > 1 && !program.demand.count && !program.demand.has_quota() && !options.turns,
        "with several programs each needs its own -np or -N");
  }
  refuse_if(options.look.check && options.look.dry_run,
            "--check contacts the hosts and --dry-run does not; give one or the other");
}

void check_pool_and_detach(const Options& options) {
  if (!options.pool.empty()) {
    refuse_if(options.look.check,
              "--check does not apply with --pool; see the pool's hosts with plaunch-ctl hosts");
    refuse_if(options.look.dry_run,
              "--dry-run cannot plan for --pool; give the pool's hosts with -H or -hostfile instead");
    refuse_if(!options.placement.cpu_set.empty(),
              "a pool chooses each job's cores, so leave out --cpu-set, or run outside the pool");
    refuse_if(options.most_hosts.has_value(),
              "--max-vm-size does not apply with --pool; choose its hosts with -H");
  }
  if (!options.detach) return;
  refuse_if(options.look.check, "--check runs no job, so leave out --detach");
  refuse_if(options.look.dry_run, "--dry-run runs no job, so leave out --detach");
  refuse_if(options.terminal_rank.has_value(),
            "--terminal needs this terminal and --detach leaves it; give one or the other");
  refuse_if(options.look.pid_file == "-",
            "--detach prints the job's id on stdout, so give --report-pid a file");
  refuse_if(options.look.report == "-", "--detach prints the job's id on stdout, so give --report a file");
}

void check_terminal(const Options& options) {
  if (!options.terminal_rank) return;
  const Rank rank = *options.terminal_rank;
  refuse_if(options.queue,
            "queued tasks cannot have a terminal; run the one task with --terminal and no queue");
  refuse_if(options.output.fold,
            "--fold-output holds output back and --terminal shows it at once; give one or the other");
  refuse_if(!options.output.is_shown(Stream::out),
            "--terminal shows a rank's output, so it cannot go only to files");
  const auto& input = options.stdin_target;
  refuse_if(input && (input->kind != StdinTarget::Kind::rank || input->rank != rank),
            formatted("--terminal gives stdin to rank {}, so leave out --stdin", rank));
  refuse_if(!is_among(rank, options.output.shown_ranks),
            formatted("--show-ranks hides rank {}, which has the --terminal; add it to the list", rank));
}

void settle_spawn(Options& options) {
  refuse_if(!options.spawn.remote_shell.empty() && options.transport != Transport::automatic,
            "--remote-shell takes the place of --ssh; give one or the other");
  if (options.flat) options.spawn.radix = SpawnOptions::kFlat;
  options.spawn.report_steps = options.look.verbose;
}

std::string help_for(uint8_t purposes, cxxopts::Options parser, const std::string& usage) {
  parser.custom_help(usage).set_width(120);
  Strings groups;
  for (const OptionSpec& option : option_table()) {
    if (!option.suits(purposes)) continue;
    if (groups.empty() || groups.back() != option.group) groups.emplace_back(option.group);
    std::string help(option.help);
    for (const std::string_view alias : words(option.aliases)) help += formatted("; -{}", alias);
    parser.add_options(groups.back())(
        std::string(option.name), help,
        option.is_flag() ? cxxopts::value<bool>() : cxxopts::value<std::string>(),
        std::string(option.value_name));
  }
  return parser.help(groups) +
         "\nLong options take one dash or two, and PLAUNCH_OPT_NAME sets a default for --name.\n";
}

}  // namespace

bool Options::needs_shared_hosts() const {
  const auto has_list = [](const ProgramOptions& program) { return !program.host_lists.empty(); };
  // Under Hydra, one program's list serves the others too.
  return turns && hostfile.empty() ? std::ranges::none_of(programs, has_list)
                                   : !std::ranges::all_of(programs, has_list);
}

bool Options::is_per_gpu() const {
  return std::ranges::any_of(programs, [](const ProgramOptions& program) { return program.demand.per_gpu; });
}

Options parse_options(const Strings& arguments, const Environment& environment, Dialect implied) {
  CommandLine line = split_command_line(arguments, default_dialect(environment, implied));
  add_option_files(line, environment);
  Options options = build_job_options(line, environment);
  if (options.look.help || options.look.version) return options;
  options.queue = options.queue || !options.commands_file.empty();
  apply_conventions(options, environment);
  check_pool_and_detach(options);
  check_terminal(options);
  check_programs(options);
  settle_spawn(options);
  check_gpu_masks(options);
  check_queue(options);
  check_size_and_folder(options);
  if (options.terminal_rank) options.stdin_target = {StdinTarget::Kind::rank, *options.terminal_rank};
  for (ProgramOptions& program : options.programs) {
    if (!program.arguments.empty()) program.demand.name = program.arguments.front();
    if (const auto cpus = options.stated.cpus_per_rank; cpus && !program.demand.cpus)
      program.demand.cpus = {*cpus, *cpus};
  }
  return options;
}

TimeLimits time_limits_in(const Strings& arguments, const Environment& environment, Dialect implied) {
  TimeLimits limits;
  const auto note = [&](std::string_view name, const std::string& value) {
    if (name == "launch-timeout" && !value.empty()) limits.launch_timeout = parse_positive_duration(value);
    if (name == "timeout" && !value.empty()) limits.timeout = parse_time_limit(value);
  };
  try {
    note("launch-timeout", value_of(environment, "PLAUNCH_OPT_LAUNCH_TIMEOUT"));
    note("timeout", value_of(environment, "PLAUNCH_OPT_TIMEOUT"));
    for (const Segment& segment :
         split_command_line(arguments, default_dialect(environment, implied)).segments) {
      for (const Setting& setting : segment.settings) note(setting.name, setting.value);
    }
  } catch (const Error&) {
    // parse_options will say what is wrong.
  }
  return limits;
}

NamedReport report_named_in(const Strings& arguments, const Environment& environment, Dialect implied) {
  NamedReport report{value_of(environment, "PLAUNCH_OPT_REPORT")};
  try {
    for (const Segment& segment :
         split_command_line(arguments, default_dialect(environment, implied)).segments) {
      for (const Setting& setting : segment.settings) {
        if (setting.name == "report") report.path = setting.value;
      }
    }
    return report;
  } catch (const Error&) {
    for (size_t i = 0; i < arguments.size(); ++i) {
      const std::string_view word =
          std::string_view(arguments[i]).substr(arguments[i].starts_with("--") ? 1 : 0);
      if (word == "-report" && i + 1 < arguments.size()) return {arguments[i + 1], false};
      if (word.starts_with("-report=")) return {std::string(word.substr(word.find('=') + 1)), false};
    }
    return report;
  }
}

std::string help_text() {
  return help_for(
             kAnyJob,
             cxxopts::Options(
                 "plaunch", "Starts a parallel job on this machine, on SSH hosts or in a batch allocation."),
             "[options] PROGRAM [ARGS...] [: [options] PROGRAM [ARGS...]]...") +
         "T is 30, 500ms, 5m or 2h; a size is 512M or 16G. The manual is plaunch(1).\n"
         "The options of Open MPI, Hydra and Intel MPI are taken too; see plaunch-migrating(7).\n";
}

Options parse_pool_options(const Strings& arguments, const Environment& environment) {
  const CommandLine line = split_command_line(arguments, Dialect::plaunch, "plaunch-ctl start");
  const std::vector<Segment>& segments = line.segments;
  Options options = build_pool_options({line.dialect, {segments.front()}}, environment);
  if (options.look.help) return options;
  refuse_if(segments.size() > 1 || !segments.front().command.empty(),
            "a program belongs to a job; start the pool, then run it with plaunch --pool NAME ...");
  settle_spawn(options);
  return options;
}

std::string pool_options_help() {
  return help_for(kPoolStart,
                  cxxopts::Options("plaunch-ctl start", "Starts a pool of hosts for jobs to share."),
                  "NAME [options]") +
         "T is 30, 500ms, 5m or 2h.\n";
}

}  // namespace plaunch
