#pragma once

#include <deque>

#include "orted/node.hpp"
#include "tests/sim/fake_ranks.hpp"

namespace plaunch::sim {

/// Drives a real Node as Daemon does, over simulated links.
class SimDaemon final : Node::Actions {
 public:
  /// Daemons are kept until the run ends, since events may still name them.
  using Registry = std::multimap<DaemonId, std::unique_ptr<SimDaemon>>;

  SimDaemon(Stage& stage, Registry& registry, DaemonId host, LinkEnd& parent_end);

  void die();
  void cut_off();
  void signal();

 private:
  struct Connection {
    uint64_t attempt = 0;
    std::shared_ptr<LinkEnd> link;
    SimDaemon* daemon = nullptr;
  };

  void to_parent(wire::Up message) override { parent_->send(wire::to_frame(message)); }
  void to_children(std::span<const HostId> children, const wire::Down& message) override;
  void to_ranks(wire::ToJob message) override;
  void connect(const Route& route, const Attempt& attempt) override;
  void disconnect(HostId child) override;
  void start_in_batch(std::vector<Route> /*routes*/) override {
    stage_.require(false, "there is no batch system");
  }
  void exit() override { die(); }

  /// Every event goes through here.
  void handle(const std::function<void()>& event);
  void in_tree(const std::function<void(Tree&, Instant)>& event);
  void from_parent(wire::Down message);
  void join();
  std::optional<AttemptFailure> refusal(HostId host, const Attempt& attempt) const;
  void adopt(HostId host);
  void excuse_ranks_from_here_down();

  Stage& stage_;
  Registry& registry_;
  Process process_;
  std::shared_ptr<LinkEnd> parent_;
  std::optional<Node> node_;
  std::map<RunId, FakeRanks> ranks_;
  std::map<HostId, Connection> connections_;
  std::deque<wire::FromJob> from_ranks_;
  Alarm alarm_;
  uint64_t attempts_ = 0;
  uint32_t in_flight_ = 0;
  uint32_t children_ = 0;
  bool is_dead_ = false;
  bool parent_has_gone_ = false;
};

}  // namespace plaunch::sim
