#include "launcher/job/task_worlds.hpp"

#include <csignal>

#include "common/sys/crypto.hpp"
#include "common/values/error.hpp"
#include "launcher/job/job.hpp"

namespace plaunch {
namespace {

using namespace wire;

JobSpec spec_of_task(const JobSpec& queue, RunId queues_run, RunId run, const Task& task) {
  JobSpec spec{
      .description = queue.description,
      .end = {.grace = queue.end.grace, .keep_going = queue.end.keep_going, .sweep = queue.end.sweep},
      .stdin_target = {StdinTarget::Kind::none},
      .binding_required = queue.binding_required};
  JobDescription& job = spec.description;
  job.pmix_namespace = "plaunch-" + to_hex(sha256(formatted("{} {}", job.pmix_namespace, run)).substr(0, 16));
  job.is_queue = job.confirms_start = false;
  job.task = task.rank;
  job.staged_by = queues_run;
  job.shipped_name = job.health_check = "";
  Strings& arguments = job.programs.front().arguments;
  arguments.insert(arguments.end(), task.arguments.begin(), task.arguments.end());
  return spec;
}

/// For what ends a task other than one of its ranks.
HostFault fault_of(const Cause& cause) {
  if (const auto* of_host = std::get_if<HostFault>(&cause)) return *of_host;
  if (const auto* few = std::get_if<TooFewDescriptors>(&cause))
    return {few->room.host, {.kind = Fault::Kind::not_started, .detail = "too many open files"}};
  if (const auto* cannot = std::get_if<CannotRun>(&cause))
    return {cannot->problems.front().hosts.front(),
            {.kind = Fault::Kind::not_started, .detail = "its program or folder has gone"}};
  return {{}, {.kind = Fault::Kind::mixed_mpi}};
}

}  // namespace

class TaskWorlds::World final : Job::Actions {
 public:
  World(const Handlers& handlers, RunId run, JobSpec spec)
      : handlers_(handlers), run_(run), spec_(std::move(spec)), job_(*this, run, spec_, {}) {}

  Job& job() { return job_; }
  const Job& job() const { return job_; }
  Rank task() const { return spec_.description.task.value(); }
  bool has_ranks() const { return job_.ledger().running() > 0; }

  void on_message(JobUp message, Instant now) {
    const auto* exits = std::get_if<Exits>(&message);
    // Nobody has told this job, so the queue or a daemon has ended that rank.
    if (exits != nullptr && job_.phase() == Phase::running &&
        std::ranges::any_of(exits->ranks, &RankExit::ended_by_plaunch))
      cut_off(now);
    job_.on_message(run_, std::move(message), now);
  }

  void cut_off(Instant now) {
    if (job_.phase() >= Phase::finishing || job_.has_failed()) return;
    was_cut_off_ = true;
    job_.fail(exit_status::kOwnFailure, ClientFailure{}, now);
  }

  void on_lost(const HostLost& lost, Instant now) {
    was_lost_ = was_lost_ || job_.depends_on(lost.host) ||
                std::ranges::any_of(lost.below, [this](HostId host) { return job_.depends_on(host); });
    job_.on_lost(lost, false, now);
  }

  End end() const {
    const Outcome outcome = job_.outcome();
    End end{run_,
            was_lost_,
            {.rank = task(), .ended_by_plaunch = was_cut_off_, .never_started = !outcome.had_started},
            job_.placement().plan.host_of(0)};
    for (const Ledger::Entry& rank : job_.ledger().entries()) {
      end.exit.run_time = std::max(end.exit.run_time, rank.run_time);
      end.exit.max_rss = std::max(end.exit.max_rss, rank.max_rss);
    }
    if (was_cut_off_) end.exit.signal = SIGTERM;
    if (was_cut_off_ || was_lost_ || outcome.status == 0) return end;
    const Failure& failure = outcome.failure;
    const HostFault fault = failure.began_with_a_rank
                                ? HostFault{failure.ranks.front().host, failure.ranks.front().fault}
                                : fault_of(failure.cause.value());
    if (fault.fault.kind == Fault::Kind::signalled) {
      end.exit.signal = fault.fault.number;
    } else {
      end.exit.code = outcome.status;
    }
    end.exit.cause = fault.fault;
    if (failure.began_with_a_rank) end.exit.stderr_tail = failure.ranks.front().stderr_tail;
    end.host = fault.host.value_or(end.host);
    return end;
  }

