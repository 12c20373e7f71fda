#include "launcher/batch/slurm.hpp"

#include <algorithm>

#include "common/sys/process.hpp"
#include "common/values/parse.hpp"
#include "launcher/batch/batch_system.hpp"
#include "launcher/batch/grants.hpp"

namespace plaunch {
namespace {

/// "2(x3),1" is 2, 2, 2, 1.
std::vector<uint32_t> parse_repeated_counts(std::string_view text) {
  std::vector<uint32_t> counts;
  for (const std::string_view item : split(text, ',')) {
    const size_t open = item.ends_with(')') ? item.find("(x") : std::string_view::npos;
    const uint32_t times = open == std::string_view::npos
                               ? 1
                               : parse_count(item.substr(open + 2, item.size() - open - 3), 1, kMostHosts);
    if (counts.size() + times > kMostHosts) throw Error("it has more than the limit of 1,000,000 hosts");
    counts.insert(counts.end(), times, parse_count(item.substr(0, open), 0));
  }
  return counts;
}

class Slurm final : public BatchSystem {
 public:
  std::string_view name() const override { return "Slurm"; }

  bool is_detected(const Environment& environment) const override {
    return environment.contains("SLURM_JOB_NODELIST");
  }

  Allocation read_grant(const Environment& environment) const override {
    Allocation allocation{this, value_of(environment, "SLURM_JOB_ID")};
    allocation.hosts = at_place("SLURM_JOB_NODELIST", [&] {
      Grants grants;
      const std::string list = value_of(environment, "SLURM_JOB_NODELIST");
      for (const std::string_view pattern : split_host_list(list)) grants.add(pattern, 1);
      return grants.take();
    });
    // Inside a step, such as salloc's interactive shell, the first describes that step and not the job.
    const bool is_in_step =
        environment.contains("SLURM_STEP_NODELIST") &&
        value_of(environment, "SLURM_STEP_NODELIST") != value_of(environment, "SLURM_JOB_NODELIST");
    const char* variable = environment.contains("SLURM_TASKS_PER_NODE") && !is_in_step
                               ? "SLURM_TASKS_PER_NODE"
                               : "SLURM_JOB_CPUS_PER_NODE";
    if (environment.contains("SLURM_CPUS_PER_TASK")) {
      allocation.cpus_per_task = at_place("SLURM_CPUS_PER_TASK", [&] {
        return parse_count(value_of(environment, "SLURM_CPUS_PER_TASK"), 1);
      });
    }
    if (allocation.hosts.empty()) return allocation;
    if (!environment.contains(variable))
      throw Error("SLURM_JOB_NODELIST is set, but SLURM_TASKS_PER_NODE is not");
    const auto counts =
        at_place(variable, [&] { return parse_repeated_counts(value_of(environment, variable)); });
    if (counts.size() != allocation.hosts.size()) {
      throw Error(formatted("{} describes {}, but SLURM_JOB_NODELIST has {}", variable,
                            counted(counts.size(), "node"), allocation.hosts.size()));
    }
    const uint32_t divisor = contains(variable, "CPUS") ? allocation.cpus_per_task.value_or(1) : 1;
    for (size_t i = 0; i < counts.size(); ++i) allocation.hosts[i].slots = counts[i] / divisor;
    return allocation;
  }

  bool stays_on_host(std::string_view variable) const override {
    return variable == "SLURMD_NODENAME" || variable == "SLURM_TOPOLOGY_ADDR" || variable == "SLURM_TASK_PID";
  }

  DaemonStart daemon_start(const Environment&) const override { return {DaemonStart::Way::steps, {"srun"}}; }

