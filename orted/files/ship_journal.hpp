#pragma once

#include <unordered_map>

#include "common/sys/descriptor.hpp"
#include "common/wire/file_messages.hpp"
#include "common/wire/framing.hpp"

namespace plaunch {

/// The source of one shipped path, as it was when that was last shipped.
struct ShippedFile {
  wire::FileEntry entry;
  std::string hash;
  std::string job_id;
};

template <>
inline constexpr bool wire::kIsVersioned<ShippedFile> = true;

/// What has been shipped to one folder. Its file is the line "plaunch shipped 1" and then a frame for each
/// change, so a copy that was cut off goes on where it ended. The caller holds the folder's lock. Each call
/// blocks, and throws Error.
class ShipJournal {
 public:
  explicit ShipJournal(std::string path) : path_(std::move(path)) {}

  /// Reads what others have added.
  void catch_up();
  const ShippedFile* find(const std::string& path) const;
  void add(ShippedFile file);
  /// Writes what was added.
  void flush();
  /// Starts the file anew if most of it is outdated. Only `catch_up` may follow.
  void compact();

 private:
  void reopen();

  std::string path_;
  Descriptor file_;
  ino_t inode_ = 0;
  off_t size_ = 0;  // as far as it has been read
  size_t frames_ = 0;
  std::unordered_map<std::string, ShippedFile> files_;
  std::string unwritten_;
};

}  // namespace plaunch
