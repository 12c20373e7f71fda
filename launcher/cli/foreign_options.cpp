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
    {"srun", "ntasks", "-np"},
    {"srun", "nodes", "-np with -N, which here means ranks per host"},
    {"srun", "ntasks-per-node", "-N"},
    {"srun", "nodelist w", "-H"},
    {"srun", "cpus-per-task", "--cpus-per-rank"},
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
