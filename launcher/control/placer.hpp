#pragma once

#include "launcher/control/leases.hpp"
#include "launcher/control/roster.hpp"
#include "launcher/control/waiting_line.hpp"
#include "launcher/job/start_messages.hpp"

namespace plaunch {

/// All that the jobs of one controller share.
struct Commons {
  explicit Commons(const TreeSpec& spec) : tree(spec), roster(spec) {}

  bool is_pool() const { return tree.lifetime == Lifetime::pool; }
  /// It changes whenever a job that did not fit might.
  uint64_t version() const { return roster.version() + leases.version() + line.version(); }

  const TreeSpec& tree;
  Roster roster;
  Leases leases;
  WaitingLine line;
};

/// Finds one run its place and holds the lease. It does no I/O.
///
/// A job with the hosts to itself is placed once every host is up or bad, and needs no lease. In a pool it is
/// first sized as if the pool were idle, which also tells whether it can ever fit, and then placed on what is
/// free. A queue there has a seat for all the room that it could use, and leases one for each task. Where
/// another job holds part of a seat, the task gets what else is free on that host.
class Placer {
 public:
  /// Hosts are still being logged in to.
  struct NotYet {};
  using Result = std::variant<NotYet, Placement, protocol::Waiting, Cause>;

  /// `hosts` are those of the job's that it has not dropped.
  Placer(Commons& commons, const protocol::Submit& job, std::vector<protocol::HostChoice> hosts,
         Ticket ticket, RunId run);
  Placer(const Placer&) = delete;
  ~Placer() { commons_.line.leave(ticket_); }

  Result try_to_place();
  /// Leaves the line, until it next tries.
  void step_aside();
  std::optional<SeatGrant> lease_seat(Rank seat);
  void release_seat(Rank seat);
  /// For a queue that has no task running: waits in line for one of the seats that it has left.
  protocol::Waiting wait_for_a_seat(const std::deque<Rank>& seats);

  std::vector<HostId> hosts_in(Roster::State state) const;
  /// Those that are up and not in the plan.
  std::vector<HostId> spares(const Plan& plan) const;
  /// The hosts that are down, if the job goes on without them and its user should know.
  BadHosts skipped(bool is_refused) const;
  /// Zero while that is unknown.
  uint32_t size() const { return idle_ ? static_cast<uint32_t>(idle_->plan.ranks.size()) : 0; }
  /// The slots of all the job's hosts.
  uint32_t universe() const;
  PoolHost pool_host(const protocol::HostChoice& choice) const;
  Placement placement_of(Plan plan) const;

 private:
  Result place_alone() const;
  Result place_in_pool();
  /// Sets `idle_`, or tells why it cannot.
  std::optional<Result> size_against_pool();
  std::vector<PoolHost> pool_hosts(bool with_those_down) const;
  std::vector<const Claim*> reserved_on(HostId host) const;
  std::vector<const Claim*> held_on(HostId host) const;
  bool is_free(const Claim& claim) const;
  bool is_free_for(Rank seat, const Claim& claim) const;
  std::optional<PlacedSeat> other_place_for(Rank seat);
  /// For a task of several ranks, which takes all its own seats or none.
  bool lease_seats_from(Rank first);
  bool keeps_hosts(const Plan& plan) const;
  protocol::Waiting why_waiting() const;
  Placement take(PoolPlan found);
  BadHosts bad_hosts() const { return commons_.roster.bad_among(hosts_in(Roster::State::down)); }
  bool has_own_size() const;

  Commons& commons_;
  const protocol::Submit& job_;
  std::vector<protocol::HostChoice> hosts_;
  Ticket ticket_;
  RunId run_;
  std::optional<uint64_t> sized_at_;  // the roster's version
  std::vector<PoolHost> up_;
  std::optional<PoolPlan> idle_;
  PlacementRequest sized_;
  std::map<HostId, uint64_t> full_at_;  // the version at which each had no room for a task
};

}  // namespace plaunch
