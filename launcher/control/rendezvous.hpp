#pragma once

#include <list>

#include "common/wire/message.hpp"
#include "launcher/job/ledger.hpp"

namespace plaunch {

/// Brings together ranks of any worlds of one controller: in meetings, and to fetch each other's data. It
/// does no I/O, and nobody waits in it for a rank that has ended.
class Rendezvous {
 public:
  struct World {
    RunId run{};
    const Ledger* ledger = nullptr;
    Rank first_rank = 0;
    uint32_t size = 0;
  };

  struct Handlers {
    std::function<void(wire::ToJob)> send;
    std::function<std::optional<World>(const std::string& name_space)> find;
  };

  explicit Rendezvous(Handlers handlers) : handlers_(std::move(handlers)) {}

  /// With `survives_failures`, a meeting that some never come to still succeeds. False, and nothing is
  /// done, if the meeting's data would be above the limit.
  [[nodiscard]] bool meet(RunId run, wire::Asker asker, wire::Meet call, bool survives_failures);
  void fetch(RunId run, wire::Asker asker, const wire::Fetch& call);
  void on_reply(wire::PeerData reply);
  void on_ranks_ended();

 private:
  /// The members of one world on one host enter together.
  using Party = std::pair<RunId, HostId>;

  struct Meeting {
    std::string tag;
    std::vector<wire::Members> members;
    bool survives_failures = false;
    std::map<Party, wire::Asker> entered;
    std::set<Party> awaited;
    wire::MpiAnswer answer;
  };
  struct Fetching {
    RunId run{};
    wire::Asker asker;
    wire::WorldSize world;
    Rank rank = 0;
  };

  void find_awaited(Meeting& meeting) const;
  bool ends(Meeting& meeting);

  Handlers handlers_;
  std::list<Meeting> meetings_;
  std::map<uint64_t, Fetching> fetches_;
  uint64_t last_context_ = 0;
  uint64_t last_fetch_ = 0;
};

}  // namespace plaunch
