#include "launcher/client/rank_output.hpp"

#include <algorithm>
#include <utility>

namespace plaunch {

void RankOutput::write(wire::Output output, std::string_view host, WallTime time, uint64_t cost) {
  if (output.rank == terminal_rank_)
    return console_.write_verbatim(output.stream, std::move(output.data), cost);
  if (output.stream == Stream::out && !is_among(output.rank, options_.shown_ranks))
    return console_.write(Stream::out, {}, cost);
  if (output.stream == Stream::out && options_.fold) {
    folded_.add(output.rank, host, output.data);
    return console_.write(Stream::out, folded_.is_full() ? folded_.take() : "", cost);
  }
  if (options_.xml && !output.data.empty()) {
    const char* start = std::exchange(is_in_xml_, true) ? "" : "<mpirun>\n";
    return console_.write(Stream::out, start + as_xml(output.data, {output.rank, output.stream, host, time}),
                          cost);
  }
  console_.write(output.stream, tag_pattern_.empty() ? std::move(output.data) : with_tags(output, host, time),
                 cost);
}

void RankOutput::finish() {
  if (options_.fold) console_.write(Stream::out, folded_.take());
  if (!options_.xml || !options_.is_shown(Stream::out)) return;
  if (is_in_xml_ || !has_finished_)
    console_.write(Stream::out, is_in_xml_ ? "</mpirun>\n" : "<mpirun>\n</mpirun>\n");
  is_in_xml_ = false;
  has_finished_ = true;
}

std::string RankOutput::with_tags(const wire::Output& output, std::string_view host, WallTime time) {
  if (output.data.empty()) return {};
  const Source source{output.rank, output.stream};
  const std::string tag = expand_pattern(tag_pattern_, {output.rank, output.stream, host, time});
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
