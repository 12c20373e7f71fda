#include "orted/ranks/termination.hpp"

#include <algorithm>
#include <csignal>
#include <utility>

namespace plaunch {
namespace {

constexpr Millis kLeftoverGrace = 1s;
constexpr Millis kUnkillable = 3s;

}  // namespace

void Termination::terminate(int signal, Instant now) {
  const bool is_first = !std::exchange(has_begun_, true);
  if (signal == SIGKILL) return kill_all(now);
  if (!is_first) return;
  ending_signal_ = signal;
  actions_.signal_all(signal);
  actions_.signal_all(SIGCONT);  // a stopped process could not act on it, whoever stopped it
  kill_at_ = now + grace_;
}

void Termination::kill_all(Instant now) {
  kill_at_.reset();
  if (!killed_at_) killed_at_ = now;
  actions_.signal_all(SIGKILL);
}

void Termination::on_time(Instant now) {
  if (has_passed(kill_at_, now)) kill_all(now);
}

void Termination::begin_sweep(bool has_ranks, Instant now) {
  sweep_began_ = now;
  if (has_ranks) terminate(SIGTERM, now);
}

void Termination::end_leftovers(Instant now) {
  grace_ = std::min(grace_, kLeftoverGrace);
  terminate(SIGTERM, now);
  sweep_began_ = now;
}

Deadline Termination::on_found(Found found, Instant now) {
  if (found == Found::nothing || (killed_at_ && now >= *killed_at_ + kUnkillable)) {
    kill_at_.reset();
    return std::nullopt;
  }
  // A shell's background jobs ignore SIGINT, and nohup's SIGHUP. With the ranks gone, waiting out the grace
  // time for them would buy nothing.
  if (found == Found::leftovers && ending_signal_ != 0)
    actions_.end_those_that_ignore(std::exchange(ending_signal_, 0));
  if (killed_at_) kill_all(now);  // again, for what was being forked the last time
  return now + std::clamp<Clock::duration>((now - sweep_began_) / 4, 2ms, 50ms);
}

}  // namespace plaunch
