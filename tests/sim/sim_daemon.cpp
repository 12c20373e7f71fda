#include "tests/sim/sim_daemon.hpp"

#include <csignal>
#include <utility>

#include "common/values/error.hpp"

namespace plaunch::sim {

using Kind = AttemptFailure::Kind;

SimDaemon::SimDaemon(Stage& stage, Registry& registry, DaemonId host, LinkEnd& parent_end)
    : stage_(stage),
      registry_(registry),
      process_{.is_head = !host},
      parent_(parent_end.connect_to(process_)),
      alarm_(stage.clock, [this] {
        if (!node_) return die();
        handle([this] { node_->on_time(stage_.clock.now()); });
      }) {
  ++stage.daemons_alive;
  alarm_.set(stage.clock.now() + 5min);
  parent_->attach({[this] {
                     if (node_) node_->heard_parent();
                   },
                   [this](std::string_view body) {
                     handle([&] { from_parent(wire::Frames<wire::Down>::decode(body)); });
                   },
                   [this] {
                     if (!node_) return die();
                     handle([this] { in_tree([](Tree& tree, Instant) { tree.abandon(); }); });
                   }});
}

void SimDaemon::handle(const std::function<void()>& event) {
  if (is_dead_) return;
  const auto& on_head_active = stage_.scenario.on_head_active;
  if (process_.is_head && on_head_active) on_head_active(true);
  stage_.work(process_, [&] {
    event();
    for (; !is_dead_ && !from_ranks_.empty(); from_ranks_.pop_front())
      node_->from_ranks(std::move(from_ranks_.front()), stage_.clock.now());
  });
  if (process_.is_head && on_head_active) on_head_active(false);
  if (is_dead_ || !node_) return;
  alarm_.set(node_->deadline());
  stage_.require(node_->most_waiting_output() <= uint64_t{children_ + 1} * wire::kLocalWindow,
                 "a daemon holds at most a window from each source of each run");
}

void SimDaemon::in_tree(const std::function<void(Tree&, Instant)>& event) {
  const Instant now = stage_.clock.now();
  node_->in_tree(now, [&](Tree& tree) { event(tree, now); });
}

void SimDaemon::from_parent(wire::Down message) {
  if (node_) return node_->from_parent(std::move(message), stage_.clock.now());
  node_.emplace(static_cast<Node::Actions&>(*this),
                std::get<wire::Setup>(std::get<wire::TreeDown>(std::move(message))), stage_.clock.now());
  if (node_->tree().setup().self)
    stage_.clock.after(stage_.scenario.costs.probe, [this] { handle([this] { join(); }); });
}

void SimDaemon::join() {
  const Scenario& scenario = stage_.scenario;
  const wire::Setup& setup = node_->tree().setup();
  wire::Joined::Group group{.members = {{*setup.self, setup.lineage, uint64_t{scenario.gibibytes} << 30}}};
  for (uint32_t cpu = 0; cpu < scenario.cores; ++cpu) group.inventory.cores.push_back({{cpu}, cpu % 2});
  for (uint32_t gpu = 0; gpu < scenario.gpus; ++gpu)
    group.inventory.gpus.push_back(
        {.id = std::to_string(gpu), .near_cores = {gpu % std::max(scenario.cores, 1U)}});
  in_tree([&](Tree& tree, Instant now) { tree.from_self(wire::Joined{{group}}, now); });
}

void SimDaemon::signal() {
  if (!node_) return die();
  handle([this] {
    node_->on_signal(exit_status::kOwnFailure, {Fault::Kind::daemon_signalled, SIGTERM}, stage_.clock.now());
  });
}

void SimDaemon::to_children(std::span<const HostId> children, const wire::Down& message) {
  const std::string frame = wire::to_frame(message);
  for (const HostId child : children) connections_.at(child).link->send(frame);
}

void SimDaemon::to_ranks(wire::ToJob message) {
  const RunId run = message.run;
  const auto send = [this, run](wire::JobUp said) {
    from_ranks_.push_back({run, std::move(said)});
    stage_.clock.after(0us, [this] { handle([] {}); });
  };
  ranks_.try_emplace(run, stage_, run, *node_->tree().setup().self, send)
      .first->second.receive(message.message);
}

std::optional<AttemptFailure> SimDaemon::refusal(HostId host, const Attempt& attempt) const {
  if (stage_.clock.now() < stage_.down_until[host]) return {{Kind::unreachable, "refused"}};
  const auto found = stage_.scenario.answers.find(host);
  const Answer answer = found == stage_.scenario.answers.end() ? Answer::normally : found->second;
  if (answer == Answer::refuses || (answer == Answer::comes_up_late && stage_.clock.now() < Instant(2s)))
    return {{Kind::unreachable, "refused"}};
  if (answer == Answer::denies_login || (answer == Answer::only_from_head && !process_.is_head))
    return {{Kind::login, "denied"}};
  if (answer == Answer::needs_system_ssh && attempt.transport == Transport::libssh2)
    return {{Kind::unsupported, "unsupported"}};
  if (answer == Answer::stale_daemon && !attempt.fresh_upload) return {{Kind::bad_daemon, "stale"}};
  if (answer == Answer::hangs || (answer == Answer::hidden_from_inner_hosts && !process_.is_head))
    return {{Kind::fatal, ""}};
  return std::nullopt;
}

void SimDaemon::connect(const Route& route, const Attempt& attempt) {
  const HostId host = route.host;
  const Costs& costs = stage_.scenario.costs;
  Scheduler& clock = stage_.clock;
  stage_.require(connections_.try_emplace(host, Connection{++attempts_}).second,
                 "a host has one attempt at a time");
  stage_.require(++in_flight_ <= stage_.scenario.spawn.max_concurrent, "handshakes stay within the window");
  const auto if_current = [this, host, serial = attempts_](std::function<void()> event) {
    return [this, host, serial, event = std::move(event)] {
      const auto connection = connections_.find(host);
      if (connection != connections_.end() && connection->second.attempt == serial && !process_.is_cut_off)
        handle(event);
    };
  };
  const auto failure = refusal(host, attempt);
  const bool is_silent = failure && failure->cause.empty();
  if (!failure || failure->kind != Kind::unreachable) {
    const bool is_hidden = is_silent && stage_.scenario.answers.at(host) == Answer::hidden_from_inner_hosts;
    const Step step = is_hidden ? Step::connect : is_silent ? static_cast<Step>(clock.below(8)) : Step::hello;
    clock.after(0us, if_current([this, host, step] {
                  in_tree([&](Tree& tree, Instant) { tree.spawner().on_step(host, step); });
                }));
  }
  if (is_silent) return;
  const Instant sent =
      process_.spend(clock.now(), costs.login_in_parent + (attempts_ == 1 ? costs.first_login : 0us));
  clock.at(
      sent + 2 * costs.login_round_trips * costs.latency + costs.login_in_child + clock.up_to(costs.jitter),
      if_current([this, host, failure] {
        --in_flight_;
        if (!failure) return adopt(host);
        connections_.erase(host);
        in_tree([&](Tree& tree, Instant now) { tree.spawner().on_failure(host, *failure, now); });
      }));
}

void SimDaemon::adopt(HostId host) {
  Summary& summary = stage_.summary;
  ++summary.daemons_started.at(host);
  summary.most_children = std::max(summary.most_children, ++children_);
  if (process_.is_head) summary.head_children = children_;

  const auto& on_head_active = stage_.scenario.on_head_active;
  if (on_head_active) on_head_active(false);
  auto& link = connections_.at(host).link = std::make_shared<LinkEnd>(stage_, process_);
  connections_.at(host).daemon =
      registry_.emplace(host, std::make_unique<SimDaemon>(stage_, registry_, host, *link))->second.get();
  link->attach(
      {[this, host] { node_->heard_child(host); },
       [this, host](std::string_view body) {
         handle([&] { node_->from_child(host, wire::Frames<wire::Up>::decode(body), stage_.clock.now()); });
       },
       [this, host] {
         handle([&] {
           in_tree([&](Tree& tree, Instant now) {
             tree.on_child_closed(host, {Fault::Kind::link_closed, 0, "closed"}, now);
           });
         });
       }});
  if (on_head_active) on_head_active(process_.is_head);
  in_tree([&](Tree& tree, Instant now) { tree.spawner().on_hello(host, {}, now); });
}

void SimDaemon::disconnect(HostId child) {
  const auto connection = connections_.extract(child);
  stage_.require(!connection.empty(), "only an open connection is closed");
  if (!connection) return;
  SimDaemon* const below = connection.mapped().daemon;
  if (below != nullptr && (is_dead_ || node_->tree().was_abandoned())) {
    below->parent_has_gone_ = true;
    if (below->process_.is_cut_off) below->excuse_ranks_from_here_down();
  }
  if (connection.mapped().link) return connection.mapped().link->close();
  --in_flight_;
}

void SimDaemon::cut_off() {
  process_.is_cut_off = !is_dead_;
  if (parent_has_gone_) excuse_ranks_from_here_down();
}

void SimDaemon::excuse_ranks_from_here_down() {
  for (auto& entry : ranks_) entry.second.mark_unknowable();
  for (const auto& entry : connections_) {
    if (entry.second.daemon != nullptr) entry.second.daemon->excuse_ranks_from_here_down();
  }
}

void SimDaemon::die() {
  if (std::exchange(is_dead_, true)) return;
  --stage_.daemons_alive;
  for (auto& entry : ranks_) entry.second.kill_all();
  parent_->close();
  while (!connections_.empty()) disconnect(connections_.begin()->first);
}

}  // namespace plaunch::sim
