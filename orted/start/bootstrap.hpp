#pragma once

#include "common/link/link.hpp"
#include "common/sys/descriptor.hpp"
#include "orted/tree/attempt.hpp"

namespace plaunch {

/// bootstrap.sh as one line, and that line as a command for any login shell.
const std::string& bootstrap_script();
std::string bootstrap_command();

/// The running daemon's own executable.
class DaemonImage {
 public:
  DaemonImage();

  /// Unique to this build; its name in a cache.
  const std::string& name() const { return name_; }
  size_t size() const { return size_; }
  std::string read(size_t offset, size_t size) const;

 private:
  Descriptor file_;
  size_t size_ = 0;
  std::string name_;
};

/// Why a host of this architecture and C library ("glibc 2.31") cannot run our executable, if it cannot.
std::optional<std::string> why_incompatible(std::string_view machine, std::string_view c_library);

/// The parent's side of bootstrap.sh, up to the daemon's hello.
class Bootstrap {
 public:
  struct Outcome {
    bool greeted = false;
    bool uploading = false;
    std::optional<AttemptFailure> failure;
  };

  Bootstrap(Link& link, const DaemonImage& image, const SpawnOptions& options, const Attempt& attempt);

  Outcome on_line(const std::string& line);
  /// Call when the link has drained: the upload goes a piece at a time.
  void continue_upload();

 private:
  Link& link_;
  const DaemonImage& image_;
  const SpawnOptions& options_;
  size_t uploaded_;
};

}  // namespace plaunch
