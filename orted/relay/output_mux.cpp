#include "orted/relay/output_mux.hpp"

#include <utility>

namespace plaunch {

void OutputMux::add_source(Branch source, uint64_t window) {
  Source& from = sources_[source];
  from.credit = wire::CreditReceiver(window);
  from.closed = false;
}

void OutputMux::push(Branch source, wire::Output output) {
  Source& from = sources_.at(source);
  waiting_ += wire::cost_of(output);
  from.queue.push_back(std::move(output));
  if (!std::exchange(from.has_turn, true)) turns_.push_back(source);
  pump();
}

void OutputMux::grant(uint64_t credit) {
  upward_.grant(credit);
  pump();
}

void OutputMux::close_source(Branch source) {
  Source& from = sources_.at(source);
  from.closed = true;
  // The rest of its line will never come. Ending it here frees every level above for other sources.
  if (!from.queue.empty()) {
    from.queue.back().continues = false;
  } else if (from.mid_line) {
    push(source, {last_sent_.rank, last_sent_.stream, false, {}, last_sent_.host});
  }
}

void OutputMux::pump() {
  while (!turns_.empty()) {
    const Branch source = turns_.front();
    Source& from = sources_.at(source);
    if (from.queue.empty()) return;
    const size_t queued = from.queue.size();
    std::optional<wire::Output> output = upward_.take(from.queue);
    if (!output) return;

    const uint64_t released =
        wire::cost_of(*output) - (from.queue.size() < queued ? 0 : wire::kOutputOverhead);
    waiting_ -= released;
    from.mid_line = output->continues;
    last_sent_ = {.rank = output->rank, .stream = output->stream, .host = output->host};
    if (!from.mid_line) {
      turns_.pop_front();
      from.has_turn = !from.queue.empty();
      if (from.has_turn) turns_.push_back(source);
    }
    actions_.forward(std::move(*output));
    if (const auto credit = from.credit.release(released); credit && !from.closed)
      actions_.repay(source, *credit);
  }
}

}  // namespace plaunch
