#include "orted/tree/tree.hpp"

#include "common/values/overloaded.hpp"

namespace plaunch {
namespace {

using namespace wire;

constexpr Millis kJoinedHold = 250ms;
constexpr Millis kHangUpPatience = 2s;

std::vector<HostId> hosts_of(const std::vector<Route>& routes) {
  std::vector<HostId> hosts;
  hosts.reserve(routes.size());
  for (const Route& route : routes) hosts.push_back(route.host);
  return hosts;
}

}  // namespace

Tree::Tree(Actions& actions, Setup setup)
    : actions_(actions),
      setup_(std::move(setup)),
      spawner_(*this, setup_.options, id()),
      joined_(kJoinedHold) {}

void Tree::begin(Instant now) {
  pulse_.start(setup_.options.heartbeat_timeout, now);
  if (setup_.is_head) return;
  unjoined_.insert(*setup_.self);
  for (const Route& route : setup_.share) unjoined_.insert(route.host);
  most_children_ = std::min<size_t>(setup_.share.size(), setup_.options.radix);
  spawner_.add(std::exchange(setup_.share, {}), now);
}

void Tree::from_parent(TreeDown message, Instant now) {
  if (phase_ > Phase::signalled) return;
  match(
      message, [](Heartbeat) {}, [](const Setup&) {},
      [&](AddHosts& added) {
        if (added.self) setup_.self = added.self;
        setup_.options.profiles.merge(added.profiles);
        std::ranges::move(added.slurm_steps, std::back_inserter(setup_.slurm_steps));
        add_hosts(std::move(added.routes), now);
      },
      [&](Leave) {
        phase_ = Phase::leaving;
        spawner_.stop();
        actions_.to_children(children(), Leave{});
      });
}

void Tree::add_hosts(std::vector<Route> routes, Instant now) {
  if (routes.empty()) return;
  // The head may be handed back every host, whatever the radix.
  most_children_ = std::max(most_children_, child_toward_.size() + routes.size());
  if (!setup_.slurm_steps.empty()) return actions_.start_in_batch(std::move(routes));
  spawner_.add(std::move(routes), now);
}

void Tree::on_batch_started(std::vector<Route> routes, const std::vector<HostFailed>& failures, Instant now) {
  if (phase_ > Phase::signalled) return;
  for (const HostFailed& failure : failures) pass_up(failure, now);
  spawner_.add(std::move(routes), now);
}

void Tree::adopt(HostId host, const Lineage& lineage, std::vector<Route> share, bool by_batch_command) {
  children_[host] = {};
  child_toward_[host] = host;
  for (const Route& route : share) child_toward_[route.host] = host;
  // The profiles are set aside, so that the other options are copied without them.
  auto profiles = std::exchange(setup_.options.profiles, {});
  Setup setup{host, false, lineage, setup_.options, setup_.probe_devices, std::move(share)};
  setup.by_batch_command = by_batch_command;
  for (const Route& route : setup.share) {
    if (const auto found = profiles.find(route.profile); found != profiles.end())
      setup.options.profiles.try_emplace(found->first, found->second);
  }
  setup_.options.profiles = std::move(profiles);
  actions_.to_children({&host, 1}, std::move(setup));
  actions_.on_child_added(host);
}

void Tree::from_child(HostId child, TreeUp message, Instant now) {
  if (std::holds_alternative<Goodbye>(message)) children_.at(child).said_goodbye = true;
  pass_up(std::move(message), now);
}

void Tree::from_self(TreeUp message, Instant now) { pass_up(std::move(message), now); }

void Tree::pass_up(TreeUp message, Instant now) {
  if (phase_ >= Phase::abandoned) return;
  match(
      message, [](Heartbeat) {}, [](Goodbye) {},
      [&](Joined& joined) {
        for (const Joined::Group& group : joined.groups) {
          for (const Joined::Member& member : group.members) unjoined_.erase(member.host);
        }
        joined_.add(std::move(joined), now);
      },
      [&](HandBack& returned) {
        forget(hosts_of(returned.routes));
        if (!setup_.is_head) return actions_.to_parent(std::move(returned));
        if (phase_ <= Phase::signalled) spawner_.add(std::move(returned.routes), now);
      },
      [&](HostFailed& failed) {
        forget({failed.host});
        actions_.to_parent(std::move(failed));
      },
      [&](HostUnfit& unfit) {
        unjoined_.erase(unfit.host);
        actions_.to_parent(std::move(unfit));
      },
      [&](HostLost& lost) {
        std::vector<HostId> gone = lost.below;
        gone.push_back(lost.host);
        forget(gone);
        send_now(std::move(lost), now);
      },
      [&](HostSignalled& signalled) { send_now(std::move(signalled), now); },
      [&](KeyLearned& key) { actions_.to_parent(std::move(key)); },
      [&](HostStep& step) { actions_.to_parent(std::move(step)); });
}

void Tree::send_now(TreeUp message, Instant now) {
  // A host must not be heard to join after it was lost.
  if (auto joined = joined_.take(true, now)) actions_.to_parent(std::move(*joined));
  actions_.to_parent(std::move(message));
}

void Tree::forget(const std::vector<HostId>& hosts) {
  for (const HostId host : hosts) {
    child_toward_.erase(host);
    unjoined_.erase(host);
  }
  actions_.on_hosts_gone(hosts);
}

void Tree::heard_child(HostId child) {
  if (const auto found = children_.find(child); found != children_.end()) found->second.silence.heard();
}

void Tree::on_child_closed(HostId child, const Fault& fault, Instant now) {
  const Child last_seen = children_.extract(child).mapped();
  actions_.disconnect(child);
  if (!last_seen.said_goodbye) {
    HostLost lost{
        child, id(), fault, {}, last_seen.silence.peer_unaware_for(setup_.options.heartbeat_timeout)};
    for (const auto& [host, way] : child_toward_) {
      if (way == child && host != child) lost.below.push_back(host);
    }
    std::ranges::sort(lost.below);
    pass_up(std::move(lost), now);
  }
  actions_.on_child_removed(child);
}

void Tree::on_signal(int status, Fault fault, Instant give_up_at, Instant now) {
  if (phase_ > Phase::leaving || phase_deadline_) return;
  if (phase_ == Phase::serving) phase_ = Phase::signalled;
  phase_deadline_ = give_up_at;
  send_now(HostSignalled{setup_.self, setup_.is_head, status, std::move(fault)}, now);
}

void Tree::abandon() {
  if (phase_ >= Phase::abandoned) return;
  phase_ = Phase::abandoned;
  was_abandoned_ = true;
  phase_deadline_.reset();
  pulse_.stop();
  drop_children();
  actions_.on_abandoned();
}

void Tree::drop_children() {
  spawner_.stop();
  for (const auto& entry : std::exchange(children_, {})) actions_.disconnect(entry.first);
}

void Tree::advance(bool has_jobs, Instant now) {
  for (; !own_reports_.empty(); own_reports_.pop_front()) pass_up(std::move(own_reports_.front()), now);
  if (auto joined = joined_.take(unjoined_.empty(), now); joined && phase_ < Phase::abandoned)
    actions_.to_parent(std::move(*joined));
  if (has_jobs || phase_ == Phase::serving || phase_ == Phase::gone) return;
  if (phase_ == Phase::leaving) {
    phase_ = Phase::parting;
    phase_deadline_ = now + kHangUpPatience;
    actions_.to_parent(Goodbye{});
  }
  if (phase_ == Phase::parting && !children_.empty() && !has_passed(phase_deadline_, now)) return;
  phase_ = Phase::gone;
  phase_deadline_.reset();
  pulse_.stop();
  drop_children();
  actions_.exit();
}

void Tree::beat(Instant now) {
  // The controller sends no heartbeats: it may be stopped, and its socket closes when it dies.
  if (!setup_.is_head && parent_silence_.too_long_after_beat()) return abandon();
  actions_.to_parent(Heartbeat{});
  actions_.to_children(children(), Heartbeat{});
  std::vector<HostId> silent;
  for (auto& [host, child] : children_) {
    if (child.silence.too_long_after_beat()) silent.push_back(host);
  }
  for (const HostId host : silent)
    on_child_closed(host, {.kind = Fault::Kind::no_heartbeat, .span = setup_.options.heartbeat_timeout}, now);
}

void Tree::on_time(Instant now) {
  spawner_.on_time(now);
  if (pulse_.beats(now)) beat(now);
  if (phase_ != Phase::parting && has_passed(phase_deadline_, now)) abandon();
}

Deadline Tree::deadline() const {
  return earliest({spawner_.deadline(), pulse_.deadline(), phase_deadline_, joined_.deadline()});
}

std::optional<HostId> Tree::child_toward(HostId host) const {
  const auto found = child_toward_.find(host);
  return found == child_toward_.end() ? std::nullopt : std::optional(found->second);
}

std::vector<HostId> Tree::children() const {
  std::vector<HostId> hosts;
  hosts.reserve(children_.size());
  for (const auto& entry : children_) hosts.push_back(entry.first);
  return hosts;
}

std::set<HostId> Tree::hosts_below() const {
  std::set<HostId> hosts = unjoined_;
  for (const auto& entry : child_toward_) hosts.insert(entry.first);
  return hosts;
}

}  // namespace plaunch
