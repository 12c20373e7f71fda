#pragma once

#include <array>
#include <set>

#include "common/values/environment.hpp"
#include "launcher/job/job_spec.hpp"
#include "launcher/placement/request.hpp"

namespace plaunch {

/// Whose command lines are read.
enum class Dialect : uint8_t { plaunch, open_mpi4, open_mpi5, hydra, intel };

struct ProgramOptions {
  Strings arguments;
  Demand demand;
  Strings host_lists;
  std::optional<std::string> directory;
  Environment environment;
  std::string process_set;
  std::string search_first;  // folders that come before PATH
  std::optional<Strings> forwards_only;
  Strings not_forwarded;
  std::vector<std::pair<std::string, bool>> variable_edits;  // each with whether it goes before the old value
};

/// Of Hydra's -rankmap: each of `hosts` entries of the list, from `first` on, takes `ranks`.
struct RankMapBlock {
  uint32_t first = 0;
  uint32_t hosts = 1;
  uint32_t ranks = 1;
};

/// How a list of hosts becomes turns, under Hydra, Intel MPI and --map-by seq.
struct TurnRules {
  enum class Order : uint8_t { listed, ascending, descending };

  std::optional<uint32_t> per_turn;  // -ppn
  bool takes_one = false;            // -rr, which wins over all counts
  bool is_sequence = false;          // one for each mention, also where a host follows itself
  // Intel MPI's ways. A turn with no count is one of the host's cores.
  bool lists_give_cores = false;  // each bare name in -hosts, even a repeated one
  bool ignores_counts = false;    // in a job of one program
  bool file_counts_win = false;   // in its -machinefile, over those and -ppn
  Order order = Order::listed;
  std::vector<RankMapBlock> rank_map;  // takes the place of the counts
  bool was_oversubscribed = false;     // by the user, and not just since turns go round again
};

/// What the line said that only matters until the dialect's defaults have filled in the rest.
struct Stated {
  bool mapping = false;
  bool binding = false;
  bool gpu_visibility = false;
  bool hardware_threads = false;       // by the option, and not only as the object of another
  bool pinning = false;                // by an option of Intel MPI's
  bool keeps_default_binding = false;  // although it asks for GPUs
  bool has_job_folder = true;          // in Open MPI's output folder
  std::string output_file;             // the start of Open MPI 5's names for them
  std::string rank_label;              // a pattern for the first part of its tag
  std::string mpi_prefix;
  std::optional<uint32_t> cpus_per_rank;  // PE=n
  // By options of their own, which a later --map-by does not undo.
  std::optional<uint32_t> cpus_per_proc;
  std::optional<uint32_t> per_package;
  std::string variable_list;  // as for -x
  char variable_separator = ';';
  ProgramOptions for_all;  // by -gwdir and its like, for programs that say nothing else
};

struct OutputOptions {
  bool tag = false;
  bool timestamp = false;
  bool merge_stderr = false;
  std::string folder;
  std::optional<bool> pty;
  std::vector<RankRange> shown_ranks;  // empty: all
  bool fold = false;
  std::string tag_pattern;  // another launcher's tags, in place of `tag` and `timestamp`
  bool xml = false;
  bool pads_ranks = false;                   // in the names of files
  std::array<std::string, 2> file_patterns;  // by Stream, as is the next
  std::array<bool, 2> only_to_files{};
  bool keeps_files = false;  // they have the output of tasks that an earlier job did

