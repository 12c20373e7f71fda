#include "orted/start/child_links.hpp"

#include "common/wire/packing.hpp"
#include "orted/start/dial_link.hpp"
#include "orted/start/libssh2_link.hpp"
#include "orted/start/remote_commands.hpp"

namespace plaunch {

using Kind = AttemptFailure::Kind;

struct ChildLinks::Connection {
  explicit Connection(EventLoop& loop) : failure_timer(loop) {}

  ChildLink* link = nullptr;  // owned by the channel
  std::optional<Channel<wire::Up, wire::Down>> channel;
  std::optional<Bootstrap> bootstrap;
  bool greeted = false;
  Timer failure_timer;
};

ChildLinks::ChildLinks(EventLoop& loop, Reaper& reaper, Events& events, SpawnOptions options, bool is_head,
                       std::string dial_secret)
    : loop_(loop),
      reaper_(reaper),
      events_(events),
      options_(std::move(options)),
      is_head_(is_head),
      dial_secret_(std::move(dial_secret)) {}

ChildLinks::~ChildLinks() = default;

const Identities& ChildLinks::identities_for(const Route& route) {
  const auto found = identities_.find(route.profile);
  if (found != identities_.end()) return found->second;
  return identities_[route.profile] = find_identities(options_.profiles.at(route.profile));
}

std::shared_ptr<ChildLink> ChildLinks::open_link(const Route& route, Transport transport) {
  switch (transport) {
    case Transport::dial: return std::make_shared<DialLink>(loop_, route, dial_secret_);
    case Transport::remote_shell:
      return std::make_shared<CommandLink>(loop_, reaper_, remote_shell_command(route, options_));
    case Transport::system_ssh:
      return std::make_shared<CommandLink>(loop_, reaper_,
                                           system_ssh_command(route, options_, inner_ssh_.answer()));
    default:
      return std::make_shared<Libssh2Link>(loop_, route, options_.profiles.at(route.profile),
                                           identities_for(route), bootstrap_command());
  }
}

void ChildLinks::connect(const Route& route, const Attempt& attempt) {
  const HostId host = route.host;
  Connection& connection = *(connections_[host] = std::make_unique<Connection>(loop_));
  const auto fail_soon = [&](AttemptFailure failure) {
    connection.failure_timer.soon([this, host, failure = std::move(failure)] { fail(host, failure); });
  };
  try {
    if (attempt.transport == Transport::system_ssh && !is_head_ && !inner_ssh_.answer()) {
      return inner_ssh_.ask(host, [this, route, attempt] {
        if (connections_.contains(route.host)) connect(route, attempt);
      });
    }
    if (attempt.transport == Transport::libssh2) {
      const Identities& identities = identities_for(route);
      if (identities.usable.empty())
        return fail_soon({Kind::unsupported, identities.why_none, identities.advice});
    }
    const std::shared_ptr<ChildLink> link = open_link(route, attempt.transport);
    link->on_step([this, host](Step step) { events_.on_step(host, step); });
    connection.link = link.get();
    connection.channel.emplace(
        loop_, link, [this, host](wire::Up&& message) { events_.on_message(host, std::move(message)); },
        ChannelHandlers{.closed = [this, host](const std::string& cause) { on_closed(host, cause); },
                        .greeting = [this, host](const std::string& line) { return on_greeting(host, line); },
                        .heard = [this, host] { events_.on_heard(host); },
                        .drained =
                            [&connection] {
                              if (connection.bootstrap) connection.bootstrap->continue_upload();
                            }},
        wire::unpack);
    if (attempt.transport == Transport::dial) return;
    if (!image_) image_.emplace();
    connection.bootstrap.emplace(*link, *image_, options_, attempt);
  } catch (const Error& error) {
    connection.channel.reset();
    fail_soon({error.status() == exit_status::kNotFound ? Kind::unsupported : Kind::fatal, error.what()});
  }
}

bool ChildLinks::on_greeting(HostId host, const std::string& line) {
  Connection& connection = *connections_.at(host);
  Bootstrap::Outcome outcome{.greeted = wire::marked_line(line) == wire::hello_line()};
  if (connection.bootstrap) {
    outcome = connection.bootstrap->on_line(line);
  } else if (!outcome.greeted) {
    outcome.failure = {Kind::fatal, "the plaunch installed there is another version"};
  }
  if (outcome.uploading) events_.on_step(host, Step::upload);
  if (outcome.failure) fail(host, std::move(*outcome.failure));
  if (outcome.greeted) {
    connection.greeted = true;
    events_.on_hello(host, connection.link->arrival());
  }
  return outcome.greeted;
}

void ChildLinks::on_closed(HostId host, const std::string& cause) {
  const Connection& connection = *connections_.at(host);
  if (connection.greeted) return events_.on_closed(host, cause);
  AttemptFailure failure = connection.link->failure();
  if (failure.kind == Kind::bad_daemon)
    failure.cause = formatted("the daemon did not start: {}", failure.cause);
  fail(host, std::move(failure));
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): it may live in the connection that is erased
void ChildLinks::fail(HostId host, AttemptFailure failure) {
  disconnect(host);
  events_.on_failure(host, failure);
}

void ChildLinks::disconnect(HostId host) { connections_.erase(host); }

void ChildLinks::send(std::span<const HostId> hosts, const wire::Down& message) {
  const auto frame = std::make_shared<const std::string>(wire::to_frame(message));
  for (const HostId host : hosts) {
    Link& link = *connections_.at(host)->link;
    if (!is_needless_heartbeat(message, link)) link.write_shared(frame);
  }
}

}  // namespace plaunch
