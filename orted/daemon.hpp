#pragma once

#include <deque>

#include "orted/files/file_work.hpp"
#include "orted/node.hpp"
#include "orted/ranks/host_job.hpp"
#include "orted/start/child_links.hpp"
#include "orted/start/slurm_starter.hpp"

namespace plaunch {

/// Drives a Node with real links, processes and time. It makes no decisions.
class Daemon final : Node::Actions, ChildLinks::Events {
 public:
  /// Stops the loop when the daemon should exit.
  Daemon(EventLoop& loop, std::shared_ptr<Link> parent, HostFacts facts, std::string dial_secret);

 private:
  void to_parent(wire::Up message) override;
  void to_children(std::span<const HostId> children, const wire::Down& message) override {
    children_->send(children, message);
  }
  void to_ranks(wire::ToJob message) override;
  void connect(const Route& route, const Attempt& attempt) override { children_->connect(route, attempt); }
  void disconnect(HostId child) override { children_->disconnect(child); }
  void start_in_batch(std::vector<Route> routes) override;
  void exit() override;

  void on_step(HostId host, Step step) override;
  void on_holdup(HostId host, Holdup holdup) override;
  void on_hello(HostId host, const Arrival& arrival) override;
  void on_failure(HostId host, const AttemptFailure& failure) override;
  void on_heard(HostId host) override { node_->heard_child(host); }
  void on_message(HostId host, wire::Up message) override;
  void on_closed(HostId host, const std::string& cause) override;

  void from_parent(wire::Down message);
  void on_parent_closed();
  void set_up(wire::Setup setup);
  void prepare_for(const wire::AddHosts& added);
  void attach_then_probe(const wire::Setup& setup);
  void probe(const wire::Lineage& lineage, bool with_devices, std::optional<Inventory> known = {});
  void on_signal(int signal);
  void close_starters();
  void stop_when_flushed();
  void in_tree(const std::function<void(Tree&, Instant)>& event);
  /// Ends every event: passes on what the ranks said meanwhile, and sets the timer.
  void settle();

  EventLoop& loop_;
  HostFacts facts_;
  std::string dial_secret_;
  Reaper reaper_;
  RankCensus census_;
  SignalWatch signals_;
  std::optional<Channel<wire::Down, wire::Up>> parent_;
  std::optional<ChildLinks> children_;
  std::optional<Node> node_;
  std::list<SlurmStarter> starters_;
  std::map<RunId, HostJob> jobs_;
  std::deque<wire::FromJob> from_ranks_;
  std::optional<std::vector<wire::ToJob>> held_for_ranks_;  // until the daemon is inside its batch job
  Timer node_timer_;
  std::optional<FileWork> prober_;
  Timer probe_timer_;
  Timer settle_soon_;
  Timer give_up_timer_;
  Timer trim_timer_;
  bool exiting_ = false;
};

}  // namespace plaunch
