#pragma once

#include <optional>
#include <string>

#include "common/sys/descriptor.hpp"

namespace plaunch {

/// The path of the plain file that a standard descriptor is open on; nothing for a pipe or terminal.
std::optional<std::string> plain_file_at(int fd);

/// The descriptor of plaunch's stdout or stderr, if `path` names the same file.
std::optional<int> own_stream_at(const std::string& path);

/// A file that plaunch writes for its user. Each call blocks with the path named, and throws Error.
class OpenFile {
 public:
  /// `role` comes before the path in errors, as "the report ". `flags` are added to O_WRONLY.
  OpenFile(std::string path, std::string role, int flags);
  OpenFile(OpenFile&&) = default;
  OpenFile& operator=(OpenFile&&) = default;
  ~OpenFile();

  void write(std::string_view bytes);
  void close();

  int fd() const { return file_.get(); }
  /// Its reader would take a close for the end.
  bool is_pipe() const { return is_pipe_; }

 private:
  void check(int error) const;

  std::string path_;
  std::string role_;
  bool is_pipe_;
  Descriptor file_;
};

}  // namespace plaunch
