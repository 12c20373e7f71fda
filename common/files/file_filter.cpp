#include "common/files/file_filter.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <span>

namespace plaunch {
namespace {

constexpr std::string_view kAnyFolders = "**";

enum class Match : uint8_t { none, start, whole };

Strings parts_of(std::string_view path) {
  Strings parts;
  for (const std::string_view part : split(path, '/')) {
    if (!part.empty() && part != ".") parts.emplace_back(part);
  }
  return parts;
}

Match compare(std::span<const std::string> pattern, std::span<const std::string> path, int flags) {
  if (path.empty()) return pattern.empty() ? Match::whole : Match::start;
  if (pattern.empty()) return Match::none;
  const bool is_any = pattern.front() == kAnyFolders;
  const Match skipped = is_any ? compare(pattern.subspan(1), path, flags) : Match::none;
  if (fnmatch(pattern.front().c_str(), path.front().c_str(), flags) != 0) return skipped;
  if (is_any && pattern.size() == 1) return Match::whole;
  return std::max(skipped, compare(pattern.subspan(is_any ? 0 : 1), path.subspan(1), flags));
}

}  // namespace

FileFilter FileFilter::matching(const Strings& patterns) {
  FileFilter filter;
  for (const std::string& pattern : patterns) {
    // "." is the folder itself.
    if (parts_of(pattern).empty()) return {};
    filter.included_.push_back({parts_of(pattern)});
  }
  return filter;
}

FileFilter FileFilter::without(const Strings& patterns) {
  FileFilter filter;
  for (const std::string& text : patterns) {
    Pattern& pattern = filter.excluded_.emplace_back(Pattern{parts_of(text), text.ends_with('/')});
    if (pattern.parts.size() == 1 && !text.starts_with('/') && !text.starts_with("./"))
      pattern.parts.emplace(pattern.parts.begin(), kAnyFolders);
  }
  return filter;
}

std::string FileFilter::literal(std::string_view path) {
  std::string pattern = "/";
  for (const char c : path) {
    if (contains("*?[\\", {&c, 1})) pattern += '\\';
    pattern += c;
  }
  return pattern;
}

FileFilter::Verdict FileFilter::judge(std::string_view path) const {
  if (included_.empty()) return Verdict::take;
  const Strings parts = parts_of(path);
  Verdict verdict = Verdict::leave;
  for (const Pattern& pattern : included_) {
    const Match match = compare(pattern.parts, parts, FNM_PERIOD);
    if (match == Match::whole) return Verdict::take;
    // Through links, ** could go round for ever.
    const auto any = std::ranges::find(pattern.parts, kAnyFolders) - pattern.parts.begin();
    if (match == Match::start)
      verdict = std::max(verdict, std::ssize(parts) <= any ? Verdict::search_through : Verdict::search);
  }
  return verdict;
}

bool FileFilter::excludes(std::string_view path, bool is_folder) const {
  if (excluded_.empty()) return false;
  const Strings parts = parts_of(path);
  return std::ranges::any_of(excluded_, [&](const Pattern& pattern) {
    return (is_folder || !pattern.is_for_folders) && compare(pattern.parts, parts, 0) == Match::whole;
  });
}

}  // namespace plaunch
