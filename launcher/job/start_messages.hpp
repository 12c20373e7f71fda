#pragma once

#include "common/wire/mpi_messages.hpp"
#include "launcher/job/job_spec.hpp"
#include "launcher/placement/plan.hpp"

namespace plaunch {

/// A plan, and what the job must know of its hosts.
struct Placement {
  Plan plan;
  Strings node_labels;
  std::string master_address;
  bool applies_binding = true;
  std::vector<HostId> spares;      // if bad hosts are to be skipped: the others that are up
  bool stands_for_a_step = false;  // under Slurm, whose variables must describe the ranks and not the daemons
  bool needs_shipping = false;     // some host has not had the folder from an earlier run
  std::vector<HostId> carries_from;  // one after the other
};

wire::Seat make_seat(const Placement& placement, const JobSpec& spec, Rank rank, const Binding& binding);
wire::Start make_start(const Placement& placement, const JobSpec& spec,
                       const wire::Ready::Member& first_host);
wire::Layout make_layout(const Placement& placement, const JobSpec& spec, uint32_t universe);

}  // namespace plaunch
