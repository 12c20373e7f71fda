#pragma once

#include "common/values/environment.hpp"
#include "common/wire/job_messages.hpp"
#include "launcher/placement/request.hpp"

namespace plaunch {

struct ProgramOptions {
  Strings arguments;
  Demand demand;
  Strings host_lists;
  std::optional<std::string> directory;
  Environment environment;
};

struct StdinTarget {
  enum class Kind : uint8_t { rank, all, none };
  Kind kind = Kind::rank;
  Rank rank = 0;
};

struct EndOptions {
  std::optional<Millis> timeout;
  std::optional<Millis> stall_timeout;
  Millis grace = 10s;
  bool keep_going = false;
  uint32_t restarts = 0;
  bool sweep = true;
  bool stacks = false;
};

struct OutputOptions {
  bool tag = false;
  bool timestamp = false;
  bool merge_stderr = false;
  std::string folder;
  std::optional<bool> pty;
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

  Environment environment;  // for every program
  bool clean_environment = false;
  Strings preload;
  bool preload_binary = false;
  bool queue = false;
  std::string commands_file;
  uint32_t retries = 0;

  std::optional<StdinTarget> stdin_target;
  OutputOptions output;
  EndOptions end;
  LookOptions look;
  Strings warnings;
};

/// Throws Error.
Options parse_options(const Strings& arguments, const Environment& environment);
/// The value of --report, even if other values are wrong. Throws Error if the options cannot be told apart.
std::string report_named_in(const Strings& arguments);
std::string help_text();

}  // namespace plaunch