 private:
  void send(RunId world, JobDown message) override { handlers_.send(world, std::move(message)); }
  void tell(JobEvent event) override {
    const auto* notice = std::get_if<JobNotice>(&event);
    if (const auto* warning = std::get_if<Warning>(notice)) {
      handlers_.notify(Warning{warning->host, task(), warning->fault});
    } else if (std::get_if<EndUnconfirmed>(notice) != nullptr) {
      handlers_.notify(*notice);
    }
  }
  void log(HostId host, const std::string& text) override {
    handlers_.log(host, formatted("task {}: {}", task(), text));
  }
  // The queue holds its seats.
  std::optional<SeatGrant> lease_seat(Rank /*seat*/) override { return SeatGrant{}; }
  void release_seat(Rank /*seat*/) override {}
  std::vector<HostId> unsettled_hosts() const override { return {}; }
  uint32_t universe() const override { return 0; }
  std::pair<RunId, Placement> place_task(Rank /*seat*/) override {
    throw Error("a task has no tasks of its own");
  }

  const Handlers& handlers_;
  RunId run_;
  JobSpec spec_;
  Job job_;
  bool was_cut_off_ = false;
  bool was_lost_ = false;
};

TaskWorlds::TaskWorlds(Handlers handlers, RunId queue, const JobSpec& spec)
    : handlers_(std::move(handlers)), queue_(queue), spec_(spec) {}

TaskWorlds::~TaskWorlds() = default;

void TaskWorlds::in_world(RunId run, const std::function<void(World&)>& event) {
  World& world = *worlds_.at(run);
  if (const Deadline before = world.job().deadline()) deadlines_.erase({*before, run});
  event(world);
  if (const Deadline after = world.job().deadline()) deadlines_.emplace(*after, run);
  if (world.job().phase() != Phase::over) return;
  ended_.push_back(world.end());
  worlds_.erase(run);
}

void TaskWorlds::in_all(const std::function<void(World&)>& event) {
  for (auto next = worlds_.begin(); next != worlds_.end();) in_world((next++)->first, event);
}

void TaskWorlds::start(RunId world, const Task& task, Placement placement, Instant now) {
  worlds_[world] = std::make_unique<World>(handlers_, world, spec_of_task(spec_, queue_, world, task));
  in_world(world, [&](World& added) { added.job().place(std::move(placement), false, now); });
}

void TaskWorlds::on_message(RunId world, JobUp message, Instant now) {
  in_world(world, [&](World& own) { own.on_message(std::move(message), now); });
}

void TaskWorlds::on_lost(const HostLost& lost, Instant now) {
  in_all([&](World& world) { world.on_lost(lost, now); });
}

void TaskWorlds::on_head_lost() {
  worlds_.clear();
  deadlines_.clear();
}

void TaskWorlds::send_to_all(const JobDown& message, Instant now) {
  const auto* signal = std::get_if<Signal>(&message);
  for (auto next = worlds_.begin(); next != worlds_.end();) {
    const RunId run = (next++)->first;
    in_world(run, [&](World& world) {
      if (signal != nullptr && !signal->ends_job &&
          (signal->number == SIGSTOP || signal->number == SIGCONT)) {
        world.job().on_signal(signal->number == SIGSTOP ? SIGTSTP : SIGCONT, now);
      } else if (world.job().started_at()) {
        handlers_.send(run, message);
      } else if (signal != nullptr && signal->ends_job) {
        world.cut_off(now);
      }
    });
  }
}

void TaskWorlds::finish(Instant now) {
  in_all([&](World& world) {
    world.cut_off(now);
    world.job().withdraw(now);
  });
}

void TaskWorlds::on_time(Instant now) {
  while (has_passed(deadline(), now))
    in_world(deadlines_.begin()->second, [&](World& world) { world.job().on_time(now); });
}

std::vector<TaskWorlds::End> TaskWorlds::take_ended() { return std::exchange(ended_, {}); }

std::optional<Rank> TaskWorlds::task_of(RunId world) const {
  const auto found = worlds_.find(world);
  return found == worlds_.end() ? std::nullopt : std::optional(found->second->task());
}

std::optional<WorldPlace> TaskWorlds::find_world(const std::string& name_space) const {
  for (const auto& entry : worlds_) {
    if (const auto world = entry.second->job().find_world(name_space)) return world;
  }
  return std::nullopt;
}

std::vector<HostId> TaskWorlds::busy_hosts() const {
  std::vector<HostId> hosts;
  for (const auto& entry : worlds_) {
    if (!entry.second->has_ranks()) continue;
    for (const NodePlan& node : entry.second->job().placement().plan.nodes) hosts.push_back(node.host);
  }
  return hosts;
}

bool TaskWorlds::is_swept() const {
  return std::ranges::all_of(worlds_, [](const auto& entry) { return entry.second->job().is_swept(); });
}

}  // namespace plaunch
