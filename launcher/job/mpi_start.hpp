#pragma once

#include <map>
#include <set>

#include "common/wire/job_messages.hpp"
#include "common/wire/mpi_messages.hpp"

namespace plaunch {

/// Finds the two ways in which MPI's start-up would wait for ever.
class MpiStart {
 public:
  /// False if other ranks wait in the same start-up through the other protocol.
  bool on_waiting(const wire::MpiWaiting& waiting) {
    return by_pmix_.try_emplace(waiting.session, waiting.by_pmix).first->second == waiting.by_pmix;
  }

  void on_exit(const wire::RankExit& exit) {
    if (!least_ || exit.mpi_sessions < least_->sessions) least_ = {exit.rank, exit.mpi_sessions};
  }

  void on_meeting(HostId host) { have_met_.insert(host); }

  /// A lost host cannot tell how far its rank was, but MPI_Init does not end without a meeting.
  void on_lost(Rank rank, HostId host) {
    if (!have_met_.contains(host)) on_exit({.rank = rank});
  }

  /// A rank that has ended without the start-up in which others wait.
  std::optional<Rank> absent_rank() const {
    return least_ && by_pmix_.contains(least_->sessions + 1) ? std::optional(least_->rank) : std::nullopt;
  }

 private:
  struct Ended {
    Rank rank = 0;
    uint32_t sessions = 0;
  };

  std::map<uint32_t, bool> by_pmix_;  // for each start-up that a rank has waited in
  std::optional<Ended> least_;        // the ended rank that started MPI the fewest times
  std::set<HostId> have_met_;
};

}  // namespace plaunch
