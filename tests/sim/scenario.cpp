#include "tests/sim/scenario.hpp"

#include <algorithm>

#include "tests/sim/scheduler.hpp"

namespace plaunch::sim {
namespace {

uint32_t pick(Scheduler& dice, std::initializer_list<uint32_t> choices) {
  return choices.begin()[dice.below(choices.size())];
}

JobShape random_job(Scheduler& dice, const Scenario& scenario) {
  const uint32_t all_slots = scenario.hosts * scenario.slots;
  JobShape job;
  if (scenario.lifetime == Lifetime::pool) {
    // Now and then one too many.
    if (!dice.one_in(6)) job.count = 1 + dice.below(dice.one_in(2) ? all_slots + 1 : 3);
    job.arrives_at = dice.up_to(Millis(pick(dice, {0, 100, 30'000})));
    job.cpus = pick(dice, {0, 0, 0, 1, 2});
    job.gpus = scenario.gpus > 0 ? pick(dice, {0, 0, 1, 2}) : 0;
    job.gibibytes = pick(dice, {0, 0, 3});
    job.licences = scenario.licences > 0 ? pick(dice, {0, 1}) : 0;
    job.longest_rank = Millis(pick(dice, {0, 50, 20'000}));
    job.reader_blocked_for = Millis(pick(dice, {0, 0, 0, 0, 0, 100'000}));
  }
  if (scenario.lifetime == Lifetime::kept && !scenario.jobs.empty()) job.arrives_at = dice.up_to(50s);
  job.is_queue = dice.one_in(6);
  if (job.is_queue) job.count = 1 + dice.below(20);
  (job.is_queue ? job.retries : job.restarts) = pick(dice, {0, 0, 1, 2});
  job.file_pieces = dice.one_in(60) ? 4 : pick(dice, {0, 0, 0, 1});
  job.copies = scenario.seed % 4 == 0;
  for (uint32_t left = pick(dice, {0, 0, 0, 1, 2}); left > 0; --left)
    job.exit_codes[static_cast<Rank>(dice.below(job.count.value_or(all_slots)))] = static_cast<int>(2 + left);
  return job;
}

}  // namespace

bool is_fatal(Answer answer) {
  return answer == Answer::refuses || answer == Answer::hangs || answer == Answer::denies_login;
}

bool Scenario::has_faults() const {
  return std::ranges::any_of(answers, [](const auto& entry) { return is_fatal(entry.second); }) ||
         std::ranges::any_of(mishaps,
                             [](const Mishap& mishap) { return mishap.kind != Mishap::Kind::pause; });
}

Scenario random_scenario(uint64_t seed) {
  Scheduler dice(~seed);
  Scenario scenario{.seed = seed,
                    .first_host_is_local = dice.one_in(3),
                    .lifetime = static_cast<Lifetime>(pick(dice, {0, 0, 0, 1, 2, 2, 2, 2}))};
  const bool is_pool = scenario.lifetime == Lifetime::pool;
  scenario.hosts =
      static_cast<uint32_t>(1 + dice.below(dice.one_in(8) ? (is_pool ? 12 : 40) : (is_pool ? 5 : 9)));
  scenario.spawn.radix = pick(dice, {1, 2, 2, 3, 64, SpawnOptions::kFlat});
  scenario.spawn.max_concurrent = pick(dice, {1, 2, 128});
  scenario.skip_bad_hosts = dice.one_in(is_pool ? 2 : 4);
  scenario.slots = is_pool ? pick(dice, {1, 2, 4}) : pick(dice, {1, 1, 3});
  scenario.cores = pick(dice, {1, 2, 4, 6});
  scenario.gpus = pick(dice, {0, 2, 3});
  scenario.licences = pick(dice, {0, 1, 2});
  scenario.lines_per_rank = pick(dice, {0, 3, is_pool ? 6U : 40U});
  // Now and then enough to use up the credit, and lines that must be cut to fit it.
  if (dice.one_in(60) && scenario.hosts <= (is_pool ? 2 : 5)) {
    scenario.longest_line = 900'000;
    scenario.lines_per_rank = 4;
  }
  scenario.fences = pick(dice, {0, 1, 3});
  scenario.stdin_bytes = dice.one_in(40) ? 1'500'000 : pick(dice, {0, 100});
  scenario.slowest_write = Millis(pick(dice, {0, 1, 3000}));
  scenario.split_reads = dice.one_in(2);
  scenario.costs.jitter = Micros(pick(dice, {0, 1000, 50'000}));

  const auto any_host = [&] { return static_cast<uint32_t>(dice.below(scenario.hosts)); };
  for (uint32_t left = pick(dice, {0, 0, 1, is_pool ? 1U : 4U}); left > 0; --left)
    scenario.answers[any_host()] = static_cast<Answer>(1 + dice.below(8));
  if (scenario.first_host_is_local) scenario.answers.erase(0);
  scenario.jobs.clear();
  const uint32_t jobs = is_pool ? pick(dice, {2, 3, 5, 14}) : scenario.lifetime == Lifetime::kept ? 3 : 1;
  while (scenario.jobs.size() < jobs) scenario.jobs.push_back(random_job(dice, scenario));
  if (dice.one_in(3)) return scenario;
  // Somewhere within the run as it would otherwise go, so that every phase gets its share.
  const uint64_t events = simulate(scenario).events;
  for (uint32_t left = pick(dice, {1, 1, 2, is_pool ? 4U : 2U}); left > 0; --left) {
    const auto kind =
        static_cast<Mishap::Kind>(pick(dice, {0, 0, 0, 1, 1, 1, 2, 3, 4, 4, 5, 6, 6, 7, 8, 8, 9}));
    const bool is_of_a_job =
        kind == Mishap::Kind::interrupt || kind == Mishap::Kind::pause || kind == Mishap::Kind::client_dies;
    scenario.mishaps.push_back(
        {kind, is_of_a_job ? static_cast<uint32_t>(dice.below(jobs)) : any_host(), dice.below(events)});
  }
  return scenario;
}

}  // namespace plaunch::sim
