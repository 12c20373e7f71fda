#pragma once

// The client protocol: what clients say to a controller, and what plaunch-ctl says to a job's plaunch.
//
// Its two ends may be different builds. To change it, add a member at the end of a struct, with a default
// that means "as before", or an alternative at the end of a variant, and raise kProtocolVersion. A newer
// client then speaks every earlier version, since codec.hpp leaves out what has its default.

#include "common/wire/framing.hpp"
#include "launcher/job/facts.hpp"
#include "launcher/job/ledger.hpp"
#include "launcher/placement/pool_plan.hpp"

namespace plaunch::protocol {

constexpr uint32_t kProtocolVersion = 6;

/// The marked line with which the listening side starts.
std::string greeting();
/// Throws Error unless this client can speak to whoever sent `line`. `peer` names it.
void check_greeting(std::string_view line, std::string_view peer);

// From a client to the controller.

/// Answered by PoolStatus: at once or, for whoever starts the pool, when every host is up or bad.
struct DescribePool {
  bool awaits_start = false;
  bool wants_log = false;
};
/// The controller hangs up when it has ended.
struct StopPool {};

struct HostChoice {
  HostId id{};
  std::optional<uint32_t> slots;  // in a pool, the most that the job takes there
};

struct Submit {
  JobSpec spec;
  PlacementRequest placement;
  std::vector<HostChoice> chosen;  // in the job's order
  bool names_hosts = false;        // else it has just taken all of a pool's
  Hosts declared;                  // by HostId; empty in a pool, which has its own
  std::string source;
  std::optional<Inventory> topology;
  std::optional<Millis> time_left;  // of --timeout
  std::optional<Millis> keep_for;
  bool skip_bad_hosts = false;
  bool check_only = false;
  bool wants_plan = false;  // as Placed, which it answers with AcceptPlan
  bool wants_inventories = false;
  bool wants_results = false;
};
struct AcceptPlan {};
/// After a RunEnded that is not the last: the client is ready for the next run.
struct AcceptEnd {};
struct Interrupt {
  int32_t signal = 0;
};
/// Empty after the last.
struct NextPiece {
  std::optional<wire::FilePiece> piece;
};
struct Written {
  uint64_t cost = 0;
};
struct GiveUp {
  int32_t status = 0;
  ClientFailure failure;
};
struct AskProgress {};
/// Answered by Results, with the same number.
struct AskResults {
  uint64_t request = 0;
  bool only_running = false;  // a queue may have millions of others
};

/// The answer to each piece of --collect.
struct Collected {
  HostId host{};
  bool has_failed = false;
};

using Request = std::variant<DescribePool, StopPool, Submit, AcceptPlan, AcceptEnd, Interrupt, wire::Input,
                             NextPiece, Written, wire::Resize, GiveUp, wire::Inspect, AskProgress, AskResults,
                             wire::FolderPiece, Collected>;

// From the controller to a client.

enum class HostState : uint8_t { absent, awaited, up, down };

struct HostView {
  HostId id{};
  HostState state = HostState::absent;
  std::optional<wire::Lineage> lineage;  // of its last daemon
  std::optional<Fault> fault;            // why it is down
  std::optional<uint32_t> slots;
  std::shared_ptr<const Inventory> inventory;  // only on request, as are the masks
  Environment gpu_masks;
  std::vector<Fault> findings;  // of --check
};

/// A run as it stands.
struct Snapshot {
  std::vector<HostView> hosts;
  Plan plan;
  std::vector<Ledger::Entry> ranks;  // empty until they start
  bool applies_binding = true;
  Micros spawn_time{};
  Micros run_time{};
  std::map<Rank, Ledger::Entry> running;  // instead of `ranks`, if only these were asked for
  std::vector<Spawned> spawned;
};

struct Amount {
  uint64_t free = 0;
  uint64_t total = 0;
};

struct PoolHostStatus {
  Host declared;
  HostState state = HostState::absent;
  std::optional<wire::HostFailed> failure;
  Amount slots;
  Amount cores;
  Amount memory;
  Amount gpus;
  std::map<std::string, Amount> resources;
};

struct PoolStatus {
  std::vector<PoolHostStatus> hosts;  // by HostId
  uint32_t running = 0;
  uint32_t waiting = 0;
  bool is_ending = false;
  bool is_in_allocation = false;
};

/// The first answer to Submit.
struct Accepted {};
/// A kept tree is busy or broken, or a pool is ending or cannot start. Nothing of the job has run.
struct Declined {
  std::string detail;
};

struct Skipping {
  BadHosts bad;
};
/// The job waits in a pool.
struct Waiting {
  std::vector<Shortage> shortages;
  std::vector<HostId> down;    // hosts that it needs
  bool is_behind_job = false;  // room is kept for an earlier one
};
struct AwaitingLostRanks {
  Millis span{};
};
struct NoTimeToRestart {};
struct RestartCancelled {
  Cause cause;
};
struct Restarting {
  uint32_t restart = 0;
  std::vector<HostId> dropped;
};
/// Something that the controller itself could not do.
struct Trouble {
  std::string detail;
};
/// The first failure fell there twice running, and their ranks have moved to spares.
struct LeavingSuspects {
  std::vector<HostId> hosts;
};
/// The job had dropped them, and is too small without them.
struct TryingAgain {
  std::vector<HostId> hosts;
};
/// A restart has another number of ranks.
struct Resized {
  uint64_t before = 0;
  uint64_t after = 0;
};
/// Under -pergpu.
struct WithoutGpus {
  std::vector<HostId> hosts;
};
struct AwaitingRestart {
  Millis span{};
};
/// They had ranks only in earlier runs.
struct NotCollected {
  BadHosts bad;
};
struct CollectionCancelled {
  Cause cause;
};
using Notice = std::variant<Skipping, Waiting, AwaitingLostRanks, NoTimeToRestart, RestartCancelled,
                            Restarting, Trouble, Unfit, LeavingSuspects, TryingAgain, Resized, WithoutGpus,
                            AwaitingRestart, NotCollected, CollectionCancelled>;

/// With an empty plan if the job does not fit.
struct Placed {
  Snapshot snapshot;
  uint32_t restart = 0;
};

struct Progress {
  Phase phase = Phase::waiting;
  bool has_started = false;
  uint32_t hosts = 0;
  uint32_t hosts_up = 0;
  std::vector<HostId> awaited;
  uint32_t ranks = 0;  // zero while that is unknown
  uint32_t running = 0;
  uint32_t waiting = 0;
  uint32_t failed = 0;
  std::optional<Copying> copying;
};

struct Results {
  uint64_t request = 0;
  Snapshot snapshot;
};

enum class Level : uint8_t { debug, info, warning };

struct LogRecord {
  Level level = Level::info;
  std::string origin;  // the host whose daemon says it; empty: the controller
  std::string text;
  std::optional<Fault> fault;  // follows the text
};

struct RunEnded {
  Outcome outcome;
  Snapshot snapshot;
  bool awaits_accept = false;  // another run may follow
  bool was_moved = false;      // no rank started, and it is placed again
};

struct Ended {
  int32_t status = 0;
  bool tree_is_leaving = false;  // the controller hangs up when the last daemon has gone
  std::string error;             // only for plaunch-ctl
};

using Event = std::variant<PoolStatus, Accepted, Declined, JobEvent, Notice, Placed, Progress, Results,
                           LogRecord, RunEnded, Ended>;

// Between plaunch-ctl and the plaunch that is a job's client.

struct AskStatus {};
/// Answered by Ended in the end, and until then by the job's output if that is wanted.
struct Follow {
  bool wants_output = false;
};
using Query = std::variant<AskStatus, AskResults, wire::Inspect, Follow>;

/// A run that is over.
struct Attempt {
  int64_t start = 0;  // in milliseconds since 1970
  Micros length{};
  int32_t status = 0;
  std::string error;
  std::vector<HostId> hosts;  // with ranks
};

struct JobStatus {
  std::string command;
  std::string pool;
  int64_t submitted = 0;  // in milliseconds since 1970
  Progress progress;
  Strings host_labels;  // by HostId
  std::string record;   // the folder, if it is detached
  std::vector<Attempt> attempts;
};
/// As the job's plaunch writes it.
struct Text {
  Stream stream = Stream::out;
  std::string bytes;
};
using Answer = std::variant<JobStatus, Results, Inspected, Text, Ended>;

}  // namespace plaunch::protocol

namespace plaunch::wire {
template <>
inline constexpr bool kIsVersioned<protocol::Request> = true;
template <>
inline constexpr bool kIsVersioned<protocol::Event> = true;
template <>
inline constexpr bool kIsVersioned<protocol::Query> = true;
template <>
inline constexpr bool kIsVersioned<protocol::Answer> = true;
}  // namespace plaunch::wire
