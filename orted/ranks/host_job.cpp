#include "orted/ranks/host_job.hpp"

#include <sys/wait.h>

#include <cerrno>
#include <csignal>
#include <utility>

#include "common/sys/folders.hpp"
#include "common/sys/sockets.hpp"
#include "common/values/overloaded.hpp"
#include "orted/ranks/rank_environment.hpp"

namespace plaunch {
namespace {

using namespace wire;

// Starting ranks gives way this often, so that heartbeats, signals and other jobs get through.
constexpr Millis kStartSlice = 20ms;
// Larger pipes count against a limit for each user, which many ranks would exhaust.
constexpr size_t kMostRoomyPipes = 32;
constexpr Millis kRoomInterval = 20ms;
// The pipes of ended tasks that may wait for a slow reader before the queue does too.
constexpr size_t kMostUnreadPipes = 32;
constexpr size_t kMostNames = 8;

bool is_a_shortage(const Error& error) {
  const auto* of_system = dynamic_cast<const SystemError*>(&error);
  const int number = of_system != nullptr ? of_system->number() : 0;
  return number == EAGAIN || number == EMFILE || number == ENFILE;
}

std::optional<Fault> fault_naming(Fault::Kind kind, Strings processes) {
  if (processes.empty()) return std::nullopt;
  const size_t more = processes.size() - std::min(processes.size(), kMostNames);
  processes.resize(processes.size() - more);
  return Fault{.kind = kind,
               .detail = joined(processes, ", ") + (more > 0 ? formatted(" and {} more", more) : "")};
}

std::vector<std::pair<int, rlim_t>> soft_limits_for(const LauncherContext& launcher, const HostFacts& facts) {
  std::vector<std::pair<int, rlim_t>> limits;
  for (const auto [resource, soft] : launcher.limits) {
    if (facts.origin == Origin::launcher) {
      // The daemon has the limits of the plaunch that started the tree, not of this job's.
      limits.emplace_back(resource, soft);
    } else if (resource == RLIMIT_NOFILE) {
      limits.emplace_back(resource, std::max<rlim_t>(soft, facts.login_descriptor_limit));
    } else if (resource == RLIMIT_STACK || resource == RLIMIT_CORE || resource == RLIMIT_MEMLOCK) {
      if (rlimit own{}; getrlimit(resource, &own) == 0 && own.rlim_cur < soft)
        limits.emplace_back(resource, soft);
    }
  }
  return limits;
}

void wrap(ProcessSpec& spec, const JobDescription& job, Rank rank) {
  for (const Wrapper& wrapper : job.wrappers) {
    // A list of ranks means those of the first world.
    if (job.is_spawned ? !wrapper.ranks.empty() : !is_among(rank, wrapper.ranks)) continue;
    // env looks the command up in the rank's own process, where a hung mount cannot stop the daemon.
    Strings words{"env"};
    for (const std::string& word : wrapper.command)
      words.push_back(replaced(word, "%r", std::to_string(rank)));
    spec.arguments[0] = std::exchange(spec.path, "/usr/bin/env");
    spec.arguments.insert(spec.arguments.begin(), words.begin(), words.end());
  }
}

}  // namespace

HostJob::HostJob(Context context, RunId run, Prepare prepare, const HostJob* stager,
                 std::function<void(JobUp)> send)
    : context_(context),
      send_(std::move(send)),
      job_(std::make_shared<const JobDescription>(std::move(prepare.job))),
      files_(context.loop, context.facts.patience),
      folder_(std::make_shared<JobFolder>(formatted("{}{}", context.facts.job_folder_prefix, uint64_t{run}))),
      stage_(stager != nullptr ? stager->folder_ : folder_),
      uses_folder_(job_->starts_in_stage),
      preparation_({context.loop, context.reaper, context.facts, files_, *this, job_, stage_,
                    prepare.first_host.value_or(self()) == self()}),
      copies_(files_, *this,
              {self(), run, job_, preparation_.folder_finder(),
               [home = value_of(context.facts.environment, "HOME")] {
                 return in_home(std::string(kWorkFolder), home);
               }}),
      output_(context.loop, *this, self(), job_->stdio),
      input_(context.loop, *this),
      processes_(context.loop, context.reaper,
                 {job_->grace, context.facts.patience, [this] { return output_.time_held(); },
                  job_->task_timeout, job_->is_queue || !job_->confirms_start},
                 context.census),
      start_timer_(context.loop) {}

void HostJob::fail(Fault fault, int status) {
  send(JobFailure{.host = self(), .status = status, .fault = std::move(fault)});
}

void HostJob::warn(std::optional<Fault> fault, std::optional<Rank> rank) {
  if (fault) send(Warning{self(), rank, std::move(*fault)});
}

void HostJob::log(std::string text) {
  if (job_->logs) send(JobLog{self(), std::move(text)});
}

void HostJob::receive(JobDown message) {
  const auto for_mpi = [this](auto& part) {
    if (mpi_) mpi_->receive(std::move(part));
  };
  try {
    match(
        message, [](const Prepare&) {}, [&](FilePiece& piece) { stage(std::move(piece)); },
        [&](Start& start) { begin(std::move(start)); },
        [&](RunTasks& run) {
          std::ranges::move(run.tasks, std::back_inserter(unstarted_));
          start_some_tasks();
        },
        [&](const Input& input) { input_.push(input.data); },
        [&](Resize size) { output_.resize_terminal(size); },
        [&](Signal signal) {
          log(formatted("sending {} to the ranks", signal_name(signal.number)));
          if (signal.ends_job && !processes_.is_terminating()) warn(processes_.stuck_start());
          if (signal.ends_job) return processes_.terminate(signal.number);
          processes_.pass_signal(signal.number);
        },
        [&](Inspect request) { inspect(request); }, [&](Credit credit) { output_.grant(credit.amount); },
        [&](Layout& layout) { for_mpi(layout); }, [&](FenceDone& done) { for_mpi(done); },
        [&](PeerData& peer) { for_mpi(peer); }, [&](MpiAnswer& answer) { for_mpi(answer); },
        [&](SharedAnswer& shared) { for_mpi(shared); }, [&](RanksDied& died) { for_mpi(died); },
        [&](const BeginCopy& copy) { copies_.begin(copy); },
        [&](CopyPiece& piece) { copies_.take(std::move(piece)); },
        [&](Pull& pull) { copies_.send(std::move(pull)); },
        [&](Recheck) { preparation_.check_again(copies_); },
        [&](const Examine& request) { preparation_.examine(request); },
        [&](Finish end) { finish(end.sweep); });
  } catch (const Error& error) {
    fail({.detail = error.what()}, error.status());
  }
}

void HostJob::stage(FilePiece piece) {
  uses_folder_ = true;
  staged_bytes_ += piece.data.size() + 1;
  files_.run([folder = folder_, piece = std::move(piece)] { folder->stage(piece); },
             [this, total = staged_bytes_](const std::optional<Fault>& fault) {
               if (finishing_) return;
               if (fault) return fail(*fault);
               send(Consumed{Feed::files, total});
             });
}

void HostJob::make_subfolder(std::string name, std::function<void(std::string)> on_made) {
  uses_folder_ = true;
  const auto path = std::make_shared<std::string>();
  files_.run([folder = folder_, name = std::move(name), path] { *path = folder->subfolder(name); },
             [this, path, on_made = std::move(on_made)](const std::optional<Fault>& fault) {
               if (finishing_) return;
               if (fault) return fail(*fault);
               on_made(*path);
             });
}

void HostJob::begin(Start start) {
  start_ = std::move(start);
  occupants_.resize(plan().seats.size());
  preparation_.hand_over_port();
  output_.pass_straight_through(start_.size == 1 && !job_->is_spawned && !job_->task);
  if (job_->is_queue) {
    if (start_.sweeps_tasks) processes_.sweep_each_task();
    if (job_->confirms_start) send(Started{1});
    return;
  }
  if (start_.node_count > 1 && job_->sets_torch)
    interface_to_first_host_ = interface_toward(start_.master_address);
  mpi_.emplace(context_.loop, context_.reaper, static_cast<Outbox&>(*this),
               MpiService::Context{self(), *job_, start_, context_.facts.patience,
                                   [this](std::function<void(std::string)> on_made) {
                                     make_subfolder("pmix", std::move(on_made));
                                   },
                                   programs().front().environment, [this] { return processes_.everything(); },
                                   [this](std::string text) { log(std::move(text)); },
                                   [this] { output_.pass_straight_through(false); }});
}

void HostJob::start_some_tasks() {
  const Instant pause_at = Clock::now() + kStartSlice;
  for (; !unstarted_.empty(); unstarted_.pop_front()) {
    if (Clock::now() >= pause_at) return start_timer_.after(0ms, [this] { start_some_tasks(); });
    if (!start_task(unstarted_.front()))
      return start_timer_.after(kRoomInterval, [this] { start_some_tasks(); });
  }
  if (job_->is_queue) return;
  input_.begin();
  if (job_->confirms_start) send(Started{1});
}

ProcessSpec HostJob::process_for(const Task& task) const {
  const Seat& seat = seat_of(task);
  const Program& program = job_->programs.at(seat.program);
  const ProgramSetup& setup = programs().at(seat.program);
  const std::string& stage = stage_->stage_path();
  ProcessSpec spec{
      .path = program.preloaded ? formatted("{}/{}", stage, base_name(program.arguments[0])) : setup.path,
      .arguments = program.arguments,
      .environment =
          rank_environment(setup.environment,
                           {*job_, start_, seat, task.seat, task.rank, stage,
                            mpi_ ? mpi_->variables_for(task.seat) : Environment(), interface_to_first_host_}),
      .directory = setup.directory,
      .cpus = seat.cpus,
      .cpus_required = seat.binding_required};
  spec.arguments[0] = setup.own_name;
  if (!task.arguments.empty()) {
    spec.arguments[0] = base_name(spec.arguments[0]);  // a shell starts its messages with it
    spec.arguments.insert(spec.arguments.end(), task.arguments.begin(), task.arguments.end());
  }
  if (job_->numbers_programs) spec.arguments[0] += formatted("-{}", task.rank);
  wrap(spec, *job_, task.rank);
  spec.soft_limits = soft_limits_for(job_->launcher, context_.facts);
  spec.umask = job_->launcher.umask;
  return spec;
}

bool HostJob::start_task(const Task& task) {
  const Rank rank = task.rank;
  // A queue has its seats, and any other job its MPI service, unless Start has failed here.
  if (processes_.is_terminating() || finishing_ || (!job_->is_queue && !mpi_)) {
    send(Exits{{{.rank = rank, .ended_by_plaunch = true, .never_started = true}}});
    return true;
  }
  if (job_->is_queue && output_.waiting_pipes() > 2 * plan().seats.size() + kMostUnreadPipes) return false;
  const bool may_get_room = job_->is_queue && (processes_.is_busy() || output_.waiting_pipes() > 0);
  try {
    const Seat& seat = seat_of(task);
    ProcessSpec spec = process_for(task);
    Descriptor input;
    OutputReader::RankEnds output;
    if (rank == job_->stdio.terminal_rank) {
      output = output_.open_terminal(rank);
      input_.add_terminal(rank, std::move(output.keyboard));
      spec.owns_terminal = true;
    } else {
      if (seat.reads_stdin) input = input_.open(rank);
      output = output_.open(rank, plan().seats.size() <= kMostRoomyPipes);
    }
    spec.stdio = {(spec.owns_terminal ? output.out : input).get(), output.out.get(),
                  (output.err ? output.err : output.out).get()};
    const pid_t pid = processes_.start(
        std::move(spec), task.seat, seat.memory_ceiling,
        [this, place = task.seat, rank](const RankProcesses::End& end) { on_rank_end(place, rank, end); });
    occupants_[task.seat] = rank;
    if (job_->logs) log(formatted("rank {} started as process {}", rank, pid));
  } catch (const Error& error) {
    input_.on_rank_exit(rank);
    output_.let_go_of(rank);
    if (may_get_room && is_a_shortage(error)) return false;
    send(Exits{{{.rank = rank,
                 .code = error.status(),
                 .never_started = true,
                 .cause = Fault{.kind = Fault::Kind::not_started, .detail = error.what()}}}});
  }
  return true;
}

void HostJob::on_rank_end(SeatId seat, Rank rank, const RankProcesses::End& end) {
  const int status = end.process.status;
  RankExit exit{.rank = rank,
                .pid = end.pid,
                .code = WIFEXITED(status) ? WEXITSTATUS(status) : 0,
                .signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0,
                .ended_by_plaunch = end.ended_by_plaunch,
                .cause = end.cause,
                .run_time = end.run_time,
                .max_rss = end.process.max_rss};
  if (const std::optional<Error>& error = end.process.start_failure) {
    exit.code = error->status();
    exit.cause = {.kind = Fault::Kind::not_started, .detail = error->what()};
    exit.never_started = true;
  } else if (end.cause && end.cause->kind == Fault::Kind::path_hangs) {
    exit.code = exit_status::kOwnFailure;
    exit.signal = 0;
    exit.never_started = true;
  } else if (end.cause && end.cause->kind == Fault::Kind::task_timed_out) {
    exit.code = exit_status::kTimeout;
    exit.signal = 0;
  }
  input_.on_rank_exit(rank);
  exit.stderr_tail = output_.on_rank_exit(rank, status != 0 && !end.ended_by_plaunch);
  if (start_.sweeps_tasks && !processes_.is_terminating() && !finishing_) output_.let_go_of(rank);
  warn(fault_naming(Fault::Kind::work_cut_off, end.cut_off), rank);
  if (mpi_) mpi_->on_rank_exit(seat, exit);
  if (job_->logs) log(formatted("rank {} {}", rank, wait_status_text(status)));
  send(Exits{{std::move(exit)}});
  ++ranks_ended_;
  // Not waiting for Finish saves a round trip through the whole tree.
  if (has_no_more_part()) finish(false);
}

bool HostJob::has_no_more_part() const {
  const bool is_whole_job = !job_->is_queue && !job_->task && !job_->is_spawned;
  // No other job may get MASTER_PORT while ranks elsewhere may still call it.
  const bool holds_port = plan().node_rank == 0 && start_.node_count > 1;
  return is_whole_job && ranks_ended_ == plan().seats.size() && !holds_port && !uses_folder_ &&
         job_->shipped_name.empty() && !mpi_->was_called() && processes_.has_nothing_left() &&
         output_.is_at_end();
}

void HostJob::inspect(const Inspect& request) {
  if (start_.hosts.empty() || finishing_) return;
  std::vector<Inspector::Subject> subjects;
  for (const auto& [serial, running] : processes_.running()) {
    const Rank rank = occupants_[running.seat];
    const auto silence = Clock::now() - output_.last_output_of(rank).value_or(running.started);
    subjects.push_back({serial,
                        {.rank = rank,
                         .pid = running.process->pid(),
                         .silent_for = std::chrono::duration_cast<Millis>(silence),
                         .last_line = output_.last_line_of(rank)}});
  }
  inspectors_.remove_if([](const Inspector& inspector) { return inspector.is_done(); });
  inspectors_.emplace_back(context_.loop, context_.reaper, request, subjects, processes_.everything(),
                           value_of(programs().front().environment, "PATH"), [this](Inspection inspection) {
                             inspection.host = self();
                             send(std::move(inspection));
                           });
}

void HostJob::finish(bool sweep) {
  if (std::exchange(finishing_, true)) return;
  start_timer_.cancel();
  inspectors_.clear();
  preparation_.cancel();
  // The job has ended without our answer, so its user would not learn what that waits for.
  warn(files_.stuck());
  const auto deliver = [this] {
    output_.finish([this] { remove_folder(); });
    // The relay drops this if Done has gone first, as it does unless the reader is behind.
    send(Swept{});
  };
  const auto after_sweep = [this, deliver](const RankProcesses::Swept& swept) {
    warn(fault_naming(Fault::Kind::work_cut_off, swept.cut_off));
    warn(fault_naming(Fault::Kind::unkillable, swept.survivors));
    if (mpi_) return mpi_->close(deliver);
    deliver();
  };
  if (sweep || processes_.is_busy()) return processes_.sweep(after_sweep);
  after_sweep({});
}

void HostJob::remove_folder() {
  if (!copies_.close() && !uses_folder_) return send(Done{});
  files_.run([folder = folder_] { folder->remove(); },
             [this](const std::optional<Fault>& fault) {
               warn(fault);
               send(Done{});
             });
}

}  // namespace plaunch
