#pragma once

#include "common/values/environment.hpp"
#include "common/wire/tree_messages.hpp"
#include "launcher/hosts/host.hpp"

namespace plaunch {

/// The hosts that a batch system has granted to the job that we run in.
struct Allocation {
  std::string system;
  std::string job_id;
  Hosts hosts;
  std::optional<uint32_t> cpus_per_task;
  Strings remote_shell;  // where the system has its own

  bool is_slurm() const { return system == "Slurm"; }
};

/// Empty outside an allocation. One that cannot be read is an Error, never a silent local run.
std::optional<Allocation> find_allocation(const Environment& environment);

/// True once the allocation that `environment` describes is known to be over. It blocks, and throws Error.
bool allocation_has_ended(const Environment& environment);
/// How often to ask that.
Millis allocation_check_interval(const Environment& environment);

/// Each node's GPUs, from what `scontrol -d show job` printed.
std::map<std::string, uint32_t> parse_slurm_gpus(std::string_view job_details);

/// The sruns that start a daemon, with all of its node's GPUs, on each of `used`.
std::vector<wire::SlurmStep> plan_slurm_steps(const Allocation& allocation, const Hosts& used,
                                              const Environment& environment);

}  // namespace plaunch
