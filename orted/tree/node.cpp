#include "orted/tree/node.hpp"

#include <algorithm>
#include <csignal>
#include <utility>

namespace plaunch {
namespace {

using namespace wire;

constexpr size_t kOutputBudget = size_t{16} * 1024 * 1024;
constexpr size_t kSmallestWindow = size_t{8} * 1024;
constexpr Millis kHangUpPatience = 2s;

}  // namespace

Node::Node(World& world, Setup setup, Instant now)
    : world_(world),
      setup_(std::move(setup)),
      spawner_(*this, setup_.options, setup_.is_head ? kHead : setup_.self),
      output_({[this](Output output) { world_.to_parent(std::move(output)); },
               [this](HostId branch, Credit credit) { to_branch(branch, credit); }}) {
  // The head may be handed back every host, whatever the radix.
  const size_t most_children =
      setup_.is_head ? setup_.share.size() : std::min<size_t>(setup_.share.size(), setup_.options.radix);
  child_window_ = static_cast<uint32_t>(
      std::clamp<size_t>(kOutputBudget / std::max<size_t>(most_children, 1), kSmallestWindow, kLocalWindow));
  output_.open(setup_.output_window);
  pulse_.start(setup_.options.heartbeat_timeout, now);
  std::vector<Route> share = std::exchange(setup_.share, {});
  if (setup_.slurm_steps.empty()) spawner_.add(std::move(share), now);
}

void Node::spawn_late(std::vector<Route> routes, const std::vector<HostFailed>& failures, Instant now) {
  if (phase_ != Phase::working) return;
  for (const HostFailed& failure : failures) world_.to_parent(failure);
  spawner_.add(std::move(routes), now);
}

void Node::adopt(HostId host, const Lineage& lineage, std::vector<Route> share) {
  children_[host] = {};
  ++children_working_;
  child_toward_[host] = host;
  for (const Route& route : share) child_toward_[route.host] = host;
  output_.add_source(host, child_window_);
  Setup setup{host, false, lineage, child_window_, setup_.options, std::move(share)};
  if (setup.share.empty()) setup.options.profiles.clear();
  world_.to_child(host, std::move(setup));
  if (job_) world_.to_child(host, *job_);
}

void Node::report(Message message) { world_.to_parent(std::move(message)); }

std::optional<HostId> Node::branch_of(HostId host) const {
  if (host == setup_.self) return kOwnRanks;
  const auto found = child_toward_.find(host);
  return found == child_toward_.end() ? std::nullopt : std::optional(found->second);
}

void Node::to_branch(HostId branch, const Message& message) {
  branch == kOwnRanks ? world_.to_ranks(message) : world_.to_child(branch, message);
}

void Node::to_host(HostId host, const Message& message) {
  if (const auto branch = branch_of(host)) to_branch(*branch, message);
}

void Node::broadcast(const Message& message) {
  for (const auto& entry : children_) world_.to_child(entry.first, message);
  if (has_ranks()) world_.to_ranks(message);
}

void Node::from_parent(Message message, Instant now) {
  if (is_ending() || std::holds_alternative<Heartbeat>(message)) return;
  if (const auto* credit = std::get_if<Credit>(&message)) {
    output_.grant(credit->amount);
  } else if (std::holds_alternative<Prepare>(message)) {
    prepare(message);
  } else if (phase_ == Phase::idle) {
    return;
  } else if (auto* plan = std::get_if<Start>(&message)) {
    start(std::move(*plan));
  } else if (const auto* end = std::get_if<Finish>(&message)) {
    finish(*end);
  } else if (const auto* task = std::get_if<RunTask>(&message)) {
    to_host(task->host, message);
  } else if (const auto* peer = std::get_if<PeerData>(&message)) {
    to_host(peer->to, message);
  } else if (const auto* input = std::get_if<Input>(&message); input != nullptr && input->host != kHead) {
    to_host(input->host, message);
  } else {
    broadcast(message);
  }
  advance(now);
}

void Node::prepare(const Message& message) {
  if (phase_ == Phase::idle && setup_.is_head) output_.open(setup_.output_window);
  phase_ = Phase::working;
  phase_deadline_.reset();
  children_working_ = children_.size();
  ranks_working_ = has_ranks();
  output_.add_source(kOwnRanks, kLocalWindow);
  Message for_children = message;
  std::get<Prepare>(for_children).launcher = {};
  for (auto& [host, child] : children_) {
    child.done = false;
    world_.to_child(host, for_children);
  }
  job_ = std::move(for_children);
  if (has_ranks()) world_.to_ranks(message);
}

void Node::start(Start start) {
  job_.reset();
  std::vector<HostPlan> plans = std::exchange(start.hosts, {});
  fences_ = FenceMerger(static_cast<uint32_t>(plans.size()), setup_.is_head);
  // kOwnRanks sorts last, so the children hear first.
  std::map<HostId, Start> parts;
  for (HostPlan& plan : plans) {
    if (const auto branch = branch_of(plan.host)) {
      parts.try_emplace(*branch, start).first->second.hosts.push_back(std::move(plan));
    }
  }
  for (auto& [branch, part] : parts) to_branch(branch, std::move(part));
}

void Node::finish(const Finish& finish) {
  if (phase_ != Phase::working) return;
  phase_ = Phase::finishing;
  finish_ = finish;
  job_.reset();
  spawner_.stop();
  broadcast(finish);
}

void Node::from_child(HostId child, Message message, Instant now) {
  from_branch(child, std::move(message), now);
}

void Node::from_ranks(Message message, Instant now) { from_branch(kOwnRanks, std::move(message), now); }

void Node::from_branch(HostId branch, Message message, Instant now) {
  if (std::holds_alternative<Done>(message)) {
    if (branch == kOwnRanks) {
      ranks_working_ = false;
    } else if (!std::exchange(children_.at(branch).done, true)) {
      --children_working_;
    }
  } else if (std::holds_alternative<Heartbeat>(message)) {
    return;
  } else if (is_ending()) {
    // Nobody will read it, but ranks that are saving their work must not block on it.
    if (const auto* output = std::get_if<Output>(&message)) to_branch(branch, Credit{cost_of(*output)});
  } else if (phase_ == Phase::idle) {
    if (std::holds_alternative<HostLost>(message)) abandon(now);
  } else if (auto* output = std::get_if<Output>(&message)) {
    output_.push(branch, std::move(*output));
  } else if (auto* fence = std::get_if<Fence>(&message)) {
    merge(std::move(*fence));
  } else if (auto* returned = std::get_if<HandBack>(&message)) {
    for (const Route& route : returned->routes) child_toward_.erase(route.host);
    if (!setup_.is_head) {
      world_.to_parent(std::move(message));
    } else if (phase_ == Phase::working) {
      spawner_.add(std::move(returned->routes), now);
    }
  } else if (const auto* peer = std::get_if<PeerData>(&message); peer != nullptr && branch_of(peer->to)) {
    to_host(peer->to, message);
  } else {
    if (const auto* failed = std::get_if<HostFailed>(&message)) child_toward_.erase(failed->host);
    if (const auto* lost = std::get_if<HostLost>(&message)) {
      child_toward_.erase(lost->host);
      for (const HostId host : lost->below) child_toward_.erase(host);
      finish_.keep_for = {};
    }
    world_.to_parent(std::move(message));
  }
  advance(now);
}

void Node::merge(Fence fence) {
  std::optional<Fence> merged = fences_.add(std::move(fence));
  if (!merged) return;
  if (setup_.is_head) {
    broadcast(FenceDone{std::move(merged->key), std::move(merged->data)});
  } else {
    world_.to_parent(std::move(*merged));
  }
}

void Node::heard_child(HostId child) {
  if (const auto found = children_.find(child); found != children_.end()) found->second.silence.heard();
}

void Node::on_child_closed(HostId child, const std::string& cause, Instant now) {
  lose(child, cause, now);
  advance(now);
}

void Node::lose(HostId child, const std::string& cause, Instant now) {
  const Child last_seen = children_.extract(child).mapped();
  world_.disconnect(child);
  if (is_ending()) return;
  if (phase_ == Phase::idle) return abandon(now);
  finish_.keep_for = {};
  output_.close_source(child);
  if (last_seen.done) return;
  --children_working_;
  HostLost lost{child,
                setup_.is_head ? kHead : setup_.self,
                cause,
                {},
                last_seen.silence.peer_unaware_for(setup_.options.heartbeat_timeout)};
  std::erase_if(child_toward_, [&](const auto& entry) {
    if (entry.second == child && entry.first != child) lost.below.push_back(entry.first);
    return entry.second == child;
  });
  std::ranges::sort(lost.below);
  world_.to_parent(std::move(lost));
}

void Node::on_parent_closed(Instant now) {
  if (phase_ != Phase::idle || !setup_.is_head) abandon(now);
}

void Node::abandon(Instant now) {
  if (is_ending()) return;
  phase_ = Phase::abandoning;
  abandoned_ = true;
  phase_deadline_.reset();
  pulse_.stop();
  spawner_.stop();
  for (const auto& entry : std::exchange(children_, {})) world_.disconnect(entry.first);
  if (ranks_working_) {
    // Whatever waits in the mux will never be repaid by the parent.
    world_.to_ranks(Credit{kLocalWindow});
    world_.to_ranks(Signal{SIGTERM, true});
    world_.to_ranks(Finish{});
  }
  advance(now);
}

void Node::advance(Instant now) {
  if (phase_ == Phase::finishing && children_working_ == 0 && !ranks_working_ && output_.empty()) {
    const bool children_stay = finish_.keep_for > 0ms;
    const bool kept = children_stay && (!setup_.is_head || world_.keep_at(finish_.keep_socket));
    phase_ = kept ? Phase::idle : Phase::leaving;
    if (!kept) phase_deadline_ = now + (children_stay ? 0ms : kHangUpPatience);
    if (kept && setup_.is_head) phase_deadline_ = now + finish_.keep_for;
    world_.to_parent(Done{});
  }
  if ((phase_ == Phase::leaving && children_.empty()) || (phase_ == Phase::abandoning && !ranks_working_)) {
    phase_ = Phase::gone;
    phase_deadline_.reset();
    pulse_.stop();
    world_.exit();
  }
}

void Node::beat(Instant now) {
  // The launcher sends no heartbeats: it may be stopped, and its socket closes when it dies.
  if (!setup_.is_head && parent_silence_.too_long_after_beat()) return abandon(now);
  world_.to_parent(Heartbeat{});
  std::vector<HostId> silent;
  for (auto& [host, child] : children_) {
    if (child.silence.too_long_after_beat()) silent.push_back(host);
    world_.to_child(host, Heartbeat{});
  }
  const std::string cause = formatted("no heartbeat for {}", duration_text(setup_.options.heartbeat_timeout));
  for (const HostId host : silent) {
    if (children_.contains(host)) lose(host, cause, now);
  }
}

void Node::on_time(Instant now) {
  spawner_.on_time(now);
  if (pulse_.beats(now)) beat(now);
  if (has_passed(phase_deadline_, now)) {
    if (phase_ == Phase::idle) abandon(now);
    for (const auto& entry : std::exchange(children_, {})) world_.disconnect(entry.first);
  }
  advance(now);
}

Deadline Node::deadline() const {
  return earliest(spawner_.deadline(), earliest(pulse_.deadline(), phase_deadline_));
}

}  // namespace plaunch
