#pragma once

#include <map>

#include "common/values/environment.hpp"

namespace plaunch {

/// Each node's GPUs, from what `scontrol -d show job` printed.
std::map<std::string, uint32_t> parse_slurm_gpus(std::string_view job_details);

/// How srun would describe a step with this many tasks on each of these nodes.
Environment slurm_step_variables(const Strings& nodes, const std::vector<uint32_t>& tasks, bool is_cyclic);

}  // namespace plaunch