  /// Each daemon gets all of its node's GPUs.
  std::vector<wire::SlurmStep> plan_steps(const Allocation& allocation, const Hosts& used,
                                          const Environment& environment) const override {
    // Unless GPUs were asked for by the node, a step's one task would get only some of its node's.
    std::map<std::string, uint32_t> gpus_on;
    if (environment.contains("SLURM_GPUS") || environment.contains("SLURM_GPUS_PER_TASK") ||
        environment.contains("SLURM_NTASKS_PER_GPU")) {
      const Captured details =
          run_captured(helper_program({"scontrol", "-d", "show", "job", allocation.job_id}), 30s);
      if (!details.succeeded)
        throw Error(formatted("scontrol cannot tell each node's GPUs: {}", last_line(details.err)));
      gpus_on = parse_slurm_gpus(details.out);
    }
    const uint32_t on_first = gpus_on[allocation.hosts.front().name];
    const bool is_even = std::ranges::all_of(
        allocation.hosts, [&](const Host& host) { return gpus_on[host.name] == on_first; });
    std::map<uint32_t, Strings> nodes_with;
    for (const Host& host : used) nodes_with[gpus_on[host.name]].push_back(host.name);
    std::vector<wire::SlurmStep> steps;
    for (const auto& [gpus, nodes] : nodes_with) {
      if (is_even) {
        steps.push_back({nodes, gpus > 0 ? Strings{formatted("--gres=gpu:{}", gpus)} : Strings()});
      } else if (gpus <= 1) {
        steps.push_back({nodes, {gpus > 0 ? formatted("--gpus={}", nodes.size()) : "--gres=none"}});
      } else {
        // In an uneven job Slurm refuses --gres above the average, and does not divide --gpus evenly.
        for (const std::string& node : nodes) steps.push_back({{node}, {formatted("--gpus={}", gpus)}});
      }
    }
    return steps;
  }

  bool has_ended(const Environment& environment) const override {
    const Captured job = run_captured(helper_program({"squeue", "--noheader", "--format=%T",
                                                      "--jobs=" + value_of(environment, "SLURM_JOB_ID")}),
                                      30s);
    if (!job.succeeded) return contains(job.err, "Invalid job id");
    return !contains(job.out, "RUNNING") && !contains(job.out, "SUSPENDED") && !contains(job.out, "RESIZING");
  }

  /// Each check is a request to Slurm's controller.
  Millis check_interval() const override { return 30s; }

  std::optional<Submitter> submitter() const override {
    return Submitter{"slurm", "sbatch", {"--wait"}, "#SBATCH"};
  }

  Directives size_request(const JobRequest& job, const Environment&) const override {
    Directives asked;
    asked.add("--job-name={}", job.name);
    if (job.nodes > 0) asked.add("--nodes={}", job.nodes);
    if (job.ranks > 0) asked.add("--ntasks={}", job.ranks);
    if (job.ranks_per_host > 0) asked.add("--ntasks-per-node={}", job.ranks_per_host);
    // With no count, the job is as many ranks as the nodes hold.
    if (job.ranks == 0 && job.ranks_per_host == 0) asked.add("--exclusive");
    if (job.cpus_per_rank > 0) asked.add("--cpus-per-task={}", job.cpus_per_rank);
    // Slurm counts hardware threads, and plaunch whole cores.
    if (job.cpus_per_rank > 0 && !job.hardware_threads) asked.add("--threads-per-core=1");
    if (job.mebibytes_per_rank > 0) asked.add("--mem-per-cpu={}M", job.mebibytes_per_core());
    if (job.gpus_per_rank > 0) asked.lines.push_back(gpu_directive(job));
    if (job.seconds > 0) asked.add("--time={}", job.clock());
    if (!job.partition.empty()) asked.add("--partition={}", job.partition);
    if (!job.account.empty()) asked.add("--account={}", job.account);
    return asked;
  }

 private:
  static std::string gpu_directive(const JobRequest& job) {
    if (job.ranks_per_host == 0 && job.ranks_per_gpu == 1)
      return formatted("--gpus-per-task={}", job.gpus_per_rank);
    if (job.ranks_on_node == 0)
      throw Error("--ranks-per-gpu needs -N or --nodes, so that each node's GPUs can be counted");
    return formatted("--gres=gpu:{}", job.gpus_on_node);
  }
};

}  // namespace

std::map<std::string, uint32_t> parse_slurm_gpus(std::string_view job_details) {
  std::map<std::string, uint32_t> gpus_on;
  // "Nodes=n[1-2] CPU_IDs=0-1 Mem=0 GRES=gpu:a100:2(IDX:0-1)"
  for (const std::string_view line : split(job_details, '\n')) {
    const auto fields = words(line);
    if (fields.empty() || !fields[0].starts_with("Nodes=") || !fields.back().starts_with("GRES=")) continue;
    uint32_t gpus = 0;
    for (std::string_view item : split(fields.back().substr(5), ',')) {
      item = item.substr(0, item.find('('));
      if (item.starts_with("gpu:")) gpus += to_number<uint32_t>(item.substr(item.rfind(':') + 1)).value_or(0);
    }
    for (const Host& host : parse_host_lists({std::string(fields[0].substr(6))}).hosts)
      gpus_on[host.name] = gpus;
  }
  return gpus_on;
}

const BatchSystem& slurm() {
  static const Slurm system;
  return system;
}

}  // namespace plaunch
