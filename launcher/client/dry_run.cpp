#include "launcher/client/dry_run.hpp"

#include <deque>

namespace plaunch {
namespace {

LinkKind link_for(Transport transport) {
  if (transport == Transport::dial) return LinkKind::dial;
  return transport == Transport::system_ssh || transport == Transport::remote_shell ? LinkKind::command
                                                                                    : LinkKind::libssh2;
}

}  // namespace

void assume_ready(Roster& roster, const std::vector<Route>& routes, uint32_t radix) {
  std::deque<std::pair<HostId, std::vector<Route>>> shares{{kHead, routes}};
  for (; !shares.empty(); shares.pop_front()) {
    const HostId parent = shares.front().first;
    for (Branch& branch : split_among_children(std::move(shares.front().second), radix)) {
      roster.add({.host = branch.child.host, .lineage = {parent, link_for(branch.child.transport)}});
      shares.emplace_back(branch.child.host, std::move(branch.share));
    }
  }
  for (const HostId local : roster.in_state(Roster::State::awaited)) roster.add({.host = local});
}

std::vector<Survey> assume_surveys(const Roster& roster, const Inventory& inventory,
                                   const wire::Prepare& job) {
  const auto masks = [&](bool is_local) {
    Environment environment = job.forwarded;
    if (is_local) overlay(environment, job.launcher.environment);
    overlay(environment, job.programs.front().environment);
    std::erase_if(environment, [](const auto& entry) { return !is_gpu_mask(entry.first); });
    return environment;
  };
  const Environment here = masks(true);
  const Environment elsewhere = masks(false);
  std::vector<Survey> surveys(roster.hosts().size());
  for (const HostId host : roster.in_state(Roster::State::ready))
    surveys[host] = {&inventory, roster.hosts()[host].is_local ? here : elsewhere, true};
  return surveys;
}

}  // namespace plaunch
