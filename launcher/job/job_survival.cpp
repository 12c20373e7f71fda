// The part of Job that lets it outlive its ranks and hosts, under ULFM.

#include "common/values/error.hpp"
#include "common/values/overloaded.hpp"
#include "launcher/job/job.hpp"

namespace plaunch {

using namespace wire;

bool Job::survives(RankExit exit) {
  if (!spec_.description.survives_failures || !is_running() || exit.never_started) return false;
  // While the job runs, only a daemon that was itself told to end has done this.
  exit.ended_by_plaunch = false;
  if (exit.signal == 0 && !exit.mpi_unfinalized) {
    has_survivor_ = true;
    return false;
  }
  const RankFailure death = failure_of(exit, ledger_.host_of(exit.rank)).value();
  if (ledger_.running() > 0 || has_survivor_) notify(OthersGoOn{death});
  deaths_.emplace_back(death);
  announce_deaths({exit.rank});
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
  if (ledger_.running() > 0 || has_survivor_) notify(LossSurvived{lost, dead});
  if (!dead.empty()) write_off_ranks(lost.unaware_for, now);
  deaths_.emplace_back(lost);
  announce_deaths(dead);
  return true;
}

void Job::announce_deaths(const std::vector<Rank>& ranks) {
  const auto announce = [&](const std::string& name_space) {
    const std::optional<WorldPlace> world = find_world(name_space);
    Members dead{name_space};
    for (const Rank rank : ranks) {
      if (world && rank >= world->first_rank && rank - world->first_rank < world->size)
        dead.ranks.push_back(rank - world->first_rank);
    }
    if (!dead.ranks.empty()) send_to_all(RanksDied{std::move(dead)});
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
