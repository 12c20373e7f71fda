#pragma once

#include "launcher/placement/claim.hpp"

namespace plaunch {

/// A job's place in the order of arrival.
enum Ticket : uint64_t {};

/// Keeps small jobs from starving a large one. It does no I/O.
///
/// A waiting job may be passed a few times on the hosts that it would take in an idle pool. After that, what
/// it would take there is reserved for it, so it starts once the jobs that hold it now have ended. Only the
/// earliest such job has a reservation, and each is the earliest in its turn.
class WaitingLine {
 public:
  static constexpr uint32_t kMostPasses = 8;
  /// A queue's tasks arrive later than every job that waits.
  static constexpr Ticket kLatest{UINT64_MAX};

  void wait(Ticket job, const std::vector<Claim>& wanted);
  void leave(Ticket job);
  /// `job` has started, on these hosts.
  void on_started(Ticket job, const std::vector<HostId>& hosts);

  /// The job whose room `job` must leave alone, if there is one.
  std::optional<Ticket> reserved_against(Ticket job) const;
  const Claim* reservation(Ticket owner, HostId host) const;
  /// It changes whenever a reservation may have been lifted.
  uint64_t version() const { return version_; }

 private:
  struct Waiter {
    std::map<HostId, Claim> wanted;
    uint32_t passes = 0;
  };

  std::map<Ticket, Waiter> waiters_;
  std::map<Ticket, const Waiter*> overdue_;
  uint64_t version_ = 0;
};

}  // namespace plaunch
