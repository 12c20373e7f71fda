#include "launcher/cli/mca.hpp"

#include <algorithm>

#include "launcher/cli/option_values.hpp"

namespace plaunch {
namespace {

constexpr std::string_view kVariablePrefix = "OMPI_MCA_";

Settings default_slots(const std::string& value) {
  if (value == "cores" || value == "hwthreads")
    return {{"use-hwthread-cpus", value == "hwthreads" ? "true" : "false"}};
  return {{"default-slots", value}};
}

Settings abort_on_failure(const std::string& value) {
  return {{"keep-going", parse_flag(value) ? "false" : "true"}};
}

// One with no name for its value is a flag, which does nothing when it is off.
constexpr Spelling kParameters[] = {
    means("routed_radix rml_base_radix", "K", "radix=$"),
    means("plm_rsh_no_tree_spawn", "BOOL", "no-tree-spawn=$"),
    means("plm_rsh_num_concurrent", "K", "max-concurrent=$"),
    means("plm_rsh_args", "ARGS", "ssh-args=$"),
    means("orte_startup_timeout", "T", "launch-timeout=$"),
    means("orte_default_hostfile", "FILE", "default-hosts-file=$"),
    read_by("orte_set_default_slots", "N", default_slots),
    means("orte_max_vm_size", "N", "most-hosts=$"),

    means("rmaps_base_oversubscribe", "BOOL", "oversubscribe=$"),
    means("rmaps_base_no_oversubscribe", "", "oversubscribe=false"),
    means("rmaps_base_no_schedule_local", "BOOL", "skip-this-machine=$"),
    means("rmaps_base_mapping_policy rmaps_default_mapping_policy rmaps_base_schedule_policy", "HOW",
          "map-by=$"),
    means("rmaps_base_ranking_policy rmaps_default_ranking_policy", "HOW", "rank-by=$"),
    means("rmaps_base_bynode", "", "map-by=node"),
    means("rmaps_base_byslot", "", "map-by=slot"),
    means("rmaps_base_bycore", "", "map-by=core"),
    means("rmaps_base_n_pernode rmaps_ppr_n_pernode", "K", "npernode=$"),
    means("rmaps_base_pernode rmaps_ppr_pernode", "BOOL", "pernode=$"),
    means("rmaps_base_n_persocket rmaps_ppr_n_persocket", "K", "ranks-per-package=$"),
    means("rmaps_base_pattern rmaps_ppr_pattern", "K:OBJECT", "map-by=ppr:$"),
    means("rmaps_base_cpus_per_proc rmaps_base_cpus_per_rank", "N", "cpus-per-mapped-rank=$"),
    means("rmaps_rank_file_path orte_rankfile", "FILE", "rankfile=$"),
    means("hwloc_base_binding_policy hwloc_default_binding_policy", "WHAT", "bind-to=$"),
    means("hwloc_base_bind_to_core", "", "bind-to=core"),
    means("hwloc_base_bind_to_socket", "", "bind-to=package"),
    means("hwloc_base_cpu_list hwloc_base_cpu_set hwloc_default_cpu_list", "LIST", "cpu-set=$"),
    means("hwloc_base_use_hwthreads_as_cpus", "BOOL", "use-hwthread-cpus=$"),
    means("hwloc_base_topo_file hwloc_use_topo_file", "FILE", "topology=$"),

    means("rmaps_base_display_map rmaps_base_display_devel_map", "BOOL", "display-map=$"),
    means("ras_base_display_alloc orte_display_alloc", "BOOL", "display-allocation=$"),
    means("hwloc_base_report_bindings", "BOOL", "report-bindings=$"),
    means("orte_tag_output", "BOOL", "tag-output=$"),
    means("orte_timestamp_output", "BOOL", "timestamp-output=$"),
    means("orte_output_filename", "DIR", "output-filename=$"),
    means("orte_xml_output", "", "xml-to=-"),
    means("mca_base_env_list", "LIST", "variable-list=$"),
    means("mca_base_env_list_delimiter", "CHARACTER", "variable-separator=$"),
    means("odls_base_sigkill_timeout", "T", "grace=$"),
    read_by("orte_abort_on_non_zero_status", "BOOL", abort_on_failure),

    // Names stay whole, and there is no channel besides SSH to steer.
    already_so(
        "orte_keep_fqdn_hostnames orte_base_help_aggregate orte_leave_session_attached "
        "orte_allow_run_as_root plm_rsh_disable_qrsh rmaps_base_inherit hwloc_base_mem_bind_failure_action "
        "oob_tcp_if_include oob_tcp_if_exclude orte_if_include orte_if_exclude oob_tcp_dynamic_ipv4_ports "
        "oob_tcp_static_ipv4_ports oob_tcp_disable_ipv6_family oob_tcp_listen_mode orte_hetero_nodes "
        "orte_execute_quiet orte_silence_shared_fs ras_base_launch_orted_on_hn",
        "VALUE"),
};

std::string plain_key(const std::string& key) {
  if (key.starts_with("plm_ssh_")) return "plm_rsh_" + key.substr(8);
  return key.starts_with("prte_") ? "orte_" + key.substr(5) : key;
}

Settings translate_routed(const std::string& value, const std::string& spelling) {
  if (value == "radix" || value == "direct")
    return {{"no-tree-spawn", value == "direct" ? "true" : "false", spelling}};
  if (value != "binomial" && value != "debruijn") {
    throw Error(
        formatted("{}: {} is not one of radix, direct, binomial and debruijn", spelling, quoted_text(value)));
  }
  return {{"no-tree-spawn", "false", spelling},
          {"radix", "2", spelling, formatted("there is no {} routing; using a tree of radix 2", value)}};
}

/// "^slurm,tm": the batch systems not to ask for the hosts.
Settings translate_ras(std::string_view list, const std::string& spelling) {
  constexpr std::pair<std::string_view, std::string_view> kSystems[] = {
      {"slurm", "Slurm"}, {"tm pbs", "PBS"}, {"lsf", "LSF"}, {"gridengine", "Grid Engine"}};
  Strings ignored;
  for (const std::string& component : parse_names(list.substr(1))) {
    for (const auto& [components, system] : kSystems) {
      if (has_word(components, component)) ignored.emplace_back(system);
    }
  }
  return {{"ignore-batch-systems", joined(ignored, ","), spelling}};
}

bool picks_what_we_do(const std::string& name, const std::string& value) {
  if (name == "plm") return has_word("rsh ssh slurm tm lsf isolated", value) || value.starts_with('^');
  if (name == "rmaps") return has_word("round_robin ppr rank_file", value) || value.starts_with('^');
  if (name == "ras") return has_word("slurm tm pbs lsf gridengine", value);
  return name == "oob" && (value == "tcp" || value == "^ud");
}

}  // namespace

Settings translate_agent(const std::string& value, const std::string& spelling) {
  // "ssh : rsh" lists choices, of which the first is meant.
  const std::string_view agent = trimmed(std::string_view(value).substr(0, value.find(" :")));
  const std::string_view program = agent.substr(0, agent.find(' '));
  if (program != "ssh" && program != "/usr/bin/ssh") return {{"remote-shell", std::string(agent), spelling}};
  Settings settings{{"remote-shell", "", spelling}};
  if (agent != program) settings.push_back({"ssh-args", std::string(agent.substr(program.size())), spelling});
  return settings;
}

bool is_for_the_launcher(const std::string& key) {
  const std::string name = plain_key(key);
  if (name == kTransportKeyVariable.substr(kVariablePrefix.size())) return false;
  return name.starts_with("mca_base_env_list") ||
         has_word("rmaps hwloc plm orte oob routed rml ras odls", name.substr(0, name.find('_')));
}

Settings translate_mca(const std::string& key, const std::string& value, const std::string& spelling,
                       Dialect dialect, Strings& warnings) {
  if (!is_for_the_launcher(key))
    return {{"genv", formatted("{}{}={}", kVariablePrefix, key, value), spelling}};
  const std::string name = plain_key(key);
  if (const Spelling* parameter = find_spelling(kParameters, name)) {
    const bool is_off =
        parameter->value_name.empty() && !at_place(spelling, [&] { return parse_flag(value); });
    return is_off ? Settings() : translate(*parameter, value, spelling);
  }
  if (name == "routed") return translate_routed(value, spelling);
  if (name == "plm_rsh_agent" || name == "orte_rsh_agent") return translate_agent(value, spelling);
  if (name == "rmaps" && value == "seq") return {{"map-by", "seq", spelling}};
  if (name == "ras" && value.starts_with('^') && dialect != Dialect::plaunch)
    return translate_ras(value, spelling);
  if (picks_what_we_do(name, value)) return {};
  // The device matters only to --map-by dist, which is refused itself.
  const bool places_ranks =
      (name.starts_with("rmaps") || name.starts_with("hwloc_")) && !name.ends_with("_verbose") &&
      !has_word("rmaps_dist_device hwloc_base_mem_alloc_policy hwloc_default_mem_alloc_policy", name);
  if (places_ranks && dialect != Dialect::plaunch)
    throw Error(
        formatted("{} is not supported; place the ranks with --map-by, --rank-by and --bind-to", spelling));
  warnings.push_back(formatted("{} is for Open MPI's own launcher, and has no effect here", spelling));
  return {};
}

}  // namespace plaunch
