#pragma once

#include "common/values/environment.hpp"
#include "launcher/job/job_spec.hpp"
#include "launcher/placement/request.hpp"

namespace plaunch {

struct ProgramOptions {
  Strings arguments;
  Demand demand;
  Strings host_lists;
  std::optional<std::string> directory;
  Environment environment;
  std::string process_set;
};

/// Both ends are included.
struct RankRange {
  Rank first = 0;
  Rank last = 0;
};

struct OutputOptions {
  bool tag = false;
  bool timestamp = false;
  bool merge_stderr = false;
  std::string folder;
  std::optional<bool> pty;
  std::vector<RankRange> shown_ranks;  // empty: all
  bool fold = false;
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
};

/// The command line and its defaults from the environment, as plain values.
struct Options {
  std::vector<ProgramOptions> programs;
  std::string hostfile;
  std::string default_hostfile;  // from another launcher's variable; an allocation comes before it
  std::string rankfile;
  std::string topology;
  PlacementRequest placement;  // without its programs and pins, which depend on the hosts
  std::optional<uint32_t> cpus_per_mapped_rank;

  SpawnOptions spawn;
  bool flat = false;
  Transport transport = Transport::automatic;
  bool skip_bad_hosts = false;
  std::optional<Millis> keep;
  std::string pool;            // empty: the job starts its own daemons
  std::optional<Millis> idle;  // only for plaunch-ctl start

  Environment environment;  // for every program
  bool clean_environment = false;
  Strings preload;
  bool preload_binary = false;
  bool queue = false;
  std::string commands_file;
  Strings shell;
  uint32_t retries = 0;
  bool detach = false;
  bool survives_failures = false;

  std::optional<StdinTarget> stdin_target;
  std::optional<Rank> terminal_rank;
  OutputOptions output;
  EndOptions end;
  LookOptions look;
  std::string log_file;
  Strings warnings;
};

/// Throws Error.
Options parse_options(const Strings& arguments, const Environment& environment);
struct NamedReport {
  std::string path;
  bool is_certain = true;  // else the options could not be told from the program's
};
/// The value of --report, even if the rest of the line is wrong.
NamedReport report_named_in(const Strings& arguments, const Environment& environment);
std::string help_text();

/// For what follows "plaunch-ctl start NAME". The one program has only host lists. Throws Error.
Options parse_pool_options(const Strings& arguments, const Environment& environment);
std::string pool_options_help();

}  // namespace plaunch
