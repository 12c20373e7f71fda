#pragma once

#include "launcher/batch/batch_system.hpp"
#include "launcher/cli/options.hpp"
#include "launcher/control/protocol.hpp"

namespace plaunch {

/// How the launching machine may be named.
struct LocalIdentity {
  std::string host_name;
  std::string user;
  Strings addresses;
  bool (*resolves_here)(const std::string& name) = nullptr;  // asked only of our own name with a domain added
};

/// The hosts of a job, and its request in terms of them.
struct Selection {
  Hosts hosts;
  std::string source;  // "hosts.txt", "-H", "the Slurm allocation", "this machine"
  std::optional<Allocation> allocation;
  DaemonStart daemon_start;
  PlacementRequest request;
  std::vector<protocol::HostChoice> chosen;  // those that the job may use, in its order
  bool names_hosts = false;
  bool is_in_allocation = false;  // its own, or its pool's
  Strings warnings;

  bool starts_in_steps() const { return daemon_start.way == DaemonStart::Way::steps; }
};

std::string warning_for_unmatched_exclusions(const std::set<std::string>& names);

/// Throws Error if the programs' -H lists together stand for too many names.
void check_host_lists(const Options& options);

/// Settles among -H, the hostfile, the rankfile, the allocation and this machine. Throws Error.
Selection select_hosts(const Options& options, const Environment& environment, const LocalIdentity& local);

/// The same, as this machine knows itself. It may block on a name look-up.
Selection select_hosts_here(const Options& options, const Environment& environment, const std::string& user);

/// Within a pool: all its hosts, unless -H, a hostfile or a rankfile names some. Throws Error.
Selection select_in_pool(const Options& options, const protocol::PoolStatus& pool,
                         const std::string& own_name);

}  // namespace plaunch
