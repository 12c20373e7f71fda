#include "launcher/client/open_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "common/sys/blocking.hpp"
#include "common/sys/folders.hpp"

namespace plaunch {

using Limit = Blocking::Limit;

std::optional<std::string> plain_file_at(int fd) {
  std::string path = link_target(formatted("/proc/self/fd/{}", fd));
  const Blocking blocking(path);
  struct stat info {};
  // Even isatty asks a FUSE server, and this is the first of those calls.
  if (isatty(fd) != 0 || fstat(fd, &info) != 0 || !S_ISREG(info.st_mode)) return std::nullopt;
  return path;
}

std::optional<int> own_stream_at(const std::string& path) {
  const Blocking blocking(path);
  const auto file = status_of(path);
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) {
    struct stat own {};
    if (file && fstat(fd, &own) == 0 && own.st_dev == file->st_dev && own.st_ino == file->st_ino) return fd;
  }
  return std::nullopt;
}

OpenFile::OpenFile(std::string path, std::string role, int flags)
    : path_(std::move(path)), role_(std::move(role)), is_pipe_(plaunch::is_pipe(path_)) {
  const Blocking blocking(path_, is_pipe_ ? Limit::none : Limit::launch_timeout);
  // Opened anew, it would have a position of its own, and the two would write over each other.
  const auto stream = is_pipe_ ? std::nullopt : own_stream_at(path_);
  file_ = stream ? duplicate(*stream)
                 : Descriptor(open(path_.c_str(), O_WRONLY | O_CLOEXEC | O_NOCTTY | flags, 0666));
  check(file_ ? 0 : errno);
}

OpenFile::~OpenFile() {
  if (!file_) return;
  const Blocking blocking(path_, Limit::mid_job);
  file_.reset();
}

void OpenFile::write(std::string_view bytes) {
  const Blocking blocking(path_, is_pipe_ ? Limit::none : Limit::mid_job);
  check(write_all(file_.get(), bytes));
}

void OpenFile::close() {
  const Blocking blocking(path_, Limit::mid_job);
  check(file_.close());
}

void OpenFile::check(int error) const {
  if (error != 0) throw Error(formatted("cannot write {}{}: {}", role_, path_, error_text(error)));
}

}  // namespace plaunch
