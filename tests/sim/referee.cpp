#include "tests/sim/referee.hpp"

#include <algorithm>
#include <csignal>

#include "common/values/error.hpp"
#include "launcher/job/feed_window.hpp"

namespace plaunch::sim {

using namespace wire;

void Referee::on_down(const Down& message) {
  const auto* to_job = std::get_if<ToJob>(&message);
  if (to_job == nullptr) return;
  if (const auto* prepare = std::get_if<Prepare>(&to_job->message)) {
    const size_t index = runs_[to_job->run] = to_number<size_t>(prepare->job.job_id).value();
    Account& job = jobs_.at(index);
    if (prepare->job.is_errand) return;
    job = {.run = to_job->run, .is_live = true, .is_submitted = true, .may_fail = job.may_fail};
  }
  Account& job = jobs_[runs_.at(to_job->run)];
  if (const auto* start = std::get_if<Start>(&to_job->message)) {
    for (const HostPlan& host : start->hosts) job.seats.insert(host.host);
    job.may_fail = false;
  } else if (const auto* run = std::get_if<RunTasks>(&to_job->message)) {
    for (const Task& task : run->tasks) job.used.insert(task.host);
  } else if (const auto* input = std::get_if<Input>(&to_job->message)) {
    job.input_sent += input->data.size();
    stage_.require(job.input_sent - stage_.runs[job.run].input_read.size() <= FeedWindow::kSize + 65536,
                   "stdin stays within its window");
  }
}

void Referee::on_up(const Up& message) {
  if (const auto* from_job = std::get_if<FromJob>(&message)) {
    const size_t job = runs_.at(from_job->run);
    if (jobs_[job].run == from_job->run) on_job_message(job, from_job->message);
  } else if (const auto* lost = std::get_if<HostLost>(&std::get<TreeUp>(message))) {
    std::vector<HostId> gone = lost->below;
    gone.push_back(lost->host);
    on_hosts_gone(gone);
  } else if (std::holds_alternative<HostSignalled>(std::get<TreeUp>(message))) {
    // Which hosts are below it is the controller's to know.
    for (Account& job : jobs_) job.may_fail = job.may_fail || job.is_submitted;
  }
}

void Referee::on_job_message(size_t index, const JobUp& message) {
  Account& job = jobs_[index];
  if (std::holds_alternative<Done>(message)) job.is_live = false;
  const auto* exits = std::get_if<Exits>(&message);
  for (const RankExit& exit : exits != nullptr ? exits->ranks : std::vector<RankExit>()) {
    if (exit.is_failure() && ++job.failures[exit.rank] > stage_.scenario.jobs[index].retries)
      expect(job, exit.code);
  }
}

void Referee::on_hosts_gone(const std::vector<HostId>& hosts) {
  for (size_t index = 0; index < jobs_.size(); ++index) {
    Account& job = jobs_[index];
    // One that has started nothing is placed again.
    if (!job.is_live || job.used.empty()) continue;
    const bool may_outlive = stage_.scenario.jobs[index].is_queue && stage_.scenario.skip_bad_hosts;
    for (const HostId host : hosts) {
      job.seats.erase(host);
      if (!job.used.contains(host) && !job.seats.empty()) continue;
      job.may_fail = job.may_fail || may_outlive;
      if (!may_outlive) expect(job, exit_status::kOwnFailure);
    }
  }
}

void Referee::on_head_lost() {
  for (Account& job : jobs_) {
    if (!std::exchange(job.is_live, false)) continue;
    if (!job.used.empty()) expect(job, exit_status::kOwnFailure);
    // It fails if it was being prepared, and not if it was waiting for a seat or another place.
    job.may_fail = job.may_fail || job.seats.empty();
  }
}

void Referee::on_request(size_t job, const protocol::Request& request) {
  if (std::holds_alternative<protocol::Submit>(request)) jobs_[job].is_submitted = true;
  const auto* interrupt = std::get_if<protocol::Interrupt>(&request);
  if (interrupt != nullptr && interrupt->signal == SIGINT)
    expect(jobs_[job], exit_status::for_signal(SIGINT));
}

void Referee::on_stop() {
  for (Account& job : jobs_) {
    if (!job.is_over) expect(job, exit_status::for_signal(SIGTERM));
  }
}

void Referee::on_event(size_t index, const protocol::Event& event) {
  Account& job = jobs_[index];
  const auto* notice = std::get_if<protocol::Notice>(&event);
  if (notice != nullptr && std::holds_alternative<protocol::Restarting>(*notice))
    job = {.is_submitted = true};
  if (const auto* run = std::get_if<protocol::RunEnded>(&event);
      run != nullptr && run->outcome.failure.cause) {
    // The clients check that these two come only where they should.
    const Cause& cause = *run->outcome.failure.cause;
    const bool is_refusal = std::holds_alternative<NoFit>(cause) || std::holds_alternative<BadHosts>(cause);
    const bool pool_failed =
        std::holds_alternative<PoolEnded>(cause) && !job.expected && stage_.scenario.has_faults();
    if (!run->outcome.had_started && (is_refusal || pool_failed)) job.expected = exit_status::kOwnFailure;
  }
  if (const auto* run = std::get_if<protocol::RunEnded>(&event)) job.is_over = !run->awaits_accept;
  if (std::get_if<protocol::CollectionCancelled>(notice) != nullptr)
    expect(job, exit_status::for_signal(SIGTERM));
  const auto* of_job = std::get_if<JobEvent>(&event);
  if (std::get_if<HostRested>(std::get_if<JobNotice>(of_job)) != nullptr) job.has_rested_a_host = true;
  if (const auto* pulled = std::get_if<Pulled>(of_job); pulled != nullptr && pulled->fault) {
    stage_.require(stage_.scenario.has_faults(), "a sound host can be collected from");
    expect(job, exit_status::kOwnFailure);
  }
  if (const auto* ended = std::get_if<protocol::Ended>(&event)) {
    const bool failed_later = job.has_rested_a_host && job.expected && ended->status != 0;
    stage_.require(ended->status == job.expected.value_or(0) || failed_later ||
                       (job.may_fail && ended->status == exit_status::kOwnFailure),
                   "the status is that of the first failure heard, and no other job's fault sets it");
  }
}

}  // namespace plaunch::sim
