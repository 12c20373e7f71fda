// The part of Job that deals with failures, signals and deadlines.

#include <algorithm>
#include <csignal>
#include <utility>

#include "common/values/error.hpp"
#include "launcher/client/diagnosis.hpp"
#include "launcher/job/job.hpp"

namespace plaunch {
namespace {

using namespace wire;

// The failure message waits this long for the ranks' last output, so that it comes after it.
constexpr Millis kAnnounceDelay = 1s;
// Allowed beyond the grace time for killing, sweeping and reporting.
constexpr Millis kWindDown = 4s;

}  // namespace

bool Job::set_failure(int status, const std::string& message) {
  if (std::exchange(has_failed_, true)) {
    // The job went on after that failure, so the user must also hear what ends it.
    if (phase_ == Phase::running && outcome_.error.empty()) outcome_.error = message;
    return false;
  }
  outcome_.status = status;
  outcome_.error = message;
  outcome_.may_restart = started_at_.has_value();
  return true;
}

void Job::on_exit(const RankExit& exit, Instant now) {
  if (!ledger_.record(exit)) return;
  if (spec_.queue) last_activity_ = now;
  if (auto failure = failure_of(exit, ledger_.host_of(exit.rank))) {
    if (spec_.queue && phase_ == Phase::running && ledger_.retry(exit.rank)) return;
    // The others would wait for an MPI rank for ever.
    on_rank_failure(std::move(*failure), spec_.queue || (spec_.end.keep_going && !exit.mpi_unfinalized), now);
  }
  if (!least_mpi_sessions_ || exit.mpi_sessions < least_mpi_sessions_->first)
    least_mpi_sessions_ = {exit.mpi_sessions, exit.rank};
  check_mpi_start(now);
}

void Job::on_mpi_waiting(const MpiWaiting& waiting, Instant now) {
  if (mpi_sessions_.try_emplace(waiting.session, waiting.by_pmix).first->second == waiting.by_pmix)
    return check_mpi_start(now);
  set_failure(exit_status::kOwnFailure,
              "some ranks use Open MPI and others MPICH, which cannot form one job");
  end_ranks(now, false);
}

void Job::check_mpi_start(Instant now) {
  if (phase_ != Phase::running || !least_mpi_sessions_ ||
      !mpi_sessions_.contains(least_mpi_sessions_->first + 1))
    return;
  const Rank rank = least_mpi_sessions_->second;
  on_rank_failure(
      {rank, ledger_.host_of(rank), 1, "ended without calling MPI_Init, in which the others wait for it"},
      false, now);
}

void Job::on_job_failure(const JobFailure& failure, Instant now) {
  if (failure.rank != JobFailure::kNoRank) {
    if (phase_ == Phase::running)
      on_rank_failure({failure.rank, failure.host, failure.status, failure.cause}, false, now);
    return;
  }
  tree_is_sound_ = false;
  set_failure(failure.status, formatted("{} {}", roster_.name_of(failure.host), failure.cause));
  end_ranks(now, false);
}

void Job::on_rank_failure(RankFailure failure, bool others_can_go_on, Instant now) {
  if (set_failure(failure.status, {})) ends_by_rank_ = true;
  if (phase_ == Phase::running && others_can_go_on) {
    if (!spec_.queue && ledger_.running() > 0)
      world_.say(describe_failures({failure}, "rank", roster_).front() + "; the others go on");
    return failures_.push_back(std::move(failure));
  }
  // Once the job is ending, only failures like the first are news; the rest most likely follow from it.
  const bool is_news = phase_ == Phase::running || (ends_by_rank_ && failure.what == failures_.back().what);
  if (is_news) failures_.push_back(std::move(failure));
  if (is_news && others_ended_ > 0) --others_ended_;
  end_ranks(now, spec_.end.stacks);
}

void Job::on_lost(const HostLost& lost, Instant now) {
  tree_is_sound_ = false;
  if (reuse_deadline_) return on_head_lost(lost.cause, now);
  const std::string name = roster_.name_of(lost.host);
  std::vector<HostId> gone = lost.below;
  gone.push_back(lost.host);
  outcome_.lost_hosts.push_back(lost.host);
  if (phase_ == Phase::spawning) {
    for (const HostId host : lost.below)
      roster_.mark_bad(host, formatted("the way there was through {}, which was lost", name));
    return roster_.mark_bad(lost.host, lost.cause, {lost.parent});
  }
  const std::string text =
      formatted("lost {} (started from {}): {}{}", name, roster_.name_of(lost.parent), lost.cause,
                lost.below.empty() ? "" : formatted("; with it went {}", roster_.names_of(lost.below)));
  const std::set<HostId> gone_set(gone.begin(), gone.end());
  const bool had_ranks =
      std::ranges::any_of(plan_.nodes, [&](const NodePlan& node) { return gone_set.contains(node.host); });
  for (const HostId host : gone) {
    inspections_awaited_.erase(host);
    window_.on_consumed({host, Consumed::kWantsNoMore});
  }
  const size_t running_before = ledger_.running();
  ledger_.lose(gone);
  if (ledger_.running() < running_before) write_off_ranks(lost.unaware_for, now);
  if (!had_ranks) return world_.say(text + "; it had no ranks");
  // Even after its ranks have ended, some of their output may have gone with it.
  fail_by_loss(lost.host, lost.cause, text);
  end_ranks(now, false);
}

void Job::fail_by_loss(HostId host, const std::string& cause, const std::string& message) {
  set_failure(exit_status::kOwnFailure, message);
  // It may well be the real cause: a peer's connection error comes sooner than the heartbeat time-out.
  if (outcome_.error != message) later_losses_[cause].push_back(host);
}

void Job::write_off_ranks(Millis unaware_for, Instant now) {
  outcome_.lost_ranks_end_by =
      std::max(outcome_.lost_ranks_end_by, Deadline(now + unaware_for + spec_.end.grace + 1s));
}

void Job::on_head_lost(const std::string& cause, Instant now) {
  if (phase_ == Phase::over || tree_is_done_) return;
  if (reuse_deadline_) {
    outcome_.tree_is_stale = true;
    phase_ = Phase::over;
    return;
  }
  fail_by_loss(kHead, cause, formatted("lost the head daemon on this machine: {}", cause));
  if (ledger_.running() > 0) write_off_ranks(head_silence_.peer_unaware_for(spec_.heartbeat_timeout), now);
  phase_ = Phase::finishing;
  tree_is_done_ = true;
  pulse_.stop();
  ending_deadline_.reset();
  inspection_deadline_.reset();
  advance(now);
}

void Job::on_signal(int signal, Instant now) {
  if (phase_ == Phase::over) return;
  const bool has_ranks = phase_ >= Phase::running && phase_ <= Phase::ending;
  if (signal == SIGQUIT) {
    if (has_ranks) return inspect(now);
    if (phase_ == Phase::spawning)
      return world_.say(formatted("no rank has started; waiting for {}",
                                  roster_.names_of(roster_.in_state(Roster::State::awaited))));
    return world_.say(phase_ == Phase::staging ? "no rank has started; copying the preloaded files"
                                               : "every rank has ended; delivering their last output");
  }
  if (signal == SIGTSTP || signal == SIGCONT) {
    is_stopped_ = signal == SIGTSTP;
    last_activity_ = now;
    if (!is_stopped_ && ending_deadline_) ending_deadline_ = now + spec_.end.grace + kWindDown;
    if (!is_stopped_ && leave_at_) leave_at_ = now + spec_.end.grace + kWindDown;
    if (has_ranks) world_.send(Signal{is_stopped_ ? SIGSTOP : SIGCONT});
    return;
  }
  if (signal == SIGUSR1 || signal == SIGUSR2) {
    if (has_ranks) world_.send(Signal{signal});
    return;
  }
  set_failure(exit_status::for_signal(signal), formatted("got {}", signal_name(signal)));
  // timeout(1) and batch systems may deliver TERM twice; only a person's second Ctrl-C means "now".
  if (std::exchange(was_told_to_end_, true) && signal == SIGINT) {
    if (!tree_is_done_) world_.send(Signal{SIGKILL, true});
    leave_at_ = earliest(leave_at_, now + kWindDown / 2);
  } else if (signal == SIGINT && phase_ >= Phase::ending) {
    world_.say("the job is ending already; another Ctrl-C cuts that short");
  }
  leave_soon(now);
  if (phase_ == Phase::running || phase_ == Phase::diagnosing) terminate(signal, now);
  end_ranks(now, false);
  advance(now);
}

void Job::on_output_failure(int status, const std::string& message, Instant now) {
  set_failure(status, message);
  outcome_.may_restart = false;
  leave_soon(now);
  end_ranks(now, false);
  advance(now);
}

void Job::leave_soon(Instant now) {
  spec_.ends_at.reset();
  leave_at_ = earliest(leave_at_, now + spec_.end.grace + kWindDown +
                                      (phase_ == Phase::diagnosing ? Inspect::kTimeLimit : 0ms));
}

void Job::end_ranks(Instant now, bool with_stacks) {
  if (phase_ < Phase::running) return finish();
  if (phase_ != Phase::running) return;
  if (!with_stacks || ledger_.running() == 0) return terminate(SIGTERM, now);
  phase_ = Phase::diagnosing;
  inspect(now);
}

void Job::terminate(int signal, Instant now) {
  phase_ = Phase::ending;
  // A rank can fail and still run, as after MPI_Abort.
  const auto failed_but_running = std::ranges::count_if(failures_, [&](const RankFailure& failure) {
    return ledger_.entries().at(failure.rank).state == Ledger::State::running;
  });
  others_ended_ = ledger_.running() - static_cast<size_t>(failed_but_running);
  world_.send(Signal{signal, true});
  ending_deadline_ = now + spec_.end.grace + kWindDown;
  announce_at_ = now + kAnnounceDelay;
}

void Job::inspect(Instant now) {
  if (inspection_deadline_) return;
  const std::vector<HostId> hosts = ledger_.busy_hosts();
  inspections_awaited_ = {hosts.begin(), hosts.end()};
  inspection_deadline_ = now + Inspect::kTimeLimit + 2s;
  world_.send(Inspect{});
}

void Job::show_inspections() {
  inspection_deadline_.reset();
  world_.say(describe_ranks(std::exchange(inspections_, {}), roster_));
  const std::set<HostId> silent = std::exchange(inspections_awaited_, {});
  if (!silent.empty())
    world_.say(formatted("{} did not answer", roster_.names_of({silent.begin(), silent.end()})));
}

void Job::on_time(Instant now) {
  if (phase_ == Phase::over) return;
  if (has_passed(reuse_deadline_, now)) return on_head_lost({}, now);
  if (pulse_.beats(now) && head_silence_.too_long_after_beat()) {
    return on_head_lost(formatted("no heartbeat for {}", duration_text(spec_.heartbeat_timeout)), now);
  }
  if (has_passed(spec_.ends_at, now)) {
    const std::string waiting =
        phase_ == Phase::spawning
            ? formatted(", still waiting for {}", roster_.names_of(roster_.in_state(Roster::State::awaited)))
            : "";
    set_failure(exit_status::kTimeout, formatted("the job reached its --timeout of {}{}",
                                                 duration_text(*spec_.end.timeout), waiting));
    end_ranks(now, spec_.end.stacks);
    leave_soon(now);
  }
  if (has_passed(stall_deadline(), now)) {
    set_failure(exit_status::kTimeout, formatted("no rank has written anything for {} (--stall-timeout)",
                                                 duration_text(*spec_.end.stall_timeout)));
    end_ranks(now, spec_.end.stacks);
  }
  if (has_passed(inspection_deadline_, now)) show_inspections();
  if (has_passed(announce_at_, now)) {
    announce_at_.reset();
    is_announced_ = true;
    if (const std::string text = failure_text(); !text.empty()) world_.say(text);
  }
  if (has_passed(ending_deadline_, now)) {
    if (!has_passed(leave_at_, now))
      world_.say(formatted("still waiting for {} to confirm the end of the ranks",
                           roster_.names_of(ledger_.busy_hosts())));
    finish();
  }
  if (has_passed(leave_at_, now)) {
    if (ledger_.running() > 0)
      world_.say(
          formatted("{} did not confirm the end of the ranks", roster_.names_of(ledger_.busy_hosts())));
    if (ledger_.running() == 0 && unwritten_ > 0) world_.say("dropping the output that nothing has read");
    return conclude();
  }
  advance(now);
}

std::string Job::failure_text() const {
  const std::string_view noun = spec_.queue ? "task" : "rank";
  Strings lines = describe_failures(failures_, noun, roster_);
  if (spec_.queue && !failures_.empty()) {
    for (std::string& line : lines) line.insert(0, "  ");
    for (const RankFailure& failure : failures_) {
      if (!spec_.queue->commands.empty())
        lines.push_back(formatted("  task {} is: {}", failure.rank, spec_.queue->commands[failure.rank]));
    }
    lines.insert(lines.begin(),
                 formatted("{} of {} failed", failures_.size(), counted(spec_.queue->tasks, noun)));
  }
  if (!outcome_.error.empty()) {
    lines.insert(
        lines.begin(),
        outcome_.error + (others_ended_ > 0 ? formatted("; ending {}", counted(others_ended_, noun)) : ""));
  } else if (ends_by_rank_ && others_ended_ > 0 && !spec_.queue) {
    lines.back() += others_ended_ == 1 ? "; ending the other rank"
                                       : formatted("; ending the other {} ranks", others_ended_);
  }
  if (lines.empty()) return {};
  const std::vector<Rank> tried = ledger_.awaiting_retry();
  if (!tried.empty())
    lines.push_back(formatted("task{} {} failed and did not get another try", tried.size() > 1 ? "s" : "",
                              ranges_text(tried)));
  if (ledger_.waiting() > tried.size())
    lines.push_back(formatted("{} did not get to run", counted(ledger_.waiting() - tried.size(), noun)));
  return joined(lines, "\n");
}

void Job::conclude() {
  phase_ = Phase::over;
  outcome_.error = failure_text();
  const std::string last_words = ends_by_rank_ ? burial_.lines_to_repeat(failures_.front()) : "";
  if (!last_words.empty()) {
    world_.say(formatted("{}\nthe last that {} {} wrote to stderr:{}", outcome_.error,
                         spec_.queue ? "task" : "rank", failures_.front().rank, last_words));
  } else if (!is_announced_ && !outcome_.error.empty()) {
    world_.say(outcome_.error);
  }
  if (outcome_.error.empty()) return;  // a closed pipe ends the job quietly
  for (const auto& [cause, hosts] : later_losses_) {
    const std::string line = formatted(
        "also lost {}: {}", hosts == std::vector{kHead} ? "the head daemon" : roster_.names_of(hosts), cause);
    world_.say(line);
    outcome_.error += "\n" + line;
  }
}

}  // namespace plaunch
