#pragma once

#include <list>

#include "launcher/placement/claim.hpp"

namespace plaunch {

/// Which run holds what in a pool. It does no I/O.
class Leases {
 public:
  /// `number` tells one run's claims apart.
  void take(RunId run, uint32_t number, Claim claim);
  void release(RunId run, uint32_t number);
  /// Undoes `take`. No other job has seen the claim, so none need look again.
  void cancel(RunId run, uint32_t number);
  /// Frees all of a run's claims, except that those on `lost_hosts` are held until its ranks there must have
  /// ended.
  void release_all(RunId run, const std::vector<HostId>& lost_hosts, Deadline lost_ranks_end_by);
  /// Frees a run's claims on `hosts` at that time, and keeps its others.
  void release_at(Instant time, RunId run, const std::vector<HostId>& hosts);
  void release_one_at(Instant time, RunId run, uint32_t number) {
    lingering_.emplace(time, Key{run, number});
  }
  void on_time(Instant now);

  std::vector<const Claim*> on(HostId host) const;
  /// By their numbers.
  std::map<uint32_t, const Claim*> held_by(RunId run, HostId host) const;
  /// Whether `run` could hold `claim` beside what is held and `reserved`. Its own claims may overlap.
  bool is_free(RunId run, const Claim& claim, const Capacity& whole,
               const std::vector<const Claim*>& reserved) const;
  /// These change whenever something is freed.
  uint64_t version() const { return version_; }
  uint64_t version_of(HostId host) const { return versions_.contains(host) ? versions_.at(host) : 0; }
  Deadline deadline() const { return lingering_.empty() ? Deadline() : lingering_.begin()->first; }
  bool empty() const { return hosts_of_.empty(); }

 private:
  using Key = std::pair<RunId, uint32_t>;

  std::map<HostId, std::map<Key, Claim>> claims_;
  std::map<Key, HostId> hosts_of_;
  std::multimap<Instant, Key> lingering_;
  std::map<HostId, uint64_t> versions_;
  uint64_t version_ = 0;
};

}  // namespace plaunch
