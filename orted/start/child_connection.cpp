#include "orted/start/child_connection.hpp"

#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <variant>

#include "common/sys/account.hpp"
#include "common/sys/crypto.hpp"
#include "common/wire/packing.hpp"
#include "orted/start/dial_link.hpp"
#include "orted/start/libssh2_link.hpp"
#include "orted/start/record_link.hpp"
#include "orted/start/remote_commands.hpp"

namespace plaunch {
namespace {

using Kind = AttemptFailure::Kind;
using WallClock = std::chrono::system_clock;

constexpr Millis kTimeToFinishLogin = 1s;
// How long a link may stay open and silent once its daemon has ended, with and without a goodbye.
constexpr Millis kCloseAfterGoodbye = 50ms;
constexpr Millis kCloseAfterDeath = 2s;

constexpr std::string_view kLoginAdvice =
    "the login has not run our command: a login script or ForceCommand may wait for input, or the home "
    "folder may not answer";

/// ssh would hang on these without naming them.
void touch_key_files(const SshProfile& profile) {
  const std::string home = own_account().home;
  for (const std::string& file : profile.identity_files) {
    const std::string path = expand_home(file, home);
    const Blocking blocking(path);
    std::ignore = access(path.c_str(), R_OK);
  }
}

/// What ssh says of a port that is no sshd, or of one that turns it away, in the words of libssh2 links.
AttemptFailure explain_early_end(AttemptFailure failure, uint16_t port, const std::string& errors) {
  for (const char* sign : {"No SSH version received", "banner line", "port {}: invalid format"}) {
    if (contains(errors, replaced(sign, "{}", std::to_string(port)))) return not_an_sshd(port, "");
  }
  return failure.kind == Kind::dropped ? hung_up_early(port, "") : std::move(failure);
}

}  // namespace

ChildConnection::ChildConnection(EventLoop& loop, Reaper& reaper, ChildLinks::Events& events,
                                 LoginSupplies& supplies, Route route, const Attempt& attempt,
                                 Callback on_failed)
    : loop_(loop),
      reaper_(reaper),
      events_(events),
      supplies_(supplies),
      route_(std::move(route)),
      attempt_(attempt),
      on_failed_(std::move(on_failed)),
      is_open_(std::make_shared<char>()),
      timer_(loop) {
  timer_.soon([this] { begin(); });
}

template <class Value>
void ChildConnection::ask(LazyValue<Value>& lazy, std::function<void(const std::shared_ptr<Value>&)> got) {
  const auto failed = [this](const Error& error) {
    fail({error.status() == exit_status::kNotFound ? Kind::unsupported : Kind::fatal, error.what()});
  };
  const auto was_slow = std::make_shared<bool>(false);
  lazy.ask({is_open_,
            [this, got = std::move(got), failed, was_slow](const std::shared_ptr<Value>& value) {
              if (*was_slow) on_holdup({});
              try {
                if (is_open()) got(value);
              } catch (const Error& error) {
                failed(error);
              }
            },
            failed,
            [this, was_slow](const std::string& subject) {
              *was_slow = true;
              if (!carrier_) on_step(Step::connect);
              on_holdup({.path = subject});
            }});
}

void ChildConnection::begin() {
  if (attempt_.transport == Transport::dial)
    return attach(std::make_shared<DialLink>(loop_, route_, supplies_.dial_secret()));
  ask<LoginSupplies::Basics>(supplies_.basics(), [this](const auto& basics) {
    basics_ = basics;
    const Transport wanted = route_.first_transport();
    if (wanted != Transport::automatic && wanted != Transport::libssh2) return begin_with_command();
    ask<Identities>(supplies_.identities(route_.profile), [this](const auto& identities) {
      identities_ = identities;
      if (attempt_.transport == Transport::libssh2) return begin_with_libssh2();
      begin_with_command();
    });
  });
}

void ChildConnection::begin_with_libssh2() {
  if (identities_->usable.empty())
    return fail({Kind::unsupported, identities_->why_none, identities_->advice});
  if (route_.transport == Transport::automatic && !attempt_.has_no_ssh) {
    // If sshd wants the key that only ssh can offer, our try would earn a penalty.
    std::string why = identities_->why_not_all;
    if (why.empty() && !basics_->penalties.has_room_for(2, account(), WallClock::now()))
      why = "libssh2 has just failed there, and its sshd counts failures";
    if (!why.empty()) return fail({Kind::unsupported, why, identities_->advice, true});
  }
  attach(std::make_shared<Libssh2Link>(loop_, route_, supplies_.options()->profiles.at(route_.profile),
                                       *identities_, bootstrap_command()));
}

void ChildConnection::begin_with_command() {
  const bool is_ssh = attempt_.transport == Transport::system_ssh;
  if (is_ssh && !supplies_.is_head() && !basics_->penalties.has_room_for(1, account(), WallClock::now()))
    return fail({Kind::login, "its sshd has just refused this host, and would soon lock it out"});
  if (is_ssh && !supplies_.is_head() && !supplies_.inner_ssh().answer()) {
    on_step(Step::connect);  // so that the host is handed back if the answer is long in coming
    return supplies_.inner_ssh().ask(route_.host, [this, open = std::weak_ptr(is_open_)] {
      if (!open.expired()) begin_with_command();
    });
  }
  const bool is_batch = attempt_.transport == Transport::batch_command;
  command_.emplace(loop_, [is_ssh, is_batch, route = route_, options = supplies_.options(),
                           inner = supplies_.inner_ssh().answer()] {
    if (is_ssh) touch_key_files(options->profiles.at(route.profile));
    Command command{is_ssh     ? system_ssh_command(route, *options, inner)
                    : is_batch ? batch_command(route, *options)
                               : remote_shell_command(route, *options)};
    command.program = helper_program(command.remote.arguments);
    if (is_batch) drop_this_hosts_variables(command.program.environment);
    return command;
  });
  ask<Command>(*command_, [this, is_ssh](const auto& command) {
    command_->let_go();
    if (is_ssh) {
      command->remote.explain = [explain = std::move(command->remote.explain), port = route_.port](
                                    int status, const std::string& errors) {
        return explain_early_end(explain(status, errors), port, errors);
      };
    }
    attach(std::make_shared<CommandLink>(loop_, reaper_, std::move(command->remote),
                                         std::move(command->program)));
    on_step(Step::login);
  });
}

void ChildConnection::attach(std::shared_ptr<ChildLink> carrier) {
  carrier_ = std::move(carrier);
  carrier_->follow({[this](Step step) { on_step(step); },
                    [this](Holdup holdup) { on_holdup(std::move(holdup)); },
                    [this] {
                      has_daemon_ended_ = true;
                      close_if_daemon_ended();
                    }});
  channel_.emplace(
      loop_,
      std::make_shared<RecordLink>(
          loop_, carrier_, [this](std::string_view bytes) { return on_text(bytes); },
          supplies_.options()->launch_timeout),
      [this](wire::Up&& message) { on_message(std::move(message)); },
      ChannelHandlers{.closed = [this](const std::string& cause) { on_closed(cause); },
                      .heard =
                          [this] {
                            close_if_daemon_ended();
                            events_.on_heard(route_.host);
                          },
                      .drained =
                          [this] {
                            if (bootstrap_) bootstrap_->continue_upload();
                          }},
      wire::check_packed);
  // qrsh hangs if its input fills a pipe before the command has started, so there the script speaks first.
  if (attempt_.transport != Transport::batch_command) begin_bootstrap();
}

void ChildConnection::begin_bootstrap() {
  if (basics_ && !bootstrap_)
    bootstrap_.emplace(loop_, *carrier_, basics_->image, *supplies_.options(), attempt_);
}

void ChildConnection::on_step(Step step) {
  step_ = step;
  if (on_login_finished_) {
    if (step > Step::login) std::exchange(on_login_finished_, nullptr)();
    return;
  }
  events_.on_step(route_.host, step);
  if (step == Step::hello && bootstrap_ && !bootstrap_->has_started())
    on_holdup({.advice = std::string(kLoginAdvice)});
}

void ChildConnection::on_holdup(Holdup holdup) {
  if (is_open() && !on_login_finished_) events_.on_holdup(route_.host, std::move(holdup));
}

std::optional<std::string> ChildConnection::on_text(std::string_view bytes) {
  // A command does not tell how far it has come, but only a login prints anything.
  if (step_ <= Step::login) on_step(Step::hello);
  greeting_.feed(bytes);
  for (std::optional<std::string> line; is_open() && !is_greeted_ && (line = greeting_.next());)
    on_line(*line);
  return is_open() && is_greeted_ ? std::optional(greeting_.take_rest()) : std::nullopt;
}

void ChildConnection::on_line(const std::string& line) {
  if (greeting_.came_through_terminal())
    return fail({Kind::fatal, "its login has a terminal, which changes the bytes sent: leave out -t"});
  begin_bootstrap();
  Bootstrap::Outcome outcome{.greeted = wire::marked_line(line) == wire::hello_line()};
  if (bootstrap_) {
    outcome = bootstrap_->on_line(line);
  } else if (!outcome.greeted) {
    outcome.failure = {Kind::fatal, "the plaunch installed there is another version"};
  }
  if (outcome.failure) return fail(*outcome.failure);
  if (outcome.greeted) {
    is_greeted_ = true;
    bootstrap_.reset();
    carrier_->forget_errors();
    events_.on_hello(route_.host, carrier_->arrival());
  } else if (outcome.path) {
    path_ = *outcome.path;
    on_holdup({.path = path_});
  } else if (outcome.wants_upload) {
    on_step(Step::upload);
    on_holdup({.advice = "it goes to " + path_ +
                         ", and a login script that reads stdin meanwhile would take some of it"});
    ask<std::string>(supplies_.image_bytes(), [this](const auto& bytes) {
      supplies_.image_bytes().let_go();
      if (bootstrap_) bootstrap_->upload(bytes);
    });
  } else if (line == "started") {
    on_holdup({.advice = "a process that a login script left behind may be taking its input"});
  }
}

void ChildConnection::on_message(wire::Up message) {
  const auto* of_tree = std::get_if<wire::TreeUp>(&message);
  if (of_tree != nullptr && std::holds_alternative<wire::Goodbye>(*of_tree)) {
    said_goodbye_ = true;
    close_if_daemon_ended();
  }
  events_.on_message(route_.host, std::move(message));
}

// sshd keeps a session open for as long as any process of the login holds its stdout.
void ChildConnection::close_if_daemon_ended() {
  if (!has_daemon_ended_ || on_login_finished_) return;
  timer_.after(said_goodbye_ ? kCloseAfterGoodbye : kCloseAfterDeath, [this] {
    if (!is_greeted_) return fail(explain_failed_start(carrier_->session_end()));
    events_.on_closed(route_.host, explain_loss(carrier_->session_end()));
  });
}

void ChildConnection::on_closed(const std::string& cause) {
  if (on_login_finished_) return std::exchange(on_login_finished_, nullptr)();
  timer_.cancel();
  if (is_greeted_) {
    // If the carrier is still open, it was what came over it that could not be read.
    return events_.on_closed(route_.host,
                             carrier_->has_closed() ? explain_loss(carrier_->session_end()) : cause);
  }
  const AttemptFailure failure = explain_failure();
  note_penalty(failure);
  fail(failure);
}

AttemptFailure ChildConnection::explain_failure() const {
  const bool has_started = bootstrap_ && bootstrap_->has_started();
  const bool had_session = carrier_->failure().kind == Kind::bad_daemon;
  const bool is_other_command =
      attempt_.transport == Transport::remote_shell || attempt_.transport == Transport::batch_command;
  if (!had_session && (!has_started || is_other_command)) return carrier_->failure();
  return has_started ? explain_failed_start(carrier_->session_end())
                     : explain_short_login(carrier_->session_end(), greeting_.last_other_line());
}

// A changed key or user deserves a try of its own.
std::string ChildConnection::account() const {
  std::string login = formatted("{} {} {}", route_.user, route_.address, route_.port);
  if (identities_) {
    for (const Identity& identity : identities_->usable) login += identity.public_key;
    login += identities_->why_none;
  }
  return to_hex(sha256(login).substr(0, 16));
}

void ChildConnection::note_penalty(const AttemptFailure& failure) {
  auto& gives_penalties = supplies_.gives_penalties();
  if (!carrier_->server().empty()) gives_penalties[route_.host] = Penalties::are_given_by(carrier_->server());
  const auto known = gives_penalties.find(route_.host);
  // What the head's system ssh earns, the user's own would too.
  if (known != gives_penalties.end() ? !known->second : supplies_.is_head()) return;
  if (failure.kind != Kind::login && (failure.kind != Kind::unsupported || carrier_->server().empty()))
    return;
  const Millis penalty = failure.kind == Kind::login ? Penalties::kForRefusal : Penalties::kForNoLogin;
  supplies_.store_penalty(account(), basics_->penalties.add(account(), penalty, WallClock::now()));
}

void ChildConnection::fail(const AttemptFailure& failure) {
  if (!is_open()) return;
  close();
  on_failed_();
  events_.on_failure(route_.host, failure);
}

bool ChildConnection::finish_login(Callback on_finished) {
  const bool is_ssh = attempt_.transport == Transport::libssh2 || attempt_.transport == Transport::system_ssh;
  if (!is_open() || !is_ssh || step_ < Step::handshake || step_ > Step::login) return false;
  on_login_finished_ = std::move(on_finished);
  timer_.after(kTimeToFinishLogin, [this] { std::exchange(on_login_finished_, nullptr)(); });
  return true;
}

void ChildConnection::close() {
  is_open_.reset();
  timer_.cancel();
  if (carrier_) carrier_->mute();
  channel_.reset();
}

}  // namespace plaunch
