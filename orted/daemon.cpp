#include "orted/daemon.hpp"

#include <unistd.h>

#include <csignal>

#include "common/wire/packing.hpp"

namespace plaunch {

Daemon::Daemon(EventLoop& loop, std::shared_ptr<Link> parent, HostFacts facts, std::string dial_secret)
    : loop_(loop),
      facts_(std::move(facts)),
      dial_secret_(std::move(dial_secret)),
      reaper_(loop),
      signals_(loop, {SIGTERM, SIGINT, SIGHUP}, [this](int signal) { on_signal(signal); }),
      node_timer_(loop),
      settle_soon_(loop),
      give_up_timer_(loop) {
  attach_parent(std::move(parent));
  // Until Setup there is no heartbeat, and a parent that is cut off now would leave us here for good.
  if (facts_.origin != Origin::launcher) node_timer_.after(5min, [this] { give_up(); });
}

void Daemon::attach_parent(std::shared_ptr<Link> link) {
  parent_.emplace(
      loop_, std::move(link),
      Channel::Handlers{.message = [this](wire::Message&& message) { from_parent(std::move(message)); },
                        .closed = [this](const std::string&) { on_parent_closed(); },
                        .heard =
                            [this] {
                              if (node_) node_->heard_parent();
                            },
                        .drained =
                            [this] {
                              if (exiting_) stop_when_flushed();
                            }});
  parent_is_served_ = false;
  parent_->link().write(wire::hello_line());
}

void Daemon::from_parent(wire::Message message) {
  if (const auto* prepare = std::get_if<wire::Prepare>(&message)) grace_ = prepare->grace;
  if (node_) {
    node_->from_parent(std::move(message), Clock::now());
  } else {
    set_up(std::get<wire::Setup>(std::move(message)));
  }
  settle();
}

void Daemon::set_up(wire::Setup setup) {
  facts_.self = setup.self;
  facts_.lineage = setup.lineage;
  if (!setup.slurm_steps.empty()) {
    slurm_.emplace(loop_, reaper_, setup, [this](SlurmStarter::Result result) {
      node_->spawn_late(std::move(result.routes), result.failures, Clock::now());
      settle();
    });
    dial_secret_ = slurm_->secret();
  }
  children_.emplace(loop_, reaper_, static_cast<ChildLinks::Events&>(*this), setup.options, setup.is_head,
                    dial_secret_);
  node_.emplace(static_cast<Node::World&>(*this), std::move(setup), Clock::now());
}

void Daemon::on_parent_closed() {
  parent_.reset();
  if (!node_ || exiting_) return exit();
  node_->on_parent_closed(Clock::now());
  settle();
}

void Daemon::to_parent(wire::Message message) {
  const auto* output = facts_.origin == Origin::login ? std::get_if<wire::Output>(&message) : nullptr;
  if (auto packed = output != nullptr ? wire::pack(*output) : std::nullopt) message = std::move(*packed);
  if (parent_) parent_->send(message);
}

void Daemon::to_ranks(const wire::Message& message) {
  if (const auto* prepare = std::get_if<wire::Prepare>(&message)) {
    job_ = std::make_shared<HostJob>(loop_, reaper_, static_cast<wire::Outbox&>(*this), facts_, *prepare,
                                     ranks_started_);
  } else if (job_) {
    job_->receive(message);
  }
}

void Daemon::send(wire::Message message) {
  from_ranks_.push_back(std::move(message));
  settle_soon_.soon([this] { settle(); });
}

void Daemon::settle() {
  while (!from_ranks_.empty()) {
    wire::Message message = std::move(from_ranks_.front());
    from_ranks_.pop_front();
    if (std::holds_alternative<wire::Done>(message)) job_.reset();
    node_->from_ranks(std::move(message), Clock::now());
  }
  node_timer_.at(node_->deadline(), [this] {
    node_->on_time(Clock::now());
    settle();
  });
}

void Daemon::on_step(HostId host, Step step) {
  node_->spawner().on_step(host, step);
  settle();
}

void Daemon::on_hello(HostId host, const Arrival& arrival) {
  node_->spawner().on_hello(host, arrival, Clock::now());
  settle();
}

void Daemon::on_failure(HostId host, const AttemptFailure& failure) {
  node_->spawner().on_failure(host, failure, Clock::now());
  settle();
}

void Daemon::on_message(HostId host, wire::Message message) {
  node_->from_child(host, std::move(message), Clock::now());
  settle();
}

void Daemon::on_closed(HostId host, const std::string& cause) {
  node_->on_child_closed(host, cause, Clock::now());
  settle();
}

bool Daemon::keep_at(const std::string& socket) {
  parent_is_served_ = true;
  if (give_up_timer_.is_set()) return false;
  if (keep_socket_) return true;
  keep_socket_ = KeepSocket::open(loop_, socket, [this](Descriptor caller) {
    // A busy tree hangs up, and that launcher starts its own.
    const bool is_free = !parent_ || (parent_is_served_ && parent_->link().backlog() == 0);
    if (is_free && node_->is_idle())
      attach_parent(std::make_shared<DescriptorLink>(loop_, std::move(caller)));
  });
  return keep_socket_ != nullptr;
}

void Daemon::on_signal(int signal) {
  if (give_up_timer_.is_set()) return;
  if (!node_ || !parent_ || node_->is_idle()) return give_up();
  // A batch system ends a job this way. We stay for the grace time, so that the ranks' last words arrive.
  const int status =
      facts_.origin == Origin::srun || slurm_ ? exit_status::for_signal(signal) : exit_status::kOwnFailure;
  send(wire::JobFailure{.host = facts_.self,
                        .status = status,
                        .cause = getppid() == facts_.guardian
                                     ? formatted("had its daemon ended by {}", signal_name(signal))
                                     : "had its daemon's guardian, plaunch-guard, killed"});
  to_ranks(wire::Signal{SIGTERM, true});
  give_up_timer_.after(grace_ + 1s, [this] { give_up(); });
}

void Daemon::give_up() {
  if (!node_) return loop_.stop();
  node_->abandon(Clock::now());
  settle();
}

void Daemon::exit() {
  keep_socket_.reset();
  const auto leave = [this] {
    exiting_ = true;
    // A stopped launcher gets its last messages whenever it wakes; any other parent is there or gone.
    if (facts_.origin != Origin::launcher && node_)
      give_up_timer_.after(node_->options().heartbeat_timeout, [this] { loop_.stop(); });
    stop_when_flushed();
  };
  slurm_ && !exiting_ ? slurm_->close(leave) : leave();
}

void Daemon::stop_when_flushed() {
  if (!parent_ || node_->was_abandoned() || parent_->link().backlog() == 0) {
    // A socket closed with unread input is reset, which can discard what we sent last.
    const bool parent_hangs_up = parent_ && facts_.origin == Origin::srun && !node_->was_abandoned();
    parent_hangs_up ? parent_->link().end_output() : loop_.stop();
  }
}

}  // namespace plaunch
