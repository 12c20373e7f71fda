// The part of Job that takes it from its placement to its end.

#include "launcher/job/job.hpp"

#include <csignal>

#include "common/values/error.hpp"
#include "common/values/overloaded.hpp"

namespace plaunch {

using namespace wire;

Job::Job(Actions& actions, RunId run, const JobSpec& spec, Deadline ends_at, bool skips_bad_hosts)
    : actions_(actions),
      run_(run),
      spec_(spec),
      skips_bad_hosts_(skips_bad_hosts),
      ending_(spec.end.grace),
      output_({[this](Output output) { actions_.tell(std::move(output)); },
               [this](RunId world, Credit credit) { send_to(world, credit); }}),
      tasks_({[this](RunId world, JobDown message) { actions_.send(world, std::move(message)); },
              [this](JobNotice notice) { notify(std::move(notice)); },
              [this](HostId host, const std::string& text) { actions_.log(host, text); }},
             run, spec),
      ends_at_(ends_at) {}

void Job::send(JobDown message) {
  if (is_prepared() && tree_ != InTree::done) actions_.send(run_, std::move(message));
}

void Job::send_to(RunId world, JobDown message) {
  if (world == run_) return send(std::move(message));
  if (worlds_.contains(world) || tasks_.task_of(world)) actions_.send(world, std::move(message));
}

void Job::send_to_all(const JobDown& message, Instant now) {
  send(message);
  tasks_.send_to_all(message, now);
  for (const auto& [run, world] : worlds_) {
    if (world.first_rank) send_to(run, message);
  }
}

bool Job::is_swept() const {
  return tree_ >= InTree::swept && tasks_.is_swept() && std::ranges::all_of(worlds_, [](const auto& entry) {
           return entry.second.stage == SpawnedWorld::Stage::swept;
         });
}

void Job::prepare(std::optional<std::vector<HostId>> hosts) {
  tree_ = InTree::prepared;
  const std::vector<NodePlan>& nodes = placement_.plan.nodes;
  send(Prepare{spec_.description, std::move(hosts), kLocalWindow,
               nodes.empty() ? std::nullopt : std::optional(nodes.front().host)});
}

void Job::prepare_everywhere() { prepare(std::nullopt); }

void Job::place(Placement placement, bool is_held, Instant now) {
  placement_ = std::move(placement);
  const Plan& plan = placement_.plan;
  const StdinTarget& input = spec_.stdin_target;
  if (input.kind == StdinTarget::Kind::rank && input.rank >= plan.ranks.size())
    return fail(exit_status::kOwnFailure, NoSuchRank{input.rank, plan.ranks.size()}, now);
  phase_ = Phase::preparing;
  is_held_ = is_held;
  checks_.expect(plan);
  if (tree_ == InTree::not_yet) {
    std::vector<HostId> hosts = awaited_hosts();
    hosts.insert(hosts.end(), placement_.spares.begin(), placement_.spares.end());
    for (const HostId source : placement_.carries_from) {
      if (std::ranges::count(hosts, source) == 0) hosts.push_back(source);
    }
    prepare(std::move(hosts));
  }
  advance(now);
}

void Job::release(Instant now) {
  is_held_ = false;
  advance(now);
}

void Job::withdraw(Instant now) {
  finish(now);
  advance(now);
}

void Job::on_message(RunId world, JobUp message, Instant now) {
  if (const auto task = tasks_.task_of(world)) return on_task_message(world, *task, std::move(message), now);
  if (world != run_ && !worlds_.contains(world)) return;
  SpawnedWorld* const spawned = world == run_ ? nullptr : &worlds_.at(world);
  if (spawned != nullptr && handles(world, *spawned, message)) return advance(now);
  MpiStart& mpi = spawned != nullptr ? spawned->mpi : mpi_;
  // A daemon counts within its world.
  const Rank first = spawned != nullptr ? spawned->first_rank.value_or(0) : 0;
  match(
      message, [&](const Ready& ready) { checks_.add(ready); },
      [&](const Consumed& consumed) {
        if (copy_) copy_->on_consumed(consumed);
        if (consumed.feed == Feed::files) files_.on_consumed(consumed.total);
        if (consumed.feed == Feed::input) input_.on_consumed(consumed.total);
        if (consumed.feed == Feed::input && !consumed.total && has_ranks()) actions_.tell(InputClosed{});
      },
      [&](const Wanted& wanted) {
        if (copy_) copy_->on_wanted(wanted);
      },
      [&](Pulled& pulled) { on_carried_piece(std::move(pulled), now); }, [](const Examined&) {},
      [&](Started started) { on_started(started.hosts); },
      [&](Outputs& outputs) {
        for (Output& output : outputs.pieces) {
          output.rank += first;
          on_output(world, std::move(output), now);
        }
      },
      [&](Activity) { last_activity_ = now; },
      [&](Exits& exits) {
        for (RankExit& exit : exits.ranks) {
          if (!spec_.queue) mpi.on_exit(exit);
          exit.rank += first;
          on_exit(exit, now);
          if (spawned == nullptr || !spawned->is_orphaned) check_mpi_start(mpi, first, now);
        }
      },
      [&](JobFailure& failure) {
        if (failure.rank) *failure.rank += first;
        on_failure(failure, now);
      },
      [&](Warning& warning) {
        if (warning.rank) *warning.rank += first;
        if (phase_ != Phase::over) notify(warning);
        if (sweep_timed_out_ && warning.fault.kind == Fault::Kind::work_cut_off)
          failures_.add(exit_status::kTimeout, TimedOut{phase_}, false);
      },
      [&](const JobLog& line) { actions_.log(line.host, line.text); },
      [&](Inspection& inspection) {
        for (RankState& state : inspection.ranks) state.rank += first;
        inspections_.add(std::move(inspection));
      },
      [&](LayoutWanted) { send(make_layout(placement_, spec_, actions_.universe())); },
      [&](const MpiWaiting& waiting) {
        if (!mpi.on_waiting(waiting)) return fail(exit_status::kOwnFailure, MixedMpi{}, now);
        check_mpi_start(mpi, first, now);
      },
      [&](const MpiRequest& request) {
        if (const auto* text = std::get_if<LibraryMessage>(&request.call))
          on_library_message(first + request.rank, request.asker.host, *text, now);
      },
      // The head daemon answers or routes these two.
      [](const Fence&) {}, [](const PeerData&) {}, [&](Swept) { tree_ = InTree::swept; },
      [&](Done) {
        tree_ = InTree::done;
        output_.stop_waiting_for(run_);
      });
  advance(now);
}

void Job::on_started(size_t hosts) {
  if (hosts_to_confirm_ == 0) return;
  hosts_to_confirm_ -= std::min(hosts_to_confirm_, hosts);
  if (hosts_to_confirm_ == 0 && phase_ != Phase::over) actions_.tell(Running{ledger_.entries().size()});
}

void Job::on_output(RunId world, Output output, Instant now) {
  if (phase_ == Phase::over) return send_to(world, Credit{cost_of(output)});
  last_activity_ = now;
  output_.add(world, std::move(output));
}

void Job::on_library_message(Rank rank, HostId host, const LibraryMessage& message, Instant now) {
  if (message.text.empty() || (!message.topic.empty() && !topics_.insert(message.topic).second)) return;
  const Stream stream = spec_.description.stdio.merge_stderr ? Stream::out : Stream::err;
  on_output(OutputMerger::kNoWorld,
            {rank, stream, false, message.text + (message.text.ends_with('\n') ? "" : "\n"), host}, now);
}

void Job::on_written(uint64_t cost, Instant now) {
  last_activity_ = now;
  output_.on_written(cost);
  if (spec_.queue && spec_.queue->ranks_per_task) start_tasks(now);
  advance(now);
}

void Job::on_input(std::string data, Instant now) {
  if (input_.on_piece(data.size(), data.empty()) && has_ranks()) send(Input{std::move(data)});
  advance(now);
}

void Job::on_resize(Resize size) {
  if (has_ranks()) send(size);
}

void Job::on_seats_freed(Instant now) {
  start_tasks(now);
  advance(now);
}

void Job::inspect(const Inspect& request, Instant now) {
  if (!has_ranks()) return actions_.tell(Inspected{request.request, phase_, {}, awaited_hosts()});
  begin_inspection(request, now);
  advance(now);
}

void Job::begin_inspection(const Inspect& request, Instant now) {
  std::vector<HostId> answers = tasks_.busy_hosts();
  for (const HostId host : ledger_.busy_hosts()) {
    if (spawned_.empty() || has_first_world_on(host)) answers.push_back(host);
    for (const auto& entry : worlds_) {
      if (entry.second.stage == SpawnedWorld::Stage::running && entry.second.has(host))
        answers.push_back(host);
    }
  }
  if (inspections_.begin(request, answers, now)) send_to_all(request, now);
}

void Job::advance(Instant now) {
  if (phase_ == Phase::preparing && checks_.awaited().empty() && !is_held_) check_hosts(now);
  if (phase_ == Phase::staging) stage(now);
  for (Inspected& answer : inspections_.take_finished(now)) actions_.tell(std::move(answer));
  if (phase_ == Phase::diagnosing && !inspections_.is_open(0)) terminate(SIGTERM, now);
  advance_worlds();
  end_task_worlds(now);
  if (has_ranks() && ledger_.running() == 0 && (ledger_.waiting() == 0 || !is_running())) finish(now);
  if (has_ranks() && spec_.stdin_target.kind != StdinTarget::Kind::none && input_.asks())
    actions_.tell(WantsData{Feed::input});
  if (phase_ == Phase::finishing && is_done() && output_.unwritten() == 0) phase_ = Phase::over;
}

void Job::start(Instant now) {
  const Plan& plan = placement_.plan;
  Start message = make_start(placement_, spec_, checks_.answer_of(plan.nodes.front().host));
  if (spec_.description.tells_universe) message.universe = std::max(actions_.universe(), message.size);
  send(std::move(message));
  if (is_stopped_) send(Signal{SIGSTOP});
  phase_ = Phase::running;
  started_at_ = now;
  first_nodes_ = plan.nodes.size();
  checks_ = {};
  if (spec_.description.confirms_start) hosts_to_confirm_ = plan.nodes.size();
  ledger_ = Ledger(plan, spec_.queue ? &*spec_.queue : nullptr);
  if (spec_.queue) {
    for (const Rank seat : ledger_.free_seats()) {
      for (const HostId host : ledger_.hosts_at(seat)) rests_.add_seat(host);
    }
  }
  start_tasks(now);
}

// What the ranks left may be given time to finish its work.
void Job::cut_sweep_short(Instant now) {
  if (phase_ == Phase::finishing && started_at_ && !is_swept() && !std::exchange(were_ranks_told_, true))
    send_to_all(Signal{SIGTERM, true}, now);
}

void Job::finish(Instant now) {
  if (phase_ >= Phase::finishing) return;
  fail_if_none_survived();
  phase_ = Phase::finishing;
  if (!started_at_) ends_at_.reset();
  ending_.on_ranks_gone();
  for (Inspected& answer : inspections_.take_finished({}, true)) {
    answer.phase = phase_;
    if (answer.request != 0) actions_.tell(std::move(answer));
  }
  send(Finish{spec_.end.sweep || has_failed()});
  for (auto& [run, world] : worlds_) finish_world(run, world);
  tasks_.finish(now);
  if (tree_ == InTree::not_yet) tree_ = InTree::done;
}

bool Job::depends_on(HostId host) const {
  if (std::ranges::any_of(worlds_, [&](const auto& entry) { return entry.second.has(host); })) return true;
  if (spec_.queue || !spawned_.empty()) return ledger_.has_used(host);
  return std::ranges::count(placement_.plan.nodes, host, &NodePlan::host) > 0;
}

std::vector<HostId> Job::awaited_hosts() const {
  if (phase_ == Phase::waiting) return actions_.unsettled_hosts();
  if (phase_ != Phase::preparing) return {};
  return {checks_.awaited().begin(), checks_.awaited().end()};
}

Outcome Job::outcome() const {
  Outcome outcome = failures_.outcome(ledger_);
  outcome.was_announced = was_announced_;
  outcome.had_started = started_at_.has_value();
  outcome.is_urgent = is_urgent();
  return outcome;
}

Deadline Job::stall_deadline() const {
  // Ranks that are stopped, or held back by our own reader, are not stalled.
  if (!spec_.end.stall_timeout || !is_running() || ledger_.running() == 0 || is_stopped_ ||
      output_.unwritten() > 0)
    return std::nullopt;
  return last_activity_ + *spec_.end.stall_timeout;
}

Deadline Job::deadline() const {
  if (phase_ == Phase::over) return std::nullopt;
  const Deadline next_task = is_running() ? earliest({ledger_.deadline(), rests_.deadline()}) : std::nullopt;
  return earliest({stall_deadline(), ends_at_, inspections_.deadline(), ending_.deadline(), next_task,
                   tasks_.deadline()});
}

}  // namespace plaunch
