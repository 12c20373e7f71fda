#include "launcher/batch/allocation.hpp"

#include <unistd.h>

#include <algorithm>

#include "common/sys/process.hpp"
#include "common/sys/text_file.hpp"
#include "common/values/parse.hpp"
#include "launcher/hosts/host_names.hpp"
#include "launcher/hosts/host_table.hpp"
#include "launcher/hosts/name_index.hpp"

namespace plaunch {
namespace {

class Grants {
 public:
  void add(std::string_view name, uint32_t slots) {
    budget_.spend(name);
    for (Host& host : parse_host_word(name)) {
      host.slots = slots;
      table_.add(std::move(host));
    }
  }
  Hosts take() { return table_.take(1); }

 private:
  RangeBudget budget_;
  HostTable table_;
};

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

Allocation from_slurm(const Environment& environment) {
  Allocation allocation{"Slurm", value_of(environment, "SLURM_JOB_ID")};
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
    allocation.cpus_per_task = at_place(
        "SLURM_CPUS_PER_TASK", [&] { return parse_count(value_of(environment, "SLURM_CPUS_PER_TASK"), 1); });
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

/// Calls `use` with the words of each line of the file that a variable names.
template <class Use>
void read_lines(const Environment& environment, const char* variable, const Use& use) {
  const std::string path = value_of(environment, variable);
  const std::string text = read_text_file(path, variable);
  size_t number = 0;
  for (const std::string_view line : split(text, '\n')) {
    ++number;
    if (const auto fields = words(line); !fields.empty())
      at_place(formatted("{} {}:{}", variable, path, number), [&] { use(fields); });
  }
}

Hosts one_line_a_slot(const Environment& environment, const char* variable) {
  Grants grants;
  read_lines(environment, variable, [&](const auto& fields) { grants.add(fields[0], 1); });
  return grants.take();
}

Allocation from_pbs(const Environment& environment) {
  Allocation allocation{"PBS", value_of(environment, "PBS_JOBID"),
                        one_line_a_slot(environment, "PBS_NODEFILE")};
  if (value_of(environment, "PBS_GPUFILE").empty()) return allocation;
  const NameIndex index(allocation.hosts);
  read_lines(environment, "PBS_GPUFILE", [&](const auto& fields) {
    const std::string_view word = fields[0];
    const size_t mark = word.rfind("-gpu");
    const std::vector<size_t> hosts = index.find_all(std::string(word.substr(0, mark)));
    if (mark == std::string_view::npos || hosts.empty())
      throw Error(formatted("{} is not HOST-gpuN for a host of the job", quoted_text(word)));
    std::optional<std::string>& mask = allocation.hosts[hosts.front()].granted_gpus;
    (mask ? mask->append(",") : mask.emplace()) += std::to_string(parse_count(word.substr(mark + 4), 0));
  });
  if (std::ranges::any_of(allocation.hosts, [](const Host& host) { return host.granted_gpus.has_value(); })) {
    for (Host& host : allocation.hosts) host.granted_gpus = host.granted_gpus.value_or("");
  }
  return allocation;
}

Allocation from_lsf(const Environment& environment) {
  Allocation allocation{"LSF", value_of(environment, "LSB_JOBID")};
  const std::string pairs = value_of(environment, "LSB_MCPU_HOSTS");
  if (pairs.empty()) {
    allocation.hosts = one_line_a_slot(environment, "LSB_DJOB_HOSTFILE");
    return allocation;
  }
  at_place("LSB_MCPU_HOSTS", [&] {
    const auto fields = words(pairs);
    if (fields.size() % 2 != 0)
      throw Error(formatted("{} is not pairs of a host and its slots", quoted_text(pairs)));
    Grants grants;
    for (size_t i = 0; i < fields.size(); i += 2) grants.add(fields[i], parse_count(fields[i + 1], 0));
    allocation.hosts = grants.take();
  });
  return allocation;
}

Allocation from_grid_engine(const Environment& environment) {
  Grants grants;
  read_lines(environment, "PE_HOSTFILE", [&](const auto& fields) {
    grants.add(fields[0], parse_count(fields.size() > 1 ? fields[1] : "", 0));
  });
  return {"Grid Engine", value_of(environment, "JOB_ID"), grants.take()};
}

std::optional<Allocation> detect(const Environment& environment) {
  const auto has = [&](const char* name) { return !value_of(environment, name).empty(); };
  if (environment.contains("SLURM_JOB_NODELIST")) return from_slurm(environment);
  if (has("PBS_NODEFILE")) return from_pbs(environment);
  if (has("LSB_MCPU_HOSTS") || has("LSB_DJOB_HOSTFILE")) return from_lsf(environment);
  if (has("PE_HOSTFILE")) return from_grid_engine(environment);
  if (has("OAR_NODEFILE")) {
    return Allocation{"OAR",
                      value_of(environment, "OAR_JOB_ID"),
                      one_line_a_slot(environment, "OAR_NODEFILE"),
                      {},
                      {"oarsh"}};
  }
  return std::nullopt;
}

}  // namespace

std::optional<Allocation> find_allocation(const Environment& environment) {
  auto allocation = at_place("cannot read the batch allocation", [&] { return detect(environment); });
  if (allocation && allocation->hosts.empty())
    throw Error(formatted("the {} allocation names no host", allocation->system));
  return allocation;
}

Millis allocation_check_interval(const Environment& environment) {
  // For Slurm each check is a request to its controller.
  return environment.contains("SLURM_JOB_NODELIST") ? 30s : 2s;
}

bool allocation_has_ended(const Environment& environment) {
  if (environment.contains("SLURM_JOB_NODELIST")) {
    const Captured job = run_captured(helper_program({"squeue", "--noheader", "--format=%T",
                                                      "--jobs=" + value_of(environment, "SLURM_JOB_ID")}),
                                      30s);
    if (!job.succeeded) return contains(job.err, "Invalid job id");
    return !contains(job.out, "RUNNING") && !contains(job.out, "SUSPENDED") && !contains(job.out, "RESIZING");
  }
  // The other systems remove a job's list of hosts when it ends.
  for (const char* variable : {"PBS_NODEFILE", "LSB_DJOB_HOSTFILE", "PE_HOSTFILE", "OAR_NODEFILE"}) {
    const std::string path = value_of(environment, variable);
    if (!path.empty()) return access(path.c_str(), F_OK) != 0 && errno == ENOENT;
  }
  return false;
}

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

std::vector<wire::SlurmStep> plan_slurm_steps(const Allocation& allocation, const Hosts& used,
                                              const Environment& environment) {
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
  const bool is_even =
      std::ranges::all_of(allocation.hosts, [&](const Host& host) { return gpus_on[host.name] == on_first; });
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

}  // namespace plaunch
