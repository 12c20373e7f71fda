#include "orted/pmi/pmix_server.hpp"

#include <unistd.h>

#include <memory>

#include "common/sys/descriptor.hpp"
#include "common/values/overloaded.hpp"
#include "common/wire/framing.hpp"
#include "orted/pmi/pmix_values.hpp"

namespace plaunch {
namespace {

using namespace wire;

pmix_status_t pmix_status_of(MpiAnswer::Status status) {
  switch (status) {
    case MpiAnswer::Status::ok: return PMIX_SUCCESS;
    case MpiAnswer::Status::not_found: return PMIX_ERR_NOT_FOUND;
    case MpiAnswer::Status::exists: return PMIX_ERR_EXISTS;
    case MpiAnswer::Status::timed_out: return PMIX_ERR_TIMEOUT;
    case MpiAnswer::Status::peer_ended: return PMIX_ERR_UNREACH;
    case MpiAnswer::Status::failed: break;
  }
  return PMIX_ERROR;
}

}  // namespace

void PmixDelivery::operator()(pmix_status_t status, std::string data) const {
  auto* kept = new std::string(std::move(data));
  callback(
      status, kept->data(), kept->size(), context, [](void* done) { delete static_cast<std::string*>(done); },
      kept);
}

PmixServer& PmixServer::instance() {
  static PmixServer server;
  return server;
}

template <class Key, class Value>
std::optional<Value> PmixServer::take(std::map<Key, Value>& waiting, const Key& key) {
  const std::lock_guard lock(mutex_);
  auto entry = waiting.extract(key);
  return entry ? std::optional(std::move(entry.mapped())) : std::nullopt;
}

void PmixServer::send(const FromPmix& message) {
  const std::lock_guard lock(send_mutex_);
  write_all(STDIN_FILENO, to_frame(message));
}

void PmixServer::receive(ToPmix message, const Open& open) {
  match(
      message, [&](PmixSetup& setup) { start(std::move(setup), open); },
      [&](FenceDone& done) {
        if (const auto delivery = take(fences_, done.key)) (*delivery)(PMIX_SUCCESS, std::move(done.data));
      },
      [&](PeerData& peer) {
        if (!peer.is_reply) return answer(std::move(peer));
        if (const auto delivery = take(fetches_, peer.request))
          (*delivery)(peer.status, std::move(peer.data));
      },
      [&](MpiAnswer& answer) { on_answer(answer); },
      [&](const RanksDied& died) {
        for (const Rank rank : died.dead.ranks) library_->announce_death(died.dead.name_space, rank);
      });
}

// Only a rank that died leaves files for libpmix to remove; otherwise its slow shutdown buys nothing.
void PmixServer::stop() {
  std::unique_lock lock(mutex_);
  const bool any_died = !unfinalized_.empty();
  lock.unlock();
  if (any_died) library_->finalize();
}

void PmixServer::start(PmixSetup setup, const Open& open) {
  setup_ = std::move(setup);
  known_worlds_ = {setup_.name_space};
  try {
    library_ = open(setup_);
    set_pmix_callbacks(callbacks_);
    const auto [major, minor, release] = library_->version();
    send(PmixListening{.port = library_->serve(callbacks_, setup_),
                       .version = formatted("{}.{}.{}", major, minor, release)});
  } catch (const Error& error) {
    send(PmixListening{0, error.what()});
  }
}

void PmixServer::tell(PmixClient client) {
  {
    const std::lock_guard lock(mutex_);
    if (client.event == PmixClient::Event::connected) unfinalized_.insert(client.rank);
    if (client.event == PmixClient::Event::finalized) unfinalized_.erase(client.rank);
  }
  send(std::move(client));
}

void PmixServer::ask(Rank rank, MpiCall call, OnAnswer on_answer) {
  MpiRequest request{{.by_pmix = true}, rank, std::move(call)};
  {
    const std::lock_guard lock(mutex_);
    requests_[request.asker.request = ++requests_made_] = std::move(on_answer);
  }
  send(std::move(request));
}

void PmixServer::on_answer(MpiAnswer& answer) {
  // Once libpmix has data of a world that was never described to it, it holds every request for that world.
  for (const WorldSize& world : answer.worlds) {
    if (known_worlds_.insert(world.name_space).second) library_->introduce(world);
  }
  if (const auto use = take(requests_, answer.asker.request)) (*use)(pmix_status_of(answer.status), answer);
}

void PmixServer::fence(std::string data, PmixDelivery delivery) {
  Fence fence{.data = std::move(data)};
  {
    const std::lock_guard lock(mutex_);
    fence.key = formatted("pmix {}", ++fences_begun_);
    fences_[fence.key] = delivery;
  }
  send(std::move(fence));
}

void PmixServer::fetch(Rank rank, PmixDelivery delivery) {
  const Layout& layout = setup_.layout;
  PeerData request{.from = layout.node_hosts[setup_.node_rank],
                   .to = layout.node_hosts[layout.node_of_rank[rank]],
                   .rank = rank};
  {
    const std::lock_guard lock(mutex_);
    fetches_[request.request = ++requests_made_] = delivery;
  }
  send(std::move(request));
}

void PmixServer::answer(PeerData request) {
  const pmix_proc_t process = pmix_process(setup_.name_space, request.rank);
  const auto reply = [](pmix_status_t status, char* data, size_t size, void* context) {
    const std::unique_ptr<PeerData> asked(static_cast<PeerData*>(context));
    instance().send(PeerData{asked->to, asked->from, asked->request, asked->rank, true, status,
                             data != nullptr ? std::string(data, size) : "", asked->is_for_controller});
  };
  auto* kept = new PeerData(std::move(request));
  if (const pmix_status_t status = library_->request_rank_data(&process, reply, kept); status != PMIX_SUCCESS)
    reply(status, nullptr, 0, kept);
}

}  // namespace plaunch
