#pragma once

#include "launcher/batch/allocation.hpp"
#include "launcher/cli/options.hpp"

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
  bool uses_srun = false;
  PlacementRequest request;
};

/// Settles among -H, the hostfile, the rankfile, the allocation and this machine. Throws Error.
Selection select_hosts(const Options& options, const Environment& environment, const LocalIdentity& local);

}  // namespace plaunch
