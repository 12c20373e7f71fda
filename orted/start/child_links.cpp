#include "orted/start/child_links.hpp"

#include <memory>
#include <span>
#include <string>
#include <utility>

#include "orted/start/child_connection.hpp"

namespace plaunch {

ChildLinks::ChildLinks(EventLoop& loop, Reaper& reaper, Events& events, SpawnOptions options, bool is_head,
                       std::string dial_secret)
    : loop_(loop),
      reaper_(reaper),
      events_(events),
      supplies_(std::make_unique<LoginSupplies>(loop, reaper, std::move(options), is_head,
                                                std::move(dial_secret))) {}

ChildLinks::~ChildLinks() = default;

void ChildLinks::add_profiles(const std::map<uint32_t, SshProfile>& profiles) {
  if (!profiles.empty()) supplies_->add_profiles(profiles);
}

void ChildLinks::connect(const Route& route, const Attempt& attempt) {
  disconnect(route.host);
  connections_[route.host] = std::make_shared<ChildConnection>(
      loop_, reaper_, events_, *supplies_, route, attempt, [this, host = route.host] { disconnect(host); });
}

void ChildLinks::disconnect(HostId host) {
  const auto entry = connections_.extract(host);
  if (!entry) return;
  const std::shared_ptr<ChildConnection>& connection = entry.mapped();
  const bool goes_on = connection->finish_login([this, weak = std::weak_ptr(connection)] {
    drop(cancelled_.extract(weak.lock()).value());
    if (cancelled_.empty() && on_settled_) std::exchange(on_settled_, nullptr)();
  });
  if (goes_on) {
    cancelled_.insert(connection);
  } else {
    drop(connection);
  }
}

void ChildLinks::drop(std::shared_ptr<ChildConnection> connection) {
  connection->close();
  loop_.dispose(std::move(connection));
}

void ChildLinks::when_settled(Callback callback) {
  if (cancelled_.empty()) return callback();
  on_settled_ = std::move(callback);
}

void ChildLinks::send(std::span<const HostId> hosts, const wire::Down& message) {
  const auto frame = std::make_shared<const std::string>(wire::to_frame(message));
  for (const HostId host : hosts) {
    Link& link = connections_.at(host)->link();
    if (!is_needless_heartbeat(message, link)) link.write_shared(frame);
  }
}

}  // namespace plaunch
