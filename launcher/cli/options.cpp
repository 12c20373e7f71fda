#include "launcher/cli/options.hpp"

#include <algorithm>
#include <set>

#include "launcher/cli/dialect.hpp"
#include "launcher/cli/mca.hpp"
#include "launcher/cli/typed_values.hpp"

namespace plaunch {
namespace {

constexpr std::string_view kDefaultPrefix = "PLAUNCH_OPT_";

/// Gives one argument per setting, in order. They stay text until each is converted with as<T>(), since an
/// error thrown from within parse() could not say which spelling it is about.
cxxopts::ParseResult parse_line(const std::vector<Setting>& settings) {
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

std::vector<Setting> defaults_from(const Environment& environment, Strings& warnings) {
  std::vector<Setting> settings = settings_from_launcher_variables(environment, warnings);
  for (const auto& [variable, value] : environment) {
    if (!variable.starts_with(kDefaultPrefix) || value.empty()) continue;
    const std::string name = replaced(lowered(variable.substr(kDefaultPrefix.size())), "_", "-");
    const OptionSpec* option = name.size() > 1 ? find_option(name) : nullptr;
    if (option == nullptr) {
      warnings.push_back(formatted("{} names no option, and has no effect", variable));
    } else {
      settings.push_back({std::string(option->name), value, variable});
    }
  }
  return settings;
}

bool asks_for_gpus(const Options& options) {
  return std::ranges::any_of(options.programs,
                             [](const ProgramOptions& program) { return program.demand.gpus > 0U; });
}

/// Applies settings in order, so that a later one wins.
class Builder {
 public:
  explicit Builder(const Environment& environment) : environment_(environment) {}

  Options build(const std::vector<Segment>& segments) {
    Environment own = environment_;
    drop_outer_rank_variables(own);
    ProgramOptions defaults;
    apply(defaults_from(own, options_.warnings), defaults);
    given_.clear();
    for (const Segment& segment : segments) {
      given_for_earlier_programs_ = given_;
      ProgramOptions program = defaults;
      const auto names_hosts = [](const Setting& setting) {
        return setting.name == "host" || setting.name == "hostfile";
      };
      if (std::ranges::any_of(segment.settings, names_hosts)) program.host_lists.clear();
      apply(segment.settings, program);
      program.arguments = segment.command;
      options_.programs.push_back(std::move(program));
    }
    settle_conflicts();
    return std::move(options_);
  }

 private:
  /// A default from the environment gives way to its opposite on the command line.
  void settle_conflicts() {
    if (given_.contains("radix") && !given_.contains("no-tree-spawn")) options_.flat = false;
    if (given_.contains("ssh") && !given_.contains("remote-shell")) options_.spawn.remote_shell.clear();
    if (given_.contains("remote-shell") && !given_.contains("ssh") && !options_.spawn.remote_shell.empty())
      options_.transport = Transport::automatic;
    if (given_.contains("ssh-args") && !options_.spawn.remote_shell.empty()) {
      throw Error("--ssh-args does not apply to --remote-shell; put the arguments in that command");
    }
    for (const char* name : {"gpu-bind", "gpu-visible"}) {
      if (given_.contains(name) && !asks_for_gpus(options_))
        options_.warnings.push_back(formatted("--{} has no effect without --gpus-per-rank", name));
    }
    if (std::ranges::count(options_.spawn.ssh_arguments, "-A") > 0)
      options_.warnings.emplace_back("-A has no effect: plaunch never forwards an agent");
  }

  void apply(const std::vector<Setting>& settings, ProgramOptions& program) {
    const cxxopts::ParseResult parsed = parse_line(settings);
    auto setting = settings.begin();
    for (const cxxopts::KeyValue& argument : parsed.arguments()) {
      const std::string& spelling = (setting++)->spelling;
      if (argument.key() == "default-hostfile") {
        options_.default_hostfile = argument.value();
      } else if (argument.key() == "mca") {
        apply_mca(argument.value(), spelling, program);
      } else {
        at_place(spelling, [&] { apply_one(argument, program); });
      }
    }
  }

  void apply_mca(const std::string& pair, const std::string& option_spelling, ProgramOptions& program) {
    const size_t equals = pair.find('=');
    const std::string key = pair.substr(0, equals);
    const std::string spelling = formatted("{} {}", option_spelling, key);
    if (equals == std::string::npos) throw Error(formatted("{} needs a value", spelling));
    apply(translate_mca(key, pair.substr(equals + 1), spelling, options_.warnings), program);
  }

  void apply_one(const cxxopts::KeyValue& argument, ProgramOptions& program) {
    const std::string& name = argument.key();
    const OptionSpec& option = *find_option(name);
    std::string value = argument.value();
    if (option.is_flag()) value = argument.as<typed::Flag>().value ? "true" : "false";
    const auto earlier = given_for_earlier_programs_.find(name);
    const bool is_one_for_all = option.scope == OptionSpec::Scope::job && name != "genv" && name != "preload";
    if (is_one_for_all && earlier != given_for_earlier_programs_.end() && earlier->second != value) {
      throw Error("it applies to the whole job, and an earlier program has another value for it");
    }
    given_[name] = value;
    option.apply({options_, program, environment_, argument});
  }

  const Environment& environment_;
  Options options_;
  std::map<std::string, std::string> given_;  // on the command line
  std::map<std::string, std::string> given_for_earlier_programs_;
};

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
            "--commands runs every line once, so it takes no -np; use -N to limit the tasks a host");
  refuse_if(!options.commands_file.empty() && options.preload_binary,
            "--commands has no program to preload; use --preload");
  refuse_if(options.stdin_target && options.stdin_target->kind != StdinTarget::Kind::none,
            "queued tasks cannot read plaunch's stdin");
  refuse_if(!options.rankfile.empty(), "a rankfile cannot place queued tasks");
  refuse_if(options.end.restarts > 0, "--restarts would run finished tasks again; use --retries");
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
    refuse_if(options.programs.size() > 1 && !program.demand.count && !program.demand.per_host,
              "with several programs each needs its own -np or -N");
  }
  refuse_if(options.look.check && options.look.dry_run,
            "--check contacts the hosts and --dry-run does not; give one or the other");
  refuse_if(!options.spawn.remote_shell.empty() && options.transport != Transport::automatic,
            "--remote-shell takes the place of --ssh; give one or the other");
}

}  // namespace

