#include "launcher/batch/pbs.hpp"

#include <algorithm>

#include "common/sys/descriptor.hpp"
#include "common/sys/folders.hpp"
#include "common/values/parse.hpp"
#include "launcher/batch/batch_system.hpp"
#include "launcher/batch/grants.hpp"
#include "launcher/hosts/name_index.hpp"

namespace plaunch {
namespace {

std::optional<std::string> find_own_command(std::string_view name, const Environment& environment) {
  std::string prefix = value_of(environment, "PBS_EXEC");
  if (prefix.empty()) {
    const std::string file = value_of(environment, "PBS_CONF_FILE");
    const std::string settings = read_file(file.empty() ? "/etc/pbs.conf" : file).value_or("");
    prefix = value_after(settings, "PBS_EXEC=").value_or("");
  }
  return find_command(name, environment, prefix.empty() ? "" : prefix + "/bin");
}

/// Torque's, with a line "HOST-gpuN" for each.
void read_gpu_file(const Environment& environment, Hosts& hosts) {
  const NameIndex index(hosts);
  read_lines(environment, "PBS_GPUFILE", [&](const auto& fields) {
    const std::string_view word = fields[0];
    const size_t mark = word.rfind("-gpu");
    const std::vector<size_t> named = index.find_all(std::string(word.substr(0, mark)));
    if (mark == std::string_view::npos || named.empty())
      throw Error(formatted("{} is not HOST-gpuN for a host of the job", quoted_text(word)));
    std::optional<std::string>& mask = hosts[named.front()].granted_gpus;
    const std::string gpu = std::to_string(parse_count(word.substr(mark + 4), 0));
    mask = mask ? formatted("{},{}", *mask, gpu) : gpu;
  });
  if (std::ranges::any_of(hosts, [](const Host& host) { return host.granted_gpus.has_value(); })) {
    for (Host& host : hosts) host.granted_gpus = host.granted_gpus.value_or("");
  }
}

/// NCPUS is a chunk's CPUs or a rank's threads, so a slot has at most that many. A guess from below would
/// refuse jobs that fit.
void estimate_cores(Hosts& hosts, uint32_t ncpus) {
  for (Host& host : hosts) {
    const uint64_t cores = uint64_t{host.slots.value_or(1)} * std::max(ncpus, 1U);
    host.granted_cores = static_cast<uint32_t>(std::min<uint64_t>(cores, kMostRanks));
  }
}

struct Amounts {
  uint64_t cpus = 0;
  uint64_t memory = 0;
  uint64_t gpus = 0;
};

/// "n1[0]:ncpus=4:mem=1024kb+n1[1]:ngpus=1".
void add_chunk(std::string_view chunk, Amounts& amounts) {
  for (const std::string_view part : split(chunk, '+')) {
    for (const std::string_view item : split(part, ':')) {
      const std::string_view value = item.substr(item.find('=') + 1);
      if (item.starts_with("ncpus=")) amounts.cpus += parse_count(value, 0);
      if (item.starts_with("ngpus=")) amounts.gpus += parse_count(value, 0, kMostGpus);
      if (item.starts_with("mem=") && !value.starts_with('0')) amounts.memory += parse_size(value);
    }
  }
}

/// By host. "n1/0*4+n2/0" and "(n1:ncpus=4)+(n2:ncpus=1)" list the same chunks. Throws Error.
std::map<size_t, Amounts> parse_chunks(std::string_view exec_host, std::string_view exec_vnode,
                                       const Hosts& hosts) {
  const Fields names = split(exec_host, '+');
  const Fields chunks = split(exec_vnode, '(');
  if (chunks.size() != names.size() + 1) throw Error("exec_host and exec_vnode differ");
  const NameIndex index(hosts);
  std::map<size_t, Amounts> granted;
  for (size_t i = 0; i < names.size(); ++i) {
    const auto host = index.find(std::string(names[i].substr(0, names[i].find_first_of(":/"))));
    if (host) add_chunk(chunks[i + 1].substr(0, chunks[i + 1].find(')')), granted[*host]);
  }
  return granted;
}

class Pbs final : public BatchSystem {
 public:
  std::string_view name() const override { return "PBS"; }

  bool is_detected(const Environment& environment) const override {
    return has_value(environment, "PBS_NODEFILE");
  }

  Allocation read_grant(const Environment& environment) const override {
    Allocation allocation{this, value_of(environment, "PBS_JOBID"),
                          read_slot_lines(environment, "PBS_NODEFILE")};
    if (has_value(environment, "PBS_GPUFILE")) read_gpu_file(environment, allocation.hosts);
    // Only PBS Professional and OpenPBS set this. In Torque a line of the node file is a core.
    const auto threads = number_in(environment, "NCPUS");
    if (!threads || allocation.hosts.empty()) {
      grant_a_core_per_slot(allocation.hosts);
      return allocation;
    }
    const bool can_ask = !allocation.job_id.empty() && !allocation.job_id.starts_with('-');
    const auto status =
        can_ask ? answer_of(find_own_command("qstat", environment), {"-f", allocation.job_id}) : std::nullopt;
    if (status && read_pbs_status(*status, allocation.hosts)) {
      // NCPUS is then what the user asked for.
      if (contains(replaced(*status, "\n\t", ""), ":ompthreads=") && *threads > 0)
        allocation.cpus_per_task = threads;
    } else {
      estimate_cores(allocation.hosts, *threads);
    }
    return allocation;
  }

