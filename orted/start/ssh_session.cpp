// The replacement for libssh2_session_callback_set is missing from 1.10.
#define LIBSSH2_DISABLE_DEPRECATION
#include "orted/start/ssh_session.hpp"

#include <openssl/crypto.h>
#include <sys/socket.h>

#include <algorithm>

#include "common/sys/descriptor.hpp"

namespace plaunch {
namespace {

// ssh gives up after as many lines before the identification.
constexpr size_t kMostFirstLines = 1024;
constexpr size_t kLongestFirstLine = 8192;
constexpr size_t kMostBeforeSession = size_t{1} << 20;
constexpr size_t kLongestQuote = 200;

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
  libssh2_session_callback_set(session_, LIBSSH2_CALLBACK_DISCONNECT,
                               reinterpret_cast<void*>(&on_disconnect));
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

ssize_t SshSession::send_bytes(libssh2_socket_t /*fd*/, const void* data, size_t size, int /*flags*/,
                               void** self) {
  static_cast<SshSession*>(*self)->unsent_.push({static_cast<const char*>(data), size});
  return static_cast<ssize_t>(size);
}

ssize_t SshSession::receive_bytes(libssh2_socket_t /*fd*/, void* data, size_t size, int /*flags*/,
                                  void** self) {
  return static_cast<SshSession*>(*self)->receive(data, size);
}

void SshSession::on_disconnect(LIBSSH2_SESSION* /*session*/, int /*reason*/, const char* words, int size,
                               const char* /*language*/, int /*language_size*/, void** self) {
  const std::string_view said = words != nullptr ? std::string_view(words, static_cast<size_t>(size)) : "";
  static_cast<SshSession*>(*self)->end_of_input_ =
      formatted("sshd said: {}", trimmed(said.substr(0, kLongestQuote)));
}

ssize_t SshSession::receive(void* data, size_t size) {
  if (!end_of_input_.empty()) return -ECONNRESET;
  if (identification_.empty()) read_identification();
  size_t got = 0;
  if (!identification_.empty()) {
    got = line_.empty() ? read_socket(data, size) : line_.copy(static_cast<char*>(data), size);
    line_.erase(0, got);
  }
  // The end is told one call later, so that libssh2 first hands over what it has already decoded.
  return got > 0 ? static_cast<ssize_t>(got) : -EAGAIN;
}

// libssh2 would skip lines without end, and keep none of them.
void SshSession::read_identification() {
  for (char letter = 0; identification_.empty() && read_socket(&letter, 1) == 1;) {
    line_ += letter;
    if (letter != '\n' && letter != '\0' && line_.size() < kLongestFirstLine) continue;
    const std::string_view text = trimmed(line_).substr(0, kLongestQuote);
    if (letter == '\n' && line_.starts_with("SSH-")) {
      identification_ = text;
      return;
    }
    if (!text.empty() && letter != '\0') said_first_ = text;
    line_.clear();
    if (letter != '\n' || ++first_lines_ == kMostFirstLines) {
      is_something_else_ = true;
      end_of_input_ = "it is not an sshd";
    }
  }
}

size_t SshSession::read_socket(void* data, size_t size) {
  if (may_read_ == 0 || !end_of_input_.empty()) return 0;
  const ssize_t got = recv(socket_, data, size, MSG_DONTWAIT);
  if (got <= 0) {
    may_read_ = 0;
    const int error = got == 0 ? send_error_ : errno;
    if (error != EAGAIN) end_of_input_ = error == 0 ? std::string(kClosed) : error_text(error);
    return 0;
  }
  may_read_ -= std::min(may_read_, static_cast<size_t>(got));
  received_ += static_cast<size_t>(got);
  if (is_limited_ && received_ > kMostBeforeSession) {
    is_something_else_ = true;
    end_of_input_ = "it sends without end";
  }
  return static_cast<size_t>(got);
}

void SshSession::flush() {
  if (unsent_.empty()) return;
  const ssize_t sent = send(socket_, unsent_.view().data(), unsent_.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  if (sent >= 0) return unsent_.pop(static_cast<size_t>(sent));
  if (errno == EAGAIN) return;
  // The peer's last words may still be unread, so reading reports the end.
  if (send_error_ == 0 && errno != EPIPE) send_error_ = errno;
  shutdown(socket_, SHUT_RDWR);
  unsent_.clear();
}

}  // namespace plaunch
