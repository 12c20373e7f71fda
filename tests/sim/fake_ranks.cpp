#include "tests/sim/fake_ranks.hpp"

#include <csignal>
#include <utility>

#include "common/values/overloaded.hpp"

namespace plaunch::sim {

using namespace wire;

FakeRanks::FakeRanks(Stage& stage, RunId run, HostId self, std::function<void(JobUp)> send)
    : stage_(stage),
      run_(run),
      self_(self),
      send_(std::move(send)),
      truth_(stage.runs[run]),
      lines_(*this, self, {}) {}

void FakeRanks::later(Micros most, std::function<void()> work) {
  stage_.clock.after(stage_.clock.up_to(most), [this, work = std::move(work)] {
    if (!is_dead_) work();
  });
}

void FakeRanks::receive(const JobDown& message) {
  if (is_dead_) return;
  match(
      message,
      [&](const Prepare& prepare) {
        job_ = prepare.job;
        shape_ = &stage_.scenario.jobs.at(to_number<size_t>(job_.job_id).value());
        report_ready();
      },
      [&](Recheck) { report_ready(); },
      [&](const BeginCopy& copy) {
        if (std::ranges::count(copy.hosts, self_) == 0) return send(Consumed{copy.feed});
        copied_ = 0;
      },
      [&](const CopyPiece& copied) { take(copied); },
      [&](const Pull&) {
        if (auto piece = folder_.next()) send(Pulled{self_, std::move(*piece)});
      },
      [&](const FilePiece& piece) {
        send(Consumed{Feed::files, staged_ += piece.data.size() + 1});
      },
      [&](const Start& start) {
        stage_.require(start.hosts.size() == 1 && start.hosts[0].host == self_,
                       "a host gets its own plan only");
        stage_.require((staged_ > 0) == (shape_->file_pieces > 0), "the files are there before the ranks");
        stage_.require(!copied_, "a folder is whole before the ranks start");
        start_ = start;
      },
      [&](const RunTasks& run) {
        for (const Task& task : run.tasks) start(task);
      },
      [&](const Input& input) {
        truth_.input_read += input.data;
        send(Consumed{Feed::input, truth_.input_read.size()});
        if (input.data.empty() && running_.contains(0)) running_[0].awaits_input = false;
        wake_all();
      },
      [&](Credit credit) {
        lines_.grant(credit.amount);
        wake_all();
        report_done_if_flushed();
      },
      [&](const FenceDone& done) {
        if (start_.hosts.empty()) return;
        stage_.require(done.data.size() == start_.node_count && in_fence_ == start_.hosts[0].seats.size(),
                       "a fence ends when all have entered, with all their data");
        in_fence_ = 0;
        for (const auto& entry : running_) later(1ms, [this, rank = entry.first] { step(rank); });
      },
      [&](Signal signal) {
        if (signal.ends_job) end_all(SIGTERM);
      },
      [&](Finish) {
        finishing_ = true;
        end_all(SIGKILL);
        report_done_if_flushed();
      },
      [](Resize) {}, [](Inspect) {}, [](const Layout&) {}, [](const PeerData&) {}, [](const MpiAnswer&) {},
      [](const SharedAnswer&) {}, [](const RanksDied&) {}, [](const Examine&) {});
}

void FakeRanks::report_ready() {
  later(stage_.scenario.costs.jitter, [this] {
    send(Ready{{{{{}}, {{.host = self_, .rank_limit = 100}}}}});
  });
}

void FakeRanks::take(const CopyPiece& copied) {
  if (!copied_) return;
  ++*copied_;
  const bool has_all = copied.piece.is_last || (copied.piece.ends_list && stage_.clock.one_in(3));
  if (copied.piece.ends_list && !has_all) send(Wanted{{{self_, self_ + 1}}});
  if (has_all) copied_.reset();
  send(Consumed{copied.feed, copied_});
}

void FakeRanks::start(const Task& task) {
  if (terminating_)
    return send(Exits{{{.rank = task.rank, .ended_by_plaunch = true, .never_started = true}}});
  const Scenario& scenario = stage_.scenario;
  const Seat& seat = task.moved_to ? *task.moved_to : start_.hosts.at(0).seats.at(task.seat);
  // Such a queue does not count the tries on a host that is rested or lost.
  const bool is_forgiven = job_.is_queue && (shape_->retries > 0 || scenario.skip_bad_hosts);
  const bool is_retried = (is_forgiven && shape_->exit_codes.contains(task.rank)) ||
                          (job_.is_queue && scenario.skip_bad_hosts && scenario.has_faults());
  stage_.require(++truth_.starts[task.rank] <= (is_retried ? 1 + shape_->retries + 2 * scenario.hosts : 1),
                 "no rank starts twice");
  truth_.written[task.rank];
  const Use use{run_, shape_, seat.cpus, value_of(seat.environment, "CUDA_VISIBLE_DEVICES")};
  Running& rank = running_[task.rank] = {
      stage_.add_use(self_, use), {}, job_.is_queue ? 0 : scenario.fences, seat.reads_stdin};
  // Two tries of one task have no order between them.
  for (uint32_t line = 0; line < scenario.lines_per_rank && !is_retried; ++line)
    rank.unwritten.append(std::to_string(line))
        .append(stage_.clock.below(scenario.longest_line), 'x')
        .append("\n");
  later(scenario.costs.jitter + shape_->longest_rank, [this, number = task.rank] { step(number); });
}

void FakeRanks::step(Rank rank) {
  if (!running_.contains(rank)) return;
  Running& state = running_[rank];
  const auto failure = shape_->exit_codes.find(rank);
  const bool will_fail = failure != shape_->exit_codes.end() && job_.restart == 0;
  if (will_fail && stage_.clock.one_in(4)) return end(rank, failure->second, 0);
  state.is_blocked = state.unwritten.empty() ? state.awaits_input : !lines_.has_room();
  if (state.is_blocked) return;
  if (!state.unwritten.empty()) {
    const size_t most = stage_.scenario.split_reads
                            ? 1 + stage_.clock.below(size_t{4} * stage_.scenario.longest_line)
                            : SIZE_MAX;
    const std::string piece = state.unwritten.substr(0, std::min<size_t>(most, 65536));
    state.unwritten.erase(0, piece.size());
    truth_.written[rank] += piece;
    lines_.feed({rank, Stream::out}, piece, stage_.clock.now());
    return later(stage_.scenario.costs.jitter, [this, rank] { step(rank); });
  }
  if (state.fences_left == 0) return end(rank, will_fail ? failure->second : 0, 0);
  --state.fences_left;
  if (++in_fence_ == start_.hosts[0].seats.size()) send(Fence{.key = "fence", .data = "x"});
}

void FakeRanks::wake_all() {
  for (auto& entry : running_) {
    if (std::exchange(entry.second.is_blocked, false)) later(0us, [this, rank = entry.first] { step(rank); });
  }
}

void FakeRanks::end_all(int signal) {
  terminating_ = true;
  for (const auto& entry : running_)
    later(job_.grace, [this, signal, rank = entry.first] { end(rank, 0, signal); });
}

void FakeRanks::end(Rank rank, int code, int signal) {
  const auto ended = running_.extract(rank);
  if (!ended) return;
  stage_.uses[self_].erase(ended.mapped().use);
  lines_.end({rank, Stream::out});
  send(Exits{{{.rank = rank, .code = code, .signal = signal, .ended_by_plaunch = terminating_}}});
  // As a host does whose ranks used no MPI or files, and left nothing.
  const bool has_no_more_part = !job_.is_queue && running_.empty() && lines_.has_room() &&
                                stage_.scenario.fences == 0 && staged_ == 0 && !shape_->copies &&
                                !terminating_;
  finishing_ = finishing_ || (has_no_more_part && self_ % 4 != 0);
  report_done_if_flushed();
}

void FakeRanks::report_done_if_flushed() {
  if (!finishing_ || !running_.empty() || is_dead_) return;
  if (!lines_.has_room()) return send(Swept{});
  is_dead_ = true;
  send(Done{});
}

void FakeRanks::kill_all() {
  is_dead_ = true;
  for (const auto& entry : std::exchange(running_, {})) stage_.uses[self_].erase(entry.second.use);
}

}  // namespace plaunch::sim
