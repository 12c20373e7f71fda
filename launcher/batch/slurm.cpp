#include "launcher/batch/slurm.hpp"

#include <algorithm>
#include <cstring>
#include <unordered_set>

#include "common/sys/process.hpp"
#include "common/values/parse.hpp"
#include "launcher/batch/batch_system.hpp"
#include "launcher/batch/grants.hpp"

namespace plaunch {
namespace {

constexpr Millis kCommandLimit = 30s;
// A step with all of the job's resources on its nodes, which takes none from other steps.
constexpr std::string_view kExternalLauncher = "--external-launcher";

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

/// The reverse.
std::string repeated_counts_text(const std::vector<uint32_t>& counts) {
  Strings items;
  for (auto first = counts.begin(); first != counts.end();) {
    const auto end = std::find_if(first, counts.end(), [&](uint32_t count) { return count != *first; });
    items.push_back(end - first == 1 ? std::to_string(*first) : formatted("{}(x{})", *first, end - first));
    first = end;
  }
  return joined(items, ",");
}

/// Folded only as far as keeps the order, since programs take the first for rank 0's.
std::string node_list_text(const Strings& nodes) {
  const auto stem = [](std::string name) {
    std::erase_if(name, [](char letter) { return letter >= '0' && letter <= '9'; });
    return name;
  };
  const auto breaks_a_run = [&](const std::string& before, const std::string& next) {
    return stem(before) != stem(next) || strverscmp(before.c_str(), next.c_str()) >= 0;
  };
  Strings runs;
  for (auto first = nodes.begin(); first != nodes.end();) {
    const auto last = std::adjacent_find(first, nodes.end(), breaks_a_run);
    const auto end = last == nodes.end() ? last : last + 1;
    runs.push_back(fold_host_names({std::exchange(first, end), end}, nodes.size()));
  }
  return joined(runs, ",");
}

/// A job, or one component of a heterogeneous job, whose variables then end in _HET_GROUP_n.
class Component {
 public:
  Component(const Environment& environment, std::optional<uint32_t> group)
      : environment_(environment), group_(group) {}

  static std::vector<Component> all_of(const Environment& environment) {
    if (!environment.contains("SLURM_HET_SIZE")) return {{environment, std::nullopt}};
    constexpr uint32_t kMostComponents = 128;
    const uint32_t size = at_place("SLURM_HET_SIZE", [&] {
      return parse_count(value_of(environment, "SLURM_HET_SIZE"), 1, kMostComponents);
    });
    std::vector<Component> components;
    for (uint32_t group = 0; group < size; ++group) components.emplace_back(environment, group);
    return components;
  }

  std::optional<uint32_t> cpus_per_task() const {
    if (!has("SLURM_CPUS_PER_TASK")) return std::nullopt;
    return at_place(name("SLURM_CPUS_PER_TASK"),
                    [&] { return parse_count(value("SLURM_CPUS_PER_TASK"), 1); });
  }

  Hosts nodes() const {
    const std::string list = required("SLURM_JOB_NODELIST", "SLURM_HET_SIZE");
    return at_place(name("SLURM_JOB_NODELIST"), [&] {
      Grants grants;
      for (const std::string_view pattern : split_host_list(list)) grants.add(pattern, 1);
      return grants.take();
    });
  }

