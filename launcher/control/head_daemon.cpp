#include "launcher/control/head_daemon.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/sys/folders.hpp"
#include "common/sys/process.hpp"
#include "common/values/route.hpp"

namespace plaunch {

std::string installed_daemon_path() {
  std::string path = daemon_path_under(folder_of(folder_of(own_executable_path())));
  if (!is_executable_file(path))
    throw Error(
        formatted("the daemon {} is missing or not executable; keep bin and libexec together, as they were "
                  "installed or unpacked",
                  path));
  return path;
}

HeadDaemon::HeadDaemon() {
  auto [ours, theirs] = make_socket_pair();
  const int room = 1 << 20;
  setsockopt(theirs.get(), SOL_SOCKET, SO_SNDBUF, &room, sizeof room);
  // It gets none of our own streams: it would hold the caller's pipes open.
  Pipe errors = make_pipe();
  fcntl(errors.read.get(), F_SETFL, O_NONBLOCK);
  const std::string path = installed_daemon_path();
  pid_ = start_process(
      {path, {path, "--head"}, own_environment(), {theirs.get(), theirs.get(), errors.write.get()}});
  socket_ = std::move(ours);
  errors_ = std::move(errors.read);
}

std::string HeadDaemon::last_words() const {
  std::string text(4096, '\0');
  const ssize_t size = errors_ ? read(errors_.get(), text.data(), text.size()) : 0;
  return size > 0 ? std::string(last_line({text.data(), static_cast<size_t>(size)})) : "";
}

}  // namespace plaunch
