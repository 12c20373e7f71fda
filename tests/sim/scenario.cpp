#include "tests/sim/scenario.hpp"

#include <algorithm>

#include "tests/sim/scheduler.hpp"

namespace plaunch::sim {

bool Scenario::has_faults() const {
  const auto is_fatal = [](const auto& entry) {
    return entry.second == Answer::refuses || entry.second == Answer::hangs ||
           entry.second == Answer::denies_login;
  };
  return !exit_codes.empty() || std::ranges::any_of(answers, is_fatal) ||
         std::ranges::any_of(mishaps,
                             [](const Mishap& mishap) { return mishap.kind != Mishap::Kind::pause; });
}

Scenario random_scenario(uint64_t seed) {
  Scheduler dice(~seed);
  const auto pick = [&](std::initializer_list<uint32_t> choices) {
    return choices.begin()[dice.below(choices.size())];
  };
  Scenario scenario{.seed = seed,
                    .hosts = static_cast<uint32_t>(1 + dice.below(dice.one_in(8) ? 40 : 9)),
                    .first_host_is_local = dice.one_in(3)};
  scenario.spawn.radix = pick({1, 2, 2, 3, 64, SpawnOptions::kFlat});
  scenario.spawn.max_concurrent = pick({1, 2, 128});
  scenario.skip_bad_hosts = dice.one_in(4);
  scenario.ranks_per_host = pick({1, 1, 3});
  scenario.lines_per_rank = pick({0, 3, 40});
  // Now and then enough to use up the credit, and lines that must be cut to fit it.
  if (dice.one_in(40) && scenario.hosts <= 5) {
    scenario.longest_line = 900'000;
    scenario.lines_per_rank = 4;
  }
  scenario.fences = pick({0, 1, 3});
  scenario.stdin_bytes = dice.one_in(20) ? 1'500'000 : pick({0, 100});
  scenario.slowest_write = Millis(pick({0, 1, 3000}));
  scenario.split_reads = dice.one_in(2);
  scenario.costs.jitter = Micros(pick({0, 1000, 50'000}));

  const auto any_host = [&] { return static_cast<HostId>(dice.below(scenario.hosts)); };
  for (uint32_t left = pick({0, 0, 1, 4}); left > 0; --left)
    scenario.answers[any_host()] = static_cast<Answer>(1 + dice.below(8));
  if (scenario.first_host_is_local) scenario.answers.erase(0);
  for (uint32_t left = pick({0, 0, 0, 1, 2}); left > 0; --left) {
    scenario.exit_codes[static_cast<Rank>(dice.below(uint64_t{scenario.hosts} * scenario.ranks_per_host))] =
        static_cast<int>(2 + left);
  }
  if (dice.one_in(2)) {
    // Somewhere within the run as it would otherwise go, so that every phase gets its share.
    const uint64_t events = simulate(scenario).events;
    for (uint32_t left = pick({1, 1, 2}); left > 0; --left) {
      scenario.mishaps.push_back(
          {static_cast<Mishap::Kind>(pick({0, 0, 0, 1, 1, 1, 2, 3, 4, 5})), any_host(), dice.below(events)});
    }
  }
  return scenario;
}

}  // namespace plaunch::sim
