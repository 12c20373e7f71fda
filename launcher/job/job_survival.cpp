// The part of Job that lets it outlive its ranks and hosts, under ULFM.

#include <csignal>

#include "common/values/error.hpp"
#include "common/values/overloaded.hpp"
#include "launcher/job/job.hpp"

namespace plaunch {

using namespace wire;

bool Job::survives(RankExit exit, Instant now) {
  if (!spec_.description.survives_failures || !is_running() || exit.never_started) return false;
  const Rank leader = leader_of(exit.rank);
  const auto is_orphan = [&](const auto& entry) {
    return entry.second.is_orphaned && entry.second.first_rank == leader;
  };
  if (std::ranges::any_of(worlds_, is_orphan)) return true;
  // While the job runs, only a daemon that was itself told to end has done this.
  const bool went_with_daemon = std::exchange(exit.ended_by_plaunch, false);
  const HostId host = ledger_.host_of(exit.rank);
  const bool has_exited = exit.signal == 0 && !exit.mpi_unfinalized;
  if (has_exited && !went_with_daemon) {
    worlds_with_finishers_.insert(leader);
    has_survivor_ = has_survivor_ || !deaths_.empty();
    return false;
  }
  const RankFailure death =
      has_exited ? RankFailure{exit.rank, host, exit_status::kOwnFailure, {.detail = "ended with the daemon"}}
                 : failure_of(exit, host).value();
  has_survivor_ = has_survivor_ || worlds_with_finishers_.contains(leader);
  if (ledger_.running() > 0 || has_survivor_) notify(OthersGoOn{death});
  deaths_.emplace_back(death);
  announce_deaths({exit.rank}, now);
  end_orphans({exit.rank});
  return true;
}

bool Job::survives(const HostLost& lost, const std::set<HostId>& gone, Instant now) {
  if (!spec_.description.survives_failures || !is_running()) return false;
  if (std::ranges::none_of(gone, [this](HostId host) { return ledger_.has_used(host); })) return false;
  std::vector<Rank> dead;
  for (Rank rank = 0; rank < ledger_.entries().size(); ++rank) {
    if (ledger_.entries()[rank].state == Ledger::State::running && gone.contains(ledger_.host_of(rank)))
      dead.push_back(rank);
  }
  ledger_.lose({gone.begin(), gone.end()});
  for (const Rank rank : dead)
    has_survivor_ = has_survivor_ || worlds_with_finishers_.contains(leader_of(rank));
  if (ledger_.running() > 0 || has_survivor_) notify(LossSurvived{lost, dead});
  if (!dead.empty()) write_off_ranks(lost.unaware_for, now);
  if (!dead.empty()) deaths_.emplace_back(lost);
  announce_deaths(dead, now);
  end_orphans(dead);
  check_mpi_start_without(dead, now);
  return true;
}

void Job::on_meeting(RunId world, HostId host, bool connects) {
  if (world == run_) mpi_.on_meeting(host);
  if (const auto found = worlds_.find(world); found != worlds_.end()) {
    found->second.mpi.on_meeting(host);
    if (connects) found->second.has_met_caller = true;
  }
}

void Job::check_mpi_start_without(const std::vector<Rank>& lost, Instant now) {
  const auto check = [&](MpiStart& start, Rank leader) {
    for (const Rank rank : lost) {
      if (leader_of(rank) == leader) start.on_lost(rank - leader, ledger_.host_of(rank));
    }
    check_mpi_start(start, leader, now);
  };
  check(mpi_, 0);
  for (auto& entry : worlds_) {
    SpawnedWorld& world = entry.second;
    if (world.first_rank && !world.is_orphaned) check(world.mpi, *world.first_rank);
  }
}

Rank Job::leader_of(Rank rank) const {
  const Spawned* world = world_of(rank, spawned_);
  return world != nullptr ? world->first_rank : 0;
}

void Job::end_orphans(const std::vector<Rank>& dead) {
  for (auto& [run, world] : worlds_) {
    const SpawnRequest& request = world.request;
    if (world.stage != SpawnedWorld::Stage::running || !request.awaits_init || world.has_met_caller ||
        std::ranges::count(dead, request.caller) == 0)
      continue;
    notify(SpawnFailed{request.caller, request.asker.host, request.spec.description.programs,
                       NoFit{"it died first, so the new ranks are ended"}});
    world.is_orphaned = true;
    send_to(run, Signal{SIGKILL, true});
  }
}

void Job::announce_deaths(const std::vector<Rank>& ranks, Instant now) {
  const auto announce = [&](const std::string& name_space) {
    const std::optional<WorldPlace> world = find_world(name_space);
    Members dead{name_space};
    for (const Rank rank : ranks) {
      if (world && rank >= world->first_rank && rank - world->first_rank < world->size)
        dead.ranks.push_back(rank - world->first_rank);
    }
    if (!dead.ranks.empty()) send_to_all(RanksDied{std::move(dead)}, now);
  };
  announce(spec_.description.pmix_namespace);
  for (const auto& entry : worlds_) announce(entry.second.request.spec.description.pmix_namespace);
}

void Job::fail_if_none_survived() {
  if (has_survivor_ || has_failed()) return;
  for (const auto& death : deaths_) {
    match(
        death, [&](const RankFailure& failure) { failures_.add(failure, true); },
        [&](const HostLost& lost) {
          failures_.add_loss(lost, {lost.host, lost.fault}, true);
        });
  }
}

}  // namespace plaunch
