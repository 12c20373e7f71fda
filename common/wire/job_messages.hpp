#pragma once

// Messages that run one job on the tree. The client protocol carries some of these structs too, so add
// members only at the end.

#include "common/wire/tree_messages.hpp"

namespace plaunch {

enum class Stream : uint8_t { out, err };

/// Both ends are included.
struct RankRange {
  Rank first = 0;
  Rank last = 0;
};

/// An empty list stands for all ranks.
inline bool is_among(Rank rank, const std::vector<RankRange>& ranges) {
  for (const RankRange& range : ranges) {
    if (range.first <= rank && rank <= range.last) return true;
  }
  return ranges.empty();
}

}  // namespace plaunch

namespace plaunch::wire {

struct Program {
  Strings arguments;
  std::string directory;
  bool directory_required = false;  // else a host that lacks it uses the home folder
  bool preloaded = false;           // the executable arrives as a staged file
  Environment environment;          // from -x and its like; wins over all else
  std::string search_first;         // folders that come before PATH
  std::string process_set;
  // As under Hydra, of the forwarded variables other hosts get only these. The launching one gets all.
  std::optional<Strings> forwards_only;
  Strings not_forwarded;
};

/// A command that runs some ranks, as a profiler does. In its words, %r is the rank.
struct Wrapper {
  Strings command;
  std::vector<RankRange> ranks;
};

struct ResourceLimit {
  int32_t resource = 0;
  uint64_t soft = 0;
};

/// What ranks inherit from plaunch's own process.
struct LauncherContext {
  Environment environment;  // only for those on the launching machine
  std::vector<ResourceLimit> limits;
  uint32_t umask = 0;
};

/// Down: the size of the terminal rank's window.
struct Resize {
  uint16_t rows = 0;
  uint16_t columns = 0;
};

struct StdioOptions {
  bool merge_stderr = false;
  bool pty = false;
  bool stdout_is_terminal = false;  // an unfinished line is then shown after a moment
  bool stderr_is_terminal = false;
  bool report_activity = false;
  Resize window;
  std::optional<Rank> terminal_rank;
};

/// Where shipped folders are, in a host's home.
constexpr std::string_view kWorkFolder = "~/.plaunch/work";

/// What every host is told of a job.
struct JobDescription {
  std::string job_id;
  std::string pmix_namespace;  // a secret: whoever knows it can join the job
  uint32_t restart = 0;
  std::vector<Program> programs;
  Environment forwarded;
  std::string launching_user;
  LauncherContext launcher;
  StdioOptions stdio;
  Millis grace{};
  bool is_queue = false;
  bool confirms_start = false;
  bool logs = false;
  bool survives_failures = false;  // ULFM
  bool is_spawned = false;
  bool sets_threads = true;  // OMP_NUM_THREADS
  std::string interface;     // a name or a CIDR range; empty: the libraries choose
  std::vector<Wrapper> wrappers;
  bool starts_in_stage = false;
  bool tells_universe = false;    // in OMPI_UNIVERSE_SIZE
  bool numbers_programs = false;  // argv[0] ends in the rank
  bool sets_mpi = true;           // these three are sets of variables
  bool sets_torch = true;
  bool sets_jax = false;
  uint32_t most_restarts = 0;
  std::string health_check;  // a shell command
  std::optional<Millis> task_timeout;
  std::optional<Rank> task;        // in the world of a task of several ranks
  std::optional<RunId> staged_by;  // the run that has its preloaded files, if that is another
  std::string shipped_name;        // of the folder in kWorkFolder that the job holds
  bool is_errand = false;          // it starts no rank
  bool is_check = false;           // the hosts listen on their free ports, for Examine

  /// Its hosts get Recheck before Start.
  bool is_checked_twice() const { return !shipped_name.empty() || !health_check.empty(); }
};

/// Down, first for every run. Each of its hosts answers Ready.
struct Prepare {
  JobDescription job;
  std::optional<std::vector<HostId>> hosts;  // empty: all that are in the tree, or join it before Start
  uint32_t output_window = 0;
  std::optional<HostId> first_host;  // if it is known; the others then need no free port
};

enum class Problem : uint8_t { none, not_found, not_executable, no_directory, no_interface };

struct ProgramCheck {
  Problem problem = Problem::none;
  std::string detail;
  bool uses_home = false;
  std::string missing_home;  // where that cannot be entered either, and the ranks start in /

  bool operator==(const ProgramCheck&) const = default;
};

/// Up, merged at each level: whether hosts can run each program, with like answers listed once.
struct Ready {
  struct Member {
    HostId host{};
    uint16_t free_port = 0;
    uint64_t descriptor_limit = 0;
    uint64_t rank_limit = 0;  // how many more ranks that many descriptors serve
    std::string address;      // on the job's interface, if it names one
  };
  struct Group {
    std::vector<ProgramCheck> programs;
    std::vector<Member> members;
  };

