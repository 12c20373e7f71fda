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
  HostId self = kHead;
  wire::Lineage lineage;
  std::string job_folder_name;
  rlim_t login_descriptor_limit = 0;  // the ranks get this, not the raised one
  std::string own_address;            // of a dialled link
  std::string parent_address;
  std::optional<Inventory> cores_and_memory;  // kept from the first job; devices are probed each time
};

/// Raises the soft limit on descriptors to the hard one, and returns what it was.
rlim_t raise_descriptor_limit();

/// Everything in Ready but the programs, the GPU masks and the port.
wire::Ready describe_host(HostFacts& facts, bool with_devices);

}  // namespace plaunch
