#pragma once

#include "common/wire/mpi_messages.hpp"
#include "launcher/job/job_spec.hpp"
#include "launcher/job/roster.hpp"
#include "launcher/placement/plan.hpp"

namespace plaunch {

/// Throws Error unless every planned rank can start. Returns a warning, or nothing.
std::string check_startable(const Plan& plan, const Roster& roster, const JobSpec& spec);

wire::Start make_start(const Plan& plan, const Roster& roster, const JobSpec& spec);
wire::Layout make_layout(const Plan& plan, const Roster& roster);

}  // namespace plaunch
