// The part of Submission that leads from one run to the next, and from the last to the end.

#include "common/values/error.hpp"
#include "launcher/control/submission.hpp"

namespace plaunch {

using namespace protocol;
using State = Roster::State;

void Submission::complete(Placement& placement) {
  const Plan& plan = placement.plan;
  const std::vector<HostId> spares = placer_->spares(plan);
  if (request_.skip_bad_hosts) placement.spares = spares;
  placement.needs_shipping =
      !request_.spec.description.shipped_name.empty() && !history_.has_shipped_to(plan);
  const std::vector<HostId>& hosts = history_.last_hosts();
  if (!request_.spec.carried.empty())
    placement.carries_from =
        history_.sources([this](HostId host) { return commons_.roster[host].state == State::up; });

  const Demand& first = request_.placement.programs.front();
  if (first.per_gpu && !first.per_host && !first.count && !request_.spec.queue && !commons_.is_pool() &&
      !spares.empty() && hosts.empty())
    notify(WithoutGpus{spares});
  if (auto left = history_.suspects_left_by(plan); !left.empty()) notify(LeavingSuspects{std::move(left)});
  if (const size_t before = history_.last_run().ranks.size();
      first.least && before > 0 && before != plan.ranks.size())
    notify(Resized{before, plan.ranks.size()});
}

void Submission::on_started() {
  history_.on_run_started();
  if (!job_->placement().needs_shipping) return;
  history_.on_shipped(job_->placement());
  if (request_.spec.end.restarts == 0) return;
  const std::set<HostId>& hosts = history_.shipped();
  errands_.push_back(&holds_.emplace_back(sender(), actions_.add_run(ticket_), request_.spec.description,
                                          std::vector(hosts.begin(), hosts.end())));
}

bool Submission::tries_dropped_hosts() {
  if (!request_.spec.end.restart_delay || request_.spec.description.restart == 0 ||
      history_.dropped().empty() || std::exchange(has_tried_dropped_hosts_, true))
    return false;
  const std::vector<HostId> hosts = history_.readmit();
  notify(TryingAgain{hosts});
  choose_hosts(false);
  want(hosts);
  return true;
}

bool Submission::may_restart() const {
  const EndOptions& end = request_.spec.end;
  const uint32_t restart = request_.spec.description.restart;
  // With a delay, what keeps a restart from starting may well pass.
  return restart < end.restarts && (job_->started_at() || (end.restart_delay && restart > 0));
}

bool Submission::needs_no_more_hosts() const {
  if (stage_ == Stage::ended) return true;
  // A failure may yet come while it finishes, so a job with restarts left is sure only once it is over.
  const bool may_run_again = job_->needs_another_place() || may_restart();
  return stage_ == Stage::in_run && job_->phase() >= Phase::finishing && request_.spec.collected.empty() &&
         (job_->is_urgent() || !may_run_again);
}

void Submission::end_run(Instant now) {
  RunEnded ended{job_->outcome()};
  if (request_.wants_results) ended.snapshot = snapshot(now);
  status_ = ended.outcome.status;
  ended.was_moved = job_->needs_another_place();
  const bool would_restart = job_->has_failed() && may_restart();
  if (job_->started_at() && (would_restart || !request_.spec.collected.empty())) {
    const Failure& failure = ended.outcome.failure;
    const bool blames_host = request_.skip_bad_hosts && failure.began_with_a_rank;
    const std::vector<Spawned>& spawned = job_->spawned();
    history_.on_run_over(job_->placement(),
                         spawned.empty() ? job_->placement().plan.ranks.size() : spawned.front().first_rank,
                         blames_host ? std::optional(failure.ranks.front().host) : std::nullopt);
  }
  const bool awaits_accept = ended.awaits_accept = ended.was_moved || (would_restart && !job_->is_urgent());
  to_client(std::move(ended));
  stage_ = Stage::accepting;
  if (awaits_accept) return;
  if (would_restart && has_passed(ends_at_, now)) notify(NoTimeToRestart{});
  conclude();
}

void Submission::pause(Instant now) {
  const Demand& first = request_.placement.programs.front();
  // Hosts that were lost earlier have had a whole run in which to come back.
  if (job_->has_failed() && first.least && history_.last_run().ranks.size() < first.count) history_.readmit();
  for (const Unfit& unfit : job_->unfit()) {
    history_.drop(unfit.hosts);
    notify(unfit);
  }
  if (!job_->unfit().empty()) {
    for (const HostId host : job_->failed_sources()) history_.on_failed_to_carry(host);
  }
  if (!job_->has_failed()) return begin_run(now);
  if (request_.skip_bad_hosts) history_.drop(lost_);
  const std::optional<Millis> delay = request_.spec.end.restart_delay;
  if (history_.dropped().size() >= first_chosen_) {
    if (!delay) return conclude();
    history_.readmit();
  }
  const Instant ranks_end = job_->lost_ranks_end_by().value_or(now);
  restart_at_ = std::max(now + delay.value_or(0ms), ranks_end);
  if (has_passed(ends_at_, *restart_at_)) {
    notify(NoTimeToRestart{});
    return conclude();
  }
  stage_ = Stage::pausing;
  if (restart_at_ == now) return;
  const Millis wait = std::chrono::ceil<Millis>(*restart_at_ - now);
  // They may still be writing a checkpoint, or holding a GPU or a port that the next run needs.
  notify(restart_at_ == ranks_end ? Notice(AwaitingLostRanks{wait}) : AwaitingRestart{wait});
}

void Submission::cancel(int status, Cause cause) {
  if (stage_ == Stage::ended) return;
  const bool has_failed_to_collect = collection_ && collection_->has_failed();
  if (status_ == 0 || !job_->has_failed())
    status_ = has_failed_to_collect ? exit_status::kOwnFailure : status;
  if (stage_ != Stage::collecting) {
    notify(RestartCancelled{std::move(cause)});
    return conclude();
  }
  if (!request_.spec.collected.empty()) notify(CollectionCancelled{std::move(cause)});
  if (collection_) collection_->finish();
  stage_ = Stage::ended;
}

void Submission::conclude() {
  for (FolderHold& hold : holds_) hold.finish();
  stage_ = Stage::collecting;
}

void Submission::collect() {
  // The user's next job may want to change the folder at once. Hosts that did not confirm the end will not
  // answer now.
  if (job_->is_done() && has_client_ && !std::ranges::all_of(holds_, &Errand::is_done)) return;
  if (!has_client_ || request_.spec.collected.empty() || history_.used().empty()) {
    stage_ = Stage::ended;
    return;
  }
  if (!collection_) {
    std::map<State, std::vector<HostId>> hosts;
    for (const HostId host : history_.used()) hosts[commons_.roster[host].state].push_back(host);
    if (hosts.contains(State::awaited)) return;
    // Hosts that were lost may be back, with their files. Whoever has asked for the end will not wait for
    // dead ones.
    std::vector<HostId> missing = hosts[State::absent];
    if (!job_->is_urgent()) std::ranges::copy(hosts[State::down], std::back_inserter(missing));
    if (!missing.empty() && !std::exchange(has_asked_for_hosts_, true)) {
      actions_.want(missing);
      if (std::ranges::count(missing, State::awaited,
                             [this](HostId host) { return commons_.roster[host].state; }) > 0)
        return;
    }
    // The job has got over the loss of these.
    std::erase_if(hosts[State::down],
                  [this](HostId host) { return std::ranges::count(history_.last_hosts(), host) > 0; });
    if (!hosts[State::down].empty()) notify(NotCollected{commons_.roster.bad_among(hosts[State::down])});
    for (const HostId host : history_.last_hosts()) {
      const Roster::Record& record = commons_.roster[host];
      if (record.state == State::up) continue;
      tell(wire::Pulled{
          host, {}, record.failure ? record.failure->fault : Fault{.detail = "its daemon has ended"}});
      if (status_ == 0) status_ = exit_status::kOwnFailure;
    }
    if (!hosts.contains(State::up)) {
      stage_ = Stage::ended;
      return;
    }
    errands_.push_back(&collection_.emplace(sender(), actions_.add_run(ticket_), request_.spec.description,
                                            hosts[State::up], request_.spec.collected,
                                            [this](wire::Pulled pulled) { tell(std::move(pulled)); }));
  }
  if (!collection_->is_done() || !collection_->is_written()) return;
  if (collection_->has_failed() && status_ == 0) status_ = exit_status::kOwnFailure;
  stage_ = Stage::ended;
}

}  // namespace plaunch
