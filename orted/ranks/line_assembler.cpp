#include "orted/ranks/line_assembler.hpp"

#include <algorithm>

namespace plaunch {

void LineAssembler::feed(Source source, std::string_view bytes, Instant now) {
  if (!assembles_ || source.first == options_.terminal_rank) return release(source, bytes);
  // A final \r may be the first half of \r\n, so it waits a moment for the second.
  const size_t whole =
      bytes.substr(0, bytes.size() - (bytes.ends_with('\r') ? 1 : 0)).find_last_of("\r\n") + 1;
  const auto held = unfinished_.find(source);
  if (whole > 0 || (held != unfinished_.end() && held->second.text.ends_with('\r'))) {
    release(source, bytes.substr(0, whole));
  } else if (options_.report_activity && now >= next_activity_report_) {
    next_activity_report_ = now + kPatience;
    outbox_.send(wire::Activity{});
  }
  if (whole < bytes.size()) hold(source, bytes.substr(whole), now);
}

void LineAssembler::hold(Source source, std::string_view bytes, Instant now) {
  Unfinished& line = unfinished_[source];
  line.text += bytes;
  unfinished_bytes_ += bytes.size();
  const bool is_watched =
      source.second == Stream::out ? options_.stdout_is_terminal : options_.stderr_is_terminal;
  if (!line.due && (is_watched || bytes.ends_with('\r'))) line.due = now + kPatience;
  if (line.text.size() >= kLongestLine) release(source);
  while (unfinished_bytes_ > kMostUnfinished) {
    release(std::ranges::max_element(unfinished_, {}, [](const auto& entry) {
              return entry.second.text.size();
            })->first);
  }
}

void LineAssembler::release(Source source, std::string_view more) {
  wire::Output output{.rank = source.first, .stream = source.second, .host = self_};
  if (auto held = unfinished_.extract(source)) output.data = std::move(held.mapped().text);
  unfinished_bytes_ -= output.data.size();
  output.data += more;
  if (!output.data.empty()) queue_.push_back(std::move(output));
  pump();
}

void LineAssembler::grant(uint64_t credit) {
  credit_.grant(credit);
  pump();
}

void LineAssembler::pump() {
  wire::Outputs outputs;
  for (std::optional<wire::Output> output; !queue_.empty() && (output = credit_.take(queue_));)
    outputs.pieces.push_back(std::move(*output));
  if (!outputs.pieces.empty()) outbox_.send(std::move(outputs));
}

void LineAssembler::on_time(Instant now) {
  for (auto next = unfinished_.begin(); next != unfinished_.end();) {
    const auto entry = next++;
    if (has_passed(entry->second.due, now)) release(entry->first);
  }
}

Deadline LineAssembler::deadline() const {
  // While reading is held back, the rest of a line may well be in its pipe already.
  if (!has_room()) return std::nullopt;
  Deadline soonest;
  for (const auto& entry : unfinished_) soonest = earliest({soonest, entry.second.due});
  return soonest;
}

}  // namespace plaunch
