// The options of MPICH's mpiexec, but for those that plaunch has under the same name and meaning.

#include "common/sys/folders.hpp"
#include "launcher/cli/dialect.hpp"
#include "launcher/cli/mca.hpp"
#include "launcher/cli/option_values.hpp"

namespace plaunch {
namespace {

/// plaunch finds the batch system, and starts its daemons through it, by itself.
bool is_batch_system(std::string_view name) {
  return has_word("slurm srun lsf blaunch sge qrsh pbs pbsdsh pbs_tmrsh", name);
}

Settings launcher(const std::string& name) {
  if (name == "ssh" || is_batch_system(name)) return {};
  if (name == "rsh") return {{"remote-shell", "rsh"}};
  // Whatever a host is called, its daemon runs here.
  if (name == "fork") return {{"remote-shell", "env HYDRA_FORKED_HOST=%h"}};
  throw Error(formatted(
      "{} is not one of ssh, rsh, fork, slurm, lsf, sge and pbs; give another command with --remote-shell",
      quoted_text(name)));
}

Settings launcher_program(const std::string& path) {
  return is_batch_system(base_name(path)) ? Settings() : translate_agent(path, "");
}

Settings resource_manager(const std::string& name) {
  if (name == "user") return {{"ignore-batch-systems", "Slurm,PBS,LSF,Grid Engine,OAR"}};
  if (is_batch_system(name)) return {};
  throw Error(
      formatted("{} is not one of user, slurm, lsf, sge and pbs; give that system's list of hosts with -f",
                quoted_text(name)));
}

Settings memory_binding(const std::string& policy) {
  if (policy != "none" && policy != "firsttouch")
    throw Error(
        "plaunch leaves memory where a rank first touches it; for another policy, put numactl before the "
        "program");
  return {};
}

Settings rank_tags(const std::string& /*value*/) { return {{"tag-pattern", "[%r] "}}; }

constexpr Spelling kSpellings[] = {
    means("machine machines machinelist hostlist", "LIST", "host=$"),
    means("ppn perhost", "K", "ranks-per-turn=$"),
    means("order-nodes", "HOW", "order-of-turns=$"),
    means("skip-launch-node", "", "skip-this-machine"),
    means("usize", "N", "universe=$"),
    means("configfile", "FILE", "app=$"),
    means("rankmap", "MAP", "rank-map=$"),
    already_so("hybrid-hosts"),  // each host's own hardware is read

    read_by("binding", "WHAT", translate_binding),
    read_by("membind", "POLICY", memory_binding),
    means("gpus-per-proc g", "N", "gpus-per-rank=$ keep-default-binding"),
    refused("gpu-subdevs-per-proc", "N", "list the tiles in ZE_AFFINITY_MASK, and use -gpus-per-proc"),

    means("genvall", "", "forward-all"),
    means("genvnone", "", "forward-only-for-all="),
    means("genvlist", "NAMES", "forward-only-for-all=$"),
    means("envall", "", "forward-only=*"),
    means("envnone", "", "forward-only="),
    means("envlist", "NAMES", "forward-only=$"),
    refused("memory-alloc-kinds", "LIST", "ask for them with the info key mpi_memory_alloc_kinds"),

    read_by("launcher bootstrap", "NAME", launcher),
    read_by("launcher-exec bootstrap-exec", "PATH", launcher_program),
    read_by("rmk", "NAME", resource_manager),
    refused("enable-x", "",
            "plaunch forwards no X connection; name a display that the hosts reach with -genv DISPLAY"),
    refused("nameserver", "HOST:PORT", "the jobs of a pool share one name service; see plaunch-ctl start"),
    refused("pmi-port", "", "each rank inherits its connection in PMI_FD, so a wrapper must leave that open"),

    read_by("l prepend-rank", "", rank_tags),
    means("prepend-pattern", "PATTERN", "tag-pattern=$"),
    means("outfile-pattern outfile", "PATTERN", "stdout-pattern=$"),
    means("errfile-pattern errfile", "PATTERN", "stderr-pattern=$"),
    means("output-from", "RANK", "show-ranks=$"),
    means("print-all-exitcodes", "", "exit-codes"),
    means("disable-auto-cleanup", "", "with-ft=ulfm keep-going"),
    means("debug profile", "", "verbose"),
    means("info", "", "version"),

    // No rank is told a host name to use, and the daemons do not call back to this machine by name.
    already_so("disable-x enable-auto-cleanup disable-hostname-propagation enable-hostname-propagation"),
    already_so("localhost", "NAME"),
    // These choose among Hydra's own libraries.
    already_so("demux topolib", "NAME"),
};

}  // namespace

SpellingTable hydra_table() { return kSpellings; }

}  // namespace plaunch
