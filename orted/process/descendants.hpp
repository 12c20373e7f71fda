#pragma once

// Ranks carry a mark that every process they start inherits, through setsid, env -i and double forks: a
// soft RLIMIT_LOCKS just below the daemon's own. Linux has not enforced that limit since 2.4.25. It tells
// a rank's orphans from, say, the ControlPersist master that one of our ssh commands left.

#include <sys/resource.h>
#include <sys/types.h>

#include <string>
#include <vector>

#include "common/values/time.hpp"

namespace plaunch {

/// Counts the ranks that a daemon has started, from 1.
using RankSerial = uint64_t;

struct Descendant {
  pid_t pid = 0;
  pid_t parent = 0;
  pid_t group = 0;
  RankSerial serial = 0;  // of the rank that it is charged to
  char state = '?';
  std::string name;
  uint32_t threads = 1;
  Millis cpu_time{};
  uint64_t rss = 0;
  uint64_t ignored_signals = 0;  // bit 0 is signal 1
};

std::pair<int, rlim_t> mark_for(RankSerial serial);

/// The marked processes below this one, parents first, of ranks from `first_serial` on.
std::vector<Descendant> find_descendants(RankSerial first_serial = 1);

}  // namespace plaunch
