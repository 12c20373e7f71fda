#pragma once

#include <sys/stat.h>

#include <deque>

#include "common/files/file_filter.hpp"
#include "common/sys/crypto.hpp"
#include "common/sys/descriptor.hpp"
#include "common/wire/file_messages.hpp"

namespace plaunch {

/// How the name of a file that is still being written starts. Such a file is never copied.
constexpr std::string_view kPartialFileMark = ".plaunch-part-";

int64_t nanoseconds_of(timespec time);

/// The source of a copy: first the list of a folder's files and then their contents, a piece at a time. Links
/// stay links. It blocks.
class FolderReader {
 public:
  /// A folder to ship must be whole, and its files are hashed. Of a host's files, all that can be read are
  /// wanted.
  enum class Use : uint8_t { ship, pull };

  FolderReader(std::string folder, FileFilter filter, Use use);

  /// Empty after the last. A folder that is missing has no files. Throws Error.
  std::optional<wire::FolderPiece> next();
  /// After the list. Without it, all files follow.
  void want(const wire::Wanted& wanted);
  /// Why it has left something out of a pull.
  const std::string& first_failure() const { return first_failure_; }
  /// The sockets, FIFOs and devices that the list has left out since the last call.
  Strings take_special_files() { return std::exchange(special_, {}); }

 private:
  struct Visit {
    std::string path;
    bool is_taken = false;  // as part of a folder that is
  };

  std::string path_of(const std::string& within) const {
    return within.empty() ? folder_ : folder_ + "/" + within;
  }
  /// For the current errno.
  void fail_to_read(const std::string& path);
  wire::FileChunk give_up_file();
  void list(wire::FolderPiece& piece);
  void enter(const Visit& folder);
  std::optional<wire::FileEntry> visit(const Visit& next);
  wire::FileChunk read_chunk(size_t most);

  std::string folder_;
  FileFilter filter_;
  Use use_;
  std::string first_failure_;
  enum class Stage : uint8_t { unlisted, listing, reading, done } stage_ = Stage::unlisted;
  std::vector<Visit> unvisited_;  // the last is next
  std::vector<wire::FileEntry> entries_;
  Strings special_;
  std::deque<uint32_t> unread_;
  Descriptor file_;    // the first of those
  uint64_t left_ = 0;  // of that, since it may be growing
  Sha256 hash_;
  uint64_t bytes_sent_ = 0;
  uint64_t bytes_in_all_ = 0;
};

}  // namespace plaunch
