#include "tests/sim/fake_ranks.hpp"

#include <csignal>
#include <utility>

namespace plaunch::sim {

using namespace wire;

FakeRanks::FakeRanks(Stage& stage, Outbox& outbox, HostId self, const Lineage& lineage)
    : stage_(stage), outbox_(outbox), self_(self), lineage_(lineage), lines_(outbox, {}) {}

void FakeRanks::later(Micros most, std::function<void()> work) {
  stage_.clock.after(stage_.clock.up_to(most), [this, work = std::move(work)] {
    if (!is_dead_) work();
  });
}

void FakeRanks::receive(const Message& message) {
  if (const auto* prepare = std::get_if<Prepare>(&message)) {
    grace_ = prepare->grace;
    stage_.clock.after(stage_.scenario.costs.probe, [this] {
      if (!is_dead_)
        outbox_.send(Ready{.host = self_,
                           .lineage = lineage_,
                           .inventory = {{Core{{0}}}},
                           .programs = {{}},
                           .rank_limit = 100});
    });
  } else if (const auto* plan = std::get_if<Start>(&message)) {
    start(*plan);
  } else if (const auto* credit = std::get_if<Credit>(&message)) {
    lines_.grant(credit->amount);
    wake_all();
    report_done_if_flushed();
  } else if (const auto* input = std::get_if<Input>(&message)) {
    stage_.input_read += input->data;
    outbox_.send(Consumed{self_, stage_.input_read.size()});
    if (input->data.empty() && running_.contains(0)) running_[0].awaits_input = false;
    wake_all();
  } else if (const auto* done = std::get_if<FenceDone>(&message); done != nullptr && seats_ > 0) {
    stage_.require(done->data.size() == nodes_ && in_fence_ == seats_,
                   "a fence ends when all have entered, with all their data");
    in_fence_ = 0;
    for (const auto& entry : running_) later(1ms, [this, rank = entry.first] { step(rank); });
  } else if (const auto* signal = std::get_if<Signal>(&message); signal != nullptr && signal->ends_job) {
    terminating_ = true;
    for (const auto& entry : running_) later(grace_, [this, rank = entry.first] { end(rank, 0, SIGTERM); });
  } else if (std::holds_alternative<Finish>(message)) {
    finishing_ = terminating_ = true;
    for (const auto& entry : running_) later(grace_, [this, rank = entry.first] { end(rank, 0, SIGKILL); });
    report_done_if_flushed();
  }
}

void FakeRanks::start(const Start& start) {
  const Scenario& scenario = stage_.scenario;
  nodes_ = start.node_count;
  seats_ = start.hosts.at(0).seats.size();
  stage_.require(start.hosts.size() == 1 && start.hosts[0].host == self_, "a host gets its own plan only");
  for (const Seat& seat : start.hosts[0].seats) {
    stage_.require(stage_.written.try_emplace(seat.rank).second, "no rank starts twice");
    ++stage_.ranks_alive;
    Running& rank = running_[seat.rank] = {{}, scenario.fences, seat.reads_stdin};
    for (uint32_t line = 0; line < scenario.lines_per_rank; ++line) {
      rank.unwritten.append(std::to_string(line))
          .append(stage_.clock.below(scenario.longest_line), 'x')
          .append("\n");
    }
    later(scenario.costs.jitter, [this, rank = seat.rank] { step(rank); });
  }
}

void FakeRanks::step(Rank rank) {
  if (!running_.contains(rank)) return;
  Running& state = running_[rank];
  const auto failure = stage_.scenario.exit_codes.find(rank);
  const bool will_fail = failure != stage_.scenario.exit_codes.end();
  if (will_fail && stage_.clock.one_in(4)) return end(rank, failure->second, 0);
  state.is_blocked = state.unwritten.empty() ? state.awaits_input : !lines_.has_room();
  if (state.is_blocked) return;
  if (!state.unwritten.empty()) {
    const size_t most = stage_.scenario.split_reads
                            ? 1 + stage_.clock.below(size_t{4} * stage_.scenario.longest_line)
                            : SIZE_MAX;
    const std::string piece = state.unwritten.substr(0, std::min<size_t>(most, 65536));
    state.unwritten.erase(0, piece.size());
    stage_.written[rank] += piece;
    lines_.feed({rank, Stream::out}, piece, stage_.clock.now());
    return later(stage_.scenario.costs.jitter, [this, rank] { step(rank); });
  }
  if (state.fences_left == 0) return end(rank, will_fail ? failure->second : 0, 0);
  --state.fences_left;
  if (++in_fence_ == seats_) outbox_.send(Fence{.key = "fence", .data = "x"});
}

void FakeRanks::wake_all() {
  for (auto& entry : running_) {
    if (std::exchange(entry.second.is_blocked, false)) later(0us, [this, rank = entry.first] { step(rank); });
  }
}

void FakeRanks::end(Rank rank, int code, int signal) {
  if (running_.erase(rank) == 0) return;
  --stage_.ranks_alive;
  lines_.end({rank, Stream::out});
  outbox_.send(RankExit{.rank = rank, .code = code, .signal = signal, .ended_by_plaunch = terminating_});
  report_done_if_flushed();
}

void FakeRanks::report_done_if_flushed() {
  if (!finishing_ || !running_.empty() || !lines_.has_room() || std::exchange(is_dead_, true)) return;
  outbox_.send(Done{});
}

void FakeRanks::kill_all() {
  is_dead_ = true;
  stage_.ranks_alive -= static_cast<int64_t>(std::exchange(running_, {}).size());
}

}  // namespace plaunch::sim
