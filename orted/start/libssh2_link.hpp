#pragma once

#include "common/sys/worker.hpp"
#include "orted/start/child_link.hpp"
#include "orted/start/identities.hpp"
#include "orted/start/ssh_session.hpp"
#include "orted/start/tcp_dialer.hpp"

namespace plaunch {

/// Logs in with libssh2 and runs `command`; the link is that command's stdin and stdout.
class Libssh2Link final : public ChildLink {
 public:
  Libssh2Link(EventLoop& loop, Route route, const SshProfile& profile, const Identities& identities,
              std::string command);
  ~Libssh2Link() override;

  void write(std::string_view bytes) override;
  size_t backlog() const override { return unwritten_.size(); }

 private:
  enum class Stage { handshake, login, open_channel, set_environment, exec, stream };

  /// A signature, which an agent takes time to give.
  struct Signing {
    bool is_done = false;
    std::string signature;  // empty if it failed
  };

  void begin(std::unique_ptr<Watched> socket);
  std::optional<std::string_view> offer_algorithms();
  void pump();
  /// Each returns false when it must wait for the socket, or has failed.
  bool advance();
  bool shake_hands();
  bool log_in();
  bool open_channel();
  bool set_environment();
  bool exec();
  bool stream();
  bool write_channel();
  bool read_channel();
  bool stop_on(int result, AttemptFailure failure);
  void on_end_of_input();
  void on_end_of_channel();
  void end_stream(std::string broken);
  static int sign(LIBSSH2_SESSION* session, unsigned char** signature, size_t* size,
                  const unsigned char* request, size_t request_size, void** self);
  void ask_agent(std::string request);

  Route route_;
  const SshProfile& profile_;
  const Identities& identities_;
  std::string command_;
  TcpDialer dialer_;
  Timer pump_soon_;
  Timer status_wait_;
  std::unique_ptr<Watched> socket_;
  std::optional<SshSession> session_;
  Worker agent_;
  std::shared_ptr<Signing> signing_;
  std::string advice_;
  LIBSSH2_CHANNEL* channel_ = nullptr;  // the session frees it
  Stage stage_ = Stage::handshake;
  size_t next_identity_ = 0;
  Environment::const_iterator next_variable_;
  ByteQueue unwritten_;
};

}  // namespace plaunch
