#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "common/values/error.hpp"

namespace plaunch {

/// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(other.release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    reset(other.release());
    return *this;
  }
  ~Descriptor() { reset(); }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  int release() { return std::exchange(fd_, -1); }
  void reset(int fd = -1);
  /// Returns 0 or the errno value. A network file system may tell only now that a write has failed.
  int close();

 private:
  int fd_ = -1;
};

struct Pipe {
  Descriptor read;
  Descriptor write;
};

/// The system's words for an errno value, starting in lower case, with the limit where one was hit.
std::string error_text(int error);
/// The same for a process or thread that could not be made, where EAGAIN means a limit.
std::string creation_error_text(int error);
/// What the exception says, in words that a user knows.
std::string text_of(const std::exception& error);

/// An Error that a system call caused.
class SystemError : public Error {
 public:
  SystemError(const std::string& message, int number, int status = exit_status::kOwnFailure)
      : Error(message, status), number_(number) {}

  int number() const { return number_; }

 private:
  int number_;
};

/// Throws "`action`: cause" for the current errno.
[[noreturn]] void throw_errno(const std::string& action);
/// Takes the result of a call that returns a descriptor, or throws.
Descriptor checked(int fd, const std::string& action);

Pipe make_pipe();
std::pair<Descriptor, Descriptor> make_socket_pair();
Descriptor open_null();
Descriptor duplicate(int fd);
/// A file with no path that holds `bytes`, to be read from its start. `name` shows in /proc and in errors.
Descriptor make_memory_file(const std::string& name, std::string_view bytes);
/// Opens /dev/null on any closed standard descriptor, so that ours never take those numbers.
void fill_standard_descriptors();
/// Raises the soft limit on descriptors to the hard one, and returns what it was. Call it before any
/// thread starts.
uint64_t raise_descriptor_limit();

/// Reads to the end, or to just past `limit`. Empty, with errno set, on failure.
std::optional<std::string> read_all(int fd, size_t limit = std::string::npos);
std::optional<std::string> read_file(const std::string& path, size_t limit = std::string::npos);
/// Blocks until all is written, even on a non-blocking descriptor. Returns 0 or the errno value.
int write_all(int fd, std::string_view bytes);
/// Writes a command's answer to stdout, or throws. If the reader has gone, it exits as SIGPIPE would.
void print(std::string_view text);

}  // namespace plaunch
