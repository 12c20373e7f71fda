#pragma once

#include <functional>
#include <map>
#include <random>

#include "common/values/time.hpp"

namespace plaunch::sim {

/// Simulated time, and the one source of chance. The same seed gives the same run.
class Scheduler {
 public:
  explicit Scheduler(uint64_t seed) : random_(seed) {}

  Instant now() const { return now_; }
  uint64_t events_run() const { return events_run_; }
  void at(Instant when, std::function<void()> event) {
    events_.emplace(std::max(when, now_), std::move(event));
  }
  void after(Clock::duration delay, std::function<void()> event) { at(now_ + delay, std::move(event)); }

  /// False when nothing is left to happen.
  bool run_one() {
    if (events_.empty()) return false;
    const auto event = events_.extract(events_.begin());
    now_ = event.key();
    ++events_run_;
    event.mapped()();
    return true;
  }

  uint64_t below(uint64_t bound) { return bound == 0 ? 0 : random_() % bound; }
  bool one_in(uint64_t odds) { return below(odds) == 0; }
  Micros up_to(Micros most) { return Micros(below(static_cast<uint64_t>(most.count()) + 1)); }

 private:
  std::mt19937_64 random_;
  std::multimap<Instant, std::function<void()>> events_;
  Instant now_;
  uint64_t events_run_ = 0;
};

/// Keeps one wake-up for a state machine's moving deadline.
class Alarm {
 public:
  Alarm(Scheduler& scheduler, std::function<void()> ring) : scheduler_(scheduler), ring_(std::move(ring)) {}

  void set(Deadline deadline) {
    if (!deadline || (set_for_ && *set_for_ <= *deadline)) return;
    set_for_ = deadline;
    scheduler_.at(*deadline, [this, deadline] {
      if (set_for_ != deadline) return;
      set_for_.reset();
      ring_();
    });
  }

 private:
  Scheduler& scheduler_;
  std::function<void()> ring_;
  Deadline set_for_;
};

}  // namespace plaunch::sim
