#pragma once

#include "common/link/link.hpp"
#include "common/sys/descriptor.hpp"
#include "common/sys/event_loop.hpp"
#include "orted/tree/attempt.hpp"

namespace plaunch {

/// bootstrap.sh as one line, and that line as a command for any login shell.
const std::string& bootstrap_script();
std::string bootstrap_command();

/// The running daemon's own executable. Both the constructor and `read` block, and throw Error.
class DaemonImage {
 public:
  explicit DaemonImage(std::string shown_path);

  /// Unique to this build; its name in a cache.
  const std::string& name() const { return name_; }
  size_t size() const { return size_; }
  std::string read() const;

 private:
  std::string shown_path_;
  Descriptor file_;
  size_t size_ = 0;
  std::string name_;
};

/// As `uname -m` names it.
std::string own_architecture();
/// Why a host of another architecture cannot run our daemon, and what to do.
std::string other_architecture_text(std::string_view architecture);

/// The parent's side of bootstrap.sh, up to the daemon's hello.
class Bootstrap {
 public:
  struct Outcome {
    bool greeted = false;
    bool wants_upload = false;
    std::optional<std::string> path;  // what the script is about to touch
    std::optional<AttemptFailure> failure;
  };

  Bootstrap(EventLoop& loop, Link& link, const DaemonImage& image, const SpawnOptions& options,
            const Attempt& attempt);

  /// The login has got as far as running the script.
  bool has_started() const { return has_started_; }
  Outcome on_line(const std::string& line);
  void upload(SharedBytes image);
  /// Call when the link has drained: the upload goes a piece at a time.
  void continue_upload();

 private:
  void request(size_t blank_lines);

  Link& link_;
  const SpawnOptions& options_;
  std::string request_;
  Timer repeat_;
  bool has_started_ = false;
  SharedBytes image_;
  size_t uploaded_ = 0;
};

}  // namespace plaunch
