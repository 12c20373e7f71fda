#pragma once

#include "launcher/client/peer.hpp"
#include "launcher/control/head_daemon.hpp"
#include "launcher/control/tree_spec.hpp"

namespace plaunch {

/// A client's way to its controller, in this process or in another. No handler is called from within `send`.
class ControllerLink {
 public:
  using Handlers = Peer<protocol::Event, protocol::Request>::Handlers;

  virtual ~ControllerLink() = default;
  virtual void listen(Handlers handlers) = 0;
  virtual void send(protocol::Request request) = 0;
  /// Blocks for a moment, until what was sent has left this process.
  virtual void flush() = 0;
  virtual bool is_in_this_process() const = 0;
};

std::unique_ptr<ControllerLink> run_controller_here(EventLoop& loop, TreeSpec tree, HeadDaemon head,
                                                    HostDescriber describe_hosts);
/// Starts a background plaunch as the controller. Throws Error.
std::unique_ptr<ControllerLink> start_controller(EventLoop& loop, const TreeSpec& tree,
                                                 const std::string& name);
/// Null if none waits there.
std::unique_ptr<ControllerLink> join_kept_tree(EventLoop& loop, const std::string& socket_name);
/// Throws Error if there is no such pool, or it has died.
std::unique_ptr<ControllerLink> join_pool(EventLoop& loop, const std::string& name);

/// Runs the loop until the pool has answered. What else it says goes to `on_other`. Throws Error.
protocol::PoolStatus ask_pool(EventLoop& loop, ControllerLink& pool, const std::string& name,
                              protocol::DescribePool question,
                              const std::function<void(const protocol::Event&)>& on_other = nullptr);

}  // namespace plaunch
