#include "launcher/client/tags.hpp"

#include <array>
#include <ctime>

namespace plaunch {
namespace {

std::string time_text(WallTime time, const char* format) {
  const time_t seconds = std::chrono::system_clock::to_time_t(time);
  tm local{};
  std::array<char, 32> text{};
  strftime(text.data(), text.size(), format, localtime_r(&seconds, &local));
  return text.data();
}

const char* stream_name(Stream stream) { return stream == Stream::out ? "stdout" : "stderr"; }

std::string field(char letter, const Speaker& speaker) {
  switch (letter) {
    case 'r': return std::to_string(speaker.rank);
    case 'R': return formatted("{:0{}}", speaker.rank, speaker.digits);
    case 'h': return std::string(speaker.host);
    case 's': return stream_name(speaker.stream);
    case 'g': return "0";
    case 't': return time_text(speaker.time, "%Y-%m-%d %H:%M:%S");
    case 'c': return time_text(speaker.time, "%a %b %e %H:%M:%S %Y");
    case 'i':
      return formatted("{}.{:03}", time_text(speaker.time, "%Y-%m-%dT%H:%M:%S"),
                       std::chrono::duration_cast<Millis>(speaker.time.time_since_epoch()).count() % 1000);
    default: return {letter};
  }
}

}  // namespace

std::string expand_pattern(std::string_view pattern, const Speaker& speaker) {
  std::string text;
  for (size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i] == '%' && i + 1 < pattern.size()) {
      text += field(pattern[++i], speaker);
    } else {
      text += pattern[i];
    }
  }
  return text;
}

std::string tag_pattern_of(const OutputOptions& options) {
  if (!options.tag_pattern.empty()) return options.tag_pattern;
  return std::string(options.timestamp ? "%i " : "") + (options.tag ? "[%r@%h] " : "");
}

std::string as_xml(std::string_view data, const Speaker& speaker) {
  std::string text;
  while (!data.empty()) {
    const std::string_view line = data.substr(0, std::min(data.find('\n'), data.size() - 1) + 1);
    data.remove_prefix(line.size());
    text += formatted("<{} rank=\"{}\">", stream_name(speaker.stream), speaker.rank);
    for (const char c : line) {
      const auto byte = static_cast<unsigned char>(c);
      text += c == '&'                  ? "&amp;"
              : c == '<'                ? "&lt;"
              : c == '>'                ? "&gt;"
              : byte < 32 || byte > 126 ? formatted("&#{:03};", byte)
                                        : std::string(1, c);
    }
    text += formatted("</{}>\n", stream_name(speaker.stream));
  }
  return text;
}

}  // namespace plaunch
