#pragma once

// Each batch system is one file behind BatchSystem. Only Slurm reaches further: the head daemon runs its
// srun, and the daemons set its variables for the ranks.

#include <span>

#include "common/values/environment.hpp"
#include "common/wire/tree_messages.hpp"
#include "launcher/batch/job_request.hpp"
#include "launcher/hosts/host.hpp"

namespace plaunch {

class BatchSystem;

/// The hosts that a batch system has granted to the job that we run in.
struct Allocation {
  const BatchSystem* system = nullptr;
  std::string job_id;
  Hosts hosts;
  std::optional<uint32_t> cpus_per_task;
};

/// How daemons start on an allocation's hosts.
struct DaemonStart {
  enum class Way : uint8_t {
    ssh,
    remote_command,  // one for each host, whose stdin and stdout are the link
    steps,           // a few for all hosts, this machine included; the daemons listen for their parents
  };
  Way way = Way::ssh;
  Strings command;  // for steps
  BatchStart details;
  bool only_from_this_host = false;  // the remote command may not work from the others
  bool may_outlast_script = true;    // else the job loses its status when the system kills the daemons
  std::string why_ssh;

  static DaemonStart by_ssh(std::string why) { return {.why_ssh = std::move(why)}; }
};

/// How a job script is submitted.
struct Submitter {
  std::string_view key;      // for --scheduler
  std::string_view command;  // it reads the script from stdin
  Strings wait_options;
  std::string_view directive_mark;
  std::string_view needed_variable;  // tells the command from another system's of the same name
  std::string_view killed_phrase;    // it prints this, and returns 0, when the awaited job was killed
};

class BatchSystem {
 public:
  virtual ~BatchSystem() = default;

  virtual std::string_view name() const = 0;
  /// Whether `environment` is that of one of its allocations, readable or not.
  virtual bool is_detected(const Environment& environment) const = 0;
  /// It blocks. Throws an Error that names the variable at fault.
  virtual Allocation read_grant(const Environment& environment) const = 0;

  /// For when none is detected: why the job that we seem to be in cannot be just this machine, if it cannot.
  virtual std::optional<std::string> missing_grant(const Environment& /*environment*/) const {
    return std::nullopt;
  }

  /// The variables that name the files of a grant.
  virtual Strings file_variables() const { return {}; }
  /// Whether a variable is true of this host or process only, and so is not forwarded.
  virtual bool stays_on_host(std::string_view /*variable*/) const { return false; }

  /// Removes what the system set, and what would be taken for the user's own choice.
  virtual void drop_own_settings(Environment& /*environment*/) const {}

  /// It blocks.
  virtual DaemonStart daemon_start(const Environment& environment) const = 0;
  /// For Way::steps: those that start a daemon on each of `used`. It blocks, and throws Error.
  virtual std::vector<wire::SlurmStep> plan_steps(const Hosts& /*used*/,
                                                  const Environment& /*environment*/) const {
    return {};
  }

  /// True once the allocation is known to be over: by default, when its first file is gone. It blocks, and
  /// throws Error.
  virtual bool has_ended(const Environment& environment) const;
  /// How often to ask that.
  virtual Millis check_interval() const { return 2s; }

  /// Empty if plaunch-batch cannot submit to it.
  virtual std::optional<Submitter> submitter() const { return std::nullopt; }
  /// Throws Error if the system cannot be asked for such a job.
  virtual Directives size_request(const JobRequest& /*request*/, const Environment& /*environment*/) const {
    return {};
  }
};

const BatchSystem& slurm();
const BatchSystem& pbs();
const BatchSystem& lsf();
const BatchSystem& grid_engine();
const BatchSystem& oar();

/// In the order in which they are looked for.
std::span<const BatchSystem* const> batch_systems();
/// Those with a submitter, in the order in which their commands are looked for.
std::span<const BatchSystem* const> submitting_systems();
/// Null outside an allocation.
const BatchSystem* detect_batch_system(const Environment& environment);
/// Empty outside an allocation. One that cannot be read is an Error, never a silent local run.
std::optional<Allocation> find_allocation(const Environment& environment);
/// Outside an allocation: throws Error if a batch system's variables tell of hosts that are not listed.
void check_for_missing_grant(const Environment& environment);

}  // namespace plaunch