  std::optional<std::string> missing_grant(const Environment& environment) const override {
    // A task that PBS started has no node file, and is on a host of the job.
    const bool is_serial =
        has_value(environment, "PBS_ENVIRONMENT") && number_in(environment, "PBS_NP") <= 1U;
    if (!has_value(environment, "PBS_JOBID") || is_serial) return std::nullopt;
    return "PBS_JOBID is set, but PBS_NODEFILE is not";
  }

  void drop_own_settings(Environment& environment) const override {
    // PBS gives both the same value: by default all the CPUs of the first chunk, however many ranks share it.
    if (has_value(environment, "NCPUS") &&
        value_of(environment, "NCPUS") == value_of(environment, "OMP_NUM_THREADS"))
      environment.erase("OMP_NUM_THREADS");
  }

  DaemonStart daemon_start(const Environment& environment) const override {
    // Its task reads /dev/null, and writes to the job's output files.
    const std::string why = "pbs_tmrsh passes no stdin or stdout";
    const auto attach = find_own_command("pbs_attach", environment);
    const std::string job = value_of(environment, "PBS_JOBID");
    if (!attach || job.empty())
      return DaemonStart::by_ssh(why + ", and with no pbs_attach they stay outside the job");
    DaemonStart start = DaemonStart::by_ssh(why + ", and pbs_attach puts them into the job");
    start.details.attach_command = {*attach, "-j", job, "-p"};
    // The cgroups hook writes it, for processes that PBS did not start.
    start.details.masks_file = formatted("{}/{}.env", folder_of(value_of(environment, "PBS_NODEFILE")), job);
    return start;
  }

  Strings file_variables() const override { return {"PBS_NODEFILE", "PBS_GPUFILE"}; }

  std::optional<Submitter> submitter() const override {
    return Submitter{"pbs", "qsub", {"-W", "block=true"}, "#PBS"};
  }

  Directives size_request(const JobRequest& job, const Environment&) const override {
    // Ranks that share a GPU must be in one chunk.
    const uint64_t sharers =
        job.nodes == 0 && job.gpus_per_rank > 0 ? std::min(job.ranks_per_gpu, job.ranks) : 1;
    const uint64_t each = std::max(job.ranks_on_node, sharers);
    std::string chunks =
        formatted("select={}:ncpus={}:mpiprocs={}", job.nodes > 0 ? job.nodes : divide_up(job.ranks, each),
                  each * job.cores_per_rank(), each);
    if (job.mebibytes_per_rank > 0) chunks += formatted(":mem={}mb", each * job.mebibytes_per_rank);
    if (job.gpus_per_rank > 0) chunks += formatted(":ngpus={}", job.gpus_on_node);
    Directives asked{{"-N " + job.name, "-V", "-S /bin/sh", "-l " + chunks}};
    if (job.nodes > 0) asked.add("-l place=scatter");
    if (job.seconds > 0) asked.add("-l walltime={}", job.clock());
    if (!job.partition.empty()) asked.add("-q {}", job.partition);
    if (!job.account.empty()) asked.add("-A {}", job.account);
    return asked;
  }
};

}  // namespace

bool read_pbs_status(std::string_view status, Hosts& hosts) {
  // A long value goes on after a line end and a tab.
  const std::string text = replaced(status, "\n\t", "");
  const auto attribute = [&](std::string_view name) {
    return value_after(text, formatted("    {} =", name)).value_or("");
  };
  std::map<size_t, Amounts> granted;
  try {
    granted = parse_chunks(attribute("exec_host"), attribute("exec_vnode"), hosts);
  } catch (const Error&) {
    return false;
  }
  if (granted.size() != hosts.size()) return false;
  if (contains(attribute("Resource_List.place"), "excl")) return true;
  // A site that does not count GPUs or memory grants none, and lets a job use what it finds.
  const bool counts_gpus =
      std::ranges::any_of(granted, [](const auto& entry) { return entry.second.gpus > 0; });
  for (const auto& [position, amounts] : granted) {
    Host& host = hosts[position];
    host.granted_cores = static_cast<uint32_t>(std::min<uint64_t>(amounts.cpus, kMostRanks));
    if (amounts.memory > 0) host.granted_memory = amounts.memory;
    if (counts_gpus)
      host.granted_gpu_count = static_cast<uint32_t>(std::min<uint64_t>(amounts.gpus, kMostGpus));
  }
  return true;
}

const BatchSystem& pbs() {
  static const Pbs system;
  return system;
}

}  // namespace plaunch