  bool has_files() const { return !folder.empty() || !file_patterns[0].empty() || !file_patterns[1].empty(); }
  bool is_shown(Stream stream) const { return !only_to_files.at(static_cast<size_t>(stream)); }
};

struct LookOptions {
  bool dry_run = false;
  bool check = false;
  bool allocation = false;
  bool map = false;
  bool bindings = false;
  bool tree = false;
  bool request = false;
  bool verbose = false;
  bool help = false;
  bool version = false;
  std::string report;
  bool process_table = false;
  bool exit_codes = false;
  std::string pid_file;  // - is stdout, and + is stderr
};

/// The sets of variables that --rank-env names.
struct RankVariables {
  bool mpi = false;
  bool torch = false;
  bool jax = false;
  bool threads = false;
};

struct FileOptions {
  std::string shipped;  // a folder
  Strings not_shipped;  // patterns, as are the next two
  Strings carried;
  Strings collected;
  std::string collect_to = "collected";
};

/// The command line and its defaults from the environment, as plain values.
struct Options {
  Dialect dialect = Dialect::plaunch;
  std::vector<ProgramOptions> programs;
  std::string hostfile;
  std::string default_hostfile;  // from another launcher's variable; an allocation comes before it
  std::string rankfile;
  std::string topology;
  PlacementRequest placement;  // without its programs and pins, which depend on the hosts
  std::optional<TurnRules> turns;
  std::set<std::string> excluded;
  Strings ignored_batch_systems;  // by their names
  bool skips_this_machine = false;
  // Open MPI's ways with an allocation, and 4's with any list.
  bool lists_keep_their_slots = false;  // a bare name in -H has one, and not the grant's
  bool sorts_hosts = false;             // this machine first, and then in the allocation's order
  bool uncounted_job_is_small = false;  // in an allocation, for its default mapping and binding
  std::optional<uint32_t> most_hosts;
  Stated stated;

  SpawnOptions spawn;
  bool flat = false;
  Transport transport = Transport::automatic;
  bool skip_bad_hosts = false;
  std::optional<Millis> keep;
  std::string pool;            // empty: the job starts its own daemons
  std::optional<Millis> idle;  // only for plaunch-ctl start

  Environment environment;  // for every program
  bool clean_environment = false;
  Strings unset;  // patterns
  std::optional<RankVariables> rank_variables;
  FileOptions files;
  Strings preload;
  bool preload_binary = false;
  bool queue = false;
  std::string commands_file;
  Strings shell;
  uint32_t retries = 0;
  std::optional<uint32_t> ranks_per_task;
  std::optional<Millis> task_timeout;
  std::string job_log;
  std::string health_check;
  bool detach = false;
  bool survives_failures = false;
  std::string interface;
  std::vector<wire::Wrapper> wrappers;
  bool starts_in_stage = false;
  bool numbers_programs = false;

  std::optional<StdinTarget> stdin_target;
  std::optional<Rank> terminal_rank;
  OutputOptions output;
  EndOptions end;
  LookOptions look;
  std::string log_file;
  Strings files_read;  // for more options
  Strings warnings;

  bool is_open_mpi() const { return dialect == Dialect::open_mpi4 || dialect == Dialect::open_mpi5; }
  bool is_per_gpu() const;
  TurnRules& turn_rules() { return turns ? *turns : turns.emplace(); }
  /// Whether some program takes the hostfile's or the allocation's hosts.
  bool needs_shared_hosts() const;
};

/// `implied` is the dialect of the name that plaunch was run by. It reads the files of options that the line
/// or the dialect names, so it blocks. Throws Error.
Options parse_options(const Strings& arguments, const Environment& environment,
                      Dialect implied = Dialect::plaunch);
struct TimeLimits {
  Millis launch_timeout = SpawnOptions().launch_timeout;
  std::optional<Millis> timeout;
};
/// Those that are known before any file is read, as far as the line is right.
TimeLimits time_limits_in(const Strings& arguments, const Environment& environment, Dialect implied);
struct NamedReport {
  std::string path;
  bool is_certain = true;  // else the options could not be told from the program's
};
/// The value of --report, even if the rest of the line is wrong.
NamedReport report_named_in(const Strings& arguments, const Environment& environment,
                            Dialect implied = Dialect::plaunch);
std::string help_text();

/// For what follows "plaunch-ctl start NAME". The one program has only host lists. Throws Error.
Options parse_pool_options(const Strings& arguments, const Environment& environment);
std::string pool_options_help();

}  // namespace plaunch
