#include "common/wire/greeting.hpp"

namespace plaunch::wire {
namespace {
constexpr std::string_view kMarker = "PLAUNCH:";
constexpr size_t kLongestLine = 8192;
constexpr size_t kLongestQuote = 300;
}  // namespace

std::string marked_line(std::string_view text) { return formatted("\n{}{}\n", kMarker, text); }

std::string hello_line() { return marked_line(formatted("hello {}", source_id())); }

std::string ended_line() { return marked_line("ended"); }

std::optional<std::string> GreetingReader::next() {
  std::optional<std::string> found;
  size_t start = 0;
  for (size_t end = 0; !found && (end = buffer_.find('\n', start)) != std::string::npos; start = end + 1) {
    const std::string_view line = std::string_view(buffer_).substr(start, end - start);
    if (const size_t mark = line.rfind(kMarker); mark != std::string_view::npos) {
      found = trimmed(line.substr(mark + kMarker.size()));
      came_through_terminal_ = line.ends_with('\r');
    } else if (!trimmed(line).empty()) {
      other_line_ = trimmed(line).substr(0, kLongestQuote);
    }
  }
  buffer_.erase(0, start);
  if (!found && buffer_.size() > kLongestLine) buffer_.erase(0, buffer_.size() - kLongestLine);
  return found;
}

}  // namespace plaunch::wire
