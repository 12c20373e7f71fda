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
    return {this, value_of(environment, "JOB_ID"), grants.take()};
  }

  Strings file_variables() const override { return {"PE_HOSTFILE"}; }

  std::optional<Submitter> submitter() const override {
    return Submitter{"sge", "qsub", {"-sync", "y"}, "#$", "SGE_ROOT"};
  }

  Directives size_request(const JobRequest& job, const Environment& environment) const override {
    Directives asked{{"-N " + job.name, "-V", "-cwd", "-S /bin/sh"}};
    if (job.ranks_on_node > 0)
      asked.warnings = {"in Grid Engine the parallel environment decides how slots spread over nodes"};
    asked.add("-pe {} {}", parallel_environment(environment), job.all_ranks() * job.cores_per_rank());
    if (job.mebibytes_per_rank > 0) asked.add("-l h_vmem={}M", job.mebibytes_per_core());
    if (job.gpus_per_rank > 0) asked.add("-l gpu={}", job.gpus_per_rank);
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
