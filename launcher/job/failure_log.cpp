#include "launcher/job/failure_log.hpp"

#include <algorithm>
#include <csignal>

#include "common/values/error.hpp"

namespace plaunch {
namespace {

/// No MPI library ends a rank in these ways because of another rank.
bool is_its_own_doing(const Fault& fault) {
  using Kind = Fault::Kind;
  if (fault.kind == Kind::signalled)
    return fault.number != SIGABRT && fault.number != SIGPIPE && fault.number != SIGTERM;
  return fault.kind == Kind::no_finalize || fault.kind == Kind::over_memory ||
         fault.kind == Kind::oom_killed || fault.kind == Kind::oom_suspected;
}

}  // namespace

std::optional<RankFailure> failure_of(const wire::RankExit& exit, HostId host) {
  using Kind = Fault::Kind;
  if (!exit.is_failure()) return std::nullopt;
  if (exit.signal == 0 && exit.code == 0) return RankFailure{exit.rank, host, 1, {Kind::no_finalize}};
  const Fault by_status =
      exit.signal != 0 ? Fault{Kind::signalled, exit.signal} : Fault{Kind::exited, exit.code};
  return RankFailure{exit.rank, host, exit.signal != 0 ? exit_status::for_signal(exit.signal) : exit.code,
                     exit.cause.value_or(by_status), exit.stderr_tail};
}

void FailureLog::add(int status, Cause cause, bool is_running) {
  // If the job went on after its first failure, the user must also hear what ends it.
  if (takes_cause(is_running)) failure_.cause = std::move(cause);
  if (!status_) status_ = status;
}

void FailureLog::add(RankFailure failure, bool is_running) {
  if (!status_) {
    status_ = failure.status;
    failure_.began_with_a_rank = true;
  }
  // Once the job is ending, only failures like the first are news; the rest most likely follow from it.
  const bool is_like_the_first =
      failure_.began_with_a_rank && (failure_.ranks.empty() || failure.fault == latest_fault_);
  // A library aborts when it loses a peer, and that can be heard before the peer's own end.
  const bool may_be_the_cause = latest_fault_.kind == Fault::Kind::aborted &&
                                !aborted_.contains(failure.rank) && is_its_own_doing(failure.fault);
  if (failure.fault.kind == Fault::Kind::aborted) aborted_.insert(failure.rank);
  if (!is_running && !is_like_the_first && !may_be_the_cause) return;
  if (is_running || failure_.ranks.empty()) latest_fault_ = failure.fault;
  // Only the first one's is ever shown, and a queue may have millions.
  if (!failure_.ranks.empty()) failure.stderr_tail = {};
  failure_.ranks.push_back(std::move(failure));
  if (failure_.others_ended > 0) --failure_.others_ended;
}

void FailureLog::add_loss(Cause cause, HostFault loss, bool is_running) {
  if (!takes_cause(is_running)) later_losses_.push_back(std::move(loss));
  add(exit_status::kOwnFailure, std::move(cause), is_running);
}

void FailureLog::withdraw(const std::set<Rank>& tasks) {
  if (tasks.empty()) return;
  std::erase_if(failure_.ranks, [&](const RankFailure& failure) { return tasks.contains(failure.rank); });
  failure_.began_with_a_rank = !failure_.ranks.empty();
  status_ = failure_.ranks.empty() ? std::nullopt : std::optional(failure_.ranks.front().status);
}

void FailureLog::on_ranks_told(const Ledger& ledger) {
  // A rank can fail and still run, as after MPI_Abort.
  const auto failed_but_running = std::ranges::count_if(failure_.ranks, [&](const RankFailure& failure) {
    return ledger.entries().at(failure.rank).state == Ledger::State::running;
  });
  failure_.others_ended =
      ledger.running() - std::min(ledger.running(), static_cast<size_t>(failed_but_running));
}

Failure FailureLog::failure(const Ledger& ledger) const {
  Failure failure = failure_;
  failure.awaiting_retry = ledger.awaiting_retry();
  failure.not_run = ledger.waiting() - failure.awaiting_retry.size();
  failure.tasks_done = ledger.tasks_done();
  return failure;
}

Outcome FailureLog::outcome(const Ledger& ledger) const {
  return {.status = status_.value_or(0), .failure = failure(ledger), .later_losses = later_losses_};
}

}  // namespace plaunch
