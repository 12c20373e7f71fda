#pragma once

#include "common/sys/descriptor.hpp"
#include "common/wire/job_messages.hpp"

namespace plaunch {

/// Without repeats. Throws Error if one cannot be read, or two have the same name.
Strings checked_for_preload(Strings paths);

/// The files to preload, a piece at a time.
class PreloadSource {
 public:
  explicit PreloadSource(Strings paths) : paths_(std::move(paths)) {}
  /// Throws Error.
  std::optional<wire::FilePiece> next();

 private:
  Strings paths_;
  size_t current_ = 0;
  Descriptor file_;
  uint32_t mode_ = 0;
};

}  // namespace plaunch
