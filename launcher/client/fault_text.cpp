// The part of the wording that says what went wrong with one rank, host or link.

#include "common/sys/process.hpp"
#include "launcher/client/wording.hpp"

namespace plaunch {
namespace {

using Kind = Fault::Kind;

std::string unserved(std::string_view what) { return formatted("{}, which plaunch does not serve", what); }

/// For what a host finds before the start.
std::string finding_text(const Fault& fault) {
  const std::string& detail = fault.detail;
  const std::string first = detail.substr(0, detail.find(' '));
  const std::string rest = detail.substr(std::min(detail.size(), first.size() + 1));
  const std::string last_words = detail.empty() ? "" : ": " + printable(detail);
  switch (fault.kind) {
    case Kind::unhealthy:
      return detail.empty() ? "failed the health check, which " + wait_status_text(fault.number)
                            : "failed the health check" + last_words;
    case Kind::health_check_hangs:
      return formatted("did not finish the health check within the launch time-out of {}{}",
                       duration_text(fault.span), last_words);
    case Kind::folder_in_use:
      return formatted(
          "has job {} running in the shipped folder, and this copy would change {} under it; wait for that "
          "job, or leave the file out with --ship-exclude",
          first, rest);
    case Kind::folder_changed:
      return formatted("got another version of {} from job {}, which shipped the same folder meanwhile", rest,
                       first);
    case Kind::first_host_unreached:
      return formatted("cannot reach rank 0's address, {} port {}: {}", first, fault.number, rest);
    default: return detail;
  }
}

}  // namespace

std::string fault_text(const Fault& fault, bool is_of_many) {
  const std::string_view was = is_of_many ? "were" : "was";
  const std::string& detail = fault.detail;
  switch (fault.kind) {
    case Kind::exited: return formatted("exited with status {}", fault.number);
    case Kind::signalled: return formatted("{} killed by {}", was, signal_name(fault.number));
    case Kind::not_started: return "did not start: " + detail;
    case Kind::over_memory:
      return formatted("{} ended for using {} of memory, above its limit of {}", was, size_text(fault.amount),
                       size_text(fault.limit));
    case Kind::oom_killed: return formatted("{} killed by the kernel's OOM killer", was);
    case Kind::oom_suspected:
      return formatted("{} killed by SIGKILL, probably from the kernel's OOM killer", was);
    case Kind::oom_behind_wrapper:
      return formatted("exited with status {} after the kernel's OOM killer ended a process there",
                       fault.number);
    case Kind::aborted:
      return formatted("called MPI_Abort with code {}{}", fault.number,
                       detail.empty() ? "" : formatted(" ({})", detail));
    case Kind::no_finalize: return "exited without calling MPI_Finalize";
    case Kind::no_init: return "ended without calling MPI_Init, in which the others wait for it";
    case Kind::spawn_unserved: return unserved("called MPI_Comm_spawn");
    case Kind::names_unserved: return unserved("used MPI's name service");
    case Kind::request_unserved: return unserved(formatted("sent the PMI request '{}'", detail));
    case Kind::spawn_key_unserved: return unserved(formatted("gave MPI_Comm_spawn the key '{}'", detail));
    case Kind::groups_unserved:
      return formatted("made an MPI group, which needs its own libpmix, and that could not be loaded ({})",
                       detail);
    case Kind::too_much_fence_data:
      return formatted("the ranks' MPI start-up data is above the limit of {}", size_text(fault.limit));
    case Kind::too_many_names:
      return formatted("the names that the job has published are above the limit of {}",
                       size_text(fault.limit));
    case Kind::path_hangs:
      return formatted("got no answer from {} within {}", detail, duration_text(fault.span));
    case Kind::no_pmix:
      return formatted(
          "has no usable libpmix, which this MPI program needs ({}); see PLAUNCH_PMIX_LIBRARY in "
          "plaunch-mpi(7)",
          detail);
    case Kind::pmix_lost:
      return formatted("lost its PMIx server, which {} {}", wait_status_text(fault.number), detail);
    case Kind::work_cut_off:
      return formatted(
          "had to end {}, still at work after the rank had exited; wait for it in the rank, or raise --grace",
          detail);
    case Kind::unkillable: return "could not kill " + detail;
    case Kind::daemon_signalled: return formatted("had its daemon ended by {}", signal_name(fault.number));
    case Kind::guardian_killed: return "had its daemon's guardian, plaunch-guard, killed";
    case Kind::launch_timed_out:
      return formatted("timed out after {} while {}{}{}", duration_text(fault.span),
                       name_of(static_cast<Step>(fault.number)), detail.empty() ? "" : "; ", detail);
    case Kind::no_heartbeat: return formatted("no heartbeat for {}", duration_text(fault.span));
    case Kind::unhealthy:
    case Kind::health_check_hangs:
    case Kind::folder_in_use:
    case Kind::folder_changed:
    case Kind::first_host_unreached: return finding_text(fault);
    case Kind::no_interface: return "has no interface that -iface matches";
    case Kind::task_timed_out:
      return formatted("reached the --task-timeout of {}", duration_text(fault.span));
    case Kind::mixed_mpi: return "had ranks of both Open MPI and MPICH";
    case Kind::system_error:
    case Kind::unreachable:
    case Kind::refused:
    case Kind::link_closed: break;
  }
  return detail;
}

}  // namespace plaunch
