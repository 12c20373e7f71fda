#include "launcher/ssh/patterns.hpp"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <string>
#include <string_view>
#include <vector>

#include "common/values/error.hpp"

namespace plaunch {

void WorkLimit::spend(uint64_t steps) {
  if (steps > left_) throw Error(refusal_);
  left_ -= steps;
}

bool matches_pattern(std::string_view name, std::string_view pattern) {
  size_t at = 0;
  size_t star = std::string_view::npos;
  size_t resume = 0;
  for (size_t i = 0; i < name.size();) {
    if (at < pattern.size() && pattern[at] == '*') {
      star = at++;
      resume = i;
    } else if (at < pattern.size() && (pattern[at] == '?' || pattern[at] == name[i])) {
      ++at;
      ++i;
    } else if (star != std::string_view::npos) {
      at = star + 1;
      i = ++resume;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', at) == std::string_view::npos;
}

size_t PatternIndex::Shelf::count(std::string_view text) const {
  const auto found = entries.find(text);
  return found == entries.end() ? 0 : found->second.size();
}

size_t PatternIndex::add(const std::vector<std::string_view>& patterns) {
  for (std::string_view pattern : patterns) {
    const bool excludes = pattern.starts_with('!');
    if (excludes) pattern.remove_prefix(1);
    const std::string_view start = pattern.substr(0, pattern.find_first_of("*?"));
    if (start == pattern) {
      plain_[std::string(pattern)].push_back({lists_, excludes});
      continue;
    }
    // The less crowded end tells more: "node*.rack7" differs from its kin at the end, "rack7*.org" at the
    // start.
    const std::string_view end = pattern.substr(pattern.find_last_of("*?") + 1);
    const bool uses_end = start.empty() || (!end.empty() && by_end_.count(end) < by_start_.count(start));
    Shelf& shelf = uses_end ? by_end_ : by_start_;
    const std::string_view text = uses_end ? end : start;
    shelf.entries[std::string(text)].push_back({lists_, excludes, std::string(pattern)});
    shelf.lengths.insert(text.size());
  }
  return lists_++;
}

std::vector<size_t> PatternIndex::lists_matching(const std::string& name, WorkLimit& limit) const {
  std::vector<size_t> matched;
  std::vector<size_t> excluded;
  const auto try_each = [&](const std::vector<Entry>& entries) {
    for (const Entry& entry : entries) {
      limit.spend(1 + entry.pattern.size() / 64);
      if (entry.pattern.empty() || matches_pattern(name, entry.pattern))
        (entry.excludes ? excluded : matched).push_back(entry.list);
    }
  };
  if (const auto found = plain_.find(name); found != plain_.end()) try_each(found->second);
  for (const Shelf* shelf : {&by_start_, &by_end_}) {
    for (const size_t length : shelf->lengths) {
      if (length > name.size()) break;
      const auto found = shelf->entries.find(
          std::string_view(name).substr(shelf == &by_end_ ? name.size() - length : 0, length));
      if (found != shelf->entries.end()) try_each(found->second);
    }
  }
  std::ranges::sort(matched);
  std::ranges::sort(excluded);
  matched.erase(std::unique(matched.begin(), matched.end()), matched.end());
  std::vector<size_t> lists;
  std::ranges::set_difference(matched, excluded, std::back_inserter(lists));
  return lists;
}

}  // namespace plaunch
