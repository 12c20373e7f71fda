#pragma once

#include <map>

#include "common/values/text.hpp"

namespace plaunch {

/// Each node's GPUs, from what `scontrol -d show job` printed.
std::map<std::string, uint32_t> parse_slurm_gpus(std::string_view job_details);

}  // namespace plaunch
