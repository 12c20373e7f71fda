#pragma once

// Messages that build the tree and keep it alive. None of them knows of jobs.

#include "common/values/environment.hpp"
#include "common/values/fault.hpp"
#include "common/values/inventory.hpp"
#include "common/values/route.hpp"

namespace plaunch::wire {

/// How a daemon came to be in the tree.
struct Lineage {
  DaemonId parent;
  LinkKind link = LinkKind::local;
  Micros login_time{};
};

/// One srun, which starts a waiting daemon on each of the nodes.
struct SlurmStep {
  Strings nodes;
  Strings options;
};

/// Both ways, on one link only.
struct Heartbeat {};

/// Down, first on every link: who the daemon is, and the hosts that it must start.
struct Setup {
  std::optional<HostId> self;  // empty for a head daemon whose machine takes no ranks
  bool is_head = false;
  Lineage lineage;
  SpawnOptions options;
  bool probe_devices = false;
  std::vector<Route> share;            // the head daemon gets its hosts by AddHosts
  std::vector<SlurmStep> slurm_steps;  // head only: how srun starts the daemons of added hosts
  bool by_batch_command = false;
  std::optional<Inventory> inventory;  // head only: its host's, if plaunch has read that meanwhile
};

/// To the head daemon: start these hosts too.
struct AddHosts {
  std::vector<Route> routes;
  // For hosts that Setup did not foresee.
  std::map<uint32_t, SshProfile> profiles;
  std::vector<SlurmStep> slurm_steps;
  std::optional<HostId> self;  // the head daemon's own
};

/// Down: start no more hosts, and exit once the jobs are done.
struct Leave {};

/// Up, merged at each level: hosts that are now in the tree, with like hardware listed once.
struct Joined {
  struct Member {
    HostId host{};
    Lineage lineage;
    uint64_t memory = 0;
    std::string address;         // where other hosts can reach it
    std::string parent_address;  // where its parent's connection came from
  };
  struct Group {
    Inventory inventory;    // without the memory, which differs by a few pages
    Environment gpu_masks;  // those of the daemon's own environment
    std::vector<Member> members;
  };

  std::vector<Group> groups;
};

/// Up to the head daemon: hosts that an inner daemon cannot start.
struct HandBack {
  std::vector<Route> routes;
};

/// Up: no daemon could be started there.
struct HostFailed {
  HostId host{};
  std::vector<DaemonId> tried_from;
  Fault fault;
};

/// Up: its daemon runs and passes messages on, but cannot tell what the host has.
struct HostUnfit {
  HostId host{};
  Fault fault;
};

/// Up: a running daemon is gone, and with it the way to the hosts below.
struct HostLost {
  HostId host{};
  DaemonId parent;
  Fault fault;
  std::vector<HostId> below;
  Millis unaware_for{};  // until it starts to end its ranks, at the latest
};

/// Up: a daemon was told to end. It ends its ranks, and exits when its jobs are done.
struct HostSignalled {
  std::optional<HostId> host;  // as in Setup::self
  bool is_head = false;
  int32_t status = 0;
  Fault fault;
};

/// Up: a key that the user's policy accepted, for the launcher to add to known_hosts.
struct KeyLearned {
  HostId host{};
  std::string blob;
};

/// Up, for the log: how far the start of a host has come.
struct HostStep {
  HostId host{};
  DaemonId parent;
  std::string text;
};

/// Up, on one link only: the end of this link is no loss.
struct Goodbye {};

}  // namespace plaunch::wire
