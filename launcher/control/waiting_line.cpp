#include "launcher/control/waiting_line.hpp"

#include <algorithm>

namespace plaunch {

void WaitingLine::wait(Ticket job, const std::vector<Claim>& wanted) {
  std::map<HostId, Claim> by_host;
  for (const Claim& claim : wanted) {
    if (const auto [known, is_new] = by_host.try_emplace(claim.host, claim); !is_new)
      known->second.add(claim);
  }
  Waiter& waiter = waiters_[job];
  if (overdue_.contains(job) && by_host != waiter.wanted) ++version_;
  waiter.wanted = std::move(by_host);
}

void WaitingLine::leave(Ticket job) {
  if (overdue_.erase(job) > 0) ++version_;
  waiters_.erase(job);
}

void WaitingLine::on_started(Ticket job, const std::vector<HostId>& hosts) {
  for (auto entry = waiters_.begin(); entry != waiters_.lower_bound(job); ++entry) {
    Waiter& waiter = entry->second;
    const bool is_passed =
        std::ranges::any_of(hosts, [&](HostId host) { return waiter.wanted.contains(host); });
    if (is_passed && ++waiter.passes == kMostPasses) overdue_[entry->first] = &waiter;
  }
}

std::optional<Ticket> WaitingLine::reserved_against(Ticket job) const {
  for (auto entry = overdue_.begin(); entry != overdue_.end() && entry->first < job; ++entry) {
    // One that waits for a host to come back has no use for room.
    if (!entry->second->wanted.empty()) return entry->first;
  }
  return std::nullopt;
}

const Claim* WaitingLine::reservation(Ticket owner, HostId host) const {
  const std::map<HostId, Claim>& wanted = overdue_.at(owner)->wanted;
  const auto found = wanted.find(host);
  return found == wanted.end() ? nullptr : &found->second;
}

}  // namespace plaunch
