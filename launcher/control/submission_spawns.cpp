// The part of Submission that finds room for the worlds that its job spawns.

#include <span>

#include "common/values/overloaded.hpp"
#include "launcher/control/spawn_placer.hpp"
#include "launcher/control/submission.hpp"

namespace plaunch {

using namespace protocol;

void Submission::place_spawns() {
  if (job_->phase() != Phase::running) return spawns_.clear();
  for (; !spawns_.empty() && spawn_tried_at_ != commons_.roster.version(); spawns_.pop_front()) {
    if (try_to_spawn(spawns_.front())) continue;
    spawn_tried_at_ = commons_.roster.version();
    return;
  }
}

bool Submission::try_to_spawn(SpawnRequest& spawn) {
  // The plan must not depend on which host is the quickest to join.
  const auto is_awaited = [this](const HostChoice& host) {
    return commons_.roster[host.id].state == Roster::State::awaited;
  };
  if (std::ranges::any_of(std::span(request_.chosen).subspan(first_chosen_), is_awaited)) return false;
  std::vector<RunId> runs(leasing_worlds_.begin(), leasing_worlds_.end());
  runs.push_back(run_);
  const auto choose = [this](HostId host) {
    if (std::ranges::count(request_.chosen, host, &HostChoice::id) == 0) request_.chosen.push_back({host});
  };
  auto result =
      place_spawn(spawn, {request_, *placer_, *job_, std::move(runs), history_.shipped()}, commons_);
  match(
      result,
      [&](const HostsNeeded& needed) {
        for (const HostId host : needed.hosts) choose(host);
        actions_.want(needed.hosts);
      },
      [&](PoolPlan& found) {
        tell_of_skipped_hosts(first_chosen_);
        // An earlier run may have brought them up.
        for (const NodePlan& node : found.plan.nodes) choose(node.host);
        const RunId world = actions_.add_run(ticket_);
        for (uint32_t node = 0; commons_.is_pool() && node < found.claims.size(); ++node)
          commons_.leases.take(world, node, std::move(found.claims[node]));
        leasing_worlds_.insert(world);
        job_->spawn(world, std::move(spawn), placer_->placement_of(std::move(found.plan)));
      },
      [&](Cause& cause) {
        if (std::holds_alternative<NoFit>(cause)) tell_of_skipped_hosts(0);
        job_->refuse_spawn(spawn, std::move(cause));
      });
  return !std::holds_alternative<HostsNeeded>(result);
}

void Submission::tell_of_skipped_hosts(size_t first) {
  std::vector<HostId> untold;
  for (const HostChoice& host : std::span(request_.chosen).subspan(first)) {
    if (commons_.roster[host.id].state == Roster::State::down && skipped_by_spawns_.insert(host.id).second)
      untold.push_back(host.id);
  }
  if (!untold.empty()) notify(Skipping{commons_.roster.bad_among(untold)});
}

}  // namespace plaunch
