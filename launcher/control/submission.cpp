#include "launcher/control/submission.hpp"

#include <csignal>
#include <span>

#include "common/sys/crypto.hpp"
#include "common/values/error.hpp"
#include "common/values/overloaded.hpp"
#include "launcher/control/snapshots.hpp"

namespace plaunch {

using namespace protocol;

// A client that is itself stopped must not keep a pool from ending.
constexpr Millis kPatienceOnceStopped = 20s;

Submission::Submission(Actions& actions, Commons& commons, Ticket ticket, Submit request, Instant now)
    : actions_(actions),
      commons_(commons),
      ticket_(ticket),
      request_(std::move(request)),
      first_chosen_(request_.chosen.size()) {
  if (request_.time_left) ends_at_ = now + *request_.time_left;
  // A job gets only the GPUs that its pool was given, unless it brings a mask of its own.
  wire::JobDescription& job = request_.spec.description;
  job.forwarded.merge(gpu_masks_in(commons.tree.masks.forwarded));
  for (const auto& [name, value] : gpu_masks_in(commons.tree.masks.launcher.environment)) {
    if (!job.forwarded.contains(name)) job.launcher.environment.emplace(name, value);
  }
  job.most_restarts = request_.spec.end.restarts;
  job.is_check = request_.check_only;
  begin_run(now);
}

void Submission::to_client(Event event) {
  if (has_client_) actions_.to_client(ticket_, std::move(event));
}

void Submission::tell(JobEvent event) {
  if (const auto* output = std::get_if<wire::Output>(&event); output != nullptr && !has_client_)
    unread_ += wire::cost_of(*output);
  to_client(std::move(event));
}

void Submission::log(HostId host, const std::string& text) {
  to_client(LogRecord{protocol::Level::debug, commons_.tree.hosts.at(host).label, text});
}

void Submission::note(protocol::Level level, std::string text) {
  to_client(LogRecord{level, {}, std::move(text)});
}

std::optional<SeatGrant> Submission::lease_seat(Rank seat) {
  return is_standing_aside_ && request_.spec.queue ? std::nullopt : placer_->lease_seat(seat);
}

void Submission::release_seat(Rank seat) {
  placer_->release_seat(seat);
  tried_at_.reset();
}

std::pair<RunId, Placement> Submission::place_task(Rank seat) {
  return {actions_.add_run(ticket_),
          placer_->placement_of(plan_of_task(job_->placement().plan, seat, request_.placement))};
}

Errand::Send Submission::sender() {
  return [this](wire::ToJob message) { actions_.to_tree(std::move(message)); };
}

void Submission::begin_run(Instant now) {
  stage_ = Stage::in_run;
  run_ = actions_.new_run(ticket_);
  began_ = now;
  // A rank that was lost must not be able to join the next run.
  std::string& secret = request_.spec.description.pmix_namespace;
  if (runs_++ > 0) secret = "plaunch-" + to_hex(sha256(secret).substr(0, 16));
  request_.chosen.resize(first_chosen_);
  spawns_.clear();
  spawn_tried_at_.reset();
  tried_at_.reset();
  lost_.clear();
  gone_.clear();
  holds_lease_ = true;
  is_accepted_ = said_waiting_ = false;

  request_.placement.earlier = history_.last_run();
  // A job that is only placed again has just heard what is wrong with its hosts.
  const bool retries_bad_hosts = !job_ || job_->has_failed();
  job_.emplace(static_cast<Job::Actions&>(*this), run_, request_.spec, ends_at_, request_.skip_bad_hosts);
  choose_hosts(retries_bad_hosts);
}

void Submission::choose_hosts(bool retries_bad_hosts) {
  std::vector<HostChoice> hosts = request_.chosen;
  std::erase_if(hosts, [this](const HostChoice& host) { return history_.dropped().contains(host.id); });
  std::vector<HostId> wanted;
  for (const HostChoice& host : hosts) {
    if (retries_bad_hosts || commons_.roster[host.id].state != Roster::State::down) wanted.push_back(host.id);
  }
  placer_.emplace(commons_, request_, std::move(hosts), ticket_, run_);
  want(wanted);
}

void Submission::want(const std::vector<HostId>& hosts) {
  if (!commons_.is_pool() && actions_.want(hosts) && !request_.check_only) job_->prepare_everywhere();
}

bool Submission::wants_room() const {
  if (is_standing_aside_) return false;
  return stage_ == Stage::in_run && (job_->phase() == Phase::waiting ||
                                     (job_->phase() == Phase::running && job_->ledger().waiting() > 0));
}

void Submission::look_for_room(Instant now) {
  place_spawns();
  if (stage_ == Stage::collecting) return settle(now);
  if (!wants_room() || tried_at_ == commons_.version()) return;
  if (job_->phase() == Phase::waiting) {
    want(placer_->hosts_in(Roster::State::absent));
    place(now);
  } else {
    job_->on_seats_freed(now);
  }
  if (commons_.is_pool() && job_->phase() == Phase::running && job_->ledger().running() == 0)
    announce_wait(placer_->wait_for_a_seat(job_->ledger().free_seats()));
  // A queue that has yet to start must come here again with its seats.
  if (job_->phase() != Phase::preparing && job_->phase() != Phase::staging) tried_at_ = commons_.version();
  settle(now);
}

void Submission::place(Instant now) {
  Placer::Result result = placer_->try_to_place();
  if (request_.check_only && !std::holds_alternative<Placer::NotYet>(result) && !has_examined()) return;
  if (std::holds_alternative<Cause>(result) && tries_dropped_hosts()) result = placer_->try_to_place();
  const auto show = [&](const Plan& plan) {
    if (BadHosts skipped = placer_->skipped(plan.ranks.empty()); !skipped.hosts.empty())
      notify(Skipping{std::move(skipped)});
    const bool applies_binding = !request_.topology && !commons_.tree.topology;
    if (request_.wants_plan)
      to_client(Placed{{view_hosts(commons_, request_), plan, {}, applies_binding},
                       request_.spec.description.restart});
  };
  match(
      result, [](Placer::NotYet) {}, [&](Waiting& waiting) { announce_wait(std::move(waiting)); },
      [&](Placement& placement) {
        if (request_.check_only) return job_->withdraw(now);
        show(placement.plan);
        complete(placement);
        note(protocol::Level::info, "starting the ranks");
        job_->place(std::move(placement), request_.wants_plan, now);
      },
      [&](Cause& cause) {
        if (std::holds_alternative<NoFit>(cause)) show({});
        job_->fail(exit_status::kOwnFailure, std::move(cause), now);
      });
}

bool Submission::has_examined() {
  if (examination_) return examination_->is_done();
  std::vector<HostId> hosts = placer_->hosts_in(Roster::State::up);
  std::stable_partition(hosts.begin(), hosts.end(),
                        [this](HostId host) { return request_.declared[host].slots != 0U; });
  if (hosts.empty()) return true;
  Plan plan;
  for (const HostId host : hosts) plan.nodes.push_back({host});
  errands_.push_back(&examination_.emplace(sender(), actions_.add_run(ticket_), request_.spec.description,
                                           std::move(hosts),
                                           placer_->placement_of(std::move(plan)).master_address));
  return false;
}

void Submission::announce_wait(Waiting waiting) {
  if (!std::exchange(said_waiting_, true) && !has_started()) notify(std::move(waiting));
}

void Submission::from_tree(RunId run, wire::JobUp message, Instant now) {
  const auto* request = std::get_if<wire::MpiRequest>(&message);
  if (const auto errand = std::ranges::find(errands_, run, &Errand::run); errand != errands_.end()) {
    (*errand)->on_message(std::move(message));
    tried_at_.reset();
  } else if (request != nullptr && std::holds_alternative<wire::Spawn>(request->call)) {
    if (auto spawn = job_->read_spawn(run, *request)) spawns_.push_back(std::move(*spawn));
  } else {
    const bool is_swept =
        std::holds_alternative<wire::Swept>(message) || std::holds_alternative<wire::Done>(message);
    job_->on_message(run, std::move(message), now);
    if (is_swept && leasing_worlds_.erase(run) > 0) release_leases(run);
  }
  settle(now);
}

void Submission::release_leases(RunId run) {
  commons_.leases.release_all(run, gone_, commons_.is_pool() ? job_->lost_ranks_end_by() : Deadline());
}

std::optional<Rendezvous::World> Submission::find_world(const std::string& name_space) const {
  const std::optional<WorldPlace> place = job_->find_world(name_space);
  if (!place) return std::nullopt;
  return Rendezvous::World{place->world, place->ledger, place->first_rank, place->size};
}

void Submission::on_lost(const wire::HostLost& lost, Instant now) {
  for (Errand* errand : errands_) errand->on_lost(lost);
  history_.on_lost(lost.host);
  if (!job_->is_done() && job_->started_at()) {
    const bool was_planned = std::ranges::count(job_->placement().plan.nodes, lost.host, &NodePlan::host) > 0;
    const bool is_added =
        std::ranges::count(std::span(request_.chosen).subspan(first_chosen_), lost.host, &HostChoice::id) > 0;
    if (!is_added && (was_planned || !commons_.is_pool())) lost_.push_back(lost.host);
    gone_.push_back(lost.host);
    std::ranges::copy(lost.below, std::back_inserter(gone_));
  }
  job_->on_lost(lost, !commons_.is_pool(), now);
  if ((request_.spec.description.survives_failures || request_.spec.queue) &&
      job_->phase() == Phase::running) {
    // The job has no use for that room, and the host may come back.
    std::vector<HostId> hosts = lost.below;
    hosts.push_back(lost.host);
    const Instant time = job_->lost_ranks_end_by().value_or(now);
    // Nor for the rest of the seats of a task that had ranks there.
    if (const uint32_t seats = request_.placement.ranks_per_task; seats > 1) {
      for (const Ledger::Entry& task : job_->ledger().entries()) {
        for (Rank seat = 0; task.state == Ledger::State::lost && seat < seats; ++seat)
          commons_.leases.release_one_at(time, run_, task.seat + seat);
      }
    }
    commons_.leases.release_at(time, run_, hosts);
    for (const RunId world : leasing_worlds_) commons_.leases.release_at(time, world, hosts);
  }
  settle(now);
}

void Submission::on_signalled(const wire::HostSignalled& signalled, const std::vector<HostId>& leaving,
                              Instant now) {
  const bool is_touched =
      std::ranges::any_of(leaving, [this](HostId host) { return job_->depends_on(host); });
  // A batch system that ends its job gives another status.
  const bool is_one_host = !signalled.is_head && signalled.status == exit_status::kOwnFailure;
  if (job_->is_done() || (is_one_host && job_->outlives(leaving)) || (commons_.is_pool() && !is_touched))
    return;
  // Its ranks' deaths follow.
  if (request_.spec.description.survives_failures && job_->phase() == Phase::running && !signalled.is_head)
    return;
  job_->fail(signalled.status, HostFault{signalled.host, signalled.fault}, now);
  settle(now);
}

void Submission::on_head_lost(const Fault& fault, Millis unaware_for, Instant now) {
  for (Errand* errand : errands_) errand->on_head_lost(fault);
  // A run that has not used the tree has lost nothing, and gets a new one.
  if (!job_->is_prepared() && !request_.check_only) return;
  for (const NodePlan& node : job_->placement().plan.nodes) gone_.push_back(node.host);
  job_->on_head_lost(fault, unaware_for, now);
  settle(now);
}

void Submission::interrupt(int signal, Instant now) {
  const bool ends_it = signal == SIGINT || signal == SIGTERM || signal == SIGHUP;
  // A terminal that has gone is no reason to leave the results behind.
  const bool is_spared = stage_ == Stage::collecting && signal == SIGHUP;
  if (stage_ != Stage::in_run && ends_it && !is_spared)
    cancel(exit_status::for_signal(signal), Signalled{signal});
  job_->on_signal(signal, now);
  // Room that a stopped job took, or had kept for it, would be of no use to anyone.
  if (commons_.is_pool() && (signal == SIGTSTP || signal == SIGCONT)) is_standing_aside_ = signal == SIGTSTP;
  if (is_standing_aside_) {
    placer_->step_aside();
    tried_at_.reset();
  }
  settle(now);
}

void Submission::end(int status, Cause cause, Instant now) {
  if (const auto* stop = std::get_if<PoolEnded>(&cause)) stopped_ = *stop;
  if (stage_ != Stage::in_run && (stage_ != Stage::collecting || !has_client_)) cancel(status, cause);
  job_->fail_urgently(status, std::move(cause), now);
  settle(now);
}

void Submission::on_client_gone(Instant now) {
  has_client_ = false;
  unread_ = UINT64_MAX;
  end(exit_status::for_signal(SIGHUP), ClientFailure{}, now);
}

void Submission::accept_end(Instant now) {
  is_accepted_ = true;
  settle(now);
}

void Submission::on_collected(Collected answer, Instant now) {
  collected_by_.reset();
  if (collection_) collection_->on_written(answer.host, answer.has_failed);
  settle(now);
}

void Submission::on_time(Instant now) {
  job_->on_time(now);
  settle(now);
}

void Submission::settle(Instant now) {
  if (unread_ > 0) job_->on_written(std::exchange(unread_, 0), now);
  if (job_->phase() >= Phase::finishing) commons_.line.leave(ticket_);
  if (job_->phase() >= Phase::finishing && examination_) examination_->finish();
  if (job_->is_swept() && std::exchange(holds_lease_, false)) {
    release_leases(run_);
    for (const RunId world : std::exchange(leasing_worlds_, {})) release_leases(world);
  }
  if (job_->started_at() && std::exchange(last_started_, run_) != run_) on_started();
  if (stage_ == Stage::in_run && job_->phase() == Phase::over) end_run(now);
  if (stage_ == Stage::accepting && is_accepted_) pause(now);
  if (stage_ == Stage::pausing && has_passed(restart_at_, now)) {
    std::erase_if(lost_, [this](HostId host) { return !history_.dropped().contains(host); });
    notify(Restarting{++request_.spec.description.restart, lost_});
    has_tried_dropped_hosts_ = false;
    begin_run(now);
  }
  if (stage_ == Stage::collecting && stopped_ && !collected_by_) collected_by_ = now + kPatienceOnceStopped;
  if (stage_ == Stage::collecting && has_passed(collected_by_, now))
    cancel(exit_status::for_signal(SIGTERM), *stopped_);
  if (stage_ == Stage::collecting) collect();
}

Deadline Submission::deadline() const {
  return stage_ == Stage::pausing      ? restart_at_
         : stage_ == Stage::collecting ? collected_by_
                                       : job_->deadline();
}

Progress Submission::progress() const {
  const Ledger& ledger = job_->ledger();
  const size_t planned = std::max<size_t>(job_->placement().plan.ranks.size(), placer_->size());
  uint64_t asked = 0;
  for (const Demand& demand : request_.placement.programs) asked += demand.count.value_or(0);
  return {
      job_->phase(),
      has_started() || request_.spec.description.restart > 0,
      static_cast<uint32_t>(request_.chosen.size() - history_.dropped().size()),
      static_cast<uint32_t>(placer_->hosts_in(Roster::State::up).size()),
      job_->awaited_hosts(),
      request_.spec.queue ? request_.spec.queue->tasks : static_cast<uint32_t>(planned > 0 ? planned : asked),
      static_cast<uint32_t>(ledger.running()),
      static_cast<uint32_t>(ledger.waiting()),
      static_cast<uint32_t>(job_->failed_ranks()),
      collection_ ? collection_->progress() : job_->copying()};
}

Snapshot Submission::snapshot(Instant now, bool only_running) const {
  const Instant started = job_->started_at().value_or(now);
  const std::vector<Ledger::Entry>& entries = job_->ledger().entries();
  Snapshot snapshot{view_hosts(commons_, request_),
                    job_->placement().plan,
                    only_running ? std::vector<Ledger::Entry>() : entries,
                    job_->placement().applies_binding,
                    std::chrono::duration_cast<Micros>(started - began_),
                    std::chrono::duration_cast<Micros>(now - started)};
  snapshot.spawned = job_->spawned();
  std::erase_if(snapshot.hosts,
                [this](const HostView& host) { return history_.dropped().contains(host.id); });
  for (HostView& host : snapshot.hosts) {
    if (examination_) host.findings = examination_->findings_of(host.id);
  }
  for (Rank rank = 0; only_running && rank < entries.size(); ++rank) {
    if (entries[rank].state == Ledger::State::running) snapshot.running[rank] = entries[rank];
  }
  return snapshot;
}

}  // namespace plaunch
