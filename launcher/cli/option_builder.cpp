#include "launcher/cli/option_builder.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "launcher/cli/launcher_defaults.hpp"
#include "launcher/cli/mca.hpp"
#include "launcher/cli/typed_values.hpp"

namespace plaunch {
namespace {

constexpr std::string_view kDefaultPrefix = "PLAUNCH_OPT_";

/// Gives one argument per setting, in order. They stay text until each is converted with as<T>(), since an
/// error thrown from within parse() could not say which spelling it is about.
cxxopts::ParseResult parse_line(const Settings& settings) {
  cxxopts::Options parser("plaunch");
  std::set<std::string_view> registered;  // only those in use: the whole table would slow every start
  Strings line;
  for (const Setting& setting : settings) {
    if (registered.insert(setting.name).second)
      parser.add_options()(setting.name, "", cxxopts::value<std::string>());
    line.push_back(formatted("--{}={}", setting.name, setting.value));
  }
  std::vector<const char*> argv{"plaunch"};
  for (const std::string& word : line) argv.push_back(word.c_str());
  return parser.parse(static_cast<int>(argv.size()), argv.data());
}

/// Intel's launcher heeds the variables that the line gives the ranks, too.
Environment launchers_environment(const CommandLine& line, Environment environment) {
  drop_outer_rank_variables(environment);
  const auto add = [&](const Settings& settings) {
    for (const Setting& setting : settings) {
      const size_t equals = setting.value.find('=');
      if (has_word("genv env", setting.name) && setting.value.starts_with("I_MPI_") &&
          equals != std::string::npos)
        environment[setting.value.substr(0, equals)] = setting.value.substr(equals + 1);
    }
  };
  if (line.dialect != Dialect::intel) return environment;
  add(line.defaults);
  for (const Segment& segment : line.segments) add(segment.settings);
  return environment;
}

Settings defaults_from(const CommandLine& line, const Environment& environment, Options& options) {
  auto [settings, files_read, warnings] = launcher_defaults(line.dialect, environment);
  std::ranges::copy(line.defaults, std::back_inserter(settings));
  for (const auto& [variable, value] : environment) {
    if (!variable.starts_with(kDefaultPrefix) || value.empty()) continue;
    const std::string name = replaced(lowered(variable.substr(kDefaultPrefix.size())), "_", "-");
    const OptionSpec* option = name.size() > 1 ? find_option(name) : nullptr;
    if (option == nullptr || option->is_inner()) {
      warnings.push_back(formatted("{} names no option, and has no effect", variable));
    } else if (option->name != "app") {
      settings.push_back({std::string(option->name), value, variable});
    }
  }
  options.files_read = line.files_read;
  std::ranges::move(files_read, std::back_inserter(options.files_read));
  options.warnings = std::move(warnings);
  return settings;
}

const Setting* last_setting(const Settings& settings, std::string_view name) {
  const auto found = std::ranges::find(settings.rbegin(), settings.rend(), name, &Setting::name);
  return found == settings.rend() ? nullptr : &*found;
}

/// Known before any setting is applied, since it decides which ones are.
bool runs_in_pool(const Settings& defaults, const std::vector<Segment>& segments) {
  Settings given;
  for (const Segment& segment : segments)
    given.insert(given.end(), segment.settings.begin(), segment.settings.end());
  if (const Setting* pool = last_setting(given, "pool")) {
    // An unset variable in a script must not send the job to this machine instead.
    if (pool->value.empty() && last_setting(defaults, "pool") == nullptr)
      throw Error("--pool has an empty name, which only serves to override PLAUNCH_OPT_POOL");
    return !pool->value.empty();
  }
  const auto is_on = [&](std::string_view name) {
    const Setting* flag = last_setting(given, name);
    return flag != nullptr && at_place(flag->spelling, [&] { return parse_flag(flag->value); });
  };
  return last_setting(defaults, "pool") != nullptr && last_setting(given, "keep") == nullptr &&
         !is_on("check") && !is_on("dry-run");
}

std::string why_unsuited(const Setting& setting, Purpose purpose) {
  if (purpose == kPoolStart && setting.name == "keep")
    return "belongs to a job; give a pool --idle T, and use it with plaunch --pool NAME ...";
  if (purpose == kPoolStart) return "belongs to a job; give it to plaunch --pool NAME ...";
  if (setting.name == "idle")
    return "is an option of plaunch-ctl start; use --keep T to keep a job's daemons";
  if (setting.name == "keep")
    return "does not apply with --pool; leave it out, or give --idle T to plaunch-ctl start";
  return "belongs to the pool; give it to plaunch-ctl start, or run outside the pool";
}

enum class Origin : uint8_t { environment, command_line, mca_option };

/// Applies settings in order, so that a later one wins.
class Builder {
 public:
  Builder(const Environment& environment, Purpose purpose) : environment_(environment), purpose_(purpose) {}

