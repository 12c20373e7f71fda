#pragma once

#include <deque>

#include "orted/ranks/host_job.hpp"
#include "orted/start/child_links.hpp"
#include "orted/start/keep_socket.hpp"
#include "orted/start/slurm_starter.hpp"
#include "orted/tree/node.hpp"

namespace plaunch {

/// Drives a Node with real links, processes and time. It makes no decisions about the tree.
class Daemon final : Node::World, ChildLinks::Events, wire::Outbox {
 public:
  /// Stops the loop when the daemon should exit.
  Daemon(EventLoop& loop, std::shared_ptr<Link> parent, HostFacts facts, std::string dial_secret);

 private:
  void to_parent(wire::Message message) override;
  void to_child(HostId child, const wire::Message& message) override { children_->send(child, message); }
  void to_ranks(const wire::Message& message) override;
  void connect(const Route& route, const Attempt& attempt) override { children_->connect(route, attempt); }
  void disconnect(HostId child) override { children_->disconnect(child); }
  bool keep_at(const std::string& socket) override;
  void exit() override;

  void on_step(HostId host, Step step) override;
  void on_hello(HostId host, const Arrival& arrival) override;
  void on_failure(HostId host, const AttemptFailure& failure) override;
  void on_heard(HostId host) override { node_->heard_child(host); }
  void on_message(HostId host, wire::Message message) override;
  void on_closed(HostId host, const std::string& cause) override;

  /// From this host's own ranks.
  void send(wire::Message message) override;

  void attach_parent(std::shared_ptr<Link> link);
  void from_parent(wire::Message message);
  void on_parent_closed();
  void set_up(wire::Setup setup);
  void on_signal(int signal);
  void give_up();
  void stop_when_flushed();
  /// Ends every event: passes on what the ranks said meanwhile, and sets the timer.
  void settle();

  EventLoop& loop_;
  HostFacts facts_;
  std::string dial_secret_;
  Reaper reaper_;
  SignalWatch signals_;
  std::optional<Channel> parent_;
  std::optional<ChildLinks> children_;
  std::optional<Node> node_;
  std::optional<SlurmStarter> slurm_;
  std::unique_ptr<KeepSocket> keep_socket_;
  RankSerial ranks_started_ = kHelperSerial;
  std::shared_ptr<HostJob> job_;
  std::deque<wire::Message> from_ranks_;
  Timer node_timer_;
  Timer settle_soon_;
  Timer give_up_timer_;
  Millis grace_{};
  bool parent_is_served_ = false;  // its job is done, though it may not have hung up yet
  bool exiting_ = false;
};

}  // namespace plaunch
