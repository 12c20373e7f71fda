#include "launcher/job/output_merger.hpp"

namespace plaunch {

void OutputMerger::add(RunId world, wire::Output output) {
  if (mid_line_ && mid_line_ != world) return held_.push_back({world, std::move(output)});
  pass_on(world, std::move(output));
  release_held();
}

void OutputMerger::pass_on(RunId world, wire::Output output) {
  mid_line_ = output.continues ? std::optional(world) : std::nullopt;
  if (owed_.empty() || owed_.back().first != world) owed_.emplace_back(world, 0);
  owed_.back().second += wire::cost_of(output);
  unwritten_ += wire::cost_of(output);
  handlers_.output(std::move(output));
}

void OutputMerger::release_held() {
  while (!held_.empty()) {
    const auto next = mid_line_ ? std::ranges::find(held_, *mid_line_, &std::pair<RunId, wire::Output>::first)
                                : held_.begin();
    if (next == held_.end()) return;
    pass_on(next->first, std::move(next->second));
    held_.erase(next);
  }
}

void OutputMerger::stop_waiting_for(RunId world) {
  if (mid_line_ == world) mid_line_.reset();
  for (auto& [source, output] : held_) output.continues = output.continues && source != world;
  release_held();
}

void OutputMerger::stop_waiting_for_all() {
  while (mid_line_) stop_waiting_for(*mid_line_);
}

void OutputMerger::on_written(uint64_t cost) {
  while (cost > 0 && !owed_.empty()) {
    const RunId world = owed_.front().first;
    const uint64_t part = std::min(cost, owed_.front().second);
    cost -= part;
    unwritten_ -= part;
    if ((owed_.front().second -= part) == 0) owed_.pop_front();
    const auto credit = credits_.try_emplace(world, wire::kLocalWindow).first->second.release(part);
    if (credit && world != kNoWorld) handlers_.credit(world, *credit);
  }
}

void OutputMerger::drop() {
  for (const auto& [world, output] : std::exchange(held_, {}))
    owed_.emplace_back(world, wire::cost_of(output));
  for (const auto& [world, cost] : std::exchange(owed_, {})) {
    if (world != kNoWorld) handlers_.credit(world, {cost});
  }
  unwritten_ = 0;
}

}  // namespace plaunch
