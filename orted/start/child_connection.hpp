#pragma once

#include "orted/start/child_links.hpp"
#include "orted/start/command_link.hpp"
#include "orted/start/login_supplies.hpp"

namespace plaunch {

/// One attempt at a child and, after its hello, the link to it. Any event may close it, so it must be
/// destroyed through EventLoop::dispose.
class ChildConnection {
 public:
  /// `on_failed` is called just before the event that tells of a failed attempt.
  ChildConnection(EventLoop& loop, Reaper& reaper, ChildLinks::Events& events, LoginSupplies& supplies,
                  Route route, const Attempt& attempt, Callback on_failed);

  /// Only after the hello.
  Link& link() const { return channel_->link(); }
  /// sshd gives a penalty for a login that is broken off. So if one is under way, this lets it go on for a
  /// moment, with no more events, and returns true.
  bool finish_login(Callback on_finished);
  /// No event is raised from here on.
  void close();

 private:
  struct Command {
    RemoteCommand remote;
    ProcessSpec program;
  };

  template <class Value>
  void ask(LazyValue<Value>& lazy, std::function<void(const std::shared_ptr<Value>&)> got);
  void begin();
  void begin_with_libssh2();
  void begin_with_command();
  void attach(std::shared_ptr<ChildLink> carrier);
  void begin_bootstrap();
  void on_step(Step step);
  void on_holdup(Holdup holdup);
  std::optional<std::string> on_text(std::string_view bytes);
  void on_line(const std::string& line);
  void on_message(wire::Up message);
  void close_if_daemon_ended();
  void on_closed(const std::string& cause);
  AttemptFailure explain_failure() const;
  void fail(const AttemptFailure& failure);
  void note_penalty(const AttemptFailure& failure);
  std::string account() const;
  bool is_open() const { return is_open_ != nullptr; }

  EventLoop& loop_;
  Reaper& reaper_;
  ChildLinks::Events& events_;
  LoginSupplies& supplies_;
  Route route_;
  Attempt attempt_;
  Callback on_failed_;
  Callback on_login_finished_;
  std::shared_ptr<void> is_open_;  // lazy values call back only while it lasts

  std::shared_ptr<LoginSupplies::Basics> basics_;
  std::shared_ptr<Identities> identities_;
  std::optional<LazyValue<Command>> command_;
  std::shared_ptr<ChildLink> carrier_;
  std::optional<Channel<wire::Up, wire::Down>> channel_;
  std::optional<Bootstrap> bootstrap_;
  wire::GreetingReader greeting_;
  Timer timer_;
  Step step_ = Step::resolve;
  std::string path_;  // the last that the bootstrap script touched
  bool is_greeted_ = false;
  bool said_goodbye_ = false;
  bool has_daemon_ended_ = false;
};

}  // namespace plaunch
