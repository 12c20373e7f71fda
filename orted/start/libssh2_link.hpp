#pragma once

#include "orted/start/child_link.hpp"
#include "orted/start/identities.hpp"
#include "orted/start/ssh_agent.hpp"
#include "orted/start/tcp_dialer.hpp"

namespace plaunch {

/// Logs in with libssh2 and runs `command`; the link is that command's stdin and stdout.
class Libssh2Link final : public ChildLink {
 public:
  Libssh2Link(EventLoop& loop, Route route, const SshProfile& profile, const Identities& identities,
              std::string command);
  ~Libssh2Link() override;

  void write(std::string_view bytes) override;
  void write_shared(const SharedBytes& bytes) override;
  size_t backlog() const override { return unwritten_.size(); }

 private:
  enum class Stage { handshake, login, open_channel, exec, stream };

  void begin(std::unique_ptr<Watched> socket);
  std::optional<std::string_view> offer_algorithms();
  void pump();
  /// Each returns false when it must wait for the socket, or has failed.
  bool advance();
  bool shake_hands();
  bool log_in();
  bool open_channel();
  bool exec();
  bool stream();
  bool write_channel();
  bool read_channel();
  bool stop_on(int result, AttemptFailure failure);
  void end_stream(const std::string& otherwise);

  Route route_;
  const SshProfile& profile_;
  const Identities& identities_;
  std::string command_;
  TcpDialer dialer_;
  Timer pump_soon_;
  std::unique_ptr<Watched> socket_;
  std::optional<SshSession> session_;
  std::optional<SshAgent> agent_;
  LIBSSH2_CHANNEL* channel_ = nullptr;  // the session frees it
  Stage stage_ = Stage::handshake;
  size_t next_identity_ = 0;
  ByteQueue unwritten_;
  std::string stderr_tail_;
};

}  // namespace plaunch
