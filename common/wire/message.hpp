#pragma once

#include <variant>

#include "common/wire/job_messages.hpp"
#include "common/wire/mpi_messages.hpp"
#include "common/wire/tree_messages.hpp"

namespace plaunch::wire {

/// A message's position here is its type on the wire.
using Message =
    std::variant<Heartbeat, Setup, HostStep, HandBack, HostFailed, HostLost, KeyLearned, Credit, Finish, Done,
                 Prepare, Ready, Start, RunTask, Output, Activity, Input, FilePiece, Consumed, Signal,
                 RankExit, JobFailure, Warning, Inspect, Inspection, LayoutWanted, Layout, MpiWaiting, Fence,
                 FenceDone, PeerData, PmixSetup, PmixListening, PmixClient, PackedOutput>;

/// Where a component puts the messages that it produces.
class Outbox {
 public:
  virtual ~Outbox() = default;
  virtual void send(Message message) = 0;
};

}  // namespace plaunch::wire
