#pragma once

#include <set>

#include "launcher/job/facts.hpp"
#include "launcher/job/ledger.hpp"

namespace plaunch {

/// Empty for a rank that did well, or that plaunch ended.
std::optional<RankFailure> failure_of(const wire::RankExit& exit, HostId host);

/// What has gone wrong with a run. The first failure sets the status.
class FailureLog {
 public:
  /// `is_running` is false once the job is ending anyway, when another cause is no news.
  void add(int status, Cause cause, bool is_running);
  void add(RankFailure failure, bool is_running);
  /// A loss is told even when it is not first: a peer's connection error comes sooner than the heartbeat
  /// time-out, so it may well be the real cause.
  void add_loss(Cause cause, HostFault loss, bool is_running);
  /// These tasks run again after all. Only while the job runs.
  void withdraw(const std::set<Rank>& tasks);
  void on_ranks_told(const Ledger& ledger);

  bool has_failed() const { return status_.has_value(); }
  size_t failed_ranks() const { return failure_.ranks.size(); }
  Failure failure(const Ledger& ledger) const;
  Outcome outcome(const Ledger& ledger) const;

 private:
  bool takes_cause(bool is_running) const { return !status_ || (is_running && !failure_.cause); }

  std::optional<int> status_;
  Failure failure_;
  Fault latest_fault_;  // of the ranks that failed before the job was ending
  std::set<Rank> aborted_;
  std::vector<HostFault> later_losses_;
};

}  // namespace plaunch