  Options build(const CommandLine& line) {
    const std::vector<Segment>& segments = line.segments;
    options_.dialect = line.dialect;
    const Settings default_settings =
        defaults_from(line, launchers_environment(line, environment_), options_);
    if (purpose_ == kPlainJob && runs_in_pool(default_settings, segments)) purpose_ = kJobInPool;
    ProgramOptions defaults;
    apply(default_settings, Origin::environment, defaults);
    given_.clear();
    for (const Segment& segment : segments) {
      given_for_earlier_programs_ = given_;
      ProgramOptions program = defaults;
      const auto names_hosts = [](const Setting& setting) {
        return has_word("host hostfile counted-hostfile", setting.name);
      };
      if (std::ranges::any_of(segment.settings, names_hosts)) program.host_lists.clear();
      apply(segment.settings, Origin::command_line, program);
      program.arguments = segment.command;
      options_.programs.push_back(std::move(program));
    }
    settle_conflicts();
    return std::move(options_);
  }

 private:
  /// A default from the environment gives way to its opposite on the command line.
  void settle_conflicts() {
    if (purpose_ != kJobInPool) options_.pool.clear();
    if (given_.contains("terminal") && !given_.contains("stdin")) options_.stdin_target.reset();
    if (given_.contains("radix") && !given_.contains("no-tree-spawn")) options_.flat = false;
    // In a tree, a lost host takes those below it along.
    if (options_.survives_failures && !given_.contains("radix") && !given_.contains("no-tree-spawn"))
      options_.flat = true;
    if (given_.contains("ssh") && !given_.contains("remote-shell")) options_.spawn.remote_shell.clear();
    if (given_.contains("remote-shell") && !given_.contains("ssh") && !options_.spawn.remote_shell.empty())
      options_.transport = Transport::automatic;
    // Other launchers give these to whatever command reaches the hosts.
    Strings& shell = options_.spawn.remote_shell;
    if (options_.dialect != Dialect::plaunch && !shell.empty() && !contains(joined(shell, " "), "%h")) {
      std::ranges::move(std::exchange(options_.spawn.ssh_arguments, {}), std::back_inserter(shell));
      given_.erase("ssh-args");
    }
    if (given_.contains("ssh-args") && !options_.spawn.remote_shell.empty()) {
      throw Error("--ssh-args does not apply to --remote-shell; put the arguments in that command");
    }
    if (given_.contains("shell") && options_.commands_file.empty())
      throw Error("--shell is for the lines of --commands; to run one line, give the shell as the program");
    refuse_lone_options();
    settle_per_gpu();
    for (const char* name : {"gpu-bind", "gpu-visible"}) {
      if (given_.contains(name) && !asks_for_gpus(options_))
        options_.warnings.push_back(formatted("--{} has no effect without --gpus-per-rank", name));
    }
    if (std::ranges::count(options_.spawn.ssh_arguments, "-A") > 0)
      options_.warnings.emplace_back("-A has no effect: plaunch never forwards an agent");
  }

  void settle_per_gpu() {
    for (ProgramOptions& program : options_.programs) {
      Demand& demand = program.demand;
      if (demand.per_gpu && demand.gpus == 0U)
        throw Error("-pergpu counts GPUs, so leave out --gpus-per-rank 0");
      if (demand.per_gpu) demand.gpus = demand.gpus.value_or(1);
      if (demand.per_gpu) demand.per_host_replaces_slots = true;
    }
    // A task of one process has no local rank by which to pick its own.
    const bool has_ranks = options_.ranks_per_task || (!options_.queue && options_.commands_file.empty());
    if (options_.is_per_gpu() && has_ranks && !options_.stated.gpu_visibility)
      options_.placement.show_all_gpus = true;
  }

