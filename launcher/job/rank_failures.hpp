#pragma once

#include <unordered_map>

#include "launcher/job/roster.hpp"

namespace plaunch {

struct RankFailure {
  Rank rank = 0;
  HostId host = 0;
  int status = 0;
  std::string what;  // completes "rank N on HOST ..."
  std::string stderr_tail;
};

/// Empty for a rank that did well, or that plaunch ended.
std::optional<RankFailure> failure_of(const wire::RankExit& exit, HostId host);

/// "ranks 1-2 on n[1-2] exited with status 3", a line for each kind of failure.
Strings describe_failures(const std::vector<RankFailure>& failures, std::string_view noun,
                          const Roster& roster);

/// Tells whether other ranks' output has pushed a rank's last stderr lines out of sight.
class Burial {
 public:
  void on_output(const wire::Output& output);
  /// The lines to show again, indented; empty if they are still in sight.
  std::string lines_to_repeat(const RankFailure& failure) const;

 private:
  uint64_t lines_ = 0;
  std::unordered_map<Rank, uint64_t> last_stderr_at_;
};

}  // namespace plaunch