  /// The nodes, with their slots and memory.
  Hosts grant() const {
    Hosts hosts = nodes();
    if (hosts.empty()) throw Error(formatted("{} names no host", name("SLURM_JOB_NODELIST")));
    // Inside a step, such as salloc's interactive shell, the tasks are that step's and not the job's.
    const bool is_in_step =
        !group_ && has("SLURM_STEP_NODELIST") && value("SLURM_STEP_NODELIST") != value("SLURM_JOB_NODELIST");
    const bool has_cpus = has("SLURM_JOB_CPUS_PER_NODE");
    const bool by_cpus = has_cpus && (is_in_step || !has("SLURM_TASKS_PER_NODE"));
    const auto counts = per_node(by_cpus ? "SLURM_JOB_CPUS_PER_NODE" : "SLURM_TASKS_PER_NODE", hosts.size());
    const uint32_t divisor = by_cpus ? cpus_per_task().value_or(1) : 1;
    for (size_t i = 0; i < hosts.size(); ++i) hosts[i].slots = counts[i] / divisor;

    // Zero is all of a node's memory.
    if (const uint64_t bytes = size("SLURM_MEM_PER_NODE"); bytes > 0) {
      for (Host& host : hosts) host.granted_memory = bytes;
    } else if (const uint64_t each = size("SLURM_MEM_PER_CPU"); each > 0 && has_cpus) {
      const auto cpus = per_node("SLURM_JOB_CPUS_PER_NODE", hosts.size());
      for (size_t i = 0; i < hosts.size(); ++i) hosts[i].granted_memory = each * cpus[i];
    }
    return hosts;
  }

  /// Unless GPUs were asked for by the node, an ordinary step's one task gets only some of its node's.
  bool has_gpus_by_job_or_task() const {
    return has("SLURM_GPUS") || has("SLURM_GPUS_PER_TASK") || has("SLURM_NTASKS_PER_GPU") ||
           contains(value("SLURM_TRES_PER_TASK"), "gpu");
  }

  /// For a Slurm that has no step with all of the job's resources. `used` are among its nodes.
  std::vector<wire::SlurmStep> steps_by_gpus(const Strings& used) const {
    const Captured details =
        run_captured(helper_program({"scontrol", "-d", "show", "job", job_id()}), kCommandLimit);
    if (!details.succeeded)
      throw Error(formatted("scontrol cannot tell each node's GPUs: {}", last_line(details.err)));
    std::map<std::string, uint32_t> gpus_on = parse_slurm_gpus(details.out);
    const Hosts all = nodes();
    const uint32_t on_first = gpus_on[all.front().name];
    const bool is_even =
        std::ranges::all_of(all, [&](const Host& host) { return gpus_on[host.name] == on_first; });
    std::map<uint32_t, Strings> nodes_with;
    for (const std::string& node : used) nodes_with[gpus_on[node]].push_back(node);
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

  std::optional<uint32_t> group() const { return group_; }

 private:
  std::string name(std::string_view variable) const {
    return group_ ? formatted("{}_HET_GROUP_{}", variable, *group_) : std::string(variable);
  }
  bool has(std::string_view variable) const { return environment_.contains(name(variable)); }
  std::string value(std::string_view variable) const { return value_of(environment_, name(variable)); }
  std::string job_id() const { return value("SLURM_JOB_ID"); }

  std::string required(std::string_view variable, std::string_view because_of) const {
    if (!has(variable)) throw Error(formatted("{} is set, but {} is not", because_of, name(variable)));
    return value(variable);
  }

  /// Slurm writes mebibytes, and a user may add a unit for srun.
  uint64_t size(std::string_view variable) const {
    const std::string text = value(variable);
    if (text.empty()) return 0;
    return at_place(name(variable),
                    [&] { return parse_size(to_number<uint64_t>(text) ? text + "M" : text); });
  }

  std::vector<uint32_t> per_node(std::string_view variable, size_t nodes) const {
    const std::string text = required(variable, name("SLURM_JOB_NODELIST"));
    auto counts = at_place(name(variable), [&] { return parse_repeated_counts(text); });
    if (counts.size() != nodes) {
      throw Error(formatted("{} describes {}, but {} has {}", name(variable), counted(counts.size(), "node"),
                            name("SLURM_JOB_NODELIST"), nodes));
    }
    return counts;
  }

  const Environment& environment_;
  std::optional<uint32_t> group_;
};

/// From 23.11. Slurm tells other launchers so in these variables, unless the user has set them.
bool tells_of_external_launcher(const Environment& environment) {
  return contains(value_of(environment, "OMPI_MCA_plm_slurm_args"), kExternalLauncher) ||
         contains(value_of(environment, "PRTE_MCA_plm_slurm_args"), kExternalLauncher);
}

bool srun_has_external_launcher() {
  return run_captured(helper_program({"srun", std::string(kExternalLauncher), "--version"}), kCommandLimit)
      .succeeded;
}

class Slurm final : public BatchSystem {
 public:
  std::string_view name() const override { return "Slurm"; }

