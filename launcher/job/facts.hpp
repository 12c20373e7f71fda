#pragma once

// What a job has to tell, as facts; launcher/client/wording.cpp makes the sentences. The client protocol
// carries all of these, so add members and alternatives only at the end.

#include <algorithm>
#include <variant>

#include "common/wire/file_messages.hpp"

namespace plaunch {

enum class Phase : uint8_t { waiting, preparing, staging, running, diagnosing, ending, finishing, over };

struct RankFailure {
  Rank rank = 0;
  HostId host{};
  int32_t status = 0;
  Fault fault;
  std::string stderr_tail;
};

struct BadHosts {
  std::vector<wire::HostFailed> hosts;
};
/// Placement's reason why the job does not fit.
struct NoFit {
  std::string reason;
};
struct ProgramProblem {
  uint32_t program = 0;
  wire::ProgramCheck check;
  std::vector<HostId> hosts;
};
struct CannotRun {
  std::vector<ProgramProblem> problems;
};
struct TooFewDescriptors {
  wire::Ready::Member room;
  uint64_t ranks = 0;
};
/// An option names a rank that the job lacks.
struct NoSuchRank {
  Rank rank = 0;
  uint64_t size = 0;
};
struct HostFault {
  DaemonId host;
  Fault fault;
};
struct HeadLost {
  Fault fault;
};
struct Signalled {
  int32_t signal = 0;
};
struct TimedOut {
  Phase phase = Phase::running;
  std::vector<HostId> awaited;
};
struct Stalled {};
struct MixedMpi {};
/// The client could not go on. With no message the job ends quietly, as for a closed pipe.
struct ClientFailure {
  std::string message;
};
struct PoolEnded {
  bool by_allocation = false;  // else it was stopped
};

/// Why a job ends, other than a rank's failure.
using Cause =
    std::variant<BadHosts, NoFit, CannotRun, TooFewDescriptors, NoSuchRank, HostFault, wire::HostLost,
                 HeadLost, Signalled, TimedOut, Stalled, MixedMpi, ClientFailure, PoolEnded>;

/// All that has gone wrong with a run.
struct Failure {
  std::optional<Cause> cause;
  std::vector<RankFailure> ranks;
  bool began_with_a_rank = false;
  uint64_t others_ended = 0;  // the ranks that we end, without those in `ranks`
  std::vector<Rank> awaiting_retry;
  uint64_t not_run = 0;
  std::optional<uint64_t> tasks_done;  // of a queue, with those of an earlier job
};

struct Outcome {
  int32_t status = 0;
  Failure failure;
  bool was_announced = false;
  std::vector<HostFault> later_losses;  // after another failure had come first
  bool had_started = false;
  bool is_urgent = false;  // the user, the clock or a broken stream has asked for the end
};

/// Hosts that lack a program's folder, whose ranks start in the home folder.
struct AtHome {
  uint32_t program = 0;
  std::vector<HostId> hosts;
  std::vector<HostId> homeless;  // these lack the home folder too, and their ranks start in /
  std::string home;              // of the first of those
};

/// Hosts that are up, and that cannot run this job.
struct Unfit {
  std::vector<HostId> hosts;
  Cause cause;
};
struct OthersGoOn {
  RankFailure failure;
};
struct SpareLost {
  wire::HostLost loss;
};
struct AlreadyEnding {};
struct EndUnconfirmed {
  std::vector<HostId> hosts;
  bool gave_up = false;
};
struct OutputDropped {};
/// A world has started. Its ranks are numbered after all the job's earlier ones.
struct Spawned {
  Rank first_rank = 0;
  uint32_t size = 0;
  std::string command;
};
/// Null for a rank of the first world.
inline const Spawned* world_of(Rank rank, const std::vector<Spawned>& worlds) {
  const auto later = std::ranges::upper_bound(worlds, rank, {}, &Spawned::first_rank);
  return later == worlds.begin() ? nullptr : &*(later - 1);
}
struct SpawnFailed {
  Rank rank = 0;
  HostId host{};
  std::vector<wire::Program> programs;
  Cause cause;
};
/// Under ULFM.
struct LossSurvived {
  wire::HostLost loss;
  std::vector<Rank> ranks;
};

/// Its last tasks have all failed, while another host's succeed.
struct HostRested {
  HostId host{};
  uint32_t failures = 0;
  Fault last_fault;
  bool are_uncounted = false;
};
/// A queue goes on without a host.
struct TasksLost {
  wire::HostLost loss;
  std::vector<Rank> tasks;
  Millis wait{};  // until they run again
};

struct NothingToCarry {
  HostId host{};
};

/// A Failure here is one that is being acted on, while the ranks still end.
using JobNotice =
    std::variant<AtHome, wire::Warning, OthersGoOn, SpareLost, Failure, AlreadyEnding, EndUnconfirmed,
                 OutputDropped, Spawned, SpawnFailed, LossSurvived, HostRested, TasksLost, NothingToCarry>;

/// The answer to a request to inspect the ranks. One that nobody asked for, as --stacks gives, has request 0.
struct Inspected {
  uint64_t request = 0;
  Phase phase = Phase::running;
  std::vector<wire::Inspection> hosts;
  std::vector<HostId> silent;  // those that did not answer or, before the start, are awaited
};

/// Every host has started its ranks. Only a job that asks for this gets it.
struct Running {
  uint64_t ranks = 0;
};
/// Answered by one Input, FilePiece or FolderPiece.
struct WantsData {
  wire::Feed feed = wire::Feed::input;
  std::optional<wire::Wanted> wanted;  // as in Pull
};
/// No rank reads stdin any more.
struct InputClosed {};

/// One try at a task has come to its own end. Only a queue that asks for this gets it.
struct TaskEnded {
  Rank task = 0;
  HostId host{};
  int32_t status = 0;
  uint32_t tries = 0;
  Micros run_time{};
};

/// How far a copy of a folder has come.
struct Copying {
  enum class Kind : uint8_t { ship, carry, collect };

  Kind kind = Kind::ship;
  uint64_t bytes_sent = 0;
  uint64_t bytes_in_all = 0;  // zero while the files are listed
};

/// A Pulled here is for --collect.
using JobEvent = std::variant<wire::Output, JobNotice, Inspected, Running, WantsData, InputClosed, TaskEnded,
                              wire::Pulled>;

}  // namespace plaunch
