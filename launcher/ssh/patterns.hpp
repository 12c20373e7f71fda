#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "common/values/text.hpp"

namespace plaunch {

/// Bounds work that no index can make linear.
class WorkLimit {
 public:
  WorkLimit(uint64_t steps, std::string refusal) : left_(steps), refusal_(std::move(refusal)) {}
  /// Throws Error once the steps are used up.
  void spend(uint64_t steps);

 private:
  uint64_t left_;
  std::string refusal_;
};

/// To ssh, a list with commas that has a longer pattern matches nothing.
constexpr size_t kLongestPattern = 1022;

/// OpenSSH's wildcards, * and ?. Not fnmatch, to which the brackets of "[host]:port" would mean something.
bool matches_pattern(std::string_view name, std::string_view pattern);

/// Lists of OpenSSH's patterns, filed so that a name is tried only against those that begin or end as it
/// does.
class PatternIndex {
 public:
  /// Returns the list's number; they count from 0.
  size_t add(const std::vector<std::string_view>& patterns);
  /// The lists, in order, in which a pattern matches and none with a ! does.
  std::vector<size_t> lists_matching(const std::string& name, WorkLimit& limit) const;

 private:
  struct Entry {
    size_t list = 0;
    bool excludes = false;
    std::string pattern;
  };
  /// Patterns by the plain text at one of their ends.
  struct Shelf {
    size_t count(std::string_view text) const;

    std::map<std::string, std::vector<Entry>, std::less<>> entries;
    std::set<size_t> lengths;
  };

  size_t lists_ = 0;
  std::unordered_map<std::string, std::vector<Entry>> plain_;
  Shelf by_start_;
  Shelf by_end_;
};

}  // namespace plaunch
