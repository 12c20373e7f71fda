#include "launcher/cli/mca.hpp"

#include <algorithm>

#include "common/values/parse.hpp"

namespace plaunch {
namespace {

constexpr std::string_view kVariablePrefix = "OMPI_MCA_";

constexpr std::pair<std::string_view, std::string_view> kSameAsOption[] = {
    {"routed_radix", "radix"},
    {"rml_base_radix", "radix"},
    {"plm_rsh_no_tree_spawn", "no-tree-spawn"},
    {"plm_rsh_num_concurrent", "max-concurrent"},
    {"plm_rsh_args", "ssh-args"},
    {"rmaps_base_oversubscribe", "oversubscribe"},
    {"rmaps_base_mapping_policy", "map-by"},
    {"rmaps_default_mapping_policy", "map-by"},
    {"rmaps_base_display_map", "display-map"},
    {"rmaps_base_n_pernode", "npernode"},
    {"rmaps_base_pernode", "pernode"},
    {"rmaps_rank_file_path", "rankfile"},
    {"hwloc_base_binding_policy", "bind-to"},
    {"hwloc_default_binding_policy", "bind-to"},
    {"hwloc_base_report_bindings", "report-bindings"},
    {"hwloc_base_use_hwthreads_as_cpus", "use-hwthread-cpus"},
    {"orte_set_default_slots", "default-slots"},
    {"orte_tag_output", "tag-output"},
    {"orte_timestamp_output", "timestamp-output"},
    {"orte_output_filename", "output-filename"},
    {"orte_startup_timeout", "launch-timeout"},
    {"odls_base_sigkill_timeout", "grace"},
};

// What these ask for holds already: names stay whole, and there is no channel besides SSH to steer.
constexpr std::string_view kAlreadySo[] = {"orte_keep_fqdn_hostnames",    "orte_base_help_aggregate",
                                           "orte_leave_session_attached", "orte_allow_run_as_root",
                                           "plm_rsh_disable_qrsh",        "oob_tcp_if_include",
                                           "oob_tcp_if_exclude",          "oob_tcp_dynamic_ipv4_ports",
                                           "oob_tcp_static_ipv4_ports",   "oob_tcp_disable_ipv6_family"};

bool is_for_the_launcher(std::string_view key) {
  constexpr std::string_view kFrameworks[] = {"rmaps",  "hwloc", "plm", "orte", "oob",
                                              "routed", "rml",   "ras", "odls"};
  if (key == kTransportKeyVariable.substr(kVariablePrefix.size())) return false;
  return std::ranges::count(kFrameworks, key.substr(0, key.find('_'))) > 0;
}

std::string plain_key(const std::string& key) {
  if (key.starts_with("plm_ssh_")) return "plm_rsh_" + key.substr(8);
  return key.starts_with("prte_") ? "orte_" + key.substr(5) : key;
}

std::vector<Setting> translate_agent(const std::string& value, const std::string& spelling) {
  // "ssh : rsh" lists choices, of which the first is meant.
  const std::string_view agent = trimmed(std::string_view(value).substr(0, value.find(" :")));
  const std::string_view program = agent.substr(0, agent.find(' '));
  if (program != "ssh" && program != "/usr/bin/ssh") return {{"remote-shell", std::string(agent), spelling}};
  std::vector<Setting> settings{{"remote-shell", "", spelling}};
  if (agent != program) settings.push_back({"ssh-args", std::string(agent.substr(program.size())), spelling});
  return settings;
}

std::vector<Setting> translate_routed(const std::string& value, const std::string& spelling) {
  if (value == "radix" || value == "direct")
    return {{"no-tree-spawn", value == "direct" ? "true" : "false", spelling}};
  if (value != "binomial" && value != "debruijn") {
    throw Error(
        formatted("{}: {} is not one of radix, direct, binomial and debruijn", spelling, quoted_text(value)));
  }
  return {{"no-tree-spawn", "false", spelling},
          {"radix", "2", spelling, formatted("there is no {} routing; using a tree of radix 2", value)}};
}

}  // namespace

std::vector<Setting> translate_mca(const std::string& key, const std::string& value,
                                   const std::string& spelling, Strings& warnings) {
  const std::string name = plain_key(key);
  if (!is_for_the_launcher(name))
    return {{"genv", formatted("{}{}={}", kVariablePrefix, key, value), spelling}};
  if (name == "orte_set_default_slots" && (value == "cores" || value == "hwthreads")) {
    return {{"use-hwthread-cpus", value == "hwthreads" ? "true" : "false", spelling}};
  }
  for (const auto& [parameter, option] : kSameAsOption) {
    if (name == parameter) return {{std::string(option), value, spelling}};
  }
  if (name == "routed") return translate_routed(value, spelling);
  if (name == "plm_rsh_agent" || name == "orte_rsh_agent") return translate_agent(value, spelling);
  if (name == "orte_default_hostfile") return {{"default-hostfile", value, spelling}};
  const bool picks_what_we_do =
      (name == "plm" && (value == "rsh" || value == "ssh")) || (name == "oob" && value == "tcp");
  if (!picks_what_we_do && std::ranges::count(kAlreadySo, name) == 0) {
    warnings.push_back(formatted("{} is for Open MPI's own launcher, and has no effect here", spelling));
  }
  return {};
}

std::vector<Setting> settings_from_launcher_variables(const Environment& environment, Strings& warnings) {
  // Kubernetes' MPI Operator sets most of these, for Intel MPI and MPICH.
  constexpr std::pair<std::string_view, std::string_view> kHydraVariables[] = {
      {"I_MPI_HYDRA_HOST_FILE", "default-hostfile"},
      {"I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS", "ssh-args"},
      {"I_MPI_PERHOST", "default-slots"},
      {"HYDRA_HOST_FILE", "default-hostfile"},
      {"HYDRA_LAUNCH_EXTRA_ARGS", "ssh-args"},
      {"MPIEXEC_TIMEOUT", "timeout"}};
  std::vector<Setting> settings;
  for (const auto& [variable, option] : kHydraVariables) {
    const std::string value = value_of(environment, variable);
    // Slurm sets these to options of srun.
    const bool is_for_srun = option == "ssh-args" && value.starts_with("--");
    const bool is_a_keyword = option == "default-slots" && value.starts_with("all");
    const bool is_no_limit = option == "timeout" && value.starts_with('-');
    if (!value.empty() && !is_for_srun && !is_a_keyword && !is_no_limit)
      settings.push_back({std::string(option), value, std::string(variable)});
  }
  for (const auto& [variable, value] : environment) {
    if (!variable.starts_with(kVariablePrefix) || value.empty()) continue;
    const std::string key = variable.substr(kVariablePrefix.size());
    if (!is_for_the_launcher(plain_key(key)) || key == "plm_slurm_args") continue;
    std::ranges::move(translate_mca(key, value, variable, warnings), std::back_inserter(settings));
  }
  return settings;
}

}  // namespace plaunch
