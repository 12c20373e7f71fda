#pragma once

#include <functional>
#include <set>

#include "launcher/job/facts.hpp"
#include "launcher/job/start_messages.hpp"

namespace plaunch {

/// What a job has learned of its hosts over its runs. It does no I/O.
class HostHistory {
 public:
  /// For a run that has started `ranks` of its own. `blamed` is the host of its first failure, if that was a
  /// rank's and bad hosts are to be skipped.
  void on_run_over(const Placement& placement, size_t ranks, std::optional<HostId> blamed);
  /// For a run that has started.
  void on_shipped(const Placement& placement);
  void on_failed_to_carry(HostId source) { unreadable_.insert(source); }
  /// It may come back without its files.
  void on_lost(HostId host) {
    shipped_.erase(host);
    were_lost_.insert(host);
  }
  void on_run_started() { were_lost_.clear(); }
  void drop(const std::vector<HostId>& hosts) { dropped_.insert(hosts.begin(), hosts.end()); }
  /// Returns the hosts that were dropped.
  std::vector<HostId> readmit();

  const std::set<HostId>& dropped() const { return dropped_; }
  const EarlierRun& last_run() const { return last_run_; }
  /// Those of the last run, by their lowest ranks.
  const std::vector<HostId>& last_hosts() const { return last_hosts_; }
  /// Those of any run.
  const std::set<HostId>& used() const { return used_; }
  const std::set<HostId>& shipped() const { return shipped_; }
  /// The first host of the last run that is up. If that has been lost meanwhile, its files may be old or
  /// gone, so the first that has stayed follows it.
  std::vector<HostId> sources(const std::function<bool(HostId)>& is_up) const;
  bool has_shipped_to(const Plan& plan) const;
  /// The suspects that had ranks in the last run, and have none in this plan.
  std::vector<HostId> suspects_left_by(const Plan& plan) const;

 private:
  std::set<HostId> dropped_;
  std::set<HostId> used_;
  std::set<HostId> shipped_;
  std::set<HostId> were_lost_;   // since the last run started
  std::set<HostId> unreadable_;  // since the last run
  std::vector<HostId> last_hosts_;
  EarlierRun last_run_;
  std::optional<HostId> last_blamed_;
};

}  // namespace plaunch
