#include "common/files/folder_reader.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "common/sys/blocking.hpp"
#include "common/sys/folders.hpp"

namespace plaunch {
namespace {

using wire::FileChunk;
using wire::FileEntry;

// Each piece is quick to make and to write, so one deadline suits them all.
constexpr size_t kPieceSize = size_t{256} * 1024;
constexpr size_t kMostVisits = 2048;
constexpr size_t kMostChunks = 256;

}  // namespace

int64_t nanoseconds_of(timespec time) { return time.tv_sec * 1'000'000'000 + time.tv_nsec; }

FolderReader::FolderReader(std::string folder, FileFilter filter, Use use)
    : folder_(std::move(folder)), filter_(std::move(filter)), use_(use) {}

void FolderReader::fail_to_read(const std::string& path) {
  if (first_failure_.empty()) first_failure_ = formatted("cannot read {}: {}", path, error_text(errno));
  if (use_ == Use::ship) throw Error(first_failure_);
}

FileChunk FolderReader::give_up_file() {
  FileChunk chunk{unread_.front(), FileChunk::End::vanished};
  if (errno != ENOENT) fail_to_read(path_of(entries_[chunk.file].path));
  unread_.pop_front();
  file_.reset();
  return chunk;
}

std::optional<wire::FolderPiece> FolderReader::next() {
  if (stage_ == Stage::done) return std::nullopt;
  // A failure is the end.
  const Stage stage = std::exchange(stage_, Stage::done);
  wire::FolderPiece piece;
  if (stage == Stage::unlisted) enter({});
  if (stage != Stage::reading) list(piece);
  for (size_t size = 0;
       stage == Stage::reading && !unread_.empty() && size < kPieceSize && piece.chunks.size() < kMostChunks;)
    size += piece.chunks.emplace_back(read_chunk(kPieceSize - size)).data.size();
  piece.is_last = stage == Stage::reading && unread_.empty();
  piece.bytes_sent = bytes_sent_;
  piece.bytes_in_all = std::max(bytes_in_all_, bytes_sent_);
  if (!piece.is_last) stage_ = unvisited_.empty() ? Stage::reading : Stage::listing;
  return piece;
}

void FolderReader::list(wire::FolderPiece& piece) {
  for (size_t visits = 0; visits < kMostVisits && !unvisited_.empty(); ++visits) {
    const Visit next = std::move(unvisited_.back());
    unvisited_.pop_back();
    if (auto entry = visit(next)) piece.entries.push_back(entries_.emplace_back(std::move(*entry)));
  }
  piece.ends_list = unvisited_.empty();
  if (piece.ends_list) want({{{0, UINT32_MAX}}});
}

void FolderReader::enter(const Visit& folder) {
  const std::string path = path_of(folder.path);
  const Blocking blocking(path);
  const auto first = static_cast<ptrdiff_t>(unvisited_.size());
  std::error_code error;
  for (std::filesystem::directory_iterator entry(path, error), end; entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (!name.starts_with(kPartialFileMark))
      unvisited_.push_back(
          {folder.path.empty() ? name : formatted("{}/{}", folder.path, name), folder.is_taken});
  }
  // As in a shell, a search passes over what it may not enter.
  const bool is_only_searched = !folder.is_taken && !folder.path.empty();
  errno = error.value();
  if (error && errno != ENOENT && !(is_only_searched && errno == EACCES)) fail_to_read(path);
  std::sort(unvisited_.begin() + first, unvisited_.end(),
            [](const Visit& a, const Visit& b) { return a.path > b.path; });
}

std::optional<FileEntry> FolderReader::visit(const Visit& next) {
  using Verdict = FileFilter::Verdict;
  const Verdict verdict = next.is_taken ? Verdict::take : filter_.judge(next.path);
  if (verdict == Verdict::leave || filter_.excludes(next.path, false)) return std::nullopt;
  const std::string path = path_of(next.path);
  const Blocking blocking(path);
  struct stat info {};
  if ((verdict == Verdict::search_through ? stat : lstat)(path.c_str(), &info) != 0) {
    if (errno != ENOENT && verdict == Verdict::take) fail_to_read(path);
    return std::nullopt;
  }
  if (S_ISDIR(info.st_mode) && filter_.excludes(next.path, true)) return std::nullopt;
  if (S_ISDIR(info.st_mode)) enter({next.path, verdict == Verdict::take});
  if (verdict != Verdict::take) return std::nullopt;

  FileEntry entry{next.path, FileEntry::Kind::folder, info.st_mode & 07777};
  if (S_ISDIR(info.st_mode)) return entry;
  entry.modified = nanoseconds_of(info.st_mtim);
  entry.changed = nanoseconds_of(info.st_ctim);
  if (S_ISLNK(info.st_mode)) {
    entry.kind = FileEntry::Kind::link;
    entry.target = link_target(path);
    return entry.target.empty() ? std::nullopt : std::optional(entry);
  }
  if (!S_ISREG(info.st_mode)) {
    special_.push_back(next.path);
    return std::nullopt;
  }
  entry.kind = FileEntry::Kind::file;
  entry.size = static_cast<uint64_t>(info.st_size);
  return entry;
}

void FolderReader::want(const wire::Wanted& wanted) {
  unread_.clear();
  bytes_in_all_ = 0;
  for (const wire::FileRange range : wanted.files) {
    for (uint32_t file = range.first; file < std::min<size_t>(range.end, entries_.size()); ++file) {
      if (entries_[file].kind != FileEntry::Kind::file) continue;
      unread_.push_back(file);
      bytes_in_all_ += entries_[file].size;
    }
  }
}

FileChunk FolderReader::read_chunk(size_t most) {
  FileChunk chunk{unread_.front()};
  const std::string path = path_of(entries_[chunk.file].path);
  const Blocking blocking(path);
  if (!file_) {
    // It may have become a FIFO.
    file_.reset(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    struct stat info {};
    if (!file_ || fstat(file_.get(), &info) != 0) return give_up_file();
    left_ = static_cast<uint64_t>(info.st_size);
    hash_ = {};
  }
  chunk.data.resize(std::min<uint64_t>(most, left_));
  const ssize_t size = read(file_.get(), chunk.data.data(), chunk.data.size());
  if (size < 0) return give_up_file();
  chunk.data.resize(static_cast<size_t>(size));
  left_ -= chunk.data.size();
  bytes_sent_ += chunk.data.size();
  if (use_ == Use::ship) hash_.add(chunk.data);
  if (left_ > 0 && size > 0) return chunk;
  chunk.end = FileChunk::End::whole;
  if (use_ == Use::ship) chunk.hash = hash_.finish();
  file_.reset();
  unread_.pop_front();
  return chunk;
}

}  // namespace plaunch
