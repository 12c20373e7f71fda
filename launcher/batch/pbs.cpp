#include <algorithm>

#include "common/values/parse.hpp"
#include "launcher/batch/batch_system.hpp"
#include "launcher/batch/grants.hpp"
#include "launcher/hosts/name_index.hpp"

namespace plaunch {
namespace {

class Pbs final : public BatchSystem {
 public:
  std::string_view name() const override { return "PBS"; }

  bool is_detected(const Environment& environment) const override {
    return has_value(environment, "PBS_NODEFILE");
  }

  Allocation read_grant(const Environment& environment) const override {
    Allocation allocation{this, value_of(environment, "PBS_JOBID"),
                          read_slot_lines(environment, "PBS_NODEFILE")};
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
    if (std::ranges::any_of(allocation.hosts,
                            [](const Host& host) { return host.granted_gpus.has_value(); })) {
      for (Host& host : allocation.hosts) host.granted_gpus = host.granted_gpus.value_or("");
    }
    return allocation;
  }

  Strings file_variables() const override { return {"PBS_NODEFILE", "PBS_GPUFILE"}; }

  std::optional<Submitter> submitter() const override {
    return Submitter{"pbs", "qsub", {"-W", "block=true"}, "#PBS"};
  }

  Directives size_request(const JobRequest& job, const Environment&) const override {
    const uint64_t each = std::max<uint64_t>(job.ranks_on_node, 1);
    std::string chunks = formatted("select={}:ncpus={}:mpiprocs={}", job.nodes > 0 ? job.nodes : job.ranks,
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

const BatchSystem& pbs() {
  static const Pbs system;
  return system;
}

}  // namespace plaunch
