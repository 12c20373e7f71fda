#include "common/values/parse.hpp"
#include "launcher/batch/batch_system.hpp"
#include "launcher/batch/grants.hpp"

namespace plaunch {
namespace {

class Lsf final : public BatchSystem {
 public:
  std::string_view name() const override { return "LSF"; }

  bool is_detected(const Environment& environment) const override {
    return has_value(environment, "LSB_MCPU_HOSTS") || has_value(environment, "LSB_DJOB_HOSTFILE");
  }

  Allocation read_grant(const Environment& environment) const override {
    Allocation allocation{this, value_of(environment, "LSB_JOBID")};
    const std::string pairs = value_of(environment, "LSB_MCPU_HOSTS");
    if (pairs.empty()) {
      allocation.hosts = read_slot_lines(environment, "LSB_DJOB_HOSTFILE");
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

  Strings file_variables() const override { return {"LSB_DJOB_HOSTFILE"}; }

  std::optional<Submitter> submitter() const override { return Submitter{"lsf", "bsub", {"-K"}, "#BSUB"}; }

  Directives size_request(const JobRequest& job, const Environment&) const override {
    // A slot is a core here, so a rank's cores must not be split between hosts.
    const uint64_t cores = job.cores_per_rank();
    Directives asked{{"-J " + job.name, "-o " + job.name + ".%J.out"}};
    asked.add("-n {}", job.all_ranks() * cores);
    if (job.nodes > 0) {
      asked.add("-R \"span[ptile={}]\"", std::max<uint64_t>(job.ranks_on_node, 1) * cores);
    } else if (cores > 1) {
      asked.add("-R \"span[block={}]\"", cores);
    }
    if (job.mebibytes_per_rank > 0) asked.add("-R \"rusage[mem={}MB]\"", job.mebibytes_per_core());
    if (job.gpus_per_rank > 0 && job.ranks_on_node > 0) {
      asked.add("-gpu \"num={}\"", job.gpus_on_node);
    } else if (job.gpus_per_rank > 0) {
      asked.add("-gpu \"num={}/task\"", job.gpus_per_rank);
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