  std::vector<Group> groups;
};

/// A place for one process: a rank's, or in a queue the one that task after task takes.
struct Seat {
  Rank rank = 0;
  uint32_t program = 0;
  std::vector<uint32_t> cpus;  // empty: unbound
  bool binding_required = false;
  uint32_t threads = 1;
  uint64_t memory_ceiling = 0;  // zero: none
  bool reads_stdin = false;
  Environment environment;
  Strings unset;
};

struct HostPlan {
  HostId host{};
  uint32_t node_rank = 0;
  std::string node_name;
  bool oversubscribed = false;
  std::vector<Seat> seats;
};

/// Down, each child getting its subtree's plans: the job's seats.
struct Start {
  uint32_t size = 0;
  uint32_t node_count = 0;
  std::string master_address;
  uint16_t master_port = 0;
  std::vector<HostPlan> hosts;
  bool sweeps_tasks = false;
  Environment step_variables;  // under Slurm: those of srun's that take the whole plan to work out
  uint32_t universe = 0;       // only if the job tells its ranks of it
};

/// A rank or a queued task, and the free seat that it takes.
struct Task {
  HostId host{};
  SeatId seat{};
  Rank rank = 0;
  Strings arguments;             // these follow the program's own
  std::optional<Seat> moved_to;  // in a pool, where another job holds part of the seat
};

/// Down, each child getting its subtree's: start these processes.
struct RunTasks {
  std::vector<Task> tasks;
};

/// Up, merged at each level, if the job asks for it: this many hosts have started their ranks.
struct Started {
  uint32_t hosts = 0;
};

/// Whole lines, except where the limits on an unfinished line gave way.
struct Output {
  Rank rank = 0;
  Stream stream = Stream::out;
  bool continues = false;  // cut to fit the credit: the rest must follow before any other output
  std::string data;
  HostId host{};
  uint32_t unpacked_size = 0;  // not zero while the data is compressed, which no client sees
};

/// Up, on credit.
struct Outputs {
  std::vector<Output> pieces;
};

/// Down, on one link only: this much more of the job's output may be sent.
struct Credit {
  uint64_t amount = 0;
};

/// Up: a rank wrote part of a line, which the stall time-out must count.
struct Activity {};

/// Down to the hosts whose ranks read it. Empty data is the end of input.
struct Input {
  std::string data;
};

/// Down: the next piece of a preloaded file. In Consumed it counts as its size plus one, as it may be empty.
struct FilePiece {
  std::string name;
  uint32_t mode = 0;
  std::string data;
};

/// What goes down to the hosts at the pace of the slowest.
enum class Feed : uint8_t { files, input, shipped, carried };
constexpr size_t kFeeds = 4;

/// Up, merged at each level: how much the slowest host has taken in all.
struct Consumed {
  Feed feed = Feed::files;
  std::optional<uint64_t> total;  // empty: none wants more
};

/// Down: pass a signal to the ranks. With `ends_job`, SIGKILL follows after the grace time.
struct Signal {
  int32_t number = 0;
  bool ends_job = false;
};

struct RankExit {
  Rank rank = 0;
  int32_t pid = 0;
  int32_t code = 0;
  int32_t signal = 0;
  bool ended_by_plaunch = false;
  bool never_started = false;
  std::optional<Fault> cause;  // where the status alone does not tell
  Micros run_time{};
  uint64_t max_rss = 0;
  uint32_t mpi_sessions = 0;
  bool mpi_unfinalized = false;
  std::string stderr_tail;

  bool is_failure() const { return !ended_by_plaunch && (code != 0 || signal != 0 || mpi_unfinalized); }
};

/// Up, ahead of any output that waits for credit. Failures go at once, and the rest are merged.
struct Exits {
  std::vector<RankExit> ranks;
};

/// Up: the job cannot go on.
struct JobFailure {
  HostId host{};
  std::optional<Rank> rank;
  int32_t status = 0;
  Fault fault;
};

/// Up: the job goes on, but its user should know.
struct Warning {
  HostId host{};
  std::optional<Rank> rank;
  Fault fault;
};

/// Up, if the job asks for it: a line for its log.
struct JobLog {
  HostId host{};
  std::string text;
};

/// Down: describe the running ranks.
struct Inspect {
  static constexpr Millis kStackTimeLimit = 15s;
  static constexpr Millis kGpuTimeLimit = 2s;

  uint64_t request = 0;
  bool stacks = false;
  bool gpus = false;
};

struct RankState {
  Rank rank = 0;
  int32_t pid = 0;
  std::string state;
  Millis cpu_time{};
  uint64_t rss = 0;
  Millis silent_for{};
  std::string last_line;
  Strings frames;  // innermost first
  std::string why_no_frames;
};

struct GpuUse {
  std::string pci;
  uint32_t percent = 0;
  uint64_t memory = 0;
};

/// Up: one host's answer to Inspect.
struct Inspection {
  uint64_t request = 0;
  HostId host{};
  std::vector<RankState> ranks;
  std::vector<GpuUse> gpus;
};

/// Down, once any folder is shipped: look for the programs again, and run the health check. Each host answers
/// Ready.
struct Recheck {};

/// Down, under --check: run the health check, and connect to rank 0's host.
struct Examine {
  std::string address;
  uint16_t port = 0;  // zero: there is nothing to connect to
};

/// Up, merged at each level: the answer to Examine.
struct Examined {
  struct Member {
    HostId host{};
    std::vector<Fault> faults;
  };

  std::vector<Member> members;
};

/// Down: the run is over; sweep, deliver the last output, then answer Done.
struct Finish {
  bool sweep = true;
};

/// Up, on one link only, if Done must wait for credit: none of the run's processes is left in this subtree.
struct Swept {};

/// Up, on one link only: nothing more will come from this subtree for this run.
struct Done {};

}  // namespace plaunch::wire
