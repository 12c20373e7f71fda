#pragma once

// Messages that copy folders: --ship, --carry and --collect. A source first lists its files, the receivers
// say which they want, and those then follow. The client protocol and a shipped folder's journal carry some
// of these structs too, so add members only at the end.

#include "common/wire/job_messages.hpp"

namespace plaunch::wire {

struct FileEntry {
  enum class Kind : uint8_t { file, folder, link };

  std::string path;  // within the folder
  Kind kind = Kind::file;
  uint32_t mode = 0;
  uint64_t size = 0;
  int64_t modified = 0;  // nanoseconds since 1970, as is the next; zero for a folder
  int64_t changed = 0;
  std::string target;

  bool operator==(const FileEntry&) const = default;
};

struct FileChunk {
  enum class End : uint8_t { not_yet, whole, vanished };

  uint32_t file = 0;  // its position in the list
  End end = End::not_yet;
  std::string data;
  std::string hash;  // of a whole file, where the receiver wants one
};

/// Part of the list, or of the files.
struct FolderPiece {
  std::vector<FileEntry> entries;
  bool ends_list = false;
  std::vector<FileChunk> chunks;
  bool is_last = false;
  uint64_t bytes_sent = 0;
  uint64_t bytes_in_all = 0;
};

/// Positions in a list; the last is not included.
struct FileRange {
  uint32_t first = 0;
  uint32_t end = 0;
};

/// Down: these hosts are about to get a folder. The others answer Consumed with no total.
struct BeginCopy {
  Feed feed = Feed::shipped;
  std::vector<HostId> hosts;
};

/// Down, to the hosts that still want more. In Consumed it counts as one.
struct CopyPiece {
  Feed feed = Feed::shipped;
  FolderPiece piece;
};

/// Up, merged at each level, ahead of the Consumed for the list's end: the files that some host lacks.
struct Wanted {
  std::vector<FileRange> files;
};

/// Adds to `into`, which stays sorted and without overlaps.
void merge(Wanted& into, const Wanted& more);

/// Down to one host, which answers Pulled unless it has sent its last piece.
struct Pull {
  HostId host{};
  Strings patterns;
  std::optional<Wanted> wanted;  // once, after the list; without it, all files follow
};

/// Up. It needs no credit, since it was asked for.
struct Pulled {
  HostId host{};
  FolderPiece piece;
  std::optional<Fault> fault;  // in place of the rest or, with the last piece, of what it has left out
};

}  // namespace plaunch::wire
