#pragma once

#include "orted/relay/relay.hpp"

namespace plaunch {

/// All that one daemon decides: its Tree, and a Relay for each run that passes through it. It does no I/O.
class Node : private Tree::Actions, private Relay::Actions {
 public:
  /// No action may call back into the node.
  class Actions {
   public:
    virtual ~Actions() = default;
    virtual void to_parent(wire::Up message) = 0;
    /// One message for all of them, so that it is encoded once.
    virtual void to_children(std::span<const HostId> children, const wire::Down& message) = 0;
    virtual void to_ranks(wire::ToJob message) = 0;
    virtual void connect(const Route& route, const Attempt& attempt) = 0;
    virtual void disconnect(HostId child) = 0;
    /// Answered later by `Tree::on_batch_started`.
    virtual void start_in_batch(std::vector<Route> routes) = 0;
    virtual void exit() = 0;
  };

  Node(Actions& actions, wire::Setup setup, Instant now);

  void from_parent(wire::Down message, Instant now);
  void from_child(HostId child, wire::Up message, Instant now);
  void from_ranks(wire::FromJob message, Instant now);
  /// The daemon was told to end: its ranks get their grace time, so that their last words arrive.
  void on_signal(int status, Fault fault, Instant now);
  void on_time(Instant now);

  /// For the events that concern only the tree or its spawner.
  template <class Event>
  void in_tree(Instant now, const Event& event) {
    now_ = now;
    event(tree_);
    advance();
  }
  void heard_parent() { tree_.heard_parent(); }
  void heard_child(HostId child) { tree_.heard_child(child); }

  const Tree& tree() const { return tree_; }
  Deadline deadline() const;
  size_t runs() const { return relays_.size(); }
  /// The most that any one run holds.
  uint64_t most_waiting_output() const;

 private:
  void to_parent(wire::TreeUp message) override { actions_.to_parent(std::move(message)); }
  void to_children(std::span<const HostId> children, wire::TreeDown message) override {
    actions_.to_children(children, std::move(message));
  }
  void connect(const Route& route, const Attempt& attempt) override { actions_.connect(route, attempt); }
  void disconnect(HostId child) override { actions_.disconnect(child); }
  void start_in_batch(std::vector<Route> routes) override { actions_.start_in_batch(std::move(routes)); }
  void exit() override { actions_.exit(); }
  void on_child_added(HostId child) override;
  void on_child_removed(HostId child) override;
  void on_hosts_gone(const std::vector<HostId>& hosts) override;
  void on_abandoned() override;

  void to_parent(wire::FromJob message) override { actions_.to_parent(std::move(message)); }
  void to_children(std::span<const HostId> children, wire::ToJob message) override {
    actions_.to_children(children, std::move(message));
  }
  void to_ranks(wire::ToJob message) override { actions_.to_ranks(std::move(message)); }

  void from_branch(Branch branch, wire::FromJob message);
  void advance();

  Actions& actions_;
  Tree tree_;
  std::map<RunId, Relay> relays_;
  Instant now_;  // of the event being handled
};

}  // namespace plaunch
