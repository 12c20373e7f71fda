#pragma once

#include "common/files/folder_writer.hpp"

namespace plaunch {

/// One host's folder under --collect-to. Nothing that the host sends leads out of it. Each call blocks, and
/// throws Error.
class CollectedFolder {
 public:
  /// Renames an earlier one. It makes its own only for a first file.
  CollectedFolder(const std::string& parent, const std::string& host);

  /// After a failure it takes no more.
  void take(const wire::FolderPiece& piece);

  /// For the start of a job, so that its results will have a place.
  static void check_parent(const std::string& parent);

 private:
  void move_aside() const;

  std::string parent_;
  std::string path_;
  std::optional<FolderWriter> writer_;
  std::vector<wire::FileEntry> entries_;
  bool has_failed_ = false;
};

}  // namespace plaunch
