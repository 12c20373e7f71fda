#include "common/wire/file_messages.hpp"

#include <algorithm>
#include <utility>

namespace plaunch::wire {

void merge(Wanted& into, const Wanted& more) {
  std::vector<FileRange> all;
  std::ranges::merge(std::exchange(into.files, {}), more.files, std::back_inserter(all), {},
                     &FileRange::first, &FileRange::first);
  for (const FileRange range : all) {
    if (into.files.empty() || into.files.back().end < range.first) into.files.push_back(range);
    into.files.back().end = std::max(into.files.back().end, range.end);
  }
}

}  // namespace plaunch::wire
