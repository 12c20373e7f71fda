#pragma once

#include <sys/resource.h>

#include "common/wire/job_messages.hpp"

namespace plaunch {

/// Who started this daemon, which tells what its own environment is worth to the ranks.
enum class Origin { launcher, login, srun };

/// What stays the same about a daemon from one job to the next.
struct HostFacts {
  Origin origin = Origin::login;
  pid_t guardian = 0;
  HostId self{};
  Millis patience{};                  // with a file system that does not answer
  std::string job_folder_prefix;      // of the names of its jobs' temporary folders
  rlim_t login_descriptor_limit = 0;  // the ranks get this, not the raised one
  std::string own_address;            // of a dialled link
  std::string parent_address;
  Environment environment;  // as the daemon was started with; under srun, only what Slurm set
  Strings unset_by_slurm;
  std::optional<BatchStart> batch;  // if its remote command started this daemon
};

/// Throws Error.
wire::Joined describe_host(const HostFacts& facts, const wire::Lineage& lineage, Inventory inventory);

/// How many more ranks the daemon has descriptors for; without the port.
wire::Ready::Member descriptor_room(HostId self);

}  // namespace plaunch
