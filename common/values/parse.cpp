#include "common/values/parse.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

namespace plaunch {
namespace {

struct Measure {
  double number = 0;
  std::string unit;
};

std::optional<Measure> parse_measure(std::string_view text) {
  const size_t unit_start = std::min(text.find_first_not_of("0123456789."), text.size());
  Measure measure{0, lowered(trimmed(text.substr(unit_start)))};
  const char* end = text.data() + unit_start;
  const auto parsed = std::from_chars(text.data(), end, measure.number, std::chars_format::fixed);
  if (parsed.ec != std::errc{} || parsed.ptr != end) return std::nullopt;
  return measure;
}

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::vector<size_t>> table(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        table[i][j] = i + j;
        continue;
      }
      table[i][j] = std::min(
          {table[i - 1][j] + 1, table[i][j - 1] + 1, table[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      const bool swapped = i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1];
      if (swapped) table[i][j] = std::min(table[i][j], table[i - 2][j - 2] + 1);
    }
  }
  return table.back().back();
}

}  // namespace

uint32_t parse_count(std::string_view text, uint32_t least, uint32_t most) {
  const auto count = to_number<uint32_t>(text);
  if (count && *count >= least && *count <= most) return *count;
  throw Error(formatted("{} is not a whole number from {} to {}", quoted_text(text), least, most));
}

Millis parse_duration(std::string_view text) {
  static const std::map<std::string, double> units{{"ms", 1},   {"", 1e3},     {"s", 1e3},
                                                   {"m", 60e3}, {"h", 3600e3}, {"d", 86400e3}};
  constexpr double kLongest = 3650 * 86400e3;
  const auto measure = parse_measure(text);
  const auto unit = measure ? units.find(measure->unit) : units.end();
  if (unit == units.end() || measure->number * unit->second > kLongest) {
    throw Error(formatted("{} is not a duration such as 30, 500ms, 5m or 2h", quoted_text(text)));
  }
  return Millis(std::llround(measure->number * unit->second));
}

uint64_t parse_size(std::string_view text) {
  if (text == "0") return 0;
  const auto measure = parse_measure(text);
  if (measure && !measure->unit.empty()) {
    const size_t power = std::string_view("kmgt").find(measure->unit[0]) + 1;
    const std::string suffix = measure->unit.substr(1);
    const double bytes = std::ldexp(measure->number, static_cast<int>(10 * power));
    if (power > 0 && (suffix.empty() || suffix == "b" || suffix == "i" || suffix == "ib") && bytes < 0x1p56) {
      return static_cast<uint64_t>(std::llround(bytes));
    }
  }
  throw Error(formatted("{} is not a size with a unit from K to T, such as 512M or 16G", quoted_text(text)));
}

bool parse_flag(std::string_view text) {
  const std::string word = lowered(text);
  if (word == "1" || word == "true" || word == "yes" || word == "on") return true;
  if (word == "0" || word == "false" || word == "no" || word == "off") return false;
  throw Error(formatted("{} is neither yes nor no", quoted_text(text)));
}

Strings parse_words(std::string_view text) {
  Strings result;
  bool in_word = false;
  char quote = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (quote == 0 && (c == ' ' || c == '\t' || c == '\n' || c == '\r')) {
      in_word = false;
      continue;
    }
    if (!std::exchange(in_word, true)) result.emplace_back();
    const bool escapes = c == '\\' && i + 1 < text.size() &&
                         (quote == 0 || (quote == '"' && (text[i + 1] == '"' || text[i + 1] == '\\')));
    if (escapes) {
      result.back() += text[++i];
    } else if (quote == 0 ? c == '\'' || c == '"' : c == quote) {
      quote = quote == 0 ? c : '\0';
    } else {
      result.back() += c;
    }
  }
  if (quote != 0) throw Error(formatted("{} has a quote that is not closed", quoted_text(text)));
  return result;
}

std::optional<std::string> closest_word(std::string_view word, const Strings& candidates) {
  if (word.size() > 64) return std::nullopt;
  std::optional<std::string> closest;
  size_t best = std::max<size_t>(1, word.size() / 3) + 1;
  for (const std::string& candidate : candidates) {
    if (const size_t distance = edit_distance(word, candidate); distance < best && distance < word.size()) {
      best = distance;
      closest = candidate;
    }
  }
  return closest;
}

std::string quoted_text(std::string_view text) {
  constexpr size_t kLongest = 80;
  std::string shown = "'";
  for (const char c : text.substr(0, kLongest)) {
    const auto byte = static_cast<unsigned char>(c);
    shown += byte < 0x20 || byte == 0x7f ? formatted("\\x{:02x}", byte) : std::string(1, c);
  }
  return shown + (text.size() > kLongest ? "...'" : "'");
}

}  // namespace plaunch
