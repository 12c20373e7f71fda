#include "launcher/job/job.hpp"

#include <algorithm>
#include <csignal>
#include <utility>

#include "common/values/error.hpp"
#include "launcher/job/start_messages.hpp"

namespace plaunch {
namespace {

using namespace wire;

// A kept tree answers in milliseconds; one that does not is cheaper to replace than to wait for.
constexpr Millis kReusePatience = 2s;

}  // namespace

Job::Job(World& world, const Hosts& hosts, JobSpec spec, Instant now)
    : world_(world), spec_(std::move(spec)), roster_(hosts, spec_.contacted) {
  if (spec_.setup) {
    world_.send(std::exchange(*spec_.setup, {}));
  } else {
    reuse_deadline_ = now + kReusePatience;
  }
  world_.send(spec_.prepare);
  pulse_.start(spec_.heartbeat_timeout, now);
}

void Job::on_message(Message message, Instant now) {
  if (phase_ == Phase::over) return;
  if (auto* output = std::get_if<Output>(&message)) {
    last_activity_ = now;
    unwritten_ += cost_of(*output);
    burial_.on_output(*output);
    world_.write(std::move(*output));
  } else if (std::holds_alternative<Activity>(message)) {
    last_activity_ = now;
  } else if (auto* ready = std::get_if<Ready>(&message)) {
    roster_.add(std::move(*ready));
  } else if (auto* failed = std::get_if<HostFailed>(&message)) {
    tree_is_sound_ = false;
    roster_.mark_bad(failed->host, std::move(failed->cause), std::move(failed->tried_from));
  } else if (const auto* lost = std::get_if<HostLost>(&message)) {
    on_lost(*lost, now);
  } else if (const auto* exit = std::get_if<RankExit>(&message)) {
    on_exit(*exit, now);
  } else if (const auto* failure = std::get_if<JobFailure>(&message)) {
    on_job_failure(*failure, now);
  } else if (const auto* consumed = std::get_if<Consumed>(&message)) {
    window_.on_consumed(*consumed);
  } else if (const auto* warning = std::get_if<Warning>(&message)) {
    world_.say(formatted("{} {}", roster_.name_of(warning->host), warning->text));
  } else if (std::holds_alternative<LayoutWanted>(message)) {
    if (!std::exchange(layout_sent_, true)) world_.send(make_layout(plan_, roster_));
  } else if (const auto* waiting = std::get_if<MpiWaiting>(&message)) {
    on_mpi_waiting(*waiting, now);
  } else if (auto* inspection = std::get_if<Inspection>(&message)) {
    if (inspections_awaited_.erase(inspection->host) > 0) inspections_.push_back(std::move(*inspection));
  } else if (std::holds_alternative<Done>(message)) {
    tree_is_done_ = true;
    outcome_.tree_is_leaving = !keeps_tree_;
    pulse_.stop();
  }
  advance(now);
}

void Job::on_input(std::string data, Instant now) {
  awaits_input_ = false;
  if (phase_ >= Phase::finishing) return;
  source_has_ended_ = data.empty();
  window_.on_sent(data.size());
  const StdinTarget& target = spec_.stdin_target;
  world_.send(
      Input{target.kind == StdinTarget::Kind::all ? kHead : plan_.host_of(target.rank), std::move(data)});
  advance(now);
}

void Job::on_written(uint64_t cost, Instant now) {
  unwritten_ -= cost;
  last_activity_ = now;
  if (const auto credit = credit_.release(cost); credit && !tree_is_done_) world_.send(*credit);
  advance(now);
}

void Job::advance(Instant now) {
  try {
    if (phase_ == Phase::spawning && roster_.awaited() == 0) place();
    if (phase_ == Phase::staging) stage(now);
  } catch (const Error& error) {
    set_failure(error.status(), error.what());
    finish();
  }
  if (inspection_deadline_ && inspections_awaited_.empty()) show_inspections();
  if (phase_ == Phase::diagnosing && !inspection_deadline_) terminate(SIGTERM, now);
  if (phase_ == Phase::running) {
    while (auto task = ledger_.next_task()) world_.send(std::move(*task));
  }
  const bool has_ranks = phase_ >= Phase::running && phase_ <= Phase::ending;
  if (has_ranks && ledger_.running() == 0) {
    finish();
  } else if (has_ranks && !source_has_ended_ && window_.has_room() && !std::exchange(awaits_input_, true)) {
    world_.read_input();
  }
  if (phase_ == Phase::finishing && tree_is_done_ && unwritten_ == 0) conclude();
}

void Job::place() {
  reuse_deadline_.reset();
  const std::string bad_hosts = roster_.describe_bad_hosts();
  const bool has_good_host = !roster_.in_state(Roster::State::ready).empty();
  if (!bad_hosts.empty() && (!spec_.skip_bad_hosts || !has_good_host)) throw Error(bad_hosts);
  if (spec_.check_only) return finish();
  if (!bad_hosts.empty()) world_.say(replaced(bad_hosts, "cannot reach ", "skipping "));
  plan_ = world_.make_plan(roster_);
  if (const std::string warning = check_startable(plan_, roster_, spec_); !warning.empty())
    world_.say(warning);
  phase_ = Phase::staging;
  window_ = SendWindow(roster_.in_state(Roster::State::ready));
}

void Job::stage(Instant now) {
  while (!source_has_ended_ && window_.has_room()) {
    std::optional<FilePiece> piece = world_.next_file_piece();
    source_has_ended_ = !piece;
    if (!piece) break;
    window_.on_sent(piece->data.size() + 1);
    world_.send(std::move(*piece));
  }
  if (source_has_ended_ && window_.is_drained()) start(now);
}

void Job::start(Instant now) {
  world_.send(make_start(plan_, roster_, spec_));
  if (is_stopped_) world_.send(Signal{SIGSTOP});
  phase_ = Phase::running;
  started_at_ = last_activity_ = now;
  ledger_ = Ledger(plan_, spec_.queue ? &*spec_.queue : nullptr);
  const StdinTarget& target = spec_.stdin_target;
  std::vector<HostId> readers;
  if (target.kind == StdinTarget::Kind::all) readers = ledger_.busy_hosts();
  if (target.kind == StdinTarget::Kind::rank) readers = {plan_.host_of(target.rank)};
  window_ = SendWindow(readers);
  source_has_ended_ = false;
}

void Job::finish() {
  if (phase_ >= Phase::finishing) return;
  phase_ = Phase::finishing;
  spec_.ends_at.reset();  // it limits the ranks, and not whoever reads their output
  reuse_deadline_.reset();
  ending_deadline_.reset();
  inspection_deadline_.reset();
  keeps_tree_ = spec_.keep_for > 0ms && tree_is_sound_ && roster_.awaited() == 0 && ledger_.running() == 0;
  world_.send(Finish{spec_.end.sweep || has_failed_, keeps_tree_ ? spec_.keep_for : 0ms, spec_.keep_socket});
}

Deadline Job::stall_deadline() const {
  // Ranks that are stopped, or held back by our own reader, are not stalled.
  if (!spec_.end.stall_timeout || phase_ != Phase::running || is_stopped_ || unwritten_ > 0)
    return std::nullopt;
  return last_activity_ + *spec_.end.stall_timeout;
}

Deadline Job::deadline() const {
  if (phase_ == Phase::over) return std::nullopt;
  Deadline soonest = stall_deadline();
  for (const Deadline& each : {pulse_.deadline(), spec_.ends_at, reuse_deadline_, announce_at_,
                               inspection_deadline_, ending_deadline_, leave_at_}) {
    soonest = earliest(soonest, each);
  }
  return soonest;
}

}  // namespace plaunch
