#include "launcher/hosts/host_names.hpp"

#include <algorithm>
#include <map>

#include "common/values/parse.hpp"

namespace plaunch {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr size_t kLongestName = 255;
constexpr uint64_t kMostNamesInRanges = 2'000'000;

struct Range {
  uint64_t first = 0;
  uint64_t last = 0;
  size_t width = 0;
};

struct Bracket {
  std::string_view before;
  std::vector<Range> ranges;
};

Range parse_range(std::string_view text) {
  text = trimmed(text);
  const size_t dash = text.find('-');
  const std::string_view low = text.substr(0, dash);
  const auto first = to_number<uint64_t>(low);
  const auto last = to_number<uint64_t>(text.substr(dash + 1));
  if (!first || !last || low.size() > 20)
    throw Error(formatted("{} is not a number or a range such as 1-8", quoted_text(text)));
  if (*last < *first)
    throw Error(formatted("the range {} runs backwards; write {}-{}", quoted_text(text), *last, *first));
  return {*first, *last, low.size()};
}

struct Pattern {
  std::vector<Bracket> brackets;
  std::string_view end;
  uint64_t count = 1;
};

Pattern parse_pattern(std::string_view text) {
  Pattern pattern{.end = text};
  std::string_view& rest = pattern.end;
  size_t length = 0;
  for (size_t open = 0; (open = rest.find('[')) != std::string_view::npos;) {
    const size_t close = rest.find(']', open);
    if (close == std::string_view::npos)
      throw Error(formatted("{} has a [ that is not closed; write n[1-8]", quoted_text(text)));
    Bracket& bracket = pattern.brackets.emplace_back(Bracket{rest.substr(0, open)});
    uint64_t count = 0;
    size_t width = 0;
    for (const std::string_view part : split(rest.substr(open + 1, close - open - 1), ',')) {
      const Range& range = bracket.ranges.emplace_back(parse_range(part));
      count += std::min<uint64_t>(range.last - range.first, kMostHosts) + 1;
      width = std::max(width, range.width);
    }
    pattern.count *= std::min<uint64_t>(count, kMostHosts + 1);
    if (pattern.count > kMostHosts)
      throw Error(formatted("{} is more than the limit of 1,000,000 hosts", quoted_text(text)));
    length += open + width;
    rest.remove_prefix(close + 1);
  }
  if (length + rest.size() > kLongestName)
    throw Error(formatted("{} is too long for a host name", quoted_text(text)));
  return pattern;
}

/// Adds the names that begin with `start`, which covers the brackets before `position`.
void add_names(const Pattern& pattern, size_t position, std::string& start, Strings& names) {
  if (position == pattern.brackets.size()) return names.push_back(std::string(start).append(pattern.end));
  const Bracket& bracket = pattern.brackets[position];
  const size_t length = start.size();
  for (const Range& range : bracket.ranges) {
    for (uint64_t step = 0; step <= range.last - range.first; ++step) {
      const std::string number = std::to_string(range.first + step);
      start.append(bracket.before)
          .append(range.width - std::min(range.width, number.size()), '0')
          .append(number);
      add_names(pattern, position + 1, start, names);
      start.resize(length);
    }
  }
}

/// Names that differ only in their last number.
struct Family {
  std::string_view prefix;
  std::string_view suffix;
  size_t width = 0;
  std::vector<uint32_t> numbers;

  std::string text() const {
    if (numbers.empty()) return std::string(prefix);
    Strings ranges;
    const std::string plain = ranges_text(numbers);
    for (const std::string_view range : split(plain, ',')) {
      Strings ends;
      for (const std::string_view end : split(range, '-')) ends.push_back(formatted("{:0>{}}", end, width));
      ranges.push_back(joined(ends, "-"));
    }
    const bool is_one = plain.find_first_not_of(kDigits) == std::string::npos;
    return formatted("{}{}{}{}{}", prefix, is_one ? "" : "[", joined(ranges, ","), is_one ? "" : "]", suffix);
  }
};

}  // namespace

std::vector<std::string_view> split_host_list(std::string_view list) {
  std::vector<std::string_view> items;
  bool in_brackets = false;
  size_t start = 0;
  for (size_t i = 0; i <= list.size(); ++i) {
    if (i < list.size() && (list[i] == '[' || list[i] == ']')) in_brackets = list[i] == '[';
    if (i < list.size() && (list[i] != ',' || in_brackets)) continue;
    if (const std::string_view item = trimmed(list.substr(start, i - start)); !item.empty())
      items.push_back(item);
    start = i + 1;
  }
  return items;
}

Strings expand_host_pattern(std::string_view pattern) {
  const Pattern parsed = parse_pattern(pattern);
  Strings names;
  names.reserve(parsed.count);
  std::string start;
  add_names(parsed, 0, start, names);
  return names;
}

void RangeBudget::spend(std::string_view list) {
  if (!contains(list, "[")) return;
  for (std::string_view word : split_host_list(list)) {
    word.remove_prefix(word.rfind('@') + 1);
    try {
      if (contains(word, "[")) names_ += parse_pattern(word.substr(0, word.rfind(']') + 1)).count;
    } catch (const Error&) {
      continue;
    }
    if (names_ > kMostNamesInRanges) {
      throw Error(
          "the ranges add up to more than the limit of 2,000,000 names; "
          "name each host once, with its slots");
    }
  }
}

std::string fold_host_names(const Strings& names, size_t most_families) {
  std::vector<Family> families;
  std::map<std::tuple<std::string_view, std::string_view, size_t>, size_t> positions;
  for (const std::string_view name : names) {
    const size_t end = name.find_last_of(kDigits) + 1;
    const size_t start = name.substr(0, end).find_last_not_of(kDigits) + 1;
    const auto number = to_number<uint32_t>(name.substr(start, end - start));
    if (!number || contains(name, ":")) {
      families.push_back({name});
      continue;
    }
    const std::string_view prefix = name.substr(0, start);
    const std::string_view suffix = name.substr(end);
    // n10 belongs with n09 where there is one, and otherwise with n9.
    const size_t digits = end - start;
    const size_t width =
        (name[start] == '0' && digits > 1) || positions.contains({prefix, suffix, digits}) ? digits : 0;
    const auto [position, is_new] = positions.try_emplace({prefix, suffix, width}, families.size());
    if (is_new) families.push_back({prefix, suffix, width});
    families[position->second].numbers.push_back(*number);
  }
  Strings texts;
  size_t left_out = 0;
  for (const Family& family : families) {
    if (texts.size() < most_families) {
      texts.push_back(family.text());
    } else {
      left_out += std::max<size_t>(1, family.numbers.size());
    }
  }
  return joined(texts, ",") + (left_out > 0 ? formatted(" and {} more", left_out) : "");
}

bool is_same_or_short_name(std::string_view a, std::string_view b) {
  if (a.size() > b.size()) std::swap(a, b);
  if (lowered(a) == lowered(b)) return true;
  return a.find_first_not_of(kDigits) != std::string_view::npos &&
         lowered(a) == lowered(b.substr(0, b.find('.')));
}

}  // namespace plaunch
