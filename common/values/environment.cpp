#include "common/values/environment.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>

namespace plaunch {

namespace {

bool describes_a_rank(std::string_view name) {
  constexpr std::array<std::string_view, 16> kPrefixes{"PLAUNCH_",
                                                       "PMI_",
                                                       "PMIX_",
                                                       "OMPI_COMM_WORLD_",
                                                       "OMPI_MCA_ess",
                                                       "OMPI_MCA_orte_ess",
                                                       "OMPI_MCA_orte_hnp",
                                                       "OMPI_MCA_orte_local_daemon",
                                                       "OMPI_MCA_orte_launch",
                                                       "OMPI_MCA_orte_app_num",
                                                       "OMPI_MCA_orte_num_nodes",
                                                       "OMPI_MCA_orte_bound_at",
                                                       "OMPI_MCA_orte_jobfam",
                                                       "OMPI_MCA_orte_top_session",
                                                       "TORCHELASTIC_",
                                                       "MPI_LOCAL"};
  constexpr std::array<std::string_view, 21> kNames{"RANK",
                                                    "WORLD_SIZE",
                                                    "LOCAL_RANK",
                                                    "LOCAL_WORLD_SIZE",
                                                    "GROUP_RANK",
                                                    "GROUP_WORLD_SIZE",
                                                    "ROLE_RANK",
                                                    "ROLE_NAME",
                                                    "ROLE_WORLD_SIZE",
                                                    "PRTE_LAUNCHED",
                                                    "OMPI_UNIVERSE_SIZE",
                                                    "OMPI_PARENT_PORT",
                                                    "OMPI_APP_CTX_NUM_PROCS",
                                                    "OMPI_NUM_APP_CTX",
                                                    "OMPI_FIRST_RANKS",
                                                    "OMPI_COMMAND",
                                                    "OMPI_ARGV",
                                                    "OMPI_FILE_LOCATION",
                                                    "OMPI_WORLD_SIZE",
                                                    "OMPI_WORLD_LOCAL_SIZE",
                                                    "MPIR_CVAR_CH3_INTERFACE_HOSTNAME"};
  const bool is_setting = name.starts_with("PLAUNCH_OPT_") || name == "PLAUNCH_PMIX_LIBRARY" ||
                          name.starts_with("PMIX_MCA_") || name == "PMIX_INSTALL_PREFIX";
  return !is_setting &&
         (std::ranges::find(kNames, name) != kNames.end() ||
          std::ranges::any_of(kPrefixes, [&](auto prefix) { return name.starts_with(prefix); }));
}

}  // namespace

void drop_outer_rank_variables(Environment& environment) {
  const std::string defaulted = value_of(environment, kDefaultedVariable);
  for (const std::string_view entry : split(defaulted, ',')) {
    const std::string name(entry.substr(0, entry.find('=')));
    if (entry == formatted("{}={}", name, replaced(value_of(environment, name), ",", ";")))
      environment.erase(name);
  }
  // Under plaunch they are the user's own, unless they were listed above.
  if (const std::string run = value_of(environment, "TORCHELASTIC_RUN_ID");
      !run.empty() &&
      !(environment.contains("PLAUNCH_JOB_ID") && run.starts_with(value_of(environment, "PLAUNCH_JOB_ID")))) {
    for (const char* name : {"MASTER_ADDR", "MASTER_PORT"}) environment.erase(name);
  }
  if (environment.contains("OMPI_COMM_WORLD_RANK")) environment.erase(std::string(kTransportKeyVariable));
  std::erase_if(environment, [](const auto& entry) { return describes_a_rank(entry.first); });
}

Environment own_environment() { return environment_in(environ); }

Environment environment_in(char* const* entries) {
  Environment environment;
  for (char* const* entry = entries; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const size_t equals = text.find('=');
    if (equals != std::string_view::npos)
      environment.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return environment;
}

std::string value_of(const Environment& environment, std::string_view name) {
  const auto found = environment.find(name);
  return found == environment.end() ? std::string() : found->second;
}

void overlay(Environment& base, const Environment& winner) {
  for (const auto& [name, value] : winner) base[name] = value;
}

Environment gpu_masks_in(const Environment& environment) {
  Environment masks;
  for (const std::string_view name : kGpuMaskVariables) {
    if (const auto mask = environment.find(name); mask != environment.end()) masks.insert(*mask);
  }
  return masks;
}

bool is_gpu_mask(std::string_view name) {
  return std::ranges::find(kGpuMaskVariables, name) != kGpuMaskVariables.end();
}

}  // namespace plaunch
