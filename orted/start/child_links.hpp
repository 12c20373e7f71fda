#pragma once

#include <map>
#include <set>
#include <span>

#include "common/link/channel.hpp"
#include "common/wire/message.hpp"
#include "orted/process/reaper.hpp"
#include "orted/tree/attempt.hpp"

namespace plaunch {

class ChildConnection;
class LoginSupplies;

/// Queued bytes say as much as a heartbeat would, and a stopped peer must not make them pile up.
template <class TreeMessage, class JobMessage>
bool is_needless_heartbeat(const std::variant<TreeMessage, JobMessage>& message, const Link& link) {
  const auto* of_tree = std::get_if<TreeMessage>(&message);
  return of_tree != nullptr && std::holds_alternative<wire::Heartbeat>(*of_tree) && link.backlog() > 0;
}

/// A daemon's links to its children, from the first attempt to the end.
class ChildLinks {
 public:
  /// No event is raised from within a call to ChildLinks.
  class Events {
   public:
    virtual ~Events() = default;
    virtual void on_step(HostId host, Step step) = 0;
    virtual void on_holdup(HostId host, Holdup holdup) = 0;
    virtual void on_hello(HostId host, const Arrival& arrival) = 0;
    virtual void on_failure(HostId host, const AttemptFailure& failure) = 0;
    virtual void on_heard(HostId host) = 0;
    virtual void on_message(HostId host, wire::Up message) = 0;
    virtual void on_closed(HostId host, const std::string& cause) = 0;
  };

  /// `dial_secret` is empty unless the daemons were started by srun.
  ChildLinks(EventLoop& loop, Reaper& reaper, Events& events, SpawnOptions options, bool is_head,
             std::string dial_secret);
  ~ChildLinks();

  void add_profiles(const std::map<uint32_t, SshProfile>& profiles);
  void connect(const Route& route, const Attempt& attempt);
  void disconnect(HostId host);
  void send(std::span<const HostId> hosts, const wire::Down& message);
  /// Calls back, perhaps at once, when the logins that were cancelled half-way have ended.
  void when_settled(Callback callback);

 private:
  void drop(std::shared_ptr<ChildConnection> connection);

  EventLoop& loop_;
  Reaper& reaper_;
  Events& events_;
  std::unique_ptr<LoginSupplies> supplies_;
  std::map<HostId, std::shared_ptr<ChildConnection>> connections_;
  std::set<std::shared_ptr<ChildConnection>> cancelled_;
  Callback on_settled_;
};

}  // namespace plaunch
