#include "orted/ranks/host_job.hpp"

#include <sys/wait.h>

#include <csignal>
#include <utility>

#include "common/sys/folders.hpp"
#include "common/sys/sockets.hpp"
#include "orted/ranks/rank_environment.hpp"

namespace plaunch {
namespace {

using namespace wire;

// Starting ranks gives way this often, so that heartbeats and signals get through.
constexpr Millis kStartSlice = 20ms;
// Larger pipes count against a limit for each user, which many ranks would exhaust.
constexpr size_t kMostRoomyPipes = 32;

}  // namespace

HostJob::HostJob(EventLoop& loop, Reaper& reaper, Outbox& outbox, HostFacts& facts, Prepare job,
                 RankSerial& ranks_started)
    : loop_(loop),
      reaper_(reaper),
      outbox_(outbox),
      facts_(facts),
      job_(std::move(job)),
      folder_(facts.job_folder_name),
      output_(loop, outbox, job_.stdio),
      input_(loop, outbox, facts.self),
      processes_(loop, reaper, job_.grace, ranks_started),
      start_timer_(loop) {
  // After what is already queued, so that the children's logins overlap with the probe.
  start_timer_.soon([this] { failing_the_job_on_error([this] { report_ready(); }); });
}

void HostJob::failing_the_job_on_error(const Callback& work) {
  try {
    work();
  } catch (const Error& error) {
    outbox_.send(JobFailure{.host = facts_.self, .status = error.status(), .cause = error.what()});
  }
}

void HostJob::receive(const Message& message) {
  failing_the_job_on_error([&] {
    if (const auto* credit = std::get_if<Credit>(&message)) {
      output_.grant(credit->amount);
    } else if (const auto* start = std::get_if<Start>(&message)) {
      begin(*start);
    } else if (const auto* task = std::get_if<RunTask>(&message)) {
      start_rank(task->seat, task->task, task->arguments);
    } else if (const auto* input = std::get_if<Input>(&message)) {
      if (!start_.hosts.empty()) input_.push(input->data);
    } else if (const auto* piece = std::get_if<FilePiece>(&message)) {
      stage(*piece);
    } else if (const auto* signal = std::get_if<Signal>(&message)) {
      signal->ends_job ? processes_.terminate(signal->number) : processes_.pass_signal(signal->number);
    } else if (std::holds_alternative<Inspect>(message)) {
      inspect();
    } else if (const auto* end = std::get_if<Finish>(&message)) {
      finish(end->sweep);
    } else if (mpi_) {
      mpi_->receive(message);
    }
  });
}

void HostJob::report_ready() {
  Ready ready = describe_host(facts_, job_.probe_devices);
  programs_ = set_up_programs(job_, facts_.origin);
  for (const ProgramSetup& program : programs_) {
    ready.programs.push_back(program.check);
    for (const std::string_view name : kGpuMaskVariables) {
      if (const auto mask = program.environment.find(name); mask != program.environment.end())
        ready.gpu_masks.insert(*mask);
    }
  }
  // Held until the ranks start, so that a job launched at the same moment gets another.
  reserved_port_ = bind_free_port(Reach::everywhere);
  ready.free_port = local_address_of(reserved_port_.get()).port();
  outbox_.send(std::move(ready));
}

void HostJob::stage(const FilePiece& piece) {
  folder_.stage(piece);
  staged_bytes_ += piece.data.size() + 1;
  outbox_.send(Consumed{facts_.self, staged_bytes_});
}

void HostJob::begin(const Start& start) {
  start_ = start;
  occupants_.resize(plan().seats.size());
  if (start_.size == 1) output_.pass_straight_through();
  if (job_.is_queue) return;
  mpi_.emplace(loop_, reaper_, outbox_,
               MpiService::Context{facts_.self, job_, start_, folder_, programs_.front().environment});
  reserved_port_.reset();
  start_some_ranks();
}

void HostJob::start_some_ranks() {
  const Instant pause_at = Clock::now() + kStartSlice;
  while (next_seat_ < plan().seats.size()) {
    if (Clock::now() >= pause_at) return start_timer_.after(0ms, [this] { start_some_ranks(); });
    const uint32_t seat = next_seat_++;
    start_rank(seat, plan().seats[seat].rank, {});
  }
  input_.begin();
}

ProcessSpec HostJob::process_for(uint32_t seat, Rank rank, const Strings& arguments) const {
  const Seat& place = plan().seats.at(seat);
  const Program& program = job_.programs.at(place.program);
  const ProgramSetup& setup = programs_.at(place.program);
  ProcessSpec spec{
      .path = program.preloaded ? formatted("{}/{}", folder_.stage_path(), base_name(program.arguments[0]))
                                : setup.path,
      .arguments = arguments.empty() ? program.arguments : arguments,
      .environment = rank_environment(setup.environment, {job_, start_, seat, rank, folder_.stage_path(),
                                                          mpi_ ? mpi_->variables_for(seat) : Environment()}),
      .directory = setup.directory,
      .cpus = place.cpus,
      .cpus_required = place.binding_required};
  if (facts_.origin == Origin::launcher) {
    // A kept daemon has the limits of the plaunch that started it, not of this one.
    for (const ResourceLimit& limit : job_.launcher.limits)
      spec.soft_limits.emplace_back(limit.resource, limit.soft);
    spec.umask = job_.launcher.umask;
  } else {
    spec.soft_limits.emplace_back(RLIMIT_NOFILE, facts_.login_descriptor_limit);
  }
  return spec;
}

void HostJob::start_rank(uint32_t seat, Rank rank, const Strings& arguments) {
  if (processes_.is_terminating() || finishing_) {
    return outbox_.send(RankExit{.rank = rank, .ended_by_plaunch = true, .never_started = true});
  }
  try {
    const Seat& place = plan().seats.at(seat);
    ProcessSpec spec = process_for(seat, rank, arguments);
    const Descriptor input = place.reads_stdin ? input_.open(rank) : Descriptor();
    const auto output = output_.open(rank, plan().seats.size() <= kMostRoomyPipes);
    spec.stdio = {input.get(), output.out.get(), (output.err ? output.err : output.out).get()};
    processes_.start(std::move(spec), seat, place.memory_ceiling,
                     [this, seat, rank](const RankProcesses::End& end) { on_rank_end(seat, rank, end); });
    occupants_[seat] = rank;
  } catch (const Error& error) {
    input_.on_rank_exit(rank);
    outbox_.send(RankExit{.rank = rank,
                          .code = error.status(),
                          .never_started = true,
                          .cause = formatted("did not start: {}", error.what())});
  }
}

void HostJob::on_rank_end(uint32_t seat, Rank rank, const RankProcesses::End& end) {
  const int status = end.process.status;
  RankExit exit{.rank = rank,
                .code = WIFEXITED(status) ? WEXITSTATUS(status) : 0,
                .signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0,
                .ended_by_plaunch = end.ended_by_plaunch,
                .cause = end.cause,
                .run_time = end.run_time,
                .max_rss = end.process.max_rss};
  input_.on_rank_exit(rank);
  exit.stderr_tail = output_.on_rank_exit(rank, status != 0 && !end.ended_by_plaunch);
  if (mpi_) mpi_->on_rank_exit(seat, exit);
  outbox_.send(std::move(exit));
}

void HostJob::inspect() {
  if (start_.hosts.empty()) return;
  std::vector<Inspector::Subject> subjects;
  for (const auto& [serial, running] : processes_.running()) {
    const Rank rank = occupants_[running.seat];
    const auto silence = Clock::now() - output_.last_output_of(rank).value_or(running.started);
    subjects.push_back({rank, running.process->pid(), serial, std::chrono::duration_cast<Millis>(silence)});
  }
  inspectors_.emplace_back(loop_, reaper_, subjects, value_of(programs_.front().environment, "PATH"),
                           [this](std::vector<RankState> states) {
                             outbox_.send(Inspection{facts_.self, std::move(states)});
                           });
}

void HostJob::finish(bool sweep) {
  if (std::exchange(finishing_, true)) return;
  start_timer_.cancel();
  inspectors_.clear();
  const auto deliver = [this] { output_.finish([this] { outbox_.send(Done{}); }); };
  const auto after_sweep = [this, deliver](const Strings& survivors) {
    if (!survivors.empty())
      outbox_.send(Warning{facts_.self, formatted("could not kill {}", joined(survivors, ", "))});
    mpi_ ? mpi_->close(deliver) : deliver();
  };
  sweep || !processes_.running().empty() ? processes_.sweep(after_sweep) : after_sweep({});
}

}  // namespace plaunch
