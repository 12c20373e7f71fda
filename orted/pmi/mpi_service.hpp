#pragma once

#include "common/link/descriptor_link.hpp"
#include "orted/pmi/pmi1_server.hpp"
#include "orted/pmi/pmix_gateway.hpp"
#include "orted/pmi/private_port.hpp"

namespace plaunch {

/// Offers a host's ranks both PMI-1 and PMIx. Until one connects it is only two listening ports.
class MpiService : Pmi1Server::Actions {
 public:
  struct Context {
    HostId self;
    const wire::JobDescription& job;
    const wire::Start& start;  // with this host's plan alone
    Millis patience;
    /// Calls back later with its path, unless that fails the job.
    std::function<void(std::function<void(std::string)>)> make_folder;
    const Environment& environment;
    std::function<std::vector<Descendant>()> processes;
    std::function<void(std::string)> log;
    Callback on_spawning;
  };

  MpiService(EventLoop& loop, Reaper& reaper, wire::Outbox& outbox, Context context);

  Environment variables_for(uint32_t seat) const;
  void receive(wire::Layout layout);
  void receive(wire::FenceDone done);
  void receive(wire::PeerData peer) { to_pmix(std::move(peer)); }
  void receive(wire::RanksDied died);
  void receive(wire::SharedAnswer shared);
  void receive(wire::MpiAnswer answer);
  /// Adds how far the rank came with MPI.
  void on_rank_exit(uint32_t seat, wire::RankExit& exit);
  bool was_called() const { return layout_requested_ || pmi1_ || pmix_folder_; }
  void close(Callback on_closed);

 private:
  struct Progress {
    uint32_t sessions = 0;
    bool open = false;
    bool has_ended = false;
  };

  void reply(Pmi1Server::Client client, std::string_view text) override {
    pmi1_links_.at(client)->write(text);
  }
  void hang_up(Pmi1Server::Client client) override;
  void fence(wire::Fence fence) override { outbox_.send(std::move(fence)); }
  void ask(wire::MpiRequest request) override;
  void on_init(uint32_t seat) override;
  void on_waiting(uint32_t seat) override { report_waiting(seat, false); }
  void on_finalize(uint32_t seat) override { progress_[seat].open = false; }
  void on_abort(uint32_t seat, int code, std::string_view message) override;
  void on_unserved(uint32_t seat, const Fault& fault, bool is_fatal) override;

  const wire::HostPlan& plan() const { return context_.start.hosts.front(); }
  uint32_t seat_of(Rank rank) const;
  void on_connection(std::vector<Descriptor>& waiting, Descriptor connection);
  void report_waiting(uint32_t seat, bool by_pmix);
  void serve_waiting();
  void serve_pmi1(Descriptor connection);
  void serve_pmix(Descriptor connection);
  void on_pmix_client(const wire::PmixClient& client);
  void to_pmix(wire::ToPmix message);
  void fail(Fault fault);

  EventLoop& loop_;
  Reaper& reaper_;
  wire::Outbox& outbox_;
  Context context_;
  std::vector<Pmi1Server::Member> members_;
  std::vector<Progress> progress_;
  std::set<std::pair<uint32_t, bool>> waits_reported_;
  std::set<Fault> unserved_;
  std::set<std::string> topics_;
  size_t messages_ = 0;
  bool layout_requested_ = false;
  bool has_failed_ = false;
  std::vector<Rank> dead_;  // of this world
  std::optional<wire::Layout> layout_;
  std::optional<std::string> pmix_folder_;  // empty text while it is being made
  std::vector<Descriptor> waiting_pmi1_;
  std::vector<Descriptor> waiting_pmix_;
  PrivatePort pmi1_port_;
  PrivatePort pmix_port_;
  std::optional<Pmi1Server> pmi1_;
  std::map<Pmi1Server::Client, std::shared_ptr<DescriptorLink>> pmi1_links_;
  Pmi1Server::Client pmi1_clients_seen_ = 0;
  std::optional<PmixGateway> pmix_;
  std::vector<wire::ToPmix> early_;  // before any rank here has connected
};

}  // namespace plaunch
