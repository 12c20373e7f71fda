#include "launcher/cli/launcher_defaults.hpp"

#include <algorithm>

#include "common/sys/folders.hpp"
#include "common/sys/process.hpp"
#include "common/sys/text_file.hpp"
#include "launcher/cli/mca.hpp"
#include "launcher/cli/option_files.hpp"
#include "launcher/cli/option_values.hpp"

namespace plaunch {
namespace {

Settings timeout(const std::string& value) {
  return value.starts_with('-') ? Settings() : Settings{{"timeout", value}};
}

/// Slurm sets these to options of srun.
Settings ssh_arguments(const std::string& value) {
  return value.starts_with("--") ? Settings() : Settings{{"ssh-args", value}};
}

Settings slots_per_host(const std::string& value) {
  return value.starts_with("all") ? Settings() : Settings{{"default-slots", value}};
}

Settings ranks_per_host(const std::string& value) {
  if (value == "allcores") return {};
  return value == "all" ? Settings{{"use-hwthread-cpus", "true"}} : Settings{{"ranks-per-turn", value}};
}

Settings forwarding(const std::string& value) {
  return value == "all" ? Settings{{"forward-all", "true"}} : Settings{{"forward-only-for-all", ""}};
}

// Kubernetes' MPI Operator sets most of these, for Intel MPI and MPICH.
constexpr Spelling kOwnVariables[] = {
    means("I_MPI_HYDRA_HOST_FILE HYDRA_HOST_FILE", "FILE", "default-hosts-file=$"),
    read_by("I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS HYDRA_LAUNCH_EXTRA_ARGS", "ARGS", ssh_arguments),
    read_by("I_MPI_PERHOST", "K", slots_per_host),
};

constexpr Spelling kHydraVariables[] = {
    means("HYDRA_HOST_FILE", "FILE", "default-hosts-file=$"),
    read_by("HYDRA_LAUNCH_EXTRA_ARGS HYDRA_LAUNCHER_EXTRA_ARGS", "ARGS", ssh_arguments),
    read_by("HYDRA_ENV", "all|none", forwarding),
};

constexpr Spelling kIntelVariables[] = {
    means("HYDRA_HOST_FILE I_MPI_HYDRA_HOST_FILE", "FILE", "default-hosts-file=$"),
    read_by("I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS", "ARGS", ssh_arguments),
    read_by("HYDRA_PPN I_MPI_PERHOST", "K", ranks_per_host),
    read_by("I_MPI_MPIEXEC_TIMEOUT I_MPI_JOB_TIMEOUT", "T", timeout),
    means("I_MPI_JOB_STARTUP_TIMEOUT", "T", "launch-timeout=$"),
    means("I_MPI_JOB_IDLE_TIMEOUT", "T", "stall-timeout=$"),
};

/// Variables, and the option of the dialect that each is the default of.
using SameAsOptions = std::span<const std::pair<std::string_view, std::string_view>>;

constexpr std::pair<std::string_view, std::string_view> kHydraDefaults[] = {
    {"HYDRA_BOOTSTRAP HYDRA_LAUNCHER", "launcher"},
    {"HYDRA_BOOTSTRAP_EXEC HYDRA_LAUNCHER_EXEC", "launcher-exec"},
    {"HYDRA_RMK", "rmk"},
    {"HYDRA_IFACE", "iface"},
    {"HYDRA_BINDING", "bind-to"},
    {"HYDRA_MAPPING", "map-by"},
    {"HYDRA_MEMBIND", "membind"},
    {"HYDRA_DEBUG", "verbose"},
    {"HYDRA_TOPO_DEBUG", "report-bindings"}};

constexpr std::pair<std::string_view, std::string_view> kIntelDefaults[] = {
    {"HYDRA_LAUNCHER I_MPI_HYDRA_BOOTSTRAP", "launcher"},
    {"HYDRA_LAUNCHER_EXEC I_MPI_HYDRA_BOOTSTRAP_EXEC", "launcher-exec"},
    {"I_MPI_HYDRA_RMK", "rmk"},
    {"I_MPI_HYDRA_IFACE", "iface"},
    {"I_MPI_HYDRA_HOSTS_GROUP", "hosts-group"},
    {"I_MPI_HYDRA_BRANCH_COUNT", "branch-count"},
    {"I_MPI_HYDRA_NAMESERVER", "nameserver"},
    {"I_MPI_HYDRA_DEBUG", "verbose"},
    {"I_MPI_GTOOL", "gtool"}};

/// With no dialect these would move the ranks of lines that have always run.
constexpr std::string_view kPlacingOptions =
    "map-by rank-by bind-to cpu-set npernode pernode cpus-per-mapped-rank rankfile use-hwthread-cpus "
    "default-slots default-hosts-file skip-this-machine most-hosts ranks-per-package topology";

class Collector {
 public:
  Collector(Dialect dialect, const Environment& environment) : dialect_(dialect), environment_(environment) {}

  LauncherDefaults run() {
    add_variable(read_by("", "T", timeout), "MPIEXEC_TIMEOUT");
    if (dialect_ == Dialect::plaunch) add_variables(kOwnVariables, {});
    if (dialect_ == Dialect::hydra) add_variables(kHydraVariables, kHydraDefaults);
    if (dialect_ == Dialect::intel) add_variables(kIntelVariables, kIntelDefaults);
    if (dialect_ == Dialect::hydra || dialect_ == Dialect::intel) return std::move(result_);
    // The variables that were read from the start win over the files.
    const Settings first = std::exchange(result_.settings, {});
    add_parameter_files();
    if (dialect_ != Dialect::open_mpi4) add_parameters("PRTE_MCA_", dialect_ == Dialect::plaunch);
    std::ranges::copy(first, std::back_inserter(result_.settings));
    add_parameters("OMPI_MCA_", false);
    return std::move(result_);
  }