  bool is_detected(const Environment& environment) const override {
    return environment.contains("SLURM_JOB_NODELIST") || environment.contains("SLURM_HET_SIZE");
  }

  std::optional<std::string> missing_grant(const Environment& environment) const override {
    for (const char* variable : {"SLURM_JOB_ID", "SLURM_JOBID", "SLURM_NODELIST"}) {
      if (has_value(environment, variable))
        return formatted("{} is set, but SLURM_JOB_NODELIST is not", variable);
    }
    return std::nullopt;
  }

  /// A node's one daemon lives in one step, so a node that several components have counts for the first.
  Allocation read_grant(const Environment& environment) const override {
    Allocation allocation{this, value_of(environment, "SLURM_JOB_ID")};
    const std::vector<Component> components = Component::all_of(environment);
    allocation.cpus_per_task = components.front().cpus_per_task();
    allocation.hosts = components.front().grant();
    if (components.size() == 1) return allocation;
    std::unordered_set<std::string> seen;
    for (const Host& host : allocation.hosts) seen.insert(host.name);
    for (const Component& component : std::span(components).subspan(1)) {
      allocation.cpus_per_task = std::min(allocation.cpus_per_task, component.cpus_per_task());
      for (Host& host : component.grant()) {
        if (seen.insert(host.name).second) allocation.hosts.push_back(std::move(host));
      }
    }
    return allocation;
  }

  bool stays_on_host(std::string_view variable) const override {
    return variable == "SLURMD_NODENAME" || variable == "SLURM_TOPOLOGY_ADDR" || variable == "SLURM_TASK_PID";
  }

  DaemonStart daemon_start(const Environment&) const override { return {DaemonStart::Way::steps, {"srun"}}; }

  /// Each daemon gets all of its node's GPUs.
  std::vector<wire::SlurmStep> plan_steps(const Hosts& used, const Environment& environment) const override {
    const std::vector<Component> components = Component::all_of(environment);
    const bool is_external = tells_of_external_launcher(environment) ||
                             (std::ranges::any_of(components, &Component::has_gpus_by_job_or_task) &&
                              srun_has_external_launcher());
    std::unordered_set<std::string_view> unplanned;
    for (const Host& host : used) unplanned.insert(host.name);
    std::vector<wire::SlurmStep> steps;
    for (const Component& component : components) {
      Strings nodes;
      for (Host& host : component.nodes()) {
        if (unplanned.erase(host.name) > 0) nodes.push_back(std::move(host.name));
      }
      if (nodes.empty()) continue;
      const bool is_one_step = is_external || !component.has_gpus_by_job_or_task();
      for (wire::SlurmStep& step :
           is_one_step ? std::vector<wire::SlurmStep>{{std::move(nodes)}} : component.steps_by_gpus(nodes)) {
        if (is_external) step.options.emplace_back(kExternalLauncher);
        if (component.group()) step.options.push_back(formatted("--het-group={}", *component.group()));
        steps.push_back(std::move(step));
      }
    }
    return steps;
  }

  bool has_ended(const Environment& environment) const override {
    const Captured job = run_captured(helper_program({"squeue", "--noheader", "--format=%T",
                                                      "--jobs=" + value_of(environment, "SLURM_JOB_ID")}),
                                      kCommandLimit);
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

Environment slurm_step_variables(const Strings& nodes, const std::vector<uint32_t>& tasks, bool is_cyclic) {
  const std::string counts = repeated_counts_text(tasks);
  return {{"SLURM_STEP_NODELIST", node_list_text(nodes)},
          {"SLURM_TASKS_PER_NODE", counts},
          {"SLURM_STEP_TASKS_PER_NODE", counts},
          {"SLURM_DISTRIBUTION", is_cyclic ? "cyclic" : "block"}};
}

const BatchSystem& slurm() {
  static const Slurm system;
  return system;
}

}  // namespace plaunch
