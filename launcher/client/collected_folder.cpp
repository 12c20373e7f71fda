#include "launcher/client/collected_folder.hpp"

#include <unistd.h>

#include "common/sys/blocking.hpp"
#include "common/sys/folders.hpp"

namespace plaunch {
namespace {

using wire::FileChunk;
using wire::FileEntry;

bool exists(const std::string& path) {
  struct stat info {};
  return lstat(path.c_str(), &info) == 0;
}

/// The hosts of --remote-shell can have any names.
std::string folder_name(const std::string& host) {
  return host == "." || host == ".." ? "_" + host : replaced(host, "/", "_");
}

}  // namespace

CollectedFolder::CollectedFolder(const std::string& parent, const std::string& host)
    : parent_(parent), path_(formatted("{}/{}", parent, folder_name(host))) {
  move_aside();
}

void CollectedFolder::check_parent(const std::string& parent) {
  const Blocking blocking(parent);
  std::string path = parent;
  while (!path.empty() && !exists(path) && errno == ENOENT) path = folder_of(path);
  if (access((path.empty() ? "." : path + "/.").c_str(), W_OK | X_OK) != 0)
    throw_errno(formatted("cannot collect to {}", parent));
}

void CollectedFolder::move_aside() const {
  const Blocking blocking(path_, Blocking::Limit::mid_job);
  for (uint32_t number = 1; exists(path_); ++number) {
    const std::string older = formatted("{}.{}", path_, number);
    // Another job may be doing the same, but rename never replaces a folder that has files.
    if (!exists(older) && rename(path_.c_str(), older.c_str()) != 0 && errno != ENOENT && errno != ENOTEMPTY)
      throw_errno(formatted("cannot rename {} to {}", path_, older));
  }
}

void CollectedFolder::take(const wire::FolderPiece& piece) {
  const Blocking blocking(path_, Blocking::Limit::mid_job);
  if (std::exchange(has_failed_, true)) return;
  if (!writer_ && !piece.entries.empty()) {
    make_folders(parent_);
    while (mkdir(path_.c_str(), 0777) != 0) {
      if (errno != EEXIST) throw_errno(formatted("cannot make the folder {}", path_));
      move_aside();
    }
    writer_.emplace(path_, FolderWriter::Links::refuse);
  }
  for (const FileEntry& sent : piece.entries) {
    FileEntry& entry = entries_.emplace_back(sent);
    entry.mode &= 0777;
    if (entry.kind != FileEntry::Kind::file) writer_->make(entry);
  }
  for (const FileChunk& chunk : piece.chunks) {
    if (chunk.file >= entries_.size()) throw Error("it sent a file that it had not listed");
    if (chunk.end != FileChunk::End::vanished) writer_->append(entries_[chunk.file], chunk);
    if (chunk.end == FileChunk::End::whole) writer_->commit(entries_[chunk.file]);
  }
  has_failed_ = false;
}

}  // namespace plaunch