 private:
  void add(Settings settings) { std::ranges::move(settings, std::back_inserter(result_.settings)); }

  void add_variable(const Spelling& spelling, std::string_view name) {
    const std::string value = value_of(environment_, name);
    if (!value.empty()) add(translate(spelling, value, std::string(name)));
  }

  void add_variables(SpellingTable table, SameAsOptions defaults) {
    for (const Spelling& spelling : table) {
      for (const std::string_view name : words(spelling.names)) add_variable(spelling, name);
    }
    for (const auto& [names, option] : defaults) {
      for (const std::string_view name : words(names)) add_default(std::string(name), option);
    }
  }

  void add_default(const std::string& variable, std::string_view option) {
    std::string value = value_of(environment_, variable);
    if (value.empty()) return;
    if (const Spelling* spelling = find_spelling(dialect_, option)) return add_variable(*spelling, variable);
    if (find_option(option)->is_flag())
      value = at_place(variable, [&] { return parse_switch(value); }) ? "true" : "false";
    result_.settings.push_back({std::string(option), value, variable});
  }

  void add_parameter(const std::string& key, const std::string& value, const std::string& spelling,
                     bool must_not_place) {
    Strings unsaid;
    for (Setting& setting :
         translate_mca(key, value, spelling, dialect_, must_not_place ? unsaid : result_.warnings)) {
      const std::string policy = lowered(setting.value);
      if (!must_not_place || !has_word(kPlacingOptions, setting.name)) {
        result_.settings.push_back(std::move(setting));
      } else if (setting.name == "map-by" && contains(policy, "oversubscribe")) {
        result_.settings.push_back(
            {"oversubscribe", contains(policy, "nooversubscribe") ? "false" : "true", spelling});
      }
    }
  }

  void add_parameters(std::string_view prefix, bool must_not_place) {
    for (const auto& [variable, value] : environment_) {
      if (!variable.starts_with(prefix) || value.empty()) continue;
      const std::string key = variable.substr(prefix.size());
      // Slurm sets it to options of srun.
      if (is_for_the_launcher(key) && key != "plm_slurm_args")
        add_parameter(key, value, variable, must_not_place);
    }
  }

  /// That of the Open MPI that is on the PATH.
  std::string system_folder() const {
    if (environment_.contains("OPAL_SYSCONFDIR")) return value_of(environment_, "OPAL_SYSCONFDIR");
    const auto program = find_program("ompi_info", value_of(environment_, "PATH"));
    if (!program) return "";
    const std::string prefix = folder_of(folder_of(*program));
    return prefix == "/usr" || prefix == "/" || prefix.empty() ? "/etc/openmpi" : prefix + "/etc";
  }

  void add_parameter_files() {
    const std::string home = value_of(environment_, "HOME");
    const std::string system = dialect_ == Dialect::plaunch ? "" : system_folder();
    if (const std::string named = value_of(environment_, "OMPI_MCA_mca_base_param_files"); !named.empty()) {
      // The first wins.
      Strings paths = parse_names(named);
      std::ranges::reverse(paths);
      for (const std::string& path : paths) add_parameter_file(path, true);
      return;
    }
    if (!system.empty()) add_parameter_file(system + "/openmpi-mca-params.conf", false);
    if (!system.empty() && dialect_ == Dialect::open_mpi5)
      add_parameter_file(system + "/prte-mca-params.conf", false);
    if (home.empty()) return;
    add_parameter_file(home + "/.openmpi/mca-params.conf", true);
    if (dialect_ != Dialect::open_mpi4) add_parameter_file(home + "/.prte/mca-params.conf", false);
  }

  /// The library on each host reads that host's own files. A user's may be only here, so a dialect forwards
  /// it.
  void add_parameter_file(const std::string& path, bool is_the_users) {
    if (!is_there_to_read(path)) return;
    result_.files_read.push_back(path);
    for (const FileLine& line : lines_of(read_text_file(path, "the parameter file"), path)) {
      const std::string_view text = line.text;
      const size_t equals = text.find('=');
      const std::string key(trimmed(text.substr(0, equals)));
      if (equals == std::string_view::npos || words(key).size() != 1) {
        result_.warnings.push_back(
            formatted("{}: {} is not KEY = VALUE, and has no effect", line.place, quoted_text(text)));
        continue;
      }
      const std::string value(unquoted(text.substr(equals + 1)));
      const bool is_forwarded =
          is_the_users && dialect_ != Dialect::plaunch && !environment_.contains("OMPI_MCA_" + key);
      if (is_for_the_launcher(key) ? !value.empty() : is_forwarded)
        add_parameter(key, value, formatted("{}: {}", line.place, key), dialect_ == Dialect::plaunch);
    }
  }

  Dialect dialect_;
  const Environment& environment_;
  LauncherDefaults result_;
};

}  // namespace

LauncherDefaults launcher_defaults(Dialect dialect, const Environment& environment) {
  return Collector(dialect, environment).run();
}

bool parse_switch(std::string_view text) {
  const std::string word = lowered(text);
  return word == "enable" || (word != "disable" && parse_flag(text));
}

}  // namespace plaunch
