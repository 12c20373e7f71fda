#include "launcher/client/pattern_files.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <utility>

#include "common/sys/blocking.hpp"
#include "common/sys/folders.hpp"

namespace plaunch {
namespace {

constexpr size_t kMostOpen = 24;
constexpr std::string_view kOption = "the pattern for output files";

}  // namespace

void PatternFiles::prepare(uint32_t ranks, size_t digits) {
  for (const std::string& pattern : options_.file_patterns) {
    if (pattern.empty()) continue;
    const size_t slash = pattern.rfind('/', pattern.find('%'));
    const std::string folder = slash == std::string::npos ? "." : pattern.substr(0, slash + 1);
    make_folders(folder);
    const Blocking blocking(folder);
    if (access(folder.c_str(), W_OK) != 0 && !status_of(pattern))
      throw_errno(formatted("cannot write in {}", folder));
    if (contains(pattern, "%h") || contains(pattern, "%t")) continue;
    for (Rank rank = 0; rank < (contains(pattern, "%") ? ranks : 1); ++rank) {
      const std::string path = expand_pattern(pattern, {.rank = rank, .digits = digits});
      if (options_.xml || status_of(path)) file_at(path);
    }
  }
}

OpenFile& PatternFiles::file_at(const std::string& path) {
  if (const auto known = open_.find(path); known != open_.end()) return known->second;
  // A pipe stays open, or its reader would take that for the end.
  for (auto entry = open_.begin(); open_.size() >= kMostOpen && entry != open_.end();) {
    if (entry->second.is_pipe()) {
      ++entry;
    } else {
      open_.extract(entry++).mapped().close();
    }
  }
  const Blocking blocking(path, Blocking::Limit::mid_job);
  const bool is_new = !paths_.contains(path);
  if (is_new) inputs_.guard(kOption, path);
  if (is_new && contains(path, "/")) make_folders(path.substr(0, path.rfind('/') + 1));
  OpenFile& file = open_.try_emplace(path, path, "", O_APPEND | O_CREAT).first->second;
  paths_.insert(path);
  struct stat info {};
  if (fstat(file.fd(), &info) != 0 || !emptied_.emplace(info.st_dev, info.st_ino).second) return file;
  if (S_ISREG(info.st_mode) && !options_.keeps_files && !own_stream_at(path) && ftruncate(file.fd(), 0) != 0)
    throw_errno(formatted("cannot empty {}", path));
  if (options_.xml) file.write("<mpirun>\n");
  return file;
}

void PatternFiles::write(std::string_view text, const Speaker& speaker) {
  const std::string& pattern = options_.file_patterns.at(static_cast<size_t>(speaker.stream));
  if (!pattern.empty())
    file_at(expand_pattern(pattern, speaker)).write(options_.xml ? as_xml(text, speaker) : text);
}

void PatternFiles::close() {
  if (options_.xml) {
    for (const std::string& path : paths_) file_at(path).write("</mpirun>\n");
  }
  for (auto& entry : std::exchange(open_, {})) entry.second.close();
}

}  // namespace plaunch
