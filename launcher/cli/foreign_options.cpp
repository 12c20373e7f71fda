#include "launcher/cli/foreign_options.hpp"

#include <algorithm>

#include "common/values/text.hpp"

namespace plaunch {
namespace {

struct ForeignOption {
  std::string_view launcher;
  std::string_view names;
  std::string_view nearest;
};

constexpr ForeignOption kForeignOptions[] = {
    {"Open MPI", "npersocket", "--map-by ppr:K:package"},
    {"Open MPI", "bynode loadbalance rank-by", "--map-by node"},
    {"Open MPI", "byslot bycore bysocket", "--map-by"},
    {"Open MPI", "bind-to-core bind-to-socket bind-to-none", "--bind-to"},
    {"Open MPI", "cpu-set cpu-list slot-list", "--rankfile"},
    {"Open MPI", "nooversubscribe", "--oversubscribe=false, which is the default"},
    {"Open MPI", "nolocal", "a ^HOST line in the hostfile"},
    {"Open MPI", "default-hostfile add-hostfile add-host", "-hostfile"},
    {"Open MPI", "app", "several programs joined by ':'"},
    {"Open MPI", "preload-files", "--preload"},
    {"Open MPI", "path", "-x PATH=..."},
    {"Open MPI", "launch-agent", "--prefix"},
    {"Open MPI", "display", "--display-map or --display-allocation"},
    {"Open MPI", "display-topo do-not-launch", "--dry-run"},
    {"Open MPI", "output", "--tag-output, --timestamp-output or --output-filename"},
    {"Open MPI", "xml xml-file report-pid report-uri", "--report"},
    {"Open MPI", "get-stack-traces report-state-on-timeout", "--stacks"},
    {"Open MPI", "debug-daemons leave-session-attached d debug", "-v"},
    {"Open MPI", "enable-recovery continuous", "--keep-going"},
    {"Open MPI", "tune am pmixmca", "-mca K V"},
    {"Open MPI", "dvm hnp", "--keep"},
    {"Hydra", "genvall envall", "the default, which forwards the whole environment"},
    {"Hydra", "genvnone envnone", "--clean-env"},
    {"Hydra", "genvlist envlist", "--clean-env with -x for each name"},
    {"Hydra", "launcher bootstrap launcher-exec bootstrap-exec rmk", "--remote-shell"},
    {"Hydra", "configfile", "several programs joined by ':'"},
    {"Hydra", "outfile-pattern errfile-pattern outfile errfile", "--output-filename"},
    {"Hydra", "prepend-pattern", "--tag-output"},
    {"Hydra", "iface localhost", "none at all: plaunch's traffic rides its SSH connections"},
    {"Hydra", "disable-auto-cleanup", "--keep-going"},
    {"Hydra", "print-all-exitcodes", "--report"},
    {"Hydra", "membind binding", "--bind-to"},
    {"Hydra", "gpus-per-proc", "--gpus-per-rank"},
    {"srun", "ntasks", "-np"},
    {"srun", "nodes", "-np with -N, which here means ranks a host"},
    {"srun", "ntasks-per-node", "-N"},
    {"srun", "nodelist w exclude", "-H"},
    {"srun", "cpus-per-task c", "--cpus-per-rank"},
    {"srun", "gpus-per-task gpus gres gpus-per-node", "--gpus-per-rank"},
    {"srun", "ntasks-per-gpu", "--ranks-per-gpu"},
    {"srun", "mem mem-per-cpu", "--mem-per-rank"},
    {"srun", "cpu-bind", "--bind-to"},
    {"srun", "distribution m", "--map-by"},
    {"srun", "label", "--tag-output"},
    {"srun", "chdir D", "-wdir"},
    {"srun", "time t", "--timeout"},
    {"srun", "overcommit O", "--oversubscribe"},
    {"srun", "bcast", "--preload-binary"},
    {"srun", "multi-prog", "several programs joined by ':'"},
    {"srun", "mpi", "none at all: plaunch offers PMI-1 and PMIx together"},
    {"srun", "partition p account A job-name J", "plaunch-batch"},
    {"torchrun", "nproc-per-node", "-ppn"},
    {"torchrun", "nnodes node-rank standalone", "-hostfile: one plaunch starts every node"},
    {"torchrun", "master-addr rdzv-endpoint rdzv-backend rdzv-id",
     "-x MASTER_ADDR=..., which is seldom needed"},
    {"torchrun", "master-port", "-x MASTER_PORT=..., which is seldom needed"},
    {"torchrun", "max-restarts", "--restarts"},
    {"torchrun", "log-dir redirects tee", "--output-filename"},
    {"torchrun", "module no-python", "the full command, such as python3 -m NAME"},
};

}  // namespace

std::optional<std::string> advice_for_foreign_option(std::string_view name) {
  const std::string dashed = replaced(name, "_", "-");
  for (const ForeignOption& option : kForeignOptions) {
    if (std::ranges::count(words(option.names), dashed) > 0) {
      return formatted("is an option of {} that plaunch lacks; the nearest is {}", option.launcher,
                       option.nearest);
    }
  }
  return std::nullopt;
}

}  // namespace plaunch
