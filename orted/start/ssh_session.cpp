// The replacement for libssh2_session_callback_set is missing from 1.10.
#define LIBSSH2_DISABLE_DEPRECATION
#include "orted/start/ssh_session.hpp"

#include <openssl/crypto.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>

#include "common/sys/descriptor.hpp"

namespace plaunch {
namespace {

// libssh2 talks to the agent with blocking calls, so a stuck agent stalls the daemon for this long.
constexpr int kAgentPatienceMs = 5000;

LIBSSH2_SESSION* new_session(void* owner) {
  static const bool ready =
      OPENSSL_init_crypto(
          OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_LOAD_CRYPTO_STRINGS | OPENSSL_INIT_NO_ATEXIT,
          nullptr) == 1 &&
      libssh2_init(0) == 0;
  LIBSSH2_SESSION* session = ready ? libssh2_session_init_ex(nullptr, nullptr, nullptr, owner) : nullptr;
  if (session == nullptr) throw Error("libssh2 cannot start");
  return session;
}

}  // namespace

SshSession::SshSession(int socket) : socket_(socket), session_(new_session(this)) {
  libssh2_session_set_blocking(session_, 0);
  libssh2_session_callback_set(session_, LIBSSH2_CALLBACK_SEND, reinterpret_cast<void*>(&send_bytes));
  libssh2_session_callback_set(session_, LIBSSH2_CALLBACK_RECV, reinterpret_cast<void*>(&receive_bytes));
}

SshSession::~SshSession() {
  // Freeing would otherwise wait for the peer to close each channel.
  end_of_input_ = "closed";
  libssh2_session_free(session_);
}

bool SshSession::supports_rsa() { return libssh2_version(0x010b00) != nullptr; }

bool SshSession::offer(int method, const Strings& permitted, const Strings& cheapest) {
  // We drop the names that libssh2 lacks: 1.10 does so with an overlapping memcpy, and 1.11 accepts a list
  // of which it has nothing.
  Strings order = permitted;
  const char** names = nullptr;
  if (const int count = libssh2_session_supported_algs(session_, method, &names); count > 0) {
    std::erase_if(order,
                  [&](const std::string& name) { return std::count(names, names + count, name) == 0; });
    libssh2_free(session_, names);
  }
  if (order.empty()) return false;
  std::ranges::stable_sort(order, {},
                           [&](const std::string& name) { return std::ranges::find(cheapest, name); });
  return libssh2_session_method_pref(session_, method, joined(order, ",").c_str()) == 0;
}

std::string SshSession::last_error() const {
  char* text = nullptr;
  libssh2_session_last_error(session_, &text, nullptr, 0);
  return text != nullptr ? lowered(text) : "";
}

ssize_t SshSession::send_bytes(libssh2_socket_t fd, const void* data, size_t size, int flags, void** self) {
  auto& session = *static_cast<SshSession*>(*self);
  if (fd != session.socket_) {
    const ssize_t sent = send(fd, data, size, flags | MSG_NOSIGNAL);
    return sent < 0 ? -errno : sent;
  }
  session.unsent_.push({static_cast<const char*>(data), size});
  return static_cast<ssize_t>(size);
}

ssize_t SshSession::receive_bytes(libssh2_socket_t fd, void* data, size_t size, int flags, void** self) {
  auto& session = *static_cast<SshSession*>(*self);
  if (fd == session.socket_) return session.receive(data, size);
  pollfd agent{fd, POLLIN, 0};
  const ssize_t received = poll(&agent, 1, kAgentPatienceMs) == 1 ? recv(fd, data, size, flags) : -1;
  return received > 0 ? received : -ECONNRESET;
}

ssize_t SshSession::receive(void* data, size_t size) {
  if (!end_of_input_.empty()) return -ECONNRESET;
  if (!may_read_) return -EAGAIN;
  const ssize_t received = recv(socket_, data, size, MSG_DONTWAIT);
  if (received > 0) return received;
  may_read_ = false;
  if (received == 0 || errno != EAGAIN)
    end_of_input_ = received == 0 ? "the connection closed" : error_text(errno);
  // The end is told one call later, so that libssh2 first hands over what it has already decoded.
  return -EAGAIN;
}

void SshSession::flush() {
  if (unsent_.empty()) return;
  const ssize_t sent = send(socket_, unsent_.view().data(), unsent_.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  if (sent >= 0) {
    unsent_.pop(static_cast<size_t>(sent));
  } else if (errno != EAGAIN) {
    unsent_.clear();  // reading reports the end
  }
}

}  // namespace plaunch
