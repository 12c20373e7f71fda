#include "launcher/control/host_history.hpp"

#include <algorithm>
#include <utility>

namespace plaunch {

void HostHistory::on_run_over(const Placement& placement, size_t ranks, std::optional<HostId> blamed) {
  last_run_.ranks = places_in(placement.plan, ranks);
  last_hosts_ = hosts_of(placement.plan);
  used_.insert(last_hosts_.begin(), last_hosts_.end());
  unreadable_.clear();
  std::vector<HostId>& suspects = last_run_.suspects;
  if (std::exchange(last_blamed_, blamed) == blamed && blamed && std::ranges::count(suspects, *blamed) == 0)
    suspects.push_back(*blamed);
}

void HostHistory::on_shipped(const Placement& placement) {
  shipped_ = {placement.spares.begin(), placement.spares.end()};
  for (const NodePlan& node : placement.plan.nodes) shipped_.insert(node.host);
}

std::vector<HostId> HostHistory::readmit() {
  const std::set<HostId> hosts = std::exchange(dropped_, {});
  return {hosts.begin(), hosts.end()};
}

std::vector<HostId> HostHistory::sources(const std::function<bool(HostId)>& is_up) const {
  std::vector<HostId> hosts;
  for (const HostId host : last_hosts_) {
    if (!is_up(host) || unreadable_.contains(host)) continue;
    if (hosts.empty() || !were_lost_.contains(host)) hosts.push_back(host);
    if (!were_lost_.contains(host)) break;
  }
  return hosts;
}

bool HostHistory::has_shipped_to(const Plan& plan) const {
  return std::ranges::all_of(plan.nodes,
                             [this](const NodePlan& node) { return shipped_.contains(node.host); });
}

std::vector<HostId> HostHistory::suspects_left_by(const Plan& plan) const {
  std::vector<HostId> hosts = last_run_.suspects;
  std::erase_if(hosts, [&](HostId host) {
    return dropped_.contains(host) || std::ranges::count(last_hosts_, host) == 0 ||
           std::ranges::count(plan.nodes, host, &NodePlan::host) > 0;
  });
  return hosts;
}

}  // namespace plaunch
