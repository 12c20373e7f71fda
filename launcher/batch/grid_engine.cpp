#include "common/values/parse.hpp"
#include "launcher/batch/batch_system.hpp"
#include "launcher/batch/grants.hpp"

namespace plaunch {
namespace {

std::string parallel_environment(const Environment& environment) {
  constexpr std::string_view kAllowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.*-";
  const std::string name = value_of(environment, "PLAUNCH_SGE_PE");
  if (name.find_first_not_of(kAllowed) != std::string::npos)
    throw Error("PLAUNCH_SGE_PE is not the name of a parallel environment");
  return name.empty() ? "mpi" : name;
}

/// Rounded down, so that the parts of a GPU never add up to more than one.
std::string fraction_text(uint64_t amount, uint64_t parts) {
  constexpr uint64_t kMillion = 1'000'000;
  const uint64_t millionths = amount * kMillion / parts;
  std::string text = formatted("{}.{:06}", millionths / kMillion, millionths % kMillion);
  text.erase(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.pop_back();
  return text;
}

/// What the site counts the resource `gpu` for: "job", "host", or anything else for each slot.
std::string unit_of_gpus(const Environment& environment) {
  const std::string table = answer_of(find_command("qconf", environment), {"-sc"}).value_or("");
  // "name shortcut type relop requestable consumable default urgency"
  for (const std::string_view line : split(table, '\n')) {
    const Fields fields = words(line);
    if (fields.size() > 5 && (fields[0] == "gpu" || fields[1] == "gpu")) return lowered(fields[5]);
  }
  return {};
}

std::string gpu_amount(const JobRequest& job, std::string_view unit) {
  const bool knows_nodes = job.ranks_on_node > 0;
  const uint64_t ranks = knows_nodes ? job.ranks_on_node : job.ranks;
  const uint64_t gpus =
      knows_nodes ? job.gpus_on_node : divide_up(ranks, job.ranks_per_gpu) * job.gpus_per_rank;
  if (unit == "job") return std::to_string(divide_up(gpus * job.all_ranks(), ranks));
  if (unit != "host") return fraction_text(gpus, ranks * job.cores_per_rank());
  if (!knows_nodes) throw Error("this Grid Engine counts GPUs per host; give -N or --nodes");
  return std::to_string(gpus);
}

class GridEngine final : public BatchSystem {
 public:
  std::string_view name() const override { return "Grid Engine"; }

  bool is_detected(const Environment& environment) const override {
    return has_value(environment, "PE_HOSTFILE");
  }

  Allocation read_grant(const Environment& environment) const override {
    Grants grants;
    read_lines(environment, "PE_HOSTFILE", [&](const auto& fields) {
      grants.add(fields[0], parse_count(fields.size() > 1 ? fields[1] : "", 0));
    });
    Allocation allocation{this, value_of(environment, "JOB_ID"), grants.take()};
    // The tasks of an array share their id.
    if (const auto task = number_in(environment, "SGE_TASK_ID")) allocation.job_id += formatted(".{}", *task);
    grant_a_core_per_slot(allocation.hosts);
    return allocation;
  }

  std::optional<std::string> missing_grant(const Environment& environment) const override {
    // A serial job has one slot and no list, and so has a task that qrsh started.
    const bool is_in_job = has_value(environment, "JOB_ID") || has_value(environment, "PE");
    if (!is_in_job || number_in(environment, "NSLOTS") <= 1U) return std::nullopt;
    return formatted("NSLOTS is {}, but PE_HOSTFILE is not set", value_of(environment, "NSLOTS"));
  }

  Strings file_variables() const override { return {"PE_HOSTFILE"}; }

  DaemonStart daemon_start(const Environment& environment) const override {
    // A job's PATH lacks it, unless the job was submitted with -V.
    const auto qrsh = find_command("qrsh", environment, value_of(environment, "SGE_BINARY_PATH"));
    if (!qrsh) return DaemonStart::by_ssh("qrsh is neither on the PATH nor in SGE_BINARY_PATH");
    if (has_value(environment, "SGE_JOB_SPOOL_DIR") && !has_value(environment, "SGE_RSH_COMMAND"))
      return DaemonStart::by_ssh("the parallel environment lacks control_slaves, which qrsh -inherit needs");
    return {.way = DaemonStart::Way::remote_command,
            .details = {.remote_command = {*qrsh, "-inherit"},
                        .host_variables = {"TMPDIR", "TMP", "QUEUE", "SGE_BINDING", "SGE_JOB_SPOOL_DIR",
                                           "SGE_HGR_"}},
            .may_outlast_script = false};
  }

  std::optional<Submitter> submitter() const override {
    return Submitter{"sge", "qsub", {"-sync", "y"}, "#$", "SGE_ROOT", "Unable to run job"};
  }

  Directives size_request(const JobRequest& job, const Environment& environment) const override {
    Directives asked{{"-N " + job.name, "-V", "-cwd", "-S /bin/sh"}};
    // The shell is started as a login shell, whose profile undoes what -V did for PATH.
    asked.first_command = "PATH=${SGE_O_PATH:-$PATH}";
    if (job.ranks_on_node > 0 || job.nodes > 1)
      asked.warnings = {"in Grid Engine the parallel environment decides how slots spread over nodes"};
    asked.add("-pe {} {}", parallel_environment(environment), job.all_ranks() * job.cores_per_rank());
    if (job.mebibytes_per_rank > 0) asked.add("-l h_vmem={}M", job.mebibytes_per_core());
    if (job.gpus_per_rank > 0) asked.add("-l gpu={}", gpu_amount(job, unit_of_gpus(environment)));
    if (job.seconds > 0) asked.add("-l h_rt={}", job.clock());
    if (!job.partition.empty()) asked.add("-q {}", job.partition);
    if (!job.account.empty()) asked.add("-A {}", job.account);
    return asked;
  }
};

}  // namespace

const BatchSystem& grid_engine() {
  static const GridEngine system;
  return system;
}

}  // namespace plaunch