Options parse_options(const Strings& arguments, const Environment& environment) {
  Options options = Builder(environment).build(split_command_line(arguments));
  if (options.look.help || options.look.version) return options;
  options.queue = options.queue || !options.commands_file.empty();
  check_programs(options);
  check_gpu_masks(options);
  check_queue(options);
  if (options.flat) options.spawn.radix = SpawnOptions::kFlat;
  options.spawn.report_steps = options.look.verbose;
  for (ProgramOptions& program : options.programs) {
    if (!program.arguments.empty()) program.demand.name = program.arguments.front();
    if (const auto cpus = options.cpus_per_mapped_rank; cpus && !program.demand.cpus)
      program.demand.cpus = {*cpus, *cpus};
  }
  return options;
}

std::string report_named_in(const Strings& arguments) {
  std::string report;
  for (const Segment& segment : split_command_line(arguments)) {
    for (const Setting& setting : segment.settings) {
      if (setting.name == "report") report = setting.value;
    }
  }
  return report;
}

std::string help_text() {
  cxxopts::Options parser("plaunch",
                          "Starts a parallel job on this machine, on SSH hosts or in a batch allocation.");
  parser.custom_help("[options] PROGRAM [ARGS...] [: [options] PROGRAM [ARGS...]]...").set_width(120);
  Strings groups;
  for (const OptionSpec& option : option_table()) {
    if (groups.empty() || groups.back() != option.group) groups.emplace_back(option.group);
    std::string help(option.help);
    for (const std::string_view alias : words(option.aliases)) help += formatted("; -{}", alias);
    parser.add_options(groups.back())(
        std::string(option.name), help,
        option.is_flag() ? cxxopts::value<bool>() : cxxopts::value<std::string>(),
        std::string(option.value_name));
  }
  return parser.help(groups) +
         "\nLong options take one dash or two, and PLAUNCH_OPT_NAME sets a default for --name.\n"
         "T is 30, 500ms, 5m or 2h; a size is 512M or 16G. The manual is plaunch(1).\n";
}

}  // namespace plaunch
