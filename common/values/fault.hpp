#pragma once

#include <string>

#include "common/values/time.hpp"

namespace plaunch {

/// What went wrong with a rank, a host or a link. The client puts it into words.
struct Fault {
  /// Part of the client protocol: add new kinds at the end.
  enum class Kind : uint8_t {
    // Of a rank.
    exited,              // number: its status
    signalled,           // number: the signal
    not_started,         // detail: the system's words
    over_memory,         // amount, limit
    oom_killed,          // the kernel's count for our cgroup went up
    oom_suspected,       // only the host's count went up
    oom_behind_wrapper,  // number: the wrapper's status
    aborted,             // number: the code; detail: the library's words
    no_finalize,
    no_init,
    spawn_unserved,  // this and the next come only from a pool of an earlier version
    names_unserved,
    request_unserved,  // detail: the PMI command
    // Of a host.
    system_error,      // detail: the action and the system's words
    path_hangs,        // span; detail: the path
    no_pmix,           // detail: the loader's words
    pmix_lost,         // number: its wait status; detail: its last words
    unkillable,        // detail: the processes
    daemon_signalled,  // number: the signal
    guardian_killed,
    // Of a link.
    unreachable,       // detail; trying again does no harm
    refused,           // detail; trying again would fill the host's logs
    launch_timed_out,  // span; number: the Step; detail: advice
    link_closed,       // detail
    no_heartbeat,      // span
    // Of a host, or of a task.
    work_cut_off,  // detail: the processes
    // Of a rank.
    spawn_key_unserved,  // detail: the key
    groups_unserved,     // detail: why its libpmix could not be loaded
    // Of a host.
    too_much_fence_data,   // limit
    too_many_names,        // limit
    unhealthy,             // number: the health check's wait status; detail: its last line
    health_check_hangs,    // span; detail: its last line
    folder_in_use,         // detail: the job, a blank, and the file that would change
    folder_changed,        // the same, of a job that shipped at the same time
    first_host_unreached,  // number: the port; detail: the address, a blank, and the system's words
    no_interface,
    // Of a task.
    task_timed_out,  // span
    mixed_mpi,
  };

  Kind kind = Kind::system_error;
  int32_t number = 0;
  std::string detail;
  Millis span{};
  uint64_t amount = 0;
  uint64_t limit = 0;

  auto operator<=>(const Fault&) const = default;
};

}  // namespace plaunch
