#pragma once

#include "common/link/link.hpp"
#include "common/sys/event_loop.hpp"

namespace plaunch {

struct DialledParent {
  std::shared_ptr<Link> link;
  std::string job_secret;
  std::string own_address;
  std::string parent_address;
};

/// For a daemon that srun started: reads the job's secret from stdin, prints where it listens, and runs
/// the loop until a parent proves that it holds the secret. Empty if stdin ends or SIGTERM comes first.
std::optional<DialledParent> wait_for_parent(EventLoop& loop);

}  // namespace plaunch
