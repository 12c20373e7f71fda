#pragma once

#include <set>

#include "launcher/control/protocol.hpp"
#include "launcher/control/tree_spec.hpp"

namespace plaunch {

/// The GPU masks that a job's ranks inherit on a host, before each gets its own.
Environment inherited_gpu_masks(const wire::JobDescription& job, LinkKind link, const Environment& of_daemon);

/// What the controller knows of each host, and when to try one again. It does no I/O.
///
///   state    leaves on                               for
///   absent   it is wanted                            awaited
///   awaited  it joins; it fails                      up; down
///   up       it is lost; a daemon above it is lost   down; absent
///            it or a daemon above it is signalled    awaited, until that is lost too, then absent
///   down     it is wanted; a retry joins             awaited; up
class Roster {
 public:
  using State = protocol::HostState;

  struct Record {
    State state = State::absent;
    std::optional<wire::Lineage> lineage;
    std::shared_ptr<const Inventory> inventory;  // kept while it is down
    Environment gpu_masks;
    std::string address;
    std::string parent_address;
    std::optional<wire::HostFailed> failure;
    bool is_in_tree = false;  // it has a daemon, or one is being started
    bool is_leaving = false;
    Millis retry_delay{};
  };

  explicit Roster(const TreeSpec& tree);
  Roster(const Roster&) = delete;

  /// Returns those of the hosts that must now be added to the tree.
  std::vector<HostId> want(const std::vector<HostId>& hosts);
  /// The same for the hosts that are down and due for another try. They stay down until they join.
  std::vector<HostId> take_retries(Instant now);
  void on_joined(const wire::Joined& joined);
  void on_failed(const wire::HostFailed& failed, Instant now);
  void on_unfit(const wire::HostUnfit& unfit);
  void on_lost(const wire::HostLost& lost, Instant now);
  /// Returns the host and those below it.
  std::vector<HostId> on_signalled(const wire::HostSignalled& signalled);
  void on_head_lost();

  const Record& operator[](HostId host) const { return records_.at(host); }
  size_t size() const { return records_.size(); }
  size_t count(State state) const { return counts_.at(static_cast<size_t>(state)); }
  /// It changes whenever a host's state does.
  uint64_t version() const { return version_; }
  Deadline next_retry() const { return retries_.empty() ? Deadline() : retries_.begin()->first; }
  BadHosts bad_among(const std::vector<HostId>& hosts) const;
  /// For a host that has been up.
  Survey survey(HostId host, const wire::JobDescription& job, const std::optional<Inventory>& topology) const;
  /// What a pool has of a host that has been up.
  const Machine& machine(HostId host) const;
  bool believes_masks() const { return believes_masks_; }

 private:
  Record& set_state(HostId host, State state);
  void schedule_retry(HostId host, Millis least, Millis most, Instant now);

  const TreeSpec& tree_;
  std::vector<Record> records_;
  std::array<size_t, 4> counts_{};
  std::map<Inventory, std::weak_ptr<const Inventory>> inventories_;  // a cluster has many hosts but few kinds
  std::set<std::pair<Instant, HostId>> retries_;
  uint64_t version_ = 0;
  bool believes_masks_;
  mutable std::map<HostId, Machine> machines_;
};

}  // namespace plaunch
