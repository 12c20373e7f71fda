#pragma once

#include <list>

#include "common/link/channel.hpp"
#include "common/sys/worker.hpp"
#include "common/wire/message.hpp"
#include "orted/process/reaper.hpp"
#include "orted/process/text_collector.hpp"

namespace plaunch {

/// The daemon's side of PMIx: it starts the helper process that holds libpmix, and relays the ranks'
/// connections to it. Ranks are given our port, since libpmix's does not exist until one of them calls.
/// The library is the one that the user names; else the ranks' own, if that is newer and loads; else ours.
class PmixGateway {
 public:
  struct Handlers {
    std::function<void(const wire::PmixClient&)> client;
    std::function<void(wire::MpiRequest)> request;
    std::function<void(wire::JobUp)> for_tree;
    std::function<void(Fault)> failed;
    std::function<std::vector<Descendant>()> job_processes;
    std::function<void(std::string)> log;
  };

  /// Throws Error. `environment` is the ranks', where the user may have said how to find libpmix.
  /// `cpus` has each seat's.
  PmixGateway(EventLoop& loop, Reaper& reaper, Environment environment, wire::PmixSetup setup,
              const std::vector<std::vector<uint32_t>>& cpus, Millis patience, Handlers handlers);
  ~PmixGateway();

  void relay(Descriptor connection);
  void send(const wire::ToPmix& message);
  /// Handles all that the helper has said so far.
  void catch_up();
  /// Lets libpmix remove what the ranks asked it to, then calls back.
  void close(Callback on_closed);

 private:
  struct Relay;

  void start_helper();
  std::string library_name() const;
  void on_start_failure(const std::string& cause);
  void on_message(wire::FromPmix&& message);
  void on_listening(const wire::PmixListening& listening);
  void on_helper_end(int status);

  EventLoop& loop_;
  Reaper& reaper_;
  Environment environment_;
  wire::PmixSetup setup_;
  Millis patience_;
  Handlers handlers_;
  std::optional<Worker> finder_;
  Descriptor loader_;
  std::optional<ChildProcess> helper_;
  std::optional<TextCollector> errors_;
  std::shared_ptr<DescriptorLink> link_;
  std::optional<Channel<wire::FromPmix, wire::ToPmix>> channel_;
  uint16_t port_ = 0;
  // Until libpmix listens.
  std::vector<Descriptor> unrelayed_;
  std::vector<wire::ToPmix> unsent_;
  std::list<std::shared_ptr<Relay>> relays_;
  Callback on_closed_;
  Timer start_timer_;
  Timer close_timer_;
};

}  // namespace plaunch
