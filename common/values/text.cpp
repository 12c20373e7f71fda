#define FMT_HEADER_ONLY
// Our numbers never follow a locale, and this keeps all of std::locale out of the programs that are uploaded.
#define FMT_STATIC_THOUSANDS_SEPARATOR ','
#include "common/values/text.hpp"

#include <fmt/format.h>

#include <utf8cpp/utf8.h>
#include <algorithm>
#include <cstring>

namespace plaunch {
namespace {
constexpr std::string_view kBlanks = " \t\r\n\v\f";
}

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

std::string_view trimmed(std::string_view text) {
  const size_t first = text.find_first_not_of(kBlanks);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kBlanks) - first + 1);
}

std::string lowered(std::string_view text) {
  std::string result(text);
  for (char& c : result) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return result;
}

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (size_t end = 0; (end = text.find(separator)) != std::string_view::npos; text.remove_prefix(end + 1)) {
    pieces.push_back(text.substr(0, end));
  }
  pieces.push_back(text);
  return pieces;
}

std::vector<std::string_view> words(std::string_view text) {
  std::vector<std::string_view> found;
  for (size_t start = 0; (start = text.find_first_not_of(kBlanks, start)) != std::string_view::npos;) {
    const size_t end = std::min(text.find_first_of(kBlanks, start), text.size());
    found.push_back(text.substr(start, end - start));
    start = end;
  }
  return found;
}

bool has_word(std::string_view list, std::string_view word) {
  while (!list.empty()) {
    const std::string_view first = list.substr(0, list.find(' '));
    if (first == word) return true;
    list.remove_prefix(std::min(first.size() + 1, list.size()));
  }
  return false;
}

std::string joined(const Strings& pieces, std::string_view separator) {
  return fmt::format("{}", fmt::join(pieces, separator));
}

std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (size_t at = 0; (at = text.find(from)) != std::string_view::npos;
       text.remove_prefix(at + from.size())) {
    result.append(text.substr(0, at)).append(to);
  }
  return result.append(text);
}

void append_to_tail(std::string& tail, std::string_view more, size_t limit) {
  tail += more.substr(more.size() - std::min(more.size(), limit));
  if (tail.size() > limit) tail.erase(0, tail.size() - limit);
}

std::string_view last_line(std::string_view text) {
  text = trimmed(text);
  return trimmed(text.substr(text.rfind('\n') + 1));
}

std::optional<std::string_view> value_after(std::string_view text, std::string_view key) {
  for (const std::string_view line : split(text, '\n')) {
    if (line.starts_with(key)) return trimmed(line.substr(key.size()));
  }
  return std::nullopt;
}

std::string escaped(std::string_view text) {
  const auto is_active = [](char32_t c) {
    const bool turns_the_line_round = (c >= 0x202a && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
    return (c < 0x20 && c != '\n' && c != '\t') || (c >= 0x7f && c < 0xa0) || turns_the_line_round;
  };
  std::string shown;
  const auto add = [&](const char* from, const char* to, bool as_numbers) {
    if (!as_numbers) shown.append(from, to);
    for (; as_numbers && from != to; ++from)
      shown += formatted("\\x{:02x}", static_cast<unsigned char>(*from));
  };
  const char* const end = text.data() + text.size();
  for (const char* next = text.data(); next != end;) {
    for (const char* const invalid = utf8::find_invalid(next, end); next != invalid;) {
      const char* const start = next;
      const bool as_numbers = is_active(utf8::unchecked::next(next));
      add(start, next, as_numbers);
    }
    if (next == end) break;
    add(next, next + 1, true);
    ++next;
  }
  return shown;
}

std::string counted(uint64_t count, std::string_view noun) {
  return formatted("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string size_text(uint64_t bytes) {
  if (bytes < 1024) return formatted("{}B", bytes);
  constexpr std::string_view kUnits = "KMGT";
  double value = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; value >= 1024 && unit + 1 < kUnits.size(); ++unit) value /= 1024;
  std::string number = formatted("{:.1f}", value);
  if (number.ends_with(".0")) number.resize(number.size() - 2);
  return number + kUnits[unit];
}

std::string duration_text(Clock::duration span) { return formatted("{:g} s", to_seconds(span)); }

std::string ranges_text(std::vector<uint32_t> numbers) {
  std::sort(numbers.begin(), numbers.end());
  std::string text;
  for (size_t first = 0; first < numbers.size();) {
    size_t last = first;
    while (last + 1 < numbers.size() && numbers[last + 1] - numbers[last] <= 1) ++last;
    if (!text.empty()) text += ',';
    text += std::to_string(numbers[first]);
    if (numbers[last] != numbers[first]) text += formatted("-{}", numbers[last]);
    first = last + 1;
  }
  return text;
}

std::string signal_name(int signal) {
  const char* name = sigabbrev_np(signal);
  return name != nullptr ? formatted("SIG{}", name) : formatted("signal {}", signal);
}

}  // namespace plaunch
