#include "launcher/control/rendezvous.hpp"

#include <algorithm>

namespace plaunch {

using namespace wire;
using Status = MpiAnswer::Status;

bool Rendezvous::meet(RunId run, Asker asker, Meet call, bool survives_failures) {
  const Party party{run, asker.host};
  auto meeting = std::ranges::find_if(meetings_, [&](const Meeting& open) {
    return open.tag == call.tag && !open.entered.contains(party) && open.members == call.members;
  });
  const bool is_new = meeting == meetings_.end();
  if ((is_new ? 0 : meeting->answer.data.size()) + call.data.size() > kMostFenceData) return false;
  if (is_new)
    meeting = meetings_.insert(meeting, {std::move(call.tag), std::move(call.members), survives_failures});
  meeting->entered[party] = asker;
  meeting->awaited.erase(party);
  meeting->answer.data += call.data;
  if (is_new) find_awaited(*meeting);
  if (ends(*meeting)) meetings_.erase(meeting);
  return true;
}

void Rendezvous::find_awaited(Meeting& meeting) const {
  meeting.awaited.clear();
  meeting.answer.worlds.clear();
  bool lacks_some = false;
  for (const Members& members : meeting.members) {
    const std::optional<World> world = handlers_.find(members.name_space);
    lacks_some = lacks_some || !world || (!members.ranks.empty() && members.ranks.back() >= world->size);
    if (!world) continue;
    meeting.answer.worlds.push_back({members.name_space, world->size});
    for (Rank i = 0; i < (members.ranks.empty() ? world->size : members.ranks.size()); ++i) {
      const Rank rank = members.ranks.empty() ? i : members.ranks[i];
      if (rank >= world->size) break;
      const Party party{world->run, world->ledger->host_of(world->first_rank + rank)};
      if (meeting.entered.contains(party)) continue;
      const bool runs = world->ledger->entries()[world->first_rank + rank].state == Ledger::State::running;
      if (runs) meeting.awaited.insert(party);
      lacks_some = lacks_some || !runs;
    }
  }
  if (lacks_some && !meeting.survives_failures) meeting.answer.status = Status::peer_ended;
}

bool Rendezvous::ends(Meeting& meeting) {
  if (!meeting.awaited.empty() && meeting.answer.status == Status::ok) return false;
  meeting.answer.context = ++last_context_;
  std::map<RunId, std::vector<Asker>> askers;
  for (const auto& [party, asker] : meeting.entered) askers[party.first].push_back(asker);
  for (auto& [run, of_run] : askers) handlers_.send({run, SharedAnswer{std::move(of_run), meeting.answer}});
  return true;
}

void Rendezvous::fetch(RunId run, Asker asker, const Fetch& call) {
  const std::optional<World> world = handlers_.find(call.name_space);
  MpiAnswer refusal{asker, Status::not_found};
  if (world) refusal.worlds = {{call.name_space, world->size}};
  if (!world || call.rank >= world->size ||
      world->ledger->entries()[world->first_rank + call.rank].state == Ledger::State::lost)
    return handlers_.send({run, std::move(refusal)});
  fetches_[++last_fetch_] = {run, asker, {call.name_space, world->size}, call.rank};
  handlers_.send({world->run, PeerData{.to = world->ledger->host_of(world->first_rank + call.rank),
                                       .request = last_fetch_,
                                       .rank = call.rank,
                                       .is_for_controller = true}});
}

void Rendezvous::on_reply(PeerData reply) {
  const auto asked = fetches_.extract(reply.request);
  if (!asked) return;
  const Fetching& fetching = asked.mapped();
  handlers_.send({fetching.run, MpiAnswer{fetching.asker,
                                          reply.status == 0 ? Status::ok : Status::not_found,
                                          std::move(reply.data),
                                          {fetching.world}}});
}

void Rendezvous::on_ranks_ended() {
  meetings_.remove_if([this](Meeting& meeting) {
    find_awaited(meeting);
    return ends(meeting);
  });
  for (auto next = fetches_.begin(); next != fetches_.end();) {
    const auto entry = next++;
    const std::optional<World> world = handlers_.find(entry->second.world.name_space);
    if (!world ||
        world->ledger->entries()[world->first_rank + entry->second.rank].state == Ledger::State::lost)
      on_reply({.request = entry->first, .status = -1});
  }
}

}  // namespace plaunch
