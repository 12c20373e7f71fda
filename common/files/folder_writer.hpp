#pragma once

#include <sys/stat.h>

#include <set>

#include "common/sys/descriptor.hpp"
#include "common/wire/file_messages.hpp"

namespace plaunch {

/// Writes a copy into a folder. A file gets its name only when it is whole. Each call blocks, and throws an
/// Error that names the path.
class FolderWriter {
 public:
  /// Whether a path may lead through a symbolic link. Without that, none leads out of the folder.
  enum class Links : uint8_t { follow, refuse };

  FolderWriter(std::string folder, Links links);
  FolderWriter(const FolderWriter&) = delete;
  ~FolderWriter();

  /// Of a link, its own. Empty if nothing is there.
  std::optional<struct stat> status_of(const std::string& path) const;
  /// For a folder or a link.
  void make(const wire::FileEntry& entry);
  /// Files come one after the other.
  void append(const wire::FileEntry& file, const wire::FileChunk& chunk);
  void commit(const wire::FileEntry& file);
  void discard();
  /// For a file or a link.
  void remove(const std::string& path);
  /// Gives a read-only folder that it has written in its mode back.
  void pause();

 private:
  struct Place {
    int folder = -1;
    std::string name;
  };

  /// Makes the folders above it, and the last of them writable.
  Place place_of(const std::string& path);
  void rename_partial(const Place& place, const std::string& name, const std::string& path) const;
  void check(bool has_worked, const std::string& path) const;

  std::string folder_;
  int open_flags_;
  Descriptor top_;
  std::string tag_;  // tells its partial files from other writers'
  Descriptor current_;
  std::string current_path_;
  std::optional<mode_t> current_mode_;  // if that is not the mode that it has now
  std::set<std::string> swept_;         // of abandoned partial files
  Descriptor partial_;
  std::string partial_name_;
  std::string partial_for_;  // the path that it is to get
};

}  // namespace plaunch
