// What Intel MPI's mpiexec adds to the options of Hydra's, or changes.

#include "launcher/cli/dialect.hpp"
#include "launcher/cli/mca.hpp"
#include "launcher/cli/option_values.hpp"

namespace plaunch {
namespace {

constexpr auto kAll = Setting::Reach::all;

/// A domain's size, or "list:0-3,8:4-7" with a set for each local rank.
Settings cpu_bind(const std::string& value) {
  if (value.starts_with("list:"))
    return {{"bind-to", "user:" + replaced(replaced(value.substr(5), ",", "+"), ":", ",")}};
  if (!to_number<uint32_t>(value))
    throw Error(
        formatted("{} is neither a number of CPUs nor list:CPUS:CPUS; for srun's values, use --bind-to",
                  quoted_text(value)));
  return translate_binding("domain=" + value);
}

Settings tools(const std::string& list) {
  Settings settings;
  for (const std::string_view tool : split(list, ';')) {
    if (!trimmed(tool).empty()) settings.push_back({"run-under", std::string(tool)});
  }
  return settings;
}

Settings remote_shell(const std::string& command) { return translate_agent(command, ""); }

Settings tree_width(const std::string& value) {
  return value == "0"    ? Settings{{"no-tree-spawn", "true"}}
         : value == "-1" ? Settings()
                         : Settings{{"radix", value}};
}

Settings time_tags(const std::string& /*value*/) { return {{"tag-pattern", "%t : "}}; }

constexpr Spelling kSpellings[] = {
    means("machinefile machine", "FILE", "counted-hostfile=$"),
    means("file", "FILE", "hostfile=$"),
    means("hosts-group", "LIST", "host=$"),
    means("grr", "K", "ranks-per-turn=$"),
    means("rr", "", "one-per-turn"),
    means("nolocal", "", "skip-this-machine"),
    read_by("cpu-bind", "HOW", cpu_bind),

    means("gwdir", "DIR", "wdir-for-all=$"),
    means("path", "DIR", "search-first=$"),
    means("gpath", "DIR", "search-first-for-all=$"),
    means("envexcl", "NAMES", "do-not-forward=$"),
    means("genvexcl", "NAMES", "do-not-forward=$", kAll),
    means("noconf", "", "no-default-files"),
    means("s", "RANK", "stdin=$"),

    read_by("r rsh", "CMD", remote_shell),
    means("bootstrap-exec-args", "ARGS", "ssh-args=$"),
    read_by("branch-count tree-width", "K", tree_width),

    means("tune", "FILE", "genv=I_MPI_TUNING_BIN=$"),
    means("silent-abort", "", "genv=I_MPI_SILENT_ABORT=1"),
    means("prot", "", "genv=I_MPI_PRINT_PROT=1"),
    means("ilp64", "", "put-before=LD_PRELOAD=libmpi_ilp64.so", kAll),
    means("trace", "", "put-before=LD_PRELOAD=libVT.so", kAll),
    means("check_mpi check", "", "put-before=LD_PRELOAD=libVTmc.so", kAll),
    refused("trace-pt2pt trace-collectives trace-imbalance", "", "use -trace, with a filter in VT_CONFIG"),
    means("aps mps", "", "run-under=aps:all"),
    read_by("gtool", "LIST", tools),
    means("gtoolfile", "FILE", "tools-file=$"),
    refused("gdb tv", "", kUseATerminal),
    refused("gdb-args gdba tva", "ARGS", kUseATerminal),

    means("print-rank-map", "", "display-map"),
    read_by("prepend-timestamp", "", time_tags),

    // Lines are always whole, and nothing of a job is left behind.
    already_so("ordered-output cleanup"),
    // Intel's own launcher takes these, and no longer does anything with them.
    already_so("pmi-aggregate pmi-noaggregate"),
    already_so("pmi-connect", "MODE"),
    refused("use-app-topology", "FILE", "list the hosts in the order wanted with -machinefile"),
    refused("rdma RDMA dapl DAPL ib IB tmi TMI ofi OFI psm PSM psm2 PSM2 mx MX", "",
            "Intel MPI has dropped it too; choose a fabric with -genv FI_PROVIDER NAME"),
};

}  // namespace

Settings translate_binding(const std::string& value) {
  if (!contains(value, "=")) return {{"bind-to", value}};
  Settings settings{{"pin-as-intel", "true"}};
  for (const std::string_view pair : split(value, ';')) {
    if (trimmed(pair).empty()) continue;
    const std::string_view given = trimmed(pair.substr(pair.find('=') + 1));
    const char* variable =
        one_of<const char*>(trimmed(pair.substr(0, pair.find('='))), {{"pin", "I_MPI_PIN"},
                                                                      {"cell", "I_MPI_PIN_CELL"},
                                                                      {"map", "I_MPI_PIN_PROCESSOR_LIST"},
                                                                      {"domain", "I_MPI_PIN_DOMAIN"},
                                                                      {"order", "I_MPI_PIN_ORDER"}});
    const bool is_an_order = trimmed(pair).starts_with("map") && has_word("spread scatter bunch", given);
    settings.push_back({"genv", formatted("{}={}{}", variable, is_an_order ? "allcores:map=" : "", given)});
  }
  return settings;
}

SpellingTable intel_table() { return kSpellings; }

}  // namespace plaunch
