#pragma once

// Messages that run one job on the tree.

#include "common/values/environment.hpp"
#include "common/values/inventory.hpp"
#include "common/wire/tree_messages.hpp"

namespace plaunch {

using Rank = uint32_t;
enum class Stream : uint8_t { out, err };

}  // namespace plaunch

namespace plaunch::wire {

struct Program {
  Strings arguments;
  std::string directory;
  bool directory_required = false;  // else a host that lacks it uses the home folder
  bool preloaded = false;           // the executable arrives as a staged file
  Environment environment;          // from -x and its like; wins over all else
};

struct ResourceLimit {
  int32_t resource = 0;
  uint64_t soft = 0;
};

/// What only the ranks on the launching machine inherit from plaunch.
struct LauncherContext {
  Environment environment;
  std::vector<ResourceLimit> limits;
  uint32_t umask = 0;
};

struct StdioOptions {
  bool merge_stderr = false;
  bool pty = false;
  bool stdout_is_terminal = false;  // an unfinished line is then shown after a moment
  bool stderr_is_terminal = false;
  bool report_activity = false;
  uint16_t rows = 0;
  uint16_t columns = 0;
};

/// Down: describes a job. Every host answers Ready.
struct Prepare {
  std::string job_id;
  std::string pmix_namespace;  // a secret: whoever knows it can join the job
  uint32_t restart = 0;
  std::vector<Program> programs;
  Environment forwarded;
  std::string launching_user;
  LauncherContext launcher;
  StdioOptions stdio;
  Millis grace{};
  bool probe_devices = false;
  bool is_queue = false;
};

enum class Problem : uint8_t { none, not_found, not_executable, no_directory };

struct ProgramCheck {
  Problem problem = Problem::none;
  std::string detail;
  bool uses_home = false;
};

/// Up: what a host has, and whether it can run each program.
struct Ready {
  HostId host = 0;
  Lineage lineage;
  Inventory inventory;
  Environment gpu_masks;  // as its ranks would inherit them
  std::vector<ProgramCheck> programs;
  std::string address;         // where other hosts can reach it
  std::string parent_address;  // where its parent's connection came from
  uint16_t free_port = 0;
  uint64_t descriptor_limit = 0;
  uint64_t rank_limit = 0;  // how many ranks that many descriptors serve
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
  HostId host = 0;
  uint32_t node_rank = 0;
  std::string node_name;
  bool oversubscribed = false;
  std::vector<Seat> seats;
};

/// Down, each child getting its subtree's plans: start the ranks.
struct Start {
  uint32_t size = 0;
  uint32_t node_count = 0;
  std::string master_address;
  uint16_t master_port = 0;
  std::vector<HostPlan> hosts;
};

/// Down to one host: run a queued task in a free seat.
struct RunTask {
  HostId host = 0;
  uint32_t seat = 0;
  Rank task = 0;
  Strings arguments;  // empty: the seat's program
};

/// Up, on credit: whole lines, except where the limits on an unfinished line gave way.
struct Output {
  Rank rank = 0;
  Stream stream = Stream::out;
  bool continues = false;  // cut to fit the credit: the rest must follow before any other output
  std::string data;
};

/// Output with its data compressed, for one link. FrameReader turns it back into Output.
struct PackedOutput {
  Output output;
  uint32_t size = 0;
};

/// Up: a rank wrote part of a line, which the stall time-out must count.
struct Activity {};

/// Down, to one host or with kHead to all. Empty data is the end of input.
struct Input {
  HostId host = kHead;
  std::string data;
};

/// Down: the next piece of a preloaded file. In Consumed it counts as its size plus one, as it may be empty.
struct FilePiece {
  std::string name;
  uint32_t mode = 0;
  std::string data;
};

/// Up: how much of the input, or of the preloaded files, a host has taken in all.
struct Consumed {
  static constexpr uint64_t kWantsNoMore = std::numeric_limits<uint64_t>::max();
  HostId host = 0;
  uint64_t total = 0;
};

/// Down: pass a signal to the ranks. With `ends_job`, SIGKILL follows after the grace time.
struct Signal {
  int32_t number = 0;
  bool ends_job = false;
};

/// Up, at once and ahead of any output that waits for credit.
struct RankExit {
  Rank rank = 0;
  int32_t code = 0;
  int32_t signal = 0;
  bool ended_by_plaunch = false;
  bool never_started = false;
  std::string cause;  // completes "rank N on HOST ..." where the status alone does not tell
  Micros run_time{};
  uint64_t max_rss = 0;
  uint32_t mpi_sessions = 0;
  bool mpi_unfinalized = false;
  std::string stderr_tail;
};

/// Up: the job cannot go on. `cause` completes "rank N on HOST ..." or, with no rank, "HOST ...".
struct JobFailure {
  static constexpr Rank kNoRank = std::numeric_limits<Rank>::max();
  HostId host = 0;
  Rank rank = kNoRank;
  int32_t status = 0;
  std::string cause;
};

/// Up: completes "HOST ...".
struct Warning {
  HostId host = 0;
  std::string text;
};

/// Down: describe the running ranks.
struct Inspect {
  static constexpr Millis kTimeLimit = 15s;
};

struct RankState {
  Rank rank = 0;
  std::string state;
  Millis cpu_time{};
  uint64_t rss = 0;
  Millis silent_for{};
  Strings frames;  // innermost first
  std::string why_no_frames;
};

/// Up: the answer to Inspect.
struct Inspection {
  HostId host = 0;
  std::vector<RankState> ranks;
};

}  // namespace plaunch::wire