  /// One that comes from the environment is meant for the jobs that it suits.
  void refuse_lone_options() {
    const auto needs = [this](const char* name, bool is_met, std::string_view what) {
      if (!is_met && given_.contains(name)) throw Error(formatted("--{} {}", name, what));
      return is_met;
    };
    const bool is_queue = options_.queue || !options_.commands_file.empty();
    const bool restarts = options_.end.restarts > 0;
    FileOptions& files = options_.files;
    constexpr std::string_view kForQueues = "is for the tasks of --queue or --commands";
    if (!needs("ranks-per-task", is_queue, kForQueues)) options_.ranks_per_task.reset();
    options_.placement.ranks_per_task = options_.ranks_per_task.value_or(1);
    if (!needs("joblog", is_queue, kForQueues)) options_.job_log.clear();
    if (!needs("task-timeout", is_queue, formatted("{}; use --timeout for a whole job", kForQueues)))
      options_.task_timeout.reset();
    // A script may pass --restarts 0 beside them.
    if (!needs("restart-delay", restarts || given_.contains("restarts"), "needs --restarts"))
      options_.end.restart_delay.reset();
    if (!needs("carry", restarts || given_.contains("restarts"),
               "copies before a restart, so it needs --restarts"))
      files.carried.clear();
    needs("ship-exclude", !files.shipped.empty(), "needs --ship");
    needs("collect-to", !files.collected.empty() || !files.shipped.empty(), "needs --collect");
  }

  void apply(const Settings& settings, Origin origin, ProgramOptions& program) {
    const cxxopts::ParseResult parsed = parse_line(settings);
    auto next = settings.begin();
    for (const cxxopts::KeyValue& argument : parsed.arguments()) {
      const Setting& setting = *next++;
      if (setting.name == "mca") {
        apply_mca(argument.value(), setting.spelling, origin, program);
      } else if (find_option(setting.name)->suits(purpose_)) {
        if (!setting.warning.empty()) options_.warnings.push_back(setting.warning);
        at_place(setting.spelling, [&] { apply_one(argument, program); });
      } else if (origin != Origin::environment) {
        turn_down(setting, origin);
      }
    }
  }

  /// Scripts written for mpirun carry -mca parameters, and should still run in a pool.
  void turn_down(const Setting& setting, Origin origin) {
    if (origin != Origin::mca_option || purpose_ != kJobInPool)
      throw Error(formatted("{} {}", setting.spelling, why_unsuited(setting, purpose_)));
    const std::string warning =
        formatted("{} has no effect with --pool; give it to plaunch-ctl start", setting.spelling);
    if (std::ranges::count(options_.warnings, warning) == 0) options_.warnings.push_back(warning);
  }

  void apply_mca(const std::string& pair, const std::string& option_spelling, Origin origin,
                 ProgramOptions& program) {
    const size_t equals = pair.find('=');
    const std::string key = pair.substr(0, equals);
    const std::string spelling = formatted("{} {}", option_spelling, key);
    if (equals == std::string::npos) throw Error(formatted("{} needs a value", spelling));
    apply(translate_mca(key, pair.substr(equals + 1), spelling, options_.dialect, options_.warnings),
          origin == Origin::environment ? origin : Origin::mca_option, program);
  }

  void apply_one(const cxxopts::KeyValue& argument, ProgramOptions& program) {
    const std::string& name = argument.key();
    const OptionSpec& option = *find_option(name);
    std::string value = argument.value();
    if (option.is_flag()) value = argument.as<typed::Flag>().value ? "true" : "false";
    const auto earlier = given_for_earlier_programs_.find(name);
    if (option.scope == OptionSpec::Scope::job && earlier != given_for_earlier_programs_.end() &&
        earlier->second != value) {
      throw Error(formatted("it applies to the whole job, and an earlier program has another value for it{}",
                            name == "hostfile" ? "; give each program its hosts with -H" : ""));
    }
    // Their neighbours can be repeated, so nobody would expect the last to win.
    if (has_word("ship health-check rank-env", name) && given_.contains(name) && given_[name] != value)
      throw Error("it can be given only once");
    given_[name] = value;
    option.apply({options_, program, environment_, argument});
  }

  const Environment& environment_;
  Purpose purpose_;
  Options options_;
  std::map<std::string, std::string> given_;  // on the command line
  std::map<std::string, std::string> given_for_earlier_programs_;
};

}  // namespace

Options build_job_options(const CommandLine& line, const Environment& environment) {
  return Builder(environment, kPlainJob).build(line);
}

Options build_pool_options(const CommandLine& line, const Environment& environment) {
  return Builder(environment, kPoolStart).build(line);
}

bool asks_for_gpus(const Options& options) {
  return std::ranges::any_of(options.programs,
                             [](const ProgramOptions& program) { return program.demand.gpus > 0U; });
}

}  // namespace plaunch
