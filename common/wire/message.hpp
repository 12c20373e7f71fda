#pragma once

// What travels on the tree's links: one variant for each layer and direction. A message's position in its
// variant is its type on the wire.

#include <variant>

#include "common/wire/file_messages.hpp"
#include "common/wire/mpi_messages.hpp"
#include "common/wire/tree_messages.hpp"

namespace plaunch::wire {

using TreeDown = std::variant<Heartbeat, Setup, AddHosts, Leave>;
using TreeUp = std::variant<Heartbeat, Joined, HandBack, HostFailed, HostUnfit, HostLost, KeyLearned,
                            HostSignalled, HostStep, Goodbye>;

using JobDown = std::variant<Prepare, FilePiece, Start, RunTasks, Input, Resize, Signal, Inspect, Credit,
                             Layout, FenceDone, PeerData, MpiAnswer, SharedAnswer, RanksDied, Finish,
                             BeginCopy, CopyPiece, Pull, Recheck, Examine>;
using JobUp = std::variant<Ready, Consumed, Started, Outputs, Activity, Exits, JobFailure, Warning, JobLog,
                           Inspection, LayoutWanted, MpiWaiting, Fence, PeerData, MpiRequest, Done, Swept,
                           Wanted, Pulled, Examined>;

struct ToJob {
  RunId run{};
  JobDown message;
};

struct FromJob {
  RunId run{};
  JobUp message;
};

using Down = std::variant<TreeDown, ToJob>;
using Up = std::variant<TreeUp, FromJob>;

/// Between a daemon and its PMIx helper process.
using ToPmix = std::variant<PmixSetup, FenceDone, PeerData, MpiAnswer, RanksDied>;
using FromPmix = std::variant<PmixListening, PmixClient, Fence, PeerData, MpiRequest>;

/// Where the parts of a job on one host put their messages.
class Outbox {
 public:
  virtual ~Outbox() = default;
  virtual void send(JobUp message) = 0;
};

}  // namespace plaunch::wire
