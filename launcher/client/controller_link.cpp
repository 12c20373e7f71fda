#include "launcher/client/controller_link.hpp"

#include "common/sys/folders.hpp"
#include "common/sys/process.hpp"
#include "launcher/client/background.hpp"
#include "launcher/control/controller_runner.hpp"

namespace plaunch {
namespace {

using protocol::Event;
using protocol::Request;

constexpr Millis kKeptTreePatience = 2s;
constexpr Millis kControllerPatience = 10s;

class LocalController final : public ControllerLink {
 public:
  LocalController(EventLoop& loop, TreeSpec tree, HeadDaemon head, HostDescriber describe_hosts)
      : runner_(loop, std::move(tree), std::move(head),
                {.local_client =
                     [this](Event event) {
                       events_.push_back(std::move(event));
                       deliver_soon_.soon([this] { deliver(); });
                     },
                 .exit =
                     [this] {
                       deliver();
                       handlers_.closed(std::nullopt);
                     },
                 .describe_hosts = std::move(describe_hosts)}),
        deliver_soon_(loop) {}

  void listen(Handlers handlers) override { handlers_ = std::move(handlers); }
  void send(Request request) override { runner_.from_local_client(std::move(request)); }
  void flush() override { runner_.flush_to_head(); }
  bool is_in_this_process() const override { return true; }

 private:
  void deliver() {
    for (; !events_.empty(); events_.pop_front()) handlers_.message(std::move(events_.front()));
  }

  ControllerRunner runner_;
  Handlers handlers_;
  std::deque<Event> events_;
  Timer deliver_soon_;
};

class RemoteController final : public ControllerLink {
 public:
  RemoteController(EventLoop& loop, Descriptor socket, std::string name, Millis patience)
      : peer_(loop, std::move(socket), std::move(name), patience, {}) {}

  void listen(Handlers handlers) override { peer_.listen(std::move(handlers)); }
  void send(Request request) override { peer_.send(request); }
  void flush() override { peer_.flush_within(kControllerPatience); }
  bool is_in_this_process() const override { return false; }

 private:
  Peer<Event, Request> peer_;
};

}  // namespace

std::unique_ptr<ControllerLink> run_controller_here(EventLoop& loop, TreeSpec tree, HeadDaemon head,
                                                    HostDescriber describe_hosts) {
  return std::make_unique<LocalController>(loop, std::move(tree), std::move(head), std::move(describe_hosts));
}

std::unique_ptr<ControllerLink> start_controller(EventLoop& loop, const TreeSpec& tree,
                                                 const std::string& name) {
  auto [ours, theirs] = make_socket_pair();
  const std::string own_path = own_executable_path();
  const std::string path = base_name(own_path) == "plaunch-ctl" ? folder_of(own_path) + "/plaunch" : own_path;
  start_process({path, {path, std::string(kControllerArgument)}, own_environment(), {theirs.get(), -1, -1}});
  theirs.reset();
  errno = write_all(ours.get(), wire::to_frame(tree));
  if (errno != 0) throw_errno(formatted("cannot start {}", name));
  return std::make_unique<RemoteController>(loop, std::move(ours), name, kControllerPatience);
}

std::unique_ptr<ControllerLink> join_kept_tree(EventLoop& loop, const std::string& socket_name) {
  Call call = call_socket(socket_name);
  if (!call.socket) return nullptr;
  return std::make_unique<RemoteController>(loop, std::move(call.socket), "the kept tree", kKeptTreePatience);
}

std::unique_ptr<ControllerLink> join_pool(EventLoop& loop, const std::string& name) {
  Call call = call_socket(formatted("{}{}", kPoolSocket, name));
  if (call.socket)
    return std::make_unique<RemoteController>(loop, std::move(call.socket), "the pool " + name,
                                              kControllerPatience);
  if (!call.stale_path.empty()) {
    throw Error(
        formatted("the pool {0} is not running: its controller died and left the stale socket {1}; start it "
                  "again with plaunch-ctl start {0}",
                  name, call.stale_path));
  }
  const Strings others = socket_names(kPoolSocket);
  throw Error(
      formatted("you have no pool named {} on this machine; {}", name,
                others.empty() ? "start one with plaunch-ctl start" : "you have " + joined(others, ", ")));
}

protocol::PoolStatus ask_pool(EventLoop& loop, ControllerLink& pool, const std::string& name,
                              protocol::DescribePool question,
                              const std::function<void(const Event&)>& on_other) {
  // Shared, since the link may yet close before it gets other handlers.
  const auto answer = std::make_shared<std::optional<std::variant<protocol::PoolStatus, Error>>>();
  const auto settle = [answer, &loop](auto result) {
    if (*answer) return;
    answer->emplace(std::move(result));
    loop.stop();
  };
  pool.listen({[settle, on_other](Event&& event) {
                 if (auto* status = std::get_if<protocol::PoolStatus>(&event))
                   return settle(std::move(*status));
                 if (const auto* declined = std::get_if<protocol::Declined>(&event))
                   return settle(Error(declined->detail));
                 if (on_other) on_other(event);
               },
               [settle, name](const std::optional<Error>& error) {
                 settle(error.value_or(Error(formatted("the controller of the pool {} has ended", name))));
               }});
  pool.send(question);
  while (!*answer) loop.run();
  if (const auto* error = std::get_if<Error>(&**answer)) throw *error;
  return std::get<protocol::PoolStatus>(std::move(**answer));
}

}  // namespace plaunch
