// The part of Job that deals with failures, losses, signals and deadlines.

#include <algorithm>
#include <csignal>

#include "common/values/error.hpp"
#include "launcher/job/job.hpp"

namespace plaunch {

using namespace wire;

namespace {
/// No other host is to take the place of one that says this.
bool is_about_the_job(const Fault& fault) {
  return fault.kind == Fault::Kind::folder_in_use || fault.kind == Fault::Kind::folder_changed;
}
}  // namespace

void Job::fail(int status, Cause cause, Instant now) {
  if (phase_ == Phase::over) return;
  failures_.add(status, std::move(cause), is_running());
  end_ranks(now, false);
  advance(now);
}

void Job::fail_urgently(int status, Cause cause, Instant now) {
  if (phase_ != Phase::over) make_urgent(now);
  fail(status, std::move(cause), now);
}

void Job::on_exit(const RankExit& exit, Instant now) {
  if (!ledger_.record(exit)) return;
  // Its daemon may be done with the run, and then answers nothing.
  if (const HostId host = ledger_.host_of(exit.rank); !spec_.queue && !ledger_.is_busy(host))
    inspections_.forget({host});
  if (survives(exit, now)) return;
  if (spec_.queue) return on_task_end(exit, ledger_.host_of(exit.rank), now);
  // A rank that could not start means that the job never ran as a whole.
  if (exit.never_started && exit.is_failure() && !spec_.end.keep_going) hosts_to_confirm_ = 0;
  if (auto failure = failure_of(exit, ledger_.host_of(exit.rank))) {
    // The others would wait for an MPI rank for ever.
    const bool is_spared = spec_.end.keep_going ? !exit.mpi_unfinalized
                                                : spec_.description.survives_failures && !exit.never_started;
    on_rank_failure(std::move(*failure), is_spared, now);
  }
}

void Job::on_failure(const JobFailure& failure, Instant now) {
  const Fault::Kind kind = failure.fault.kind;
  const bool is_illness = kind == Fault::Kind::unhealthy || kind == Fault::Kind::health_check_hangs;
  if (kind == Fault::Kind::path_hangs && std::ranges::count(placement_.carries_from, failure.host) > 0)
    failed_sources_.push_back(failure.host);
  if (failure.rank) {
    if (is_running())
      on_rank_failure({*failure.rank, failure.host, failure.status, failure.fault}, false, now);
  } else if ((has_ranks() || (is_illness && !skips_bad_hosts_)) &&
             std::ranges::count(placement_.plan.nodes, failure.host, &NodePlan::host) == 0) {
    // The job did not wait for a spare host's answer, and does not need it.
    notify(Warning{.host = failure.host, .fault = failure.fault});
  } else if (skips_bad_hosts_ && !started_at_ && !is_about_the_job(failure.fault)) {
    checks_.add(failure.host, failure.fault);
    // Even a spare holds up the files.
    if (phase_ == Phase::staging && !gives_up_unfit_hosts(now))
      fail(failure.status, HostFault{failure.host, failure.fault}, now);
  } else {
    fail(failure.status, HostFault{failure.host, failure.fault}, now);
  }
}

void Job::check_mpi_start(const MpiStart& start, Rank first_rank, Instant now) {
  if (!is_running() || !start.absent_rank()) return;
  const Rank rank = first_rank + *start.absent_rank();
  int status = ledger_.entries()[rank].state == Ledger::State::lost ? exit_status::kOwnFailure : 1;
  for (const auto& death : deaths_) {
    const auto* failure = std::get_if<RankFailure>(&death);
    if (failure != nullptr && failure->rank == rank) status = failure->status;
  }
  on_rank_failure({rank, ledger_.host_of(rank), status, {Fault::Kind::no_init}}, false, now);
}

void Job::on_rank_failure(RankFailure failure, bool others_can_go_on, Instant now) {
  if (phase_ == Phase::over) return;
  const bool goes_on = is_running() && others_can_go_on;
  if (goes_on && !spec_.queue && ledger_.running() > 0) notify(OthersGoOn{failure});
  failures_.add(std::move(failure), is_running());
  if (!goes_on) end_ranks(now, spec_.end.stacks);
}

void Job::on_lost(const HostLost& lost, bool spare_is_news, Instant now) {
  if (is_done()) return;
  std::vector<HostId> gone = lost.below;
  gone.push_back(lost.host);
  const std::set<HostId> gone_set(gone.begin(), gone.end());
  const auto planned = std::ranges::count_if(
      placement_.plan.nodes, [&](const NodePlan& node) { return gone_set.contains(node.host); });
  checks_.forget(gone);
  inspections_.forget(gone);
  if (!started_at_ || awaits_first_seat()) {
    if ((planned == 0 && !copies_with(gone_set)) || phase_ >= Phase::finishing) return advance(now);
    lost_its_place_ = true;
    return withdraw(now);
  }
  lose_in_worlds(lost, gone_set);
  tasks_.on_lost(lost, now);
  if (survives(lost, gone_set, now) || queue_survives(lost, gone, now)) {
    on_started(static_cast<size_t>(planned));
    return advance(now);
  }
  const size_t running_before = ledger_.running();
  // Even after its ranks have ended, some of their output may have gone with it.
  const bool was_used = ledger_.lose(gone) || (planned > 0 && !ledger_.has_seats());
  if (ledger_.running() < running_before) write_off_ranks(lost.unaware_for, now);
  if (phase_ == Phase::over) return;
  if (was_used) {
    failures_.add_loss(lost, {lost.host, lost.fault}, is_running());
    end_ranks(now, false);
  } else if (planned > 0 && hosts_to_confirm_ > 0) {
    on_started(static_cast<size_t>(planned));
  } else if (spare_is_news) {
    notify(SpareLost{lost});
  }
  advance(now);
}

void Job::write_off_ranks(Millis unaware_for, Instant now) {
  lost_ranks_end_by_ = std::max(lost_ranks_end_by_, Deadline(now + unaware_for + spec_.end.grace + 1s));
}

void Job::on_head_lost(const Fault& fault, Millis unaware_for, Instant now) {
  if (is_done()) return;
  tree_ = InTree::done;
  worlds_.clear();
  tasks_.on_head_lost();
  output_.stop_waiting_for_all();
  if (ledger_.running() > 0) write_off_ranks(unaware_for, now);
  if (phase_ == Phase::over) return;
  lost_its_place_ = lost_its_place_ || awaits_first_seat();
  if (!lost_its_place_) failures_.add_loss(HeadLost{fault}, {std::nullopt, fault}, is_running());
  finish(now);
  advance(now);
}

void Job::on_signal(int signal, Instant now) {
  if (phase_ == Phase::over) return;
  if (signal == SIGTSTP || signal == SIGCONT) {
    is_stopped_ = signal == SIGTSTP;
    last_activity_ = now;
    if (!is_stopped_) ending_.on_resumed(now);
    if (has_ranks()) send_to_all(Signal{is_stopped_ ? SIGSTOP : SIGCONT}, now);
    if (spec_.queue && spec_.queue->ranks_per_task) start_tasks(now);
  } else if (signal == SIGUSR1 || signal == SIGUSR2) {
    if (has_ranks()) send_to_all(Signal{signal}, now);
  } else {
    on_ending_signal(signal, now);
  }
}

void Job::on_ending_signal(int signal, Instant now) {
  failures_.add(exit_status::for_signal(signal), Signalled{signal}, is_running());
  // timeout(1) and batch systems may deliver TERM twice; only a person's second Ctrl-C means "now".
  if (std::exchange(was_signalled_, true) && signal == SIGINT) {
    send_to_all(Signal{SIGKILL, true}, now);
    ending_.cut_short(now);
  } else if (signal == SIGINT && phase_ >= Phase::ending) {
    notify(AlreadyEnding{});
  }
  make_urgent(now);
  if (is_running() || phase_ == Phase::diagnosing) terminate(signal, now);
  end_ranks(now, false);
  advance(now);
}

void Job::make_urgent(Instant now) {
  cut_sweep_short(now);
  ends_at_.reset();
  ending_.make_urgent(now, phase_ == Phase::diagnosing ? Inspect::kStackTimeLimit : 0ms);
  // No rank needs the grace time.
  if (!started_at_) ending_.cut_short(now);
}

void Job::end_ranks(Instant now, bool with_stacks) {
  if (phase_ < Phase::running) return finish(now);
  if (!is_running()) return;
  if (!with_stacks || ledger_.running() == 0) return terminate(SIGTERM, now);
  phase_ = Phase::diagnosing;
  begin_inspection({.stacks = true}, now);
}

void Job::terminate(int signal, Instant now) {
  phase_ = Phase::ending;
  were_ranks_told_ = true;
  failures_.on_ranks_told(ledger_);
  send_to_all(Signal{signal, true}, now);
  ending_.on_ranks_told(now);
}

void Job::on_time(Instant now) {
  if (phase_ == Phase::over) return;
  tasks_.on_time(now);
  if (spec_.queue && is_running()) {
    ledger_.on_time(now);
    rests_.on_time(now);
    start_tasks(now);
  }
  // It limits the ranks and what they left, and not whoever reads their output.
  if (phase_ == Phase::finishing && has_passed(ends_at_, now)) {
    ends_at_.reset();
    sweep_timed_out_ = true;
    cut_sweep_short(now);
  }
  if (has_passed(ends_at_, now)) {
    failures_.add(exit_status::kTimeout, TimedOut{phase_, awaited_hosts()}, is_running());
    end_ranks(now, spec_.end.stacks);
    make_urgent(now);
  }
  if (has_passed(stall_deadline(), now)) {
    failures_.add(exit_status::kTimeout, Stalled{}, true);
    end_ranks(now, spec_.end.stacks);
  }
  if (ending_.announces(now)) {
    was_announced_ = true;
    notify(failures_.failure(ledger_));
  }
  if (ending_.finds_ranks_overdue(now)) {
    if (!ending_.must_leave(now)) notify(EndUnconfirmed{ledger_.busy_hosts()});
    finish(now);
  }
  if (ending_.must_leave(now)) return leave(now);
  advance(now);
}

void Job::leave(Instant now) {
  if (ledger_.running() > 0) notify(EndUnconfirmed{ledger_.busy_hosts(), true});
  if (ledger_.running() == 0 && output_.unwritten() > 0) notify(OutputDropped{});
  finish(now);
  output_.drop();
  phase_ = Phase::over;
}

}  // namespace plaunch
