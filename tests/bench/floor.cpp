// The least that any SSH launcher must do: log in to each host with libssh2 from one thread, run the
// command and print its output. There is no daemon, and no host key is checked, so it is only for the
// testbed. usage: floor KEY_FILE COMMAND HOST...

#include <libssh2.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <list>

#include "common/sys/account.hpp"
#include "common/sys/sockets.hpp"

namespace plaunch {
namespace {

class Login {
 public:
  Login(const char* host, const std::string& user, const std::string& key, const char* command)
      : user_(user), key_(key), command_(command) {
    const addrinfo hints{.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
    addrinfo* address = nullptr;
    if (getaddrinfo(host, "22", &hints, &address) != 0) throw Error(formatted("{} does not resolve", host));
    socket_ = checked(socket(AF_INET, SOCK_STREAM, 0), "socket");
    const int result = connect(socket_.get(), address->ai_addr, address->ai_addrlen);
    freeaddrinfo(address);
    if (result != 0) throw_errno(host);
    send_without_delay(socket_.get());
    libssh2_session_set_blocking(session_, 0);
    libssh2_session_method_pref(session_, LIBSSH2_METHOD_KEX, "ecdh-sha2-nistp256");
    libssh2_session_method_pref(session_, LIBSSH2_METHOD_HOSTKEY, "ssh-ed25519");
  }

  pollfd wait() const {
    const int on = 1;
    setsockopt(socket_.get(), IPPROTO_TCP, TCP_QUICKACK, &on, sizeof on);
    return {socket_.get(), POLLIN, 0};
  }

  /// True when the command has ended.
  bool advance() {
    for (;; ++step_) {
      const ssize_t result = try_step();
      if (result == LIBSSH2_ERROR_EAGAIN) return false;
      if (result < 0) throw Error(formatted("libssh2 failed with {} in step {}", result, step_));
      if (step_ >= 4 && result == 0) return libssh2_channel_eof(channel_) == 1;
    }
  }

 private:
  ssize_t try_step() {
    if (step_ == 0) return libssh2_session_handshake(session_, socket_.get());
    if (step_ == 1)
      return libssh2_userauth_publickey_frommemory(session_, user_.data(), user_.size(), nullptr, 0,
                                                   key_.data(), key_.size(), nullptr);
    if (step_ == 2)
      return (channel_ = libssh2_channel_open_session(session_)) != nullptr
                 ? 0
                 : libssh2_session_last_errno(session_);
    if (step_ == 3)
      return libssh2_channel_process_startup(channel_, "exec", 4, command_.data(),
                                             static_cast<unsigned>(command_.size()));
    std::array<char, 4096> block;
    const ssize_t size = libssh2_channel_read(channel_, block.data(), block.size());
    if (size > 0) write_all(STDOUT_FILENO, {block.data(), static_cast<size_t>(size)});
    return size;
  }

  const std::string& user_;
  const std::string& key_;
  std::string command_;
  Descriptor socket_;
  LIBSSH2_SESSION* session_ = libssh2_session_init_ex(nullptr, nullptr, nullptr, nullptr);
  LIBSSH2_CHANNEL* channel_ = nullptr;
  int step_ = 0;
};

void run(int argc, char** argv) {
  if (argc < 4) throw Error("usage: floor KEY_FILE COMMAND HOST...");
  libssh2_init(0);
  const std::string user = own_account().name;
  const std::string key = read_file(argv[1]).value_or("");
  std::list<Login> logins;
  for (int i = 3; i < argc; ++i) logins.emplace_back(argv[i], user, key, argv[2]).advance();
  while (!logins.empty()) {
    std::vector<pollfd> waits;
    for (const Login& login : logins) waits.push_back(login.wait());
    if (poll(waits.data(), waits.size(), 60'000) <= 0) throw Error("no host answers");
    auto wait = waits.begin();
    logins.remove_if([&](Login& login) { return (wait++)->revents != 0 && login.advance(); });
  }
}

}  // namespace
}  // namespace plaunch

int main(int argc, char** argv) {
  try {
    plaunch::run(argc, argv);
  } catch (const std::exception& error) {
    plaunch::write_all(STDERR_FILENO, std::string(error.what()) + "\n");
    return 1;
  }
}
