#pragma once

#include <map>
#include <unordered_map>

#include "common/wire/pulse.hpp"
#include "orted/tree/fence_merger.hpp"
#include "orted/tree/output_mux.hpp"
#include "orted/tree/spawner.hpp"

namespace plaunch {

/// One daemon's place in the tree: it spawns, routes, merges and ends. It does no I/O.
///
/// The daemon's own ranks are one more branch beside its children, and speak the same messages.
///
///   phase      leaves on                                  for
///   working    Finish                                     finishing
///   finishing  Done from every branch, output all sent    idle if the tree is kept, else leaving
///   idle       Prepare                                    working
///   any        the parent is lost; or idle and broken     abandoning
///   abandoning Done from its own ranks                    gone
///   leaving    every child has hung up, or 2 s            gone
class Node : private Spawner::Actions {
 public:
  /// No action may call back into the node.
  class World {
   public:
    virtual ~World() = default;
    virtual void to_parent(wire::Message message) = 0;
    virtual void to_child(HostId child, const wire::Message& message) = 0;
    virtual void to_ranks(const wire::Message& message) = 0;
    virtual void connect(const Route& route, const Attempt& attempt) = 0;
    virtual void disconnect(HostId child) = 0;
    /// Head only: wait at this socket for the next launcher. False if another tree already does.
    virtual bool keep_at(const std::string& socket) = 0;
    virtual void exit() = 0;
  };

  Node(World& world, wire::Setup setup, Instant now);

  void from_parent(wire::Message message, Instant now);
  void from_child(HostId child, wire::Message message, Instant now);
  void from_ranks(wire::Message message, Instant now);
  void heard_parent() { parent_silence_.heard(); }
  void heard_child(HostId child);
  void on_parent_closed(Instant now);
  void on_child_closed(HostId child, const std::string& cause, Instant now);
  void on_time(Instant now);
  /// For a share whose daemons srun has started meanwhile.
  void spawn_late(std::vector<Route> routes, const std::vector<wire::HostFailed>& failures, Instant now);
  /// End everything below without waiting to be told.
  void abandon(Instant now);

  /// Where the outcomes of `World::connect` go.
  Spawner& spawner() { return spawner_; }
  const SpawnOptions& options() const { return setup_.options; }
  Deadline deadline() const;
  bool is_idle() const { return phase_ == Phase::idle; }
  bool was_abandoned() const { return abandoned_; }
  uint64_t waiting_output() const { return output_.waiting_bytes(); }

 private:
  enum class Phase { working, finishing, idle, abandoning, leaving, gone };
  /// The branch of this daemon's own ranks.
  static constexpr HostId kOwnRanks = kHead;

  struct Child {
    wire::Silence silence;
    bool done = false;
  };

  void connect(const Route& route, const Attempt& attempt) override { world_.connect(route, attempt); }
  void disconnect(HostId host) override { world_.disconnect(host); }
  void adopt(HostId host, const wire::Lineage& lineage, std::vector<Route> share) override;
  void report(wire::Message message) override;

  bool has_ranks() const { return setup_.self != kHead; }
  bool is_ending() const { return phase_ >= Phase::abandoning; }
  std::optional<HostId> branch_of(HostId host) const;
  void to_branch(HostId branch, const wire::Message& message);
  void to_host(HostId host, const wire::Message& message);
  void broadcast(const wire::Message& message);
  void from_branch(HostId branch, wire::Message message, Instant now);
  void prepare(const wire::Message& message);
  void start(wire::Start start);
  void finish(const wire::Finish& finish);
  void merge(wire::Fence fence);
  void lose(HostId child, const std::string& cause, Instant now);
  void beat(Instant now);
  void advance(Instant now);

  World& world_;
  wire::Setup setup_;
  Spawner spawner_;
  OutputMux output_;
  FenceMerger fences_;
  std::map<HostId, Child> children_;
  std::unordered_map<HostId, HostId> child_toward_;
  uint32_t child_window_ = 0;

  Phase phase_ = Phase::working;
  std::optional<wire::Message> job_;  // the Prepare, for children that come up later
  wire::Finish finish_;
  size_t children_working_ = 0;
  bool ranks_working_ = false;
  bool abandoned_ = false;
  Deadline phase_deadline_;
  wire::Pulse pulse_;
  wire::Silence parent_silence_;
};

}  // namespace plaunch
