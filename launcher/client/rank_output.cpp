#include "launcher/client/rank_output.hpp"

#include <algorithm>
#include <ctime>

namespace plaunch {
namespace {

std::string timestamp(WallTime time) {
  const time_t seconds = std::chrono::system_clock::to_time_t(time);
  tm local{};
  std::array<char, 32> text{};
  strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%S", localtime_r(&seconds, &local));
  return formatted("{}.{:03} ", text.data(),
                   std::chrono::duration_cast<Millis>(time.time_since_epoch()).count() % 1000);
}

}  // namespace

bool RankOutput::is_shown(Rank rank) const {
  return options_.shown_ranks.empty() ||
         std::ranges::any_of(options_.shown_ranks, [&](const RankRange& range) {
           return range.first <= rank && rank <= range.last;
         });
}

void RankOutput::write(wire::Output output, std::string_view host, WallTime time, uint64_t cost) {
  if (output.rank == terminal_rank_)
    return console_.write_verbatim(output.stream, std::move(output.data), cost);
  if (output.stream == Stream::out && !is_shown(output.rank)) return console_.write(Stream::out, {}, cost);
  if (output.stream == Stream::out && options_.fold) {
    folded_.add(output.rank, host, output.data);
    return console_.write(Stream::out, folded_.is_full() ? folded_.take() : "", cost);
  }
  console_.write(output.stream,
                 options_.tag || options_.timestamp ? with_tags(output, host, time) : std::move(output.data),
                 cost);
}

void RankOutput::finish() {
  if (options_.fold) console_.write(Stream::out, folded_.take());
}

std::string RankOutput::with_tags(const wire::Output& output, std::string_view host, WallTime time) {
  if (output.data.empty()) return {};
  const Source source{output.rank, output.stream};
  const std::string tag = (options_.timestamp ? timestamp(time) : "") +
                          (options_.tag ? formatted("[{}@{}] ", output.rank, host) : "");
  std::optional<Source>& unfinished =
      unfinished_.at(console_.streams_are_one() ? 0 : static_cast<size_t>(output.stream));
  if (!console_.is_mid_line(output.stream)) unfinished.reset();

  std::string text = unfinished && unfinished != source ? "\n" : "";
  text.reserve(output.data.size() + output.data.size() / 4 + tag.size());
  const bool ends_a_return = after_return_.erase(source) > 0 && output.data.front() == '\n';
  bool needs_tag = unfinished != source && !ends_a_return;
  const bool has_returns = output.data.find('\r') != std::string::npos;
  for (std::string_view rest = output.data; !rest.empty(); needs_tag = true) {
    size_t end = std::min(has_returns ? rest.find_first_of("\r\n") : rest.find('\n'), rest.size() - 1) + 1;
    if (rest.substr(end - 1).starts_with("\r\n")) ++end;
    text.append(needs_tag ? tag : "").append(rest.substr(0, end));
    rest.remove_prefix(end);
  }
  const char last = output.data.back();
  unfinished = last == '\n' || last == '\r' ? std::nullopt : std::optional(source);
  if (last == '\r') after_return_.insert(source);
  return text;
}

}  // namespace plaunch
