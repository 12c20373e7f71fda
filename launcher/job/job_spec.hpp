#pragma once

#include "launcher/cli/options.hpp"

namespace plaunch {

struct QueueSpec {
  uint32_t tasks = 0;
  Strings commands;  // empty: every task runs the program
  uint32_t retries = 0;
};

/// All that one run of a job is told.
struct JobSpec {
  std::vector<HostId> contacted;
  std::optional<wire::Setup> setup;  // empty when a kept tree is used
  wire::Prepare prepare;
  Millis heartbeat_timeout{};
  EndOptions end;
  Deadline ends_at;  // from --timeout, over all restarts
  StdinTarget stdin_target;
  std::optional<QueueSpec> queue;
  bool skip_bad_hosts = false;
  bool check_only = false;
  bool apply_binding = true;
  bool binding_required = false;
  Millis keep_for{};
  std::string keep_socket;
};

}  // namespace plaunch
