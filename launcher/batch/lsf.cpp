#include "common/sys/folders.hpp"
#include "common/values/parse.hpp"
#include "launcher/batch/batch_system.hpp"
#include "launcher/batch/grants.hpp"

namespace plaunch {
namespace {

/// "n1 2 n2 1".
Hosts parse_pairs(std::string_view text) {
  const Fields fields = words(text);
  if (fields.empty() || fields.size() % 2 != 0)
    throw Error(formatted("{} is not pairs of a host and its slots", quoted_text(text)));
  Grants grants;
  for (size_t i = 0; i < fields.size(); i += 2) grants.add(fields[i], parse_count(fields[i + 1], 0));
  return grants.take();
}

/// "n1 n1 n2".
Hosts parse_names(std::string_view text) {
  if (words(text).empty()) throw Error("it names no host");
  Grants grants;
  for (const std::string_view name : words(text)) grants.add(name, 1);
  return grants.take();
}

Hosts read_hosts(const Environment& environment) {
  if (has_value(environment, "LSB_MCPU_HOSTS"))
    return at_place("LSB_MCPU_HOSTS", [&] { return parse_pairs(value_of(environment, "LSB_MCPU_HOSTS")); });
  if (has_value(environment, "LSB_DJOB_HOSTFILE")) return read_slot_lines(environment, "LSB_DJOB_HOSTFILE");
  return at_place("LSB_HOSTS", [&] { return parse_names(value_of(environment, "LSB_HOSTS")); });
}

/// With affinity[], a slot may be many cores, and LSF binds the job to them. Without it the file is empty.
bool has_affinity(const Environment& environment) {
  const std::string path = value_of(environment, "LSB_AFFINITY_HOSTFILE");
  const auto file = path.empty() ? std::nullopt : status_of(path);
  return file && file->st_size > 0;
}

class Lsf final : public BatchSystem {
 public:
  std::string_view name() const override { return "LSF"; }

  bool is_detected(const Environment& environment) const override {
    return has_value(environment, "LSB_MCPU_HOSTS") || has_value(environment, "LSB_DJOB_HOSTFILE") ||
           has_value(environment, "LSB_HOSTS");
  }

  Allocation read_grant(const Environment& environment) const override {
    Allocation allocation{this, value_of(environment, "LSB_JOBID"), read_hosts(environment)};
    // The elements of an array share their id.
    if (number_in(environment, "LSB_JOBINDEX") > 0U)
      allocation.job_id += formatted("[{}]", value_of(environment, "LSB_JOBINDEX"));
    const bool has_whole_hosts = lowered(value_of(environment, "LSB_EXCLUSIVE")) == "y";
    if (!has_whole_hosts && !has_affinity(environment)) grant_a_core_per_slot(allocation.hosts);
    return allocation;
  }

  std::optional<std::string> missing_grant(const Environment& environment) const override {
    if (!has_value(environment, "LSB_JOBID") || number_in(environment, "LSB_DJOB_NUMPROC") == 1U)
      return std::nullopt;
    return "LSB_JOBID is set, but none of LSB_MCPU_HOSTS, LSB_DJOB_HOSTFILE and LSB_HOSTS is";
  }

  Strings file_variables() const override { return {"LSB_DJOB_HOSTFILE"}; }

  DaemonStart daemon_start(const Environment& environment) const override {
    const auto blaunch = find_command("blaunch", environment, value_of(environment, "LSF_BINDIR"));
    if (!blaunch) return DaemonStart::by_ssh("blaunch is neither on the PATH nor in LSF_BINDIR");
    return {.way = DaemonStart::Way::remote_command,
            .details = {.remote_command = {*blaunch},
                        .passes_environment = true,
                        .host_variables = {"TMPDIR", "LSB_BIND_", "LSF_PM_"}},
            .only_from_this_host = true};
  }

  std::optional<Submitter> submitter() const override { return Submitter{"lsf", "bsub", {"-K"}, "#BSUB"}; }

  Directives size_request(const JobRequest& job, const Environment&) const override {
    // A slot is a core here, so a rank's cores must not be split between hosts.
    const uint64_t cores = job.cores_per_rank();
    Directives asked{{"-J " + job.name, "-o " + job.name + ".%J.out"}};
    asked.add("-n {}", job.all_ranks() * cores);
    // GPUs are counted for each slot or for each host. Where a slot's would be a fraction, a host's must be
    // known.
    const bool has_gpus_per_slot = job.nodes == 0 && job.ranks_per_gpu == 1 && job.gpus_per_rank % cores == 0;
    if (job.nodes > 0) {
      asked.add("-R \"span[ptile={}]\"", std::max<uint64_t>(job.ranks_on_node, 1) * cores);
    } else if (job.gpus_per_rank > 0 && !has_gpus_per_slot) {
      asked.add("-R \"span[ptile={}]\"", std::min(job.ranks_per_gpu, job.ranks) * cores);
    } else if (cores > 1) {
      asked.add("-R \"span[block={}]\"", cores);
    }
    // Without /task the site decides what the amount is for, and by default it is not each slot.
    if (job.mebibytes_per_rank > 0) asked.add("-R \"rusage[mem={}MB/task]\"", job.mebibytes_per_core());
    if (job.gpus_per_rank > 0 && has_gpus_per_slot) {
      asked.add("-gpu \"num={}/task\"", job.gpus_per_rank / cores);
    } else if (job.gpus_per_rank > 0) {
      asked.add("-gpu \"num={}\"", job.gpus_on_node);
    }
    if (job.seconds > 0) asked.add("-W {}", divide_up(job.seconds, 60));
    if (!job.partition.empty()) asked.add("-q {}", job.partition);
    if (!job.account.empty()) asked.add("-P {}", job.account);
    return asked;
  }
};

}  // namespace

const BatchSystem& lsf() {
  static const Lsf system;
  return system;
}

}  // namespace plaunch
