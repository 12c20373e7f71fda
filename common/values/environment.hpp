#pragma once

#include <array>
#include <map>

#include "common/values/text.hpp"

namespace plaunch {

using Environment = std::map<std::string, std::string, std::less<>>;

/// The variables with which GPU vendors' libraries are told what they may use.
constexpr std::array<std::string_view, 5> kGpuMaskVariables{"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES",
                                                            "HIP_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL",
                                                            "ZE_AFFINITY_MASK"};

Environment own_environment();
/// From NAME=VALUE entries that end with a null pointer.
Environment environment_in(char* const* entries);
/// The value, or an empty string when it is not set.
std::string value_of(const Environment& environment, std::string_view name);
void overlay(Environment& base, const Environment& winner);
bool is_gpu_mask(std::string_view name);
Environment gpu_masks_in(const Environment& environment);

/// Lists, as NAME=VALUE, what plaunch set only because the user had not. A comma in a value is a semicolon.
constexpr std::string_view kDefaultedVariable = "PLAUNCH_DEFAULTED";
/// Omni-Path needs one key for all the ranks of a job.
constexpr std::string_view kTransportKeyVariable = "OMPI_MCA_orte_precondition_transports";
/// Removes what an outer launcher set for the rank that we run in.
void drop_outer_rank_variables(Environment& environment);

}  // namespace plaunch
