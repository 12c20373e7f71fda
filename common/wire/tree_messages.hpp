#pragma once

// Messages that build the tree and keep it alive.

#include "common/values/route.hpp"

namespace plaunch::wire {

/// How a daemon came to be in the tree.
struct Lineage {
  HostId parent = kHead;
  LinkKind link = LinkKind::local;
  Micros login_time{};
};

/// One srun, which starts a waiting daemon on each of the nodes.
struct SlurmStep {
  Strings nodes;
  Strings options;
};

/// Down, first on every link: who the daemon is, and the hosts that it must start.
struct Setup {
  HostId self = kHead;
  bool is_head = false;
  Lineage lineage;
  uint32_t output_window = 0;
  SpawnOptions options;
  std::vector<Route> share;
  std::vector<SlurmStep>
      slurm_steps;  // head only; the share is spawned once these have said where it listens
};

/// Up, for -v.
struct HostStep {
  HostId host = 0;
  HostId parent = kHead;
  std::string text;
};

/// Up to the head daemon: hosts that an inner daemon cannot start.
struct HandBack {
  std::vector<Route> routes;
};

/// Up: no daemon could be started there.
struct HostFailed {
  HostId host = 0;
  std::vector<HostId> tried_from;
  std::string cause;  // without the host's name, so that like failures fold
};

/// Up: a running daemon is gone, and with it the way to the hosts below.
struct HostLost {
  HostId host = 0;
  HostId parent = kHead;
  std::string cause;
  std::vector<HostId> below;
  Millis unaware_for{};  // until it starts to end its ranks, at the latest
};

/// Up: a key that the user's policy accepted, for the launcher to add to known_hosts.
struct KeyLearned {
  HostId host = 0;
  std::string blob;
};

/// Both ways, on one link only.
struct Heartbeat {};

/// Down, on one link only: this much more output may be sent.
struct Credit {
  uint64_t amount = 0;
};

/// Down: the job is over; sweep, deliver the last output, then answer Done.
struct Finish {
  bool sweep = true;
  Millis keep_for{};        // zero ends the tree
  std::string keep_socket;  // where the head daemon then waits
};

/// Up, on one link only: nothing more will come from this subtree for this job.
struct Done {};

}  // namespace plaunch::wire
