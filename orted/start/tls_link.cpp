#include "orted/start/tls_link.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "common/sys/crypto.hpp"
#include "common/values/text.hpp"

namespace plaunch {
namespace {

constexpr std::string_view kIdentity = "plaunch";

unsigned give_key(SSL* tls, const char* /*identity*/, unsigned char* key, unsigned room) {
  const auto& ours = *static_cast<const std::string*>(SSL_get_app_data(tls));
  if (ours.size() > room) return 0;
  std::copy(ours.begin(), ours.end(), key);
  return static_cast<unsigned>(ours.size());
}

unsigned give_identity_and_key(SSL* tls, const char* hint, char* identity, unsigned identity_room,
                               unsigned char* key, unsigned key_room) {
  identity[kIdentity.copy(identity, identity_room)] = '\0';
  return give_key(tls, hint, key, key_room);
}

SSL_CTX* new_context() {
  OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, nullptr);
  SSL_CTX* context = SSL_CTX_new(TLS_method());
  if (context == nullptr) throw Error("OpenSSL cannot start");
  SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
  SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256");
  SSL_CTX_set_num_tickets(context, 0);

  SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
  SSL_CTX_set_psk_server_callback(context, give_key);
  SSL_CTX_set_psk_client_callback(context, give_identity_and_key);

  return context;
}

SSL* new_connection() {
  static SSL_CTX* const context = new_context();
  return SSL_new(context);
}

}  // namespace

std::string TlsLink::key_for(std::string_view job_secret, std::string_view node_name) {
  return sha256(formatted("{} {}", node_name, job_secret));
}

TlsLink::TlsLink(EventLoop& loop, std::unique_ptr<Watched> socket, Role role, std::string key,
                 Callback on_established)
    : socket_(std::move(socket)),
      key_(std::move(key)),
      tls_(new_connection(), SSL_free),
      on_established_(std::move(on_established)),
      pump_soon_(loop) {
  if (!tls_ || SSL_set_fd(tls_.get(), socket_->fd()) != 1) throw Error("OpenSSL cannot start");
  SSL_set_app_data(tls_.get(), &key_);
  // No certificate is trusted, so a listener that offers one in place of the key is refused.
  if (role == Role::dialer) {
    SSL_set_verify(tls_.get(), SSL_VERIFY_PEER, nullptr);
    SSL_set_connect_state(tls_.get());
  } else {
    SSL_set_accept_state(tls_.get());
  }
  pump_soon_.soon([this] { pump(); });
}

void TlsLink::write(std::string_view bytes) {
  unsent_.push(bytes);
  pump_soon_.soon([this] { pump(); });
}

void TlsLink::end_output() { SSL_shutdown(tls_.get()); }

bool TlsLink::wait_after(int result) {
  const int system_error = errno;
  const int error = SSL_get_error(tls_.get(), result);
  if (error == SSL_ERROR_SYSCALL && system_error_ == 0 && system_error != EAGAIN)
    system_error_ = system_error;
  ERR_clear_error();
  if (error == SSL_ERROR_WANT_READ) socket_->when_readable([this] { pump(); });
  if (error == SSL_ERROR_WANT_WRITE) socket_->when_writable([this] { pump(); });
  return error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE;
}

void TlsLink::pump() {
  if (muted()) return;
  if (!established_) {
    if (const int result = SSL_do_handshake(tls_.get()); result != 1) {
      if (!wait_after(result)) report_closed("the other end does not hold the job's secret");
      return;
    }
    established_ = true;
    on_established_();
  }
  // A busy link gives way now and then, so that it cannot starve the others or the heartbeat.
  for (int turn = 0; turn < 64; ++turn) {
    const bool wrote = write_some();
    if (muted() || !(read_some() || wrote)) return;
  }
  pump_soon_.soon([this] { pump(); });
}

bool TlsLink::write_some() {
  if (unsent_.empty()) return false;
  size_t written = 0;
  if (SSL_write_ex(tls_.get(), unsent_.view().data(), unsent_.size(), &written) != 1) {
    if (wait_after(0)) return false;
    written = unsent_.size();  // reading reports the end
  }
  unsent_.pop(written);
  if (unsent_.empty()) report_drained();
  return true;
}

bool TlsLink::read_some() {
  std::array<char, size_t{16} * 1024> block;
  size_t size = 0;
  errno = 0;
  if (SSL_read_ex(tls_.get(), block.data(), block.size(), &size) == 1) {
    deliver({block.data(), size});
    return true;
  }
  if (!wait_after(0))
    report_closed(system_error_ != 0 ? error_text(system_error_) : "the other end closed it");
  return false;
}

}  // namespace plaunch
