#pragma once

// The processes that we start carry a mark that all of theirs inherit, through setsid, env -i and double
// forks: a soft RLIMIT_LOCKS just below the daemon's own. Linux has not enforced that limit since 2.4.25.
// It tells whose an orphan is, and spares a helper's, such as the ControlPersist master that ssh left.

#include <sys/resource.h>
#include <sys/types.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "common/values/time.hpp"

namespace plaunch {

/// Counts the ranks that a daemon has started, from just after kHelperSerial. Zero is an unknown rank.
using RankSerial = uint64_t;
constexpr RankSerial kHelperSerial = 1;

struct Descendant {
  pid_t pid = 0;
  pid_t parent = 0;
  pid_t group = 0;
  pid_t session = 0;
  RankSerial serial = 0;  // of the rank that it is charged to
  char state = '?';
  std::string name;
  uint32_t threads = 1;
  Millis cpu_time{};
  uint64_t rss = 0;
  uint64_t ignored_signals = 0;  // bit 0 is signal 1
};

/// Reads the text of /proc/PID/stat.
std::optional<Descendant> parse_stat(std::string_view stat, pid_t pid, RankSerial serial);

std::pair<int, rlim_t> mark_for(RankSerial serial);

/// False if it is certain that no process has been left to this one. It is far cheaper than a search.
bool may_have_orphans();

/// How much the process has written, with the children that it has waited for.
uint64_t bytes_written_by(pid_t pid);

/// "sort (pid 71)".
std::string name_of(const Descendant& process);

/// Which ranks' processes to find.
using RankFilter = std::function<bool(RankSerial)>;

/// The processes below this one, parents first, except those of helpers. One that has changed its mark is
/// still charged to the rank whose session it is in.
std::vector<Descendant> find_descendants(const RankFilter& is_wanted = nullptr,
                                         const std::map<pid_t, RankSerial>& sessions = {});

}  // namespace plaunch
