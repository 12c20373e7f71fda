#pragma once

#include <list>

#include "common/link/channel.hpp"
#include "common/link/descriptor_link.hpp"
#include "common/sys/worker.hpp"
#include "launcher/control/controller.hpp"
#include "launcher/control/head_daemon.hpp"
#include "launcher/control/named_socket.hpp"

namespace plaunch {

/// Drives a Controller with the real head daemon, clients and clock. It makes no decisions.
class ControllerRunner final : Controller::Actions {
 public:
  struct Handlers {
    /// Events for kFirstClient, where that is in this process. It must not call back.
    std::function<void(protocol::Event)> local_client;
    std::function<void(const protocol::LogRecord&)> log;
    Callback exit;
    /// Only a plain run leaves listed hosts out of its tree.
    HostDescriber describe_hosts;
  };

  /// `head` may have been started already, to save time.
  ControllerRunner(EventLoop& loop, TreeSpec tree, std::optional<HeadDaemon> head, Handlers handlers);

  void from_local_client(protocol::Request request);
  void add_client(Descriptor socket);
  /// For a pool. False if one of that name is running. Throws Error.
  bool take_name();
  void stop(PoolEnded why);
  /// Blocks for a moment, for when this process is about to stop.
  void flush_to_head();

 private:
  struct RouteSearch {
    explicit RouteSearch(EventLoop& loop) : worker(loop), timer(loop) {}

    std::optional<Worker> worker;
    Timer timer;
  };

  struct Client {
    Client(EventLoop& loop, Descriptor socket, std::function<void(protocol::Request&&)> on_request,
           ChannelHandlers handlers)
        : link(std::make_shared<DescriptorLink>(loop, std::move(socket))),
          channel(loop, link, std::move(on_request), std::move(handlers)) {}

    std::shared_ptr<DescriptorLink> link;
    Channel<protocol::Request, protocol::Event> channel;
  };

  void start_head() override;
  void to_head(const wire::Down& message) override;
  void hang_up_on_head() override;
  void to_client(ClientId client, protocol::Event event) override;
  void log(const protocol::LogRecord& record) override;
  void remember_key(const Route& route, const std::string& blob) override;
  void find_routes(const std::vector<HostId>& hosts) override;
  bool listen() override;
  void stop_listening() override { socket_.reset(); }
  void exit() override;

  void on_head_closed(const std::string& cause);
  void watch_allocation(Millis delay);
  void exit_when_idle();
  void settle();

  EventLoop& loop_;
  Handlers handlers_;
  Controller controller_;
  std::optional<HeadDaemon> head_;
  std::vector<pid_t> former_heads_;  // until they are reaped
  std::shared_ptr<DescriptorLink> head_link_;
  std::optional<Channel<wire::Up, wire::Down>> head_channel_;
  std::unique_ptr<NamedSocket> socket_;
  std::map<ClientId, Client> clients_;
  uint64_t last_client_ = 0;
  Worker key_writer_;
  Worker allocation_checker_;
  std::list<RouteSearch> route_searches_;
  Timer timer_;
  Timer head_failure_;
  Timer allocation_timer_;
  Timer exit_timer_;
  Timer trim_timer_;
};

}  // namespace plaunch
