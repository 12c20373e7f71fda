#include "orted/daemon.hpp"

#include <unistd.h>

#include <csignal>

#include "common/hardware/topology.hpp"
#include "common/sys/crypto.hpp"
#include "common/sys/heap.hpp"
#include "common/wire/packing.hpp"
#include "orted/probe/batch_job.hpp"

namespace plaunch {

Daemon::Daemon(EventLoop& loop, std::shared_ptr<Link> parent, HostFacts facts, std::string dial_secret)
    : loop_(loop),
      facts_(std::move(facts)),
      dial_secret_(std::move(dial_secret)),
      reaper_(loop),
      signals_(loop, {SIGTERM, SIGINT, SIGHUP}, [this](int signal) { on_signal(signal); }),
      node_timer_(loop),
      probe_timer_(loop),
      settle_soon_(loop),
      give_up_timer_(loop),
      trim_timer_(loop) {
  parent_.emplace(
      loop_, std::move(parent), [this](wire::Down&& message) { from_parent(std::move(message)); },
      ChannelHandlers{.closed = [this](const std::string&) { on_parent_closed(); },
                      .heard =
                          [this] {
                            if (node_) node_->heard_parent();
                          },
                      .drained =
                          [this] {
                            if (exiting_) stop_when_flushed();
                          }});
  // Until Setup there is no heartbeat, and a parent that is cut off now would leave us here for good.
  if (facts_.origin != Origin::launcher) node_timer_.after(5min, [this] { loop_.stop(); });
}

void Daemon::from_parent(wire::Down message) {
  if (node_) {
    if (const auto* added = std::get_if<wire::AddHosts>(std::get_if<wire::TreeDown>(&message)))
      prepare_for(*added);
    node_->from_parent(std::move(message), Clock::now());
  } else {
    set_up(std::get<wire::Setup>(std::get<wire::TreeDown>(std::move(message))));
  }
  settle();
}

void Daemon::prepare_for(const wire::AddHosts& added) {
  children_->add_profiles(added.profiles);
  if (!added.self) return;
  facts_.self = *added.self;
  prober_.emplace(loop_, facts_.patience);
  const wire::Setup& setup = node_->tree().setup();
  probe(setup.lineage, setup.probe_devices);
}

void Daemon::set_up(wire::Setup setup) {
  facts_.self = setup.self.value_or(HostId{});
  facts_.patience = setup.options.launch_timeout;
  if (!setup.slurm_steps.empty()) dial_secret_ = to_hex(random_bytes(32));
  children_.emplace(loop_, reaper_, static_cast<ChildLinks::Events&>(*this), setup.options, setup.is_head,
                    dial_secret_);
  if (setup.by_batch_command) {
    facts_.batch = setup.options.batch;
    // The system may kill the guardian's process group at any time, and we must outlive that to end the
    // ranks.
    setpgid(0, 0);
  }
  if (setup.self) prober_.emplace(loop_, facts_.patience);
  if (!setup.is_head && !setup.options.batch.attach_command.empty()) {
    attach_then_probe(setup);
  } else if (setup.self) {
    probe(setup.lineage, setup.probe_devices, std::move(setup.inventory));
  }
  node_.emplace(static_cast<Node::Actions&>(*this), std::move(setup), Clock::now());
}

// Being attached can change our CPUs and devices.
void Daemon::attach_then_probe(const wire::Setup& setup) {
  held_for_ranks_.emplace();
  const auto masks = std::make_shared<Environment>();
  prober_->run(
      [masks, batch = setup.options.batch, guardian = facts_.guardian] {
        *masks = recorded_gpu_masks(batch);
        attach_to_batch_job(batch, guardian);
      },
      [this, masks, lineage = setup.lineage, with_devices = setup.probe_devices,
       reports = setup.options.report_steps](const std::optional<Fault>& fault) {
        // A worker that hangs may still write to them.
        if (!fault || fault->kind != Fault::Kind::path_hangs) overlay(facts_.environment, *masks);
        if (reports) {
          const std::string text =
              fault ? "stays outside the batch job: " + fault->detail : "attached to the batch job";
          in_tree([&](Tree& tree, Instant now) {
            tree.from_self(wire::HostStep{facts_.self, lineage.parent, text}, now);
          });
        }
        probe(lineage, with_devices);
        const auto held = std::exchange(held_for_ranks_, std::nullopt);
        for (const wire::ToJob& message : *held) to_ranks(message);
      });
}

void Daemon::probe(const wire::Lineage& lineage, bool with_devices, std::optional<Inventory> known) {
  const auto joined = std::make_shared<wire::Joined>();
  prober_->run(
      [joined, facts = facts_, lineage, with_devices, known = std::move(known)] {
        *joined = describe_host(facts, lineage, known ? *known : probe_this_machine(with_devices));
      },
      [this, joined](const std::optional<Fault>& fault) {
        probe_timer_.soon([this] { prober_.reset(); });
        wire::TreeUp answer = fault ? wire::TreeUp(wire::HostUnfit{facts_.self, *fault}) : std::move(*joined);
        in_tree([&](Tree& tree, Instant now) { tree.from_self(std::move(answer), now); });
      });
}

void Daemon::on_parent_closed() {
  parent_.reset();
  if (!node_ || exiting_) return loop_.stop();
  in_tree([](Tree& tree, Instant) { tree.abandon(); });
}

void Daemon::to_parent(wire::Up message) {
  const auto* of_job = std::get_if<wire::FromJob>(&message);
  if (of_job != nullptr && std::holds_alternative<wire::Done>(of_job->message)) trim_heap_soon(trim_timer_);
  if (!parent_ || is_needless_heartbeat(message, parent_->link())) return;
  if (facts_.origin == Origin::login) wire::pack(message);
  parent_->send(message);
}

void Daemon::to_ranks(wire::ToJob message) {
  if (held_for_ranks_) return held_for_ranks_->push_back(std::move(message));
  const RunId run = message.run;
  if (const auto job = jobs_.find(run); job != jobs_.end())
    return job->second.receive(std::move(message.message));
  auto* prepare = std::get_if<wire::Prepare>(&message.message);
  if (prepare == nullptr) return;
  const auto stager = prepare->job.staged_by ? jobs_.find(*prepare->job.staged_by) : jobs_.end();
  jobs_.try_emplace(run, HostJob::Context{loop_, reaper_, census_, facts_}, run, std::move(*prepare),
                    stager != jobs_.end() ? &stager->second : nullptr, [this, run](wire::JobUp said) {
                      from_ranks_.push_back({run, std::move(said)});
                      settle_soon_.soon([this] { settle(); });
                    });
}

void Daemon::start_in_batch(std::vector<Route> routes) {
  starters_.remove_if([](const SlurmStarter& starter) { return starter.is_spent(); });
  starters_.emplace_back(loop_, reaper_, node_->tree().setup(), routes, dial_secret_,
                         [this](SlurmStarter::Result result) {
                           in_tree([&](Tree& tree, Instant now) {
                             tree.on_batch_started(std::move(result.routes), result.failures, now);
                           });
                         });
}

void Daemon::in_tree(const std::function<void(Tree&, Instant)>& event) {
  const Instant now = Clock::now();
  node_->in_tree(now, [&](Tree& tree) { event(tree, now); });
  settle();
}

void Daemon::settle() {
  while (!from_ranks_.empty()) {
    wire::FromJob message = std::move(from_ranks_.front());
    from_ranks_.pop_front();
    if (std::holds_alternative<wire::Done>(message.message)) jobs_.erase(message.run);
    node_->from_ranks(std::move(message), Clock::now());
  }
  node_timer_.at(node_->deadline(), [this] {
    node_->on_time(Clock::now());
    settle();
  });
}

void Daemon::on_step(HostId host, Step step) {
  in_tree([&](Tree& tree, Instant) { tree.spawner().on_step(host, step); });
}

void Daemon::on_holdup(HostId host, Holdup holdup) {
  in_tree([&](Tree& tree, Instant) { tree.spawner().on_holdup(host, std::move(holdup)); });
}

void Daemon::on_hello(HostId host, const Arrival& arrival) {
  in_tree([&](Tree& tree, Instant now) { tree.spawner().on_hello(host, arrival, now); });
}

void Daemon::on_failure(HostId host, const AttemptFailure& failure) {
  in_tree([&](Tree& tree, Instant now) { tree.spawner().on_failure(host, failure, now); });
}

void Daemon::on_message(HostId host, wire::Up message) {
  node_->from_child(host, std::move(message), Clock::now());
  settle();
}

void Daemon::on_closed(HostId host, const std::string& cause) {
  in_tree([&](Tree& tree, Instant now) {
    tree.on_child_closed(host, {.kind = Fault::Kind::link_closed, .detail = cause}, now);
  });
}

void Daemon::on_signal(int signal) {
  if (!node_) return loop_.stop();
  // A batch system ends a job this way.
  const wire::Setup& setup = node_->tree().setup();
  const bool is_in_batch =
      facts_.origin == Origin::srun || !setup.slurm_steps.empty() || setup.options.batch.is_used();
  const auto kind =
      getppid() == facts_.guardian ? Fault::Kind::daemon_signalled : Fault::Kind::guardian_killed;
  node_->on_signal(is_in_batch ? exit_status::for_signal(signal) : exit_status::kOwnFailure, {kind, signal},
                   Clock::now());
  settle();
}

void Daemon::exit() {
  // A stopped launcher gets its last messages whenever it wakes; any other parent is there or gone.
  if (facts_.origin != Origin::launcher)
    give_up_timer_.after(node_->tree().setup().options.heartbeat_timeout, [this] { loop_.stop(); });
  if (facts_.origin == Origin::login && node_->tree().found_parent_silent()) {
    write_all(STDERR_FILENO, formatted("its daemon gave up after hearing nothing for {}: the network was "
                                       "cut, or its parent was stopped\n",
                                       duration_text(node_->tree().setup().options.heartbeat_timeout)));
  }
  children_->when_settled([this] { close_starters(); });
}

void Daemon::close_starters() {
  for (SlurmStarter& starter : starters_) {
    if (!starter.is_closed()) return starter.close([this] { close_starters(); });
  }
  exiting_ = true;
  stop_when_flushed();
}

void Daemon::stop_when_flushed() {
  if (!parent_ || node_->tree().was_abandoned()) return loop_.stop();
  if (parent_->link().backlog() > 0) return;
  // A socket closed with unread input is reset, which can discard what we sent last.
  if (facts_.origin == Origin::srun) return parent_->link().end_output();
  loop_.stop();
}

}  // namespace plaunch
