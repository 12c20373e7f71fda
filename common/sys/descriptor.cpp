#include "common/sys/descriptor.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <new>
#include <system_error>

#include "common/sys/blocking.hpp"
#include "common/values/text.hpp"

namespace plaunch {
namespace {

std::optional<rlim_t> limit_on(int resource) {
  rlimit limit{};
  if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return std::nullopt;
  return limit.rlim_cur;
}

Strings limits_behind(int error) {
  Strings limits;
  const auto add_size = [&](int resource, char option) {
    if (const auto limit = limit_on(resource))
      limits.push_back(formatted("ulimit -{} is {}", option, size_text(*limit)));
  };
  if (error == EMFILE) limits.push_back(formatted("ulimit -n is {}", limit_on(RLIMIT_NOFILE).value_or(0)));
  if (error == EFBIG) add_size(RLIMIT_FSIZE, 'f');
  if (error == ENOMEM) add_size(RLIMIT_AS, 'v');
  if (error == ENOMEM) add_size(RLIMIT_DATA, 'd');
  if (error == E2BIG)
    limits.emplace_back("Linux takes 128K in one argument, and in all a quarter of ulimit -s");
  return limits;
}

}  // namespace

void Descriptor::reset(int fd) {
  const int saved = errno;
  if (fd_ >= 0) ::close(fd_);
  fd_ = fd;
  errno = saved;
}

int Descriptor::close() { return fd_ < 0 || ::close(release()) == 0 || errno == EINTR ? 0 : errno; }

std::string error_text(int error) {
  std::string text = std::generic_category().message(error);
  text.replace(0, 1, lowered(text.substr(0, 1)));
  const Strings limits = limits_behind(error);
  return limits.empty() ? text : formatted("{} ({})", text, joined(limits, ", "));
}

std::string creation_error_text(int error) {
  if (error != EAGAIN) return error_text(error);
  // A thread also fails so when there is no room for its stack.
  Strings limits = limits_behind(ENOMEM);
  if (const auto processes = limit_on(RLIMIT_NPROC))
    limits.insert(limits.begin(), formatted("ulimit -u is {}", *processes));
  limits.emplace_back("a cgroup's pids.max counts too");
  return formatted("a limit on processes{} was reached ({})",
                   limits_behind(ENOMEM).empty() ? "" : " or memory", joined(limits, "; "));
}

std::string text_of(const std::exception& error) {
  return dynamic_cast<const std::bad_alloc*>(&error) != nullptr ? error_text(ENOMEM) : error.what();
}

void throw_errno(const std::string& action) {
  const int number = errno;
  throw SystemError(formatted("{}: {}", action, error_text(number)), number);
}

Descriptor checked(int fd, const std::string& action) {
  if (fd < 0) throw_errno(action);
  return Descriptor(fd);
}

Pipe make_pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw_errno("cannot make a pipe");
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

std::pair<Descriptor, Descriptor> make_socket_pair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw_errno("cannot make a socket");
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

Descriptor open_null() { return checked(open("/dev/null", O_RDWR | O_CLOEXEC), "cannot open /dev/null"); }

Descriptor duplicate(int fd) { return checked(fcntl(fd, F_DUPFD_CLOEXEC, 3), "cannot copy a descriptor"); }

Descriptor make_memory_file(const std::string& name, std::string_view bytes) {
  const std::string action = "cannot make a file in memory for " + name;
  Descriptor file = checked(memfd_create(name.c_str(), MFD_CLOEXEC), action);
  errno = write_all(file.get(), bytes);
  if (errno != 0 || lseek(file.get(), 0, SEEK_SET) != 0) throw_errno(action);
  return file;
}

void fill_standard_descriptors() {
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd) throw_errno("cannot open /dev/null");
  }
}

uint64_t raise_descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlim_t before = std::exchange(limit.rlim_cur, limit.rlim_max);
  setrlimit(RLIMIT_NOFILE, &limit);
  // Once a process has threads, each doubling of its table of descriptors stalls it for 10 ms or so.
  const auto highest = static_cast<int>(std::min<rlim_t>(limit.rlim_cur, 1024)) - 1;
  const Descriptor grows_table(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, highest));
  return before;
}

std::optional<std::string> read_all(int fd, size_t limit) {
  std::string content;
  std::array<char, 16384> block;
  while (content.size() <= limit) {
    const ssize_t size = read(fd, block.data(), block.size());
    if (size == 0) break;
    if (size > 0) {
      content.append(block.data(), static_cast<size_t>(size));
    } else if (errno != EINTR) {
      return std::nullopt;
    }
  }
  return content;
}

std::optional<std::string> read_file(const std::string& path, size_t limit) {
  const Blocking blocking(path);
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  return file ? read_all(file.get(), limit) : std::nullopt;
}

int write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(fd, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(static_cast<size_t>(written));
    } else if (errno == EAGAIN) {
      pollfd writable{fd, POLLOUT, 0};
      poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      return errno;
    }
  }
  return 0;
}

void print(std::string_view text) {
  errno = write_all(STDOUT_FILENO, text);
  if (errno == EPIPE) _exit(exit_status::for_signal(SIGPIPE));
  if (errno != 0) throw_errno("cannot write to stdout");
}

}  // namespace plaunch
