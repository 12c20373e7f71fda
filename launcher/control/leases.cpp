#include "launcher/control/leases.hpp"

#include <algorithm>
#include <set>

namespace plaunch {

void Leases::take(RunId run, uint32_t number, Claim claim) {
  hosts_of_[{run, number}] = claim.host;
  claims_[claim.host][{run, number}] = std::move(claim);
}

void Leases::release(RunId run, uint32_t number) {
  const auto host = hosts_of_.find({run, number});
  if (host == hosts_of_.end()) return;
  versions_[host->second] = ++version_;
  cancel(run, number);
}

void Leases::cancel(RunId run, uint32_t number) {
  const auto host = hosts_of_.extract({run, number});
  claims_[host.mapped()].erase(host.key());
}

void Leases::release_all(RunId run, const std::vector<HostId>& lost_hosts, Deadline lost_ranks_end_by) {
  const std::set<HostId> lost(lost_hosts.begin(), lost_hosts.end());
  for (auto entry = hosts_of_.lower_bound({run, 0}); entry != hosts_of_.end() && entry->first.first == run;) {
    const auto [key, host] = *entry++;
    if (!lost_ranks_end_by || !lost.contains(host)) release(run, key.second);
  }
  if (lost_ranks_end_by) release_at(*lost_ranks_end_by, run, lost_hosts);
}

void Leases::release_at(Instant time, RunId run, const std::vector<HostId>& hosts) {
  for (const HostId host : hosts) {
    for (const auto& held : held_by(run, host)) lingering_.emplace(time, Key{run, held.first});
  }
}

void Leases::on_time(Instant now) {
  while (has_passed(deadline(), now)) {
    const auto [run, number] = lingering_.extract(lingering_.begin()).mapped();
    release(run, number);
  }
}

std::vector<const Claim*> Leases::on(HostId host) const {
  std::vector<const Claim*> held;
  if (const auto found = claims_.find(host); found != claims_.end()) {
    for (const auto& entry : found->second) held.push_back(&entry.second);
  }
  return held;
}

std::map<uint32_t, const Claim*> Leases::held_by(RunId run, HostId host) const {
  std::map<uint32_t, const Claim*> held;
  if (const auto found = claims_.find(host); found != claims_.end()) {
    for (const auto& [key, claim] : found->second) {
      if (key.first == run) held[key.second] = &claim;
    }
  }
  return held;
}

bool Leases::is_free(RunId run, const Claim& claim, const Capacity& whole,
                     const std::vector<const Claim*>& reserved) const {
  if (const auto found = claims_.find(claim.host); found != claims_.end()) {
    for (const auto& [key, held] : found->second) {
      if (key.first != run && Overlap(held, claim).any()) return false;
    }
  }
  if (std::ranges::any_of(reserved, [&](const Claim* kept) { return Overlap(*kept, claim).any(); }))
    return false;
  if (claim.memory == 0 && claim.resources.empty()) return true;
  std::vector<const Claim*> held = on(claim.host);
  std::ranges::copy(reserved, std::back_inserter(held));
  return Vacancy(whole, held).covers(claim);
}

}  // namespace plaunch
