#include "orted/start/libssh2_link.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <array>

#include "orted/start/host_key.hpp"

namespace plaunch {
namespace {

using Kind = AttemptFailure::Kind;

constexpr size_t kSocketBacklog = size_t{64} * 1024;
constexpr size_t kStderrKept = 2048;

}  // namespace

Libssh2Link::Libssh2Link(EventLoop& loop, Route route, const SshProfile& profile,
                         const Identities& identities, std::string command)
    : ChildLink(LinkKind::libssh2),
      route_(std::move(route)),
      profile_(profile),
      identities_(identities),
      command_(std::move(command)),
      dialer_(loop, route_.address, route_.port, profile.family,
              {[this] { report_step(Step::connect); },
               [this](std::unique_ptr<Watched> socket) { begin(std::move(socket)); },
               [this](AttemptFailure failure) { fail(std::move(failure)); }}),
      pump_soon_(loop) {}

Libssh2Link::~Libssh2Link() {
  if (stage_ == Stage::handshake) return;
  libssh2_session_disconnect(session_->get(), "plaunch is done");
  session_->flush();
}

void Libssh2Link::begin(std::unique_ptr<Watched> socket) {
  socket_ = std::move(socket);
  session_.emplace(socket_->fd());
  if (const auto setting = offer_algorithms()) {
    return fail({Kind::unsupported, formatted("libssh2 has none of the permitted {}", *setting)});
  }
  report_step(Step::handshake);
  pump();
}

std::optional<std::string_view> Libssh2Link::offer_algorithms() {
  Strings exchanges = profile_.key_exchanges;
  const Strings cheap_exchanges{"ecdh-sha2-nistp256", "curve25519-sha256", "curve25519-sha256@libssh.org"};
  if (!session_->offer(LIBSSH2_METHOD_KEX, exchanges, cheap_exchanges)) return "KexAlgorithms";
  if (LIBSSH2_VERSION_NUM == 0x010b00) {
    // This one release drops its extensions when given a preference; RSA logins need the first.
    exchanges.insert(exchanges.end(), {"ext-info-c", "kex-strict-c-v00@openssh.com"});
    session_->offer(LIBSSH2_METHOD_KEX, exchanges, cheap_exchanges);
  }
  if (!session_->offer(LIBSSH2_METHOD_HOSTKEY, host_key_preference(route_, profile_)))
    return "HostKeyAlgorithms";
  for (const int method : {LIBSSH2_METHOD_CRYPT_CS, LIBSSH2_METHOD_CRYPT_SC}) {
    if (!session_->offer(method, profile_.ciphers, {"aes128-ctr"})) return "Ciphers";
  }
  for (const int method : {LIBSSH2_METHOD_MAC_CS, LIBSSH2_METHOD_MAC_SC}) {
    if (!session_->offer(method, profile_.macs, {"hmac-sha2-256"})) return "MACs";
  }
#ifdef LIBSSH2_METHOD_SIGN_ALGO
  Strings signatures = profile_.user_key_algorithms;
  std::erase_if(signatures,
                [](const std::string& name) { return !contains(name, "rsa") || contains(name, "@"); });
  if (!signatures.empty()) session_->offer(LIBSSH2_METHOD_SIGN_ALGO, signatures);
#endif
  return std::nullopt;
}

void Libssh2Link::write(std::string_view bytes) {
  unwritten_.push(bytes);
  if (stage_ == Stage::stream) pump_soon_.soon([this] { pump(); });
}

void Libssh2Link::write_shared(const SharedBytes& bytes) {
  unwritten_.push_shared(bytes);
  if (stage_ == Stage::stream) pump_soon_.soon([this] { pump(); });
}

void Libssh2Link::pump() {
  // A busy link gives way now and then, so that it cannot starve the others or the heartbeat.
  int turns = 16;
  while (!muted() && turns > 0 && advance()) --turns;
  if (muted()) return;
  session_->flush();
  if (turns == 0) return pump_soon_.soon([this] { pump(); });
  if (!session_->end_of_input().empty()) {
    if (stage_ == Stage::stream) return end_stream(session_->end_of_input());
    return fail(
        {stage_ == Stage::handshake ? Kind::dropped
         : stage_ == Stage::login   ? Kind::login
                                    : Kind::fatal,
         formatted("sshd on port {} hung up {}", route_.port,
                   stage_ == Stage::handshake ? "before the key exchange ended" : "during the login")});
  }
  // sshd holds a small packet back until its last is acknowledged, and the kernel forgets this setting.
  const int on = 1;
  setsockopt(socket_->fd(), IPPROTO_TCP, TCP_QUICKACK, &on, sizeof on);
  socket_->when_readable([this] {
    session_->expect_input();
    pump();
  });
  if (session_->unsent() > 0) socket_->when_writable([this] { pump(); });
}

bool Libssh2Link::advance() {
  switch (stage_) {
    case Stage::handshake: return shake_hands();
    case Stage::login: return log_in();
    case Stage::open_channel: return open_channel();
    case Stage::exec: return exec();
    case Stage::stream: return stream();
  }
  return false;
}

bool Libssh2Link::stop_on(int result, AttemptFailure failure) {
  // If the socket has ended, that is the cause, and pump reports it.
  if (result != LIBSSH2_ERROR_EAGAIN && session_->end_of_input().empty()) fail(std::move(failure));
  return false;
}

bool Libssh2Link::shake_hands() {
  if (const int result = libssh2_session_handshake(session_->get(), socket_->fd()); result != 0) {
    return stop_on(result, {Kind::unsupported, formatted("libssh2 and its sshd agree on no key exchange ({})",
                                                         session_->last_error())});
  }
  stage_ = Stage::login;
  report_step(Step::host_key);
  size_t size = 0;
  const char* bytes = libssh2_session_hostkey(session_->get(), &size, nullptr);
  const std::string key = bytes != nullptr ? std::string(bytes, size) : std::string();
  HostKeyVerdict verdict = judge_host_key(key, route_, profile_);
  if (verdict.refusal) {
    fail(std::move(*verdict.refusal));
    return false;
  }
  if (verdict.is_new) learn_key(key);
  report_step(Step::login);
  return true;
}

bool Libssh2Link::log_in() {
  const Identity& identity = identities_.usable[next_identity_];
  int result = 0;
  if (identity.private_key.empty()) {
    if (!agent_) agent_.emplace(*session_, identities_.agent_socket);
    result = agent_->log_in(route_.user, identity.public_key);
  } else {
    result = libssh2_userauth_publickey_frommemory(session_->get(), route_.user.data(), route_.user.size(),
                                                   nullptr, 0, identity.private_key.data(),
                                                   identity.private_key.size(), nullptr);
  }
  if (result == 0) {
    agent_.reset();
    stage_ = Stage::open_channel;
    report_step(Step::exec);
    return true;
  }
  if (result != LIBSSH2_ERROR_EAGAIN && ++next_identity_ < identities_.usable.size()) return true;
  return stop_on(result,
                 {Kind::login, formatted("the login as {} was refused", route_.user), identities_.advice});
}

bool Libssh2Link::open_channel() {
  channel_ = libssh2_channel_open_session(session_->get());
  if (channel_ == nullptr) {
    return stop_on(libssh2_session_last_errno(session_->get()),
                   {Kind::fatal, formatted("sshd refused a session ({})", session_->last_error())});
  }
  stage_ = Stage::exec;
  return true;
}

bool Libssh2Link::exec() {
  const int result = libssh2_channel_process_startup(channel_, "exec", 4, command_.data(),
                                                     static_cast<unsigned>(command_.size()));
  if (result != 0)
    return stop_on(result,
                   {Kind::fatal, formatted("sshd refused to run a command ({})", session_->last_error())});
  stage_ = Stage::stream;
  report_step(Step::hello);
  return true;
}

bool Libssh2Link::stream() {
  const bool wrote = write_channel();
  // Any call can pull data into libssh2 while the socket looks idle, so we always read as well.
  const bool read = read_channel();
  return wrote || read;
}

bool Libssh2Link::write_channel() {
  session_->flush();
  bool progressed = false;
  while (!unwritten_.empty() && session_->unsent() < kSocketBacklog) {
    const ssize_t written =
        libssh2_channel_write(channel_, unwritten_.view().data(), unwritten_.view().size());
    if (written == 0 || written == LIBSSH2_ERROR_EAGAIN) break;
    // After an error the peer's last words may still be unread; reading reports the end.
    unwritten_.pop(written > 0 ? static_cast<size_t>(written) : unwritten_.size());
    progressed = true;
  }
  if (progressed && unwritten_.empty()) report_drained();
  return progressed;
}

bool Libssh2Link::read_channel() {
  std::array<char, size_t{128} * 1024> block;
  const ssize_t errors = libssh2_channel_read_stderr(channel_, block.data(), block.size());
  if (errors > 0) append_to_tail(stderr_tail_, {block.data(), static_cast<size_t>(errors)}, kStderrKept);
  const ssize_t size = libssh2_channel_read(channel_, block.data(), block.size());
  if (size > 0) deliver({block.data(), static_cast<size_t>(size)});
  if (size > 0 || errors > 0) return true;
  if (libssh2_channel_eof(channel_) == 1) {
    end_stream("its daemon ended without a word");
  } else if (size < 0 && size != LIBSSH2_ERROR_EAGAIN) {
    end_stream(session_->end_of_input().empty() ? session_->last_error() : session_->end_of_input());
  }
  return false;
}

void Libssh2Link::end_stream(const std::string& otherwise) {
  const std::string_view said = last_line(stderr_tail_);
  fail({Kind::bad_daemon, said.empty() ? otherwise : std::string(said)});
}

}  // namespace plaunch
