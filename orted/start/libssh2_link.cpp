#include "orted/start/libssh2_link.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "orted/start/ed25519_key.hpp"
#include "orted/start/host_key.hpp"
#include "orted/start/ssh_agent.hpp"

namespace plaunch {
namespace {

using Kind = AttemptFailure::Kind;

constexpr size_t kSocketBacklog = size_t{64} * 1024;
// The exit status may follow the end of the output.
constexpr Millis kStatusPatience = 500ms;

/// libssh2's other ciphers and MACs have had flaws that a server can reach before its key is judged.
Strings only(Strings permitted, const Strings& plain) {
  std::erase_if(permitted, [&](const std::string& name) { return std::ranges::count(plain, name) == 0; });
  return permitted;
}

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
      pump_soon_(loop),
      status_wait_(loop),
      agent_(loop),
      advice_(identities.advice),
      next_variable_(profile.environment.begin()) {}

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
    if (!session_->offer(method, only(profile_.ciphers, {"aes128-ctr", "aes192-ctr", "aes256-ctr"}),
                         {"aes128-ctr"}))
      return "Ciphers";
  }
  for (const int method : {LIBSSH2_METHOD_MAC_CS, LIBSSH2_METHOD_MAC_SC}) {
    if (!session_->offer(method, only(profile_.macs, {"hmac-sha2-256", "hmac-sha2-512"}), {"hmac-sha2-256"}))
      return "MACs";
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

void Libssh2Link::pump() {
  // A busy link gives way now and then, so that it cannot starve the others or the heartbeat.
  int turns = 16;
  while (!muted() && turns > 0 && advance()) --turns;
  if (muted()) return;
  session_->flush();
  if (turns == 0) return pump_soon_.soon([this] { pump(); });
  if (!session_->end_of_input().empty()) return on_end_of_input();
  // sshd holds a small packet back until its last is acknowledged, and the kernel forgets this setting.
  const int on = 1;
  setsockopt(socket_->fd(), IPPROTO_TCP, TCP_QUICKACK, &on, sizeof on);
  socket_->when_readable([this] {
    session_->expect_input();
    pump();
  });
  if (session_->unsent() > 0) socket_->when_writable([this] { pump(); });
}

void Libssh2Link::on_end_of_input() {
  const std::string& cause = session_->end_of_input();
  if (stage_ == Stage::stream) return end_stream(cause);
  if (session_->is_something_else()) return fail(not_an_sshd(route_.port, session_->said_first()));
  const std::string words = cause == SshSession::kClosed ? "" : formatted(" ({})", cause);
  if (stage_ != Stage::handshake) {
    return fail({stage_ == Stage::login ? Kind::login : Kind::fatal,
                 formatted("sshd on port {} hung up during the login{}", route_.port, words), advice_});
  }
  if (session_->identification().empty()) return fail(hung_up_early(route_.port, session_->said_first()));
  // Having named itself, it was neither too busy nor shutting us out.
  fail({Kind::dropped, hung_up_early(route_.port, "").cause + words});
}

bool Libssh2Link::advance() {
  switch (stage_) {
    case Stage::handshake: return shake_hands();
    case Stage::login: return log_in();
    case Stage::open_channel: return open_channel();
    case Stage::set_environment: return set_environment();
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
  const int result = libssh2_session_handshake(session_->get(), socket_->fd());
  learn_server(session_->identification());
  if (result != 0) {
    if (server().empty() && !session_->said_first().empty())
      report_holdup({.advice = formatted("port {} says '{}', and may not be an sshd", route_.port,
                                         session_->said_first())});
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
  if (identity.private_key.empty() || identity.signer) {
    void* self = this;
    result = libssh2_userauth_publickey(session_->get(), route_.user.c_str(),
                                        reinterpret_cast<const unsigned char*>(identity.public_key.data()),
                                        identity.public_key.size(), &sign, &self);
  } else {
    result = libssh2_userauth_publickey_frommemory(session_->get(), route_.user.data(), route_.user.size(),
                                                   nullptr, 0, identity.private_key.data(),
                                                   identity.private_key.size(), nullptr);
  }
  if (result == 0) {
    stage_ = Stage::open_channel;
    report_step(Step::exec);
    return true;
  }
  if (result != LIBSSH2_ERROR_EAGAIN && ++next_identity_ < identities_.usable.size()) return true;
  return stop_on(result, {Kind::login, formatted("the login as {} was refused", route_.user), advice_});
}

// libssh2 calls this again and again, until it has an answer.
int Libssh2Link::sign(LIBSSH2_SESSION* /*session*/, unsigned char** signature, size_t* size,
                      const unsigned char* request, size_t request_size, void** self) {
  auto& link = *static_cast<Libssh2Link*>(*self);
  const std::string_view text(reinterpret_cast<const char*>(request), request_size);
  if (const auto& signer = link.identities_.usable[link.next_identity_].signer)
    link.signing_ = std::make_shared<Signing>(Signing{true, signer->sign(text)});
  if (!link.signing_) link.ask_agent(std::string(text));
  if (!link.signing_->is_done) return LIBSSH2_ERROR_EAGAIN;
  const std::string bytes = std::exchange(link.signing_, nullptr)->signature;
  *size = bytes.size();
  // NOLINTNEXTLINE(cppcoreguidelines-no-malloc): libssh2 frees it
  *signature = bytes.empty() ? nullptr : static_cast<unsigned char*>(std::malloc(bytes.size()));
  if (*signature == nullptr) return LIBSSH2_ERROR_AGENT_PROTOCOL;
  std::ranges::copy(bytes, *signature);
  return 0;
}

void Libssh2Link::ask_agent(std::string request) {
  signing_ = std::make_shared<Signing>();
  const auto finish = [this](const std::optional<Error>& error) {
    signing_->is_done = true;
    if (error) advice_ = formatted("cannot use the agent at {}: {}", identities_.agent_socket, error->what());
    report_holdup({});
    pump_soon_.soon([this] { pump(); });
  };
  report_holdup({.path = identities_.agent_socket});
  try {
    agent_.run(
        [signing = signing_, path = identities_.agent_socket, patience = identities_.agent_patience,
         key = identities_.usable[next_identity_].public_key, request = std::move(request)] {
          signing->signature = agent_signature(path, key, request, patience);
        },
        finish);
  } catch (const Error& error) {
    finish(error);
  }
}

bool Libssh2Link::open_channel() {
  channel_ = libssh2_channel_open_session(session_->get());
  if (channel_ == nullptr) {
    return stop_on(libssh2_session_last_errno(session_->get()),
                   {Kind::fatal, formatted("sshd refused a session ({})", session_->last_error())});
  }
  session_->lift_limit();
  stage_ = Stage::set_environment;
  return true;
}

bool Libssh2Link::set_environment() {
  for (; next_variable_ != profile_.environment.end(); ++next_variable_) {
    const auto& [name, value] = *next_variable_;
    const int result = libssh2_channel_setenv_ex(channel_, name.data(), static_cast<unsigned>(name.size()),
                                                 value.data(), static_cast<unsigned>(value.size()));
    // As for ssh, it is no failure that sshd declines a variable.
    if (result != 0 && result != LIBSSH2_ERROR_CHANNEL_REQUEST_DENIED)
      return stop_on(result, {Kind::fatal, formatted("cannot send {} ({})", name, session_->last_error())});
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
    const ssize_t written = libssh2_channel_write(channel_, unwritten_.view().data(), unwritten_.size());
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
  if (errors > 0) hear_errors({block.data(), static_cast<size_t>(errors)});
  const ssize_t size = libssh2_channel_read(channel_, block.data(), block.size());
  if (size > 0) deliver({block.data(), static_cast<size_t>(size)});
  if (size > 0 || errors > 0) return true;
  if (libssh2_channel_eof(channel_) == 1) {
    on_end_of_channel();
  } else if (size < 0 && size != LIBSSH2_ERROR_EAGAIN) {
    end_stream(session_->end_of_input().empty() ? session_->last_error() : session_->end_of_input());
  }
  return false;
}

void Libssh2Link::on_end_of_channel() {
  if (has_daemon_ended() || libssh2_channel_wait_closed(channel_) != LIBSSH2_ERROR_EAGAIN)
    return end_stream({});
  if (!status_wait_.is_set()) status_wait_.after(kStatusPatience, [this] { end_stream({}); });
}

void Libssh2Link::end_stream(std::string broken) {
  char* signal = nullptr;
  libssh2_channel_get_exit_signal(channel_, &signal, nullptr, nullptr, nullptr, nullptr, nullptr);
  // libssh2 cannot tell a status of 0 from none.
  const int status = libssh2_channel_get_exit_status(channel_);
  std::string result = status != 0 ? formatted("exited with status {}", status) : "";
  if (signal != nullptr) {
    result = formatted("was killed by SIG{}", signal);
    libssh2_free(session_->get(), signal);
  }
  end_session(std::move(broken), std::move(result));
}

}  // namespace plaunch
