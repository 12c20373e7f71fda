#pragma once

#include <deque>

#include "orted/tree/node.hpp"
#include "tests/sim/fake_ranks.hpp"

namespace plaunch::sim {

/// Drives a real Node as Daemon does, over simulated links.
class SimDaemon final : Node::World, wire::Outbox {
 public:
  /// Daemons are kept until the run ends, since events may still name them.
  using Registry = std::multimap<HostId, std::unique_ptr<SimDaemon>>;

  SimDaemon(Stage& stage, Registry& registry, HostId host, LinkEnd& parent_end);

  void die();
  void cut_off() { process_.is_cut_off = true; }

 private:
  struct Connection {
    uint64_t attempt = 0;
    std::shared_ptr<LinkEnd> link;
  };

  void to_parent(wire::Message message) override { parent_->send(message); }
  void to_child(HostId child, const wire::Message& message) override {
    connections_.at(child).link->send(message);
  }
  void to_ranks(const wire::Message& message) override;
  void connect(const Route& route, const Attempt& attempt) override;
  void disconnect(HostId child) override;
  bool keep_at(const std::string& /*socket*/) override {
    stage_.require(false, "a tree that is not to be kept ends");
    return false;
  }
  void exit() override { die(); }
  void send(wire::Message message) override;

  /// Every event goes through here.
  void handle(const std::function<void()>& event);
  void from_parent(wire::Message message);
  std::optional<AttemptFailure> refusal(HostId host, const Attempt& attempt) const;
  void adopt(HostId host);

  Stage& stage_;
  Registry& registry_;
  Process process_;
  std::shared_ptr<LinkEnd> parent_;
  std::optional<Node> node_;
  std::optional<FakeRanks> ranks_;
  std::map<HostId, Connection> connections_;
  std::deque<wire::Message> from_ranks_;
  Alarm alarm_;
  wire::Setup identity_;
  uint64_t attempts_ = 0;
  uint32_t in_flight_ = 0;
  uint32_t children_ = 0;
  bool is_dead_ = false;
};

}  // namespace plaunch::sim
