#include "orted/pmi/pmix_helper.hpp"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "common/wire/framing.hpp"
#include "orted/pmi/peer_user.hpp"
#include "orted/pmi/pmix_server.hpp"

// This takes the place of glibc's, which only libpmix calls. libpmix stops serving until a new caller has
// spoken, so it must never meet another user.
extern "C" [[gnu::visibility("default")]] int accept(int listener, sockaddr* address, socklen_t* size) {
  const int connection = accept4(listener, address, size, 0);
  if (connection < 0 || plaunch::peer_is_this_user(connection)) return connection;
  close(connection);
  errno = EAGAIN;
  return -1;
}

namespace plaunch {

int run_pmix_helper(const PmixServer::Open& open) {
  prctl(PR_SET_NAME, "plaunch-pmix");
  // A batch system signals every process of a job; this one ends when the daemon hangs up.
  for (const int signal : {SIGPIPE, SIGTERM, SIGINT, SIGUSR1, SIGUSR2}) std::signal(signal, SIG_IGN);
  wire::FrameReader frames;
  std::array<char, 65536> block;
  for (ssize_t size = 0; (size = read(STDIN_FILENO, block.data(), block.size())) > 0;) {
    frames.feed({block.data(), static_cast<size_t>(size)});
    while (auto message = frames.next<wire::ToPmix>())
      PmixServer::instance().receive(std::move(*message), open);
  }
  alarm(2);  // should libpmix hang while it shuts down
  PmixServer::instance().stop();
  _exit(0);
}

}  // namespace plaunch
