#pragma once

#include <set>
#include <span>
#include <unordered_map>

#include "common/wire/batch.hpp"
#include "common/wire/pulse.hpp"
#include "orted/tree/spawner.hpp"

namespace plaunch {

/// One daemon's place in the tree: it starts hosts, knows the way to them, beats and reports losses. It does
/// no I/O, and of jobs it knows only whether there are any.
///
///   phase       leaves on                                    for
///   serving     Leave                                        leaving
///               a signal                                     signalled
///   signalled   Leave                                        leaving
///               the last job is done                         gone
///   leaving     the last job is done                         parting
///   parting     every child has hung up, or 2 s              gone
///   any         the parent is lost; a signal's time is up    abandoned
///   abandoned   the last job is done                         gone
class Tree : private Spawner::Actions {
 public:
  /// No action may change the tree.
  class Actions {
   public:
    virtual ~Actions() = default;
    virtual void to_parent(wire::TreeUp message) = 0;
    virtual void to_children(std::span<const HostId> children, wire::TreeDown message) = 0;
    virtual void connect(const Route& route, const Attempt& attempt) = 0;
    virtual void disconnect(HostId child) = 0;
    /// Answered later by `on_batch_started`.
    virtual void start_in_batch(std::vector<Route> routes) = 0;
    virtual void exit() = 0;

    virtual void on_child_added(HostId child) = 0;
    virtual void on_child_removed(HostId child) = 0;
    /// These hosts are no longer below this daemon, and will not be.
    virtual void on_hosts_gone(const std::vector<HostId>& hosts) = 0;
    virtual void on_abandoned() = 0;
  };

  Tree(Actions& actions, wire::Setup setup);
  void begin(Instant now);

  void from_parent(wire::TreeDown message, Instant now);
  void from_child(HostId child, wire::TreeUp message, Instant now);
  /// What this daemon found out about its own host: Joined or HostUnfit.
  void from_self(wire::TreeUp message, Instant now);
  void heard_parent() { parent_silence_.heard(); }
  void heard_child(HostId child);
  void on_child_closed(HostId child, const Fault& fault, Instant now);
  void on_batch_started(std::vector<Route> routes, const std::vector<wire::HostFailed>& failures,
                        Instant now);
  /// The jobs get until `give_up_at` to end.
  void on_signal(int status, Fault fault, Instant give_up_at, Instant now);
  /// Ends everything below without waiting to be told.
  void abandon();
  void on_time(Instant now);
  /// Ends every event.
  void advance(bool has_jobs, Instant now);

  /// Where the outcomes of `Actions::connect` go.
  Spawner& spawner() { return spawner_; }
  const wire::Setup& setup() const { return setup_; }
  Deadline deadline() const;
  bool found_parent_silent() const { return parent_silence_.was_too_long(); }
  bool was_abandoned() const { return was_abandoned_; }
  std::optional<HostId> child_toward(HostId host) const;
  std::vector<HostId> children() const;
  /// Those in the subtree, and those that it has yet to start.
  std::set<HostId> hosts_below() const;
  /// How many children it has or may get.
  size_t most_children() const { return most_children_; }

 private:
  enum class Phase { serving, signalled, leaving, parting, abandoned, gone };

  struct Child {
    wire::Silence silence;
    bool said_goodbye = false;
  };

  void connect(const Route& route, const Attempt& attempt) override { actions_.connect(route, attempt); }
  void disconnect(HostId host) override { actions_.disconnect(host); }
  void adopt(HostId host, const wire::Lineage& lineage, std::vector<Route> share,
             bool by_batch_command) override;
  void report(wire::TreeUp message) override { own_reports_.push_back(std::move(message)); }

  DaemonId id() const { return setup_.is_head ? std::nullopt : setup_.self; }
  void add_hosts(std::vector<Route> routes, Instant now);
  void pass_up(wire::TreeUp message, Instant now);
  void send_now(wire::TreeUp message, Instant now);
  void forget(const std::vector<HostId>& hosts);
  void drop_children();
  void beat(Instant now);

  Actions& actions_;
  wire::Setup setup_;
  Spawner spawner_;
  std::map<HostId, Child> children_;
  std::unordered_map<HostId, HostId> child_toward_;
  std::set<HostId> unjoined_;  // empty in the head daemon, which holds nothing back
  wire::Batch<wire::Joined> joined_;
  std::deque<wire::TreeUp> own_reports_;  // the spawner's, which must not be acted on inside it
  size_t most_children_ = 0;

  Phase phase_ = Phase::serving;
  bool was_abandoned_ = false;
  Deadline phase_deadline_;
  wire::Pulse pulse_;
  wire::Silence parent_silence_;
};

}  // namespace plaunch
