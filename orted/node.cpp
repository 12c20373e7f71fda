#include "orted/node.hpp"

#include "common/values/overloaded.hpp"

namespace plaunch {

using namespace wire;

Node::Node(Actions& actions, Setup setup, Instant now) : actions_(actions), tree_(*this, std::move(setup)) {
  in_tree(now, [&](Tree& tree) { tree.begin(now); });
}

void Node::from_parent(Down message, Instant now) {
  now_ = now;
  match(
      message, [&](TreeDown& for_tree) { tree_.from_parent(std::move(for_tree), now); },
      [&](ToJob& for_job) {
        if (const auto relay = relays_.find(for_job.run); relay != relays_.end())
          return relay->second.from_parent(std::move(for_job.message));
        auto* prepare = std::get_if<Prepare>(&for_job.message);
        if (prepare == nullptr || tree_.was_abandoned()) return;
        relays_.try_emplace(for_job.run, static_cast<Relay::Actions&>(*this), tree_, for_job.run,
                            std::move(*prepare));
      });
  advance();
}

void Node::from_child(HostId child, Up message, Instant now) {
  now_ = now;
  match(
      message, [&](TreeUp& for_tree) { tree_.from_child(child, std::move(for_tree), now); },
      [&](FromJob& for_job) { from_branch({child}, std::move(for_job)); });
  advance();
}

void Node::from_ranks(FromJob message, Instant now) {
  now_ = now;
  from_branch(kOwnRanks, std::move(message));
  advance();
}

void Node::from_branch(Branch branch, FromJob message) {
  if (const auto relay = relays_.find(message.run); relay != relays_.end())
    relay->second.from_branch(branch, std::move(message.message), now_);
}

void Node::on_signal(int status, Fault fault, Instant now) {
  now_ = now;
  Millis grace{};
  for (const auto& entry : relays_) grace = std::max(grace, entry.second.grace());
  tree_.on_signal(status, std::move(fault), now + grace + 1s, now);
  for (auto& entry : relays_) entry.second.end_own_ranks();
  advance();
}

void Node::on_time(Instant now) {
  in_tree(now, [&](Tree& tree) { tree.on_time(now); });
}

void Node::on_child_added(HostId child) {
  for (auto& entry : relays_) entry.second.on_child_added(child);
}

void Node::on_child_removed(HostId child) {
  for (auto& entry : relays_) entry.second.on_child_removed(child);
}

void Node::on_hosts_gone(const std::vector<HostId>& hosts) {
  for (auto& entry : relays_) entry.second.on_hosts_gone(hosts, now_);
}

void Node::on_abandoned() {
  for (auto& entry : relays_) entry.second.abandon();
}

void Node::advance() {
  // The tree first, since a host that it gives up on may complete what a relay holds.
  tree_.advance(true, now_);
  for (auto& entry : relays_) entry.second.advance(now_);
  std::erase_if(relays_, [](const auto& entry) { return entry.second.is_done(); });
  tree_.advance(!relays_.empty(), now_);
}

Deadline Node::deadline() const {
  Deadline soonest = tree_.deadline();
  for (const auto& entry : relays_) soonest = earliest({soonest, entry.second.deadline()});
  return soonest;
}

uint64_t Node::most_waiting_output() const {
  uint64_t most = 0;
  for (const auto& entry : relays_) most = std::max(most, entry.second.waiting_output());
  return most;
}

}  // namespace plaunch
