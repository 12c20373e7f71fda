#include "orted/tree/spawner.hpp"

#include <algorithm>
#include <utility>

namespace plaunch {
namespace {

using Kind = AttemptFailure::Kind;

// Long enough for two lost SYNs.
constexpr Millis kConnectPatience = 3s + 200ms;
constexpr Millis kInnerPatienceWhenDropped = 1s;
constexpr Millis kFirstRetryDelay = 50ms;
constexpr Millis kLongestRetryDelay = 500ms;

bool is_unconnected(Step step) { return step <= Step::connect; }

Attempt first_attempt(Transport transport) {
  return {transport == Transport::automatic ? Transport::libssh2 : transport};
}

Fault::Kind fault_kind(Kind kind) {
  return kind == Kind::unreachable || kind == Kind::dropped ? Fault::Kind::unreachable : Fault::Kind::refused;
}

}  // namespace

void Spawner::add(std::vector<Route> routes, Instant now) {
  for (Subtree& subtree : split_among_children(std::move(routes), options_.radix)) {
    enqueue(std::move(subtree.child), std::move(subtree.share));
  }
  fill_window(now);
}

void Spawner::enqueue(Route route, std::vector<Route> share) {
  queue_.push_back(route.host);
  Candidate& candidate = candidates_[route.host];
  candidate.attempt = first_attempt(route.first_transport());
  candidate.route = std::move(route);
  candidate.share = std::move(share);
}

void Spawner::fill_window(Instant now) {
  while (in_flight_ < options_.max_concurrent && !queue_.empty()) {
    const auto found = candidates_.find(queue_.front());
    queue_.pop_front();
    if (found == candidates_.end() || found->second.state != State::queued) continue;
    Candidate& candidate = found->second;
    if (!candidate.began) candidate.began = now - candidate.route.spent;
    candidate.attempt_began = now;
    candidate.holdup = {};
    const Transport transport = candidate.attempt.transport;
    // A command does not tell how far it has come.
    candidate.step =
        transport == Transport::libssh2 || transport == Transport::dial ? Step::resolve : Step::login;
    set_state(candidate, State::in_flight);
    note(candidate.route.host, std::string(name_of(candidate.step)));
    actions_.connect(candidate.route, candidate.attempt);
  }
}

void Spawner::set_state(Candidate& candidate, State state) {
  if (candidate.state == State::in_flight) --in_flight_;
  if (state == State::in_flight) ++in_flight_;
  candidate.state = state;
  schedule(candidate);
}

Instant Spawner::overdue_at(const Candidate& candidate) const {
  const Millis half = options_.launch_timeout / 2;
  return *candidate.began + (is_unconnected(candidate.step) ? std::min(half, kConnectPatience) : half);
}

void Spawner::schedule(Candidate& candidate) {
  if (candidate.wake) wakes_.erase({*candidate.wake, candidate.route.host});
  candidate.wake.reset();
  if (!candidate.began) return;
  Instant wake = *candidate.began + options_.launch_timeout;
  if (!candidate.overdue) wake = std::min(wake, overdue_at(candidate));
  if (candidate.state == State::resting) wake = std::min(wake, candidate.retry_at);
  candidate.wake = wake;
  wakes_.emplace(wake, candidate.route.host);
}

Deadline Spawner::deadline() const { return wakes_.empty() ? Deadline() : wakes_.begin()->first; }

void Spawner::on_step(HostId host, Step step) {
  Candidate& candidate = candidates_.at(host);
  if (std::exchange(candidate.step, step) == step) return;
  candidate.holdup = {};
  schedule(candidate);
  note(host, std::string(name_of(step)));
}

void Spawner::on_hello(HostId host, const Arrival& arrival, Instant now) {
  Candidate candidate = remove(candidates_.at(host));
  if (!arrival.learned_key.empty()) actions_.report(wire::KeyLearned{host, arrival.learned_key});
  const auto login_time = std::chrono::duration_cast<Micros>(now - candidate.attempt_began);
  actions_.adopt(host, {self_, arrival.link, login_time}, std::move(candidate.share),
                 candidate.attempt.transport == Transport::batch_command);
  fill_window(now);
}

void Spawner::on_failure(HostId host, const AttemptFailure& failure, Instant now) {
  Candidate& candidate = candidates_.at(host);
  set_state(candidate, State::resting);
  const AttemptFailure earlier = std::exchange(candidate.last_failure, failure);
  if (failure.advice.empty() && earlier.kind != Kind::dropped) candidate.last_failure.advice = earlier.advice;
  if (failure.kind == Kind::unsupported && earlier.was_passed_over) {
    candidate.attempt.transport = Transport::libssh2;
    candidate.attempt.has_no_ssh = true;
    candidate.retry_at = now;
    schedule(candidate);
  } else if (!try_again(candidate, failure, now) && !fall_back_on_ssh(candidate, failure.cause, now)) {
    // With no system ssh to fall back on, what libssh2 said is the cause.
    const bool has_no_ssh = failure.kind == Kind::unsupported && !earlier.cause.empty();
    const std::string cause =
        has_no_ssh ? formatted("{}, and {}", earlier.cause, failure.cause) : failure.cause;
    if (is_head()) {
      give_up(candidate, {.kind = fault_kind(failure.kind), .detail = cause});
    } else {
      note(host, formatted("{}; handing it back", cause));
      hand_back(candidate, failure.kind == Kind::login || failure.kind == Kind::unsupported, now);
    }
  }
  fill_window(now);
}

Millis Spawner::patience_after(Kind kind) const {
  if (kind != Kind::dropped) return options_.retry_for;
  // A busy sshd is worth waiting for longer than one that is not there. But it may be only this daemon's
  // address that it shuts out, and the head has another.
  return is_head() ? std::max(options_.retry_for, options_.launch_timeout / 3) : kInnerPatienceWhenDropped;
}

bool Spawner::try_again(Candidate& candidate, const AttemptFailure& failure, Instant now) {
  Millis delay{};
  if (failure.kind == Kind::unreachable || failure.kind == Kind::dropped) {
    if (now - *candidate.began >= patience_after(failure.kind)) return false;
    candidate.retry_delay = std::clamp(candidate.retry_delay * 2, kFirstRetryDelay, kLongestRetryDelay);
    // Spread out, so that hosts behind one sshd do not all come back together.
    delay = candidate.retry_delay + Millis(candidate.route.host * 7 % kFirstRetryDelay.count());
    if (failure.kind == Kind::unreachable) candidate.step = Step::connect;
    note(candidate.route.host, formatted("{}; trying again", failure.cause));
  } else if (failure.kind == Kind::bad_daemon && !candidate.attempt.fresh_upload) {
    candidate.attempt.fresh_upload = true;
    note(candidate.route.host, formatted("{}; trying again with a fresh copy", failure.cause));
  } else if ((failure.kind == Kind::unsupported || failure.kind == Kind::login) &&
             candidate.route.transport == Transport::automatic &&
             candidate.attempt.transport == Transport::libssh2 && !candidate.attempt.has_no_ssh) {
    candidate.attempt.transport = Transport::system_ssh;
    candidate.step = Step::login;
    note(candidate.route.host, formatted("using system ssh: {}", failure.cause));
  } else {
    return false;
  }
  candidate.retry_at = now + delay;
  schedule(candidate);
  return true;
}

// Only the head does so: the command may work from there alone.
bool Spawner::fall_back_on_ssh(Candidate& candidate, const std::string& cause, Instant now) {
  if (!is_head() || !candidate.route.tries_batch_command) return false;
  if (candidate.state == State::in_flight) actions_.disconnect(candidate.route.host);
  candidate.route.tries_batch_command = false;
  candidate.batch_failure = formatted("the batch system's command did not serve: {}", cause);
  note(candidate.route.host, "using SSH, since " + candidate.batch_failure);
  candidate.attempt = first_attempt(candidate.route.transport);
  candidate.last_failure = {};
  candidate.retry_at = now;
  set_state(candidate, State::resting);
  return true;
}

void Spawner::on_time(Instant now) {
  while (has_passed(deadline(), now)) wake(candidates_.at(wakes_.begin()->second), now);
  fill_window(now);
}

Fault Spawner::time_out_of(const Candidate& candidate, Instant now) const {
  const Kind last = candidate.last_failure.kind;
  const bool was_retrying = (last == Kind::unreachable || last == Kind::dropped) &&
                            (candidate.state != State::in_flight || now - candidate.attempt_began < 1s);
  if (was_retrying) return {.kind = fault_kind(last), .detail = candidate.last_failure.cause};
  if (!candidate.holdup.path.empty())
    return {
        .kind = Fault::Kind::path_hangs, .detail = candidate.holdup.path, .span = options_.launch_timeout};
  return {.kind = Fault::Kind::launch_timed_out,
          .number = static_cast<int32_t>(candidate.step),
          .detail = candidate.holdup.advice,
          .span = options_.launch_timeout};
}

void Spawner::wake(Candidate& candidate, Instant now) {
  const HostId host = candidate.route.host;
  if (now >= *candidate.began + options_.launch_timeout)
    return give_up(candidate, time_out_of(candidate, now));
  if (!candidate.overdue && now >= overdue_at(candidate)) {
    // A batch system's command that passes no stdin may hold it open, and so never fail.
    const bool has_stalled = candidate.route.tries_batch_command && candidate.holdup.path.empty() &&
                             candidate.step != Step::upload;
    // The head may have a way to it that we lack, and needs the rest of the time to try.
    if (!is_head() && (has_stalled || is_unconnected(candidate.step))) {
      note(host, "still not connected; handing it back");
      // A file of this host's that hangs would hold the others up too.
      return hand_back(candidate, !candidate.holdup.path.empty(), now);
    }
    if (has_stalled) {
      const std::string silence = "no daemon answered within " + duration_text(options_.launch_timeout / 2);
      fall_back_on_ssh(candidate, candidate.state == State::resting ? candidate.last_failure.cause : silence,
                       now);
    }
    candidate.overdue = true;
    pass_share_on(candidate);
  }
  if (candidate.state == State::resting && now >= candidate.retry_at) {
    candidate.state = State::queued;
    queue_.push_front(host);
  }
  schedule(candidate);
}

void Spawner::pass_share_on(Candidate& candidate) {
  std::vector<Route> share = std::exchange(candidate.share, {});
  if (share.empty()) return;
  Route heir = std::move(share.front());
  share.erase(share.begin());
  enqueue(std::move(heir), std::move(share));
}

void Spawner::hand_back(Candidate& candidate, bool with_all_untried, Instant now) {
  candidate.route.tried_from = self_;
  candidate.route.spent = std::chrono::duration_cast<Millis>(now - *candidate.began);
  if (!with_all_untried) pass_share_on(candidate);
  wire::HandBack returned;
  const auto take = [&](Candidate& source) {
    Candidate taken = remove(source);
    returned.routes.push_back(std::move(taken.route));
    std::ranges::move(taken.share, std::back_inserter(returned.routes));
  };
  if (candidate.state == State::in_flight) actions_.disconnect(candidate.route.host);
  take(candidate);
  // A daemon that cannot log in would fail on the others too, and each try shows in the host's logs.
  for (auto next = candidates_.begin(); with_all_untried && next != candidates_.end();) {
    Candidate& other = (next++)->second;
    if (!other.began) take(other);
  }
  for (Route& route : returned.routes) route.head_only = true;
  actions_.report(std::move(returned));
}

void Spawner::give_up(Candidate& candidate, Fault fault) {
  const std::string& advice = candidate.last_failure.advice;
  if (!advice.empty() && fault.kind != Fault::Kind::path_hangs)
    fault.detail += (fault.detail.empty() ? "" : "; ") + advice;
  if (!candidate.batch_failure.empty() && fault.kind != Fault::Kind::path_hangs)
    fault.detail +=
        formatted("{}SSH was tried since {}", fault.detail.empty() ? "" : "; ", candidate.batch_failure);
  wire::HostFailed failed{candidate.route.host, {}, std::move(fault)};
  if (candidate.route.tried_from) failed.tried_from.push_back(candidate.route.tried_from);
  failed.tried_from.push_back(self_);
  if (candidate.state == State::in_flight) actions_.disconnect(failed.host);
  pass_share_on(candidate);
  remove(candidate);
  actions_.report(std::move(failed));
}

Spawner::Candidate Spawner::remove(Candidate& candidate) {
  if (candidate.state == State::in_flight) --in_flight_;
  if (candidate.wake) wakes_.erase({*candidate.wake, candidate.route.host});
  return std::move(candidates_.extract(candidate.route.host).mapped());
}

void Spawner::stop() {
  for (const auto& [host, candidate] : candidates_) {
    if (candidate.state == State::in_flight) actions_.disconnect(host);
  }
  candidates_.clear();
  queue_.clear();
  wakes_.clear();
  in_flight_ = 0;
}

void Spawner::note(HostId host, std::string text) {
  if (options_.report_steps) actions_.report(wire::HostStep{host, self_, std::move(text)});
}

}  // namespace plaunch
