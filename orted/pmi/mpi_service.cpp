#include "orted/pmi/mpi_service.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "common/sys/crypto.hpp"
#include "orted/pmi/pmix_helper.hpp"

namespace plaunch {
namespace {

using namespace wire;

std::vector<Pmi1Server::Member> members_of(const HostPlan& plan) {
  // Consecutive from a random start, so that they differ, and within a positive int.
  uint32_t token = 0;
  std::memcpy(&token, random_bytes(sizeof token).data(), sizeof token);
  token = token / 4 + 1;
  std::vector<Pmi1Server::Member> members;
  for (const Seat& seat : plan.seats) members.push_back({seat.rank, seat.program, token++});
  return members;
}

}  // namespace

MpiService::MpiService(EventLoop& loop, Reaper& reaper, Outbox& outbox, Context context)
    : loop_(loop),
      reaper_(reaper),
      outbox_(outbox),
      context_(context),
      members_(members_of(plan())),
      progress_(members_.size()),
      pmi1_port_(
          loop, [this](Descriptor connection) { on_connection(waiting_pmi1_, std::move(connection)); },
          [this](int error) { fail("cannot serve PMI: " + error_text(error)); }),
      pmix_port_(
          loop, [this](Descriptor connection) { on_connection(waiting_pmix_, std::move(connection)); },
          [this](int error) { fail("cannot serve PMIx: " + error_text(error)); }) {}

Environment MpiService::variables_for(uint32_t seat) const {
  // PMI_PORT and not PMI_FD, since a Python wrapper would close the descriptor.
  Environment variables{{"PMI_PORT", formatted("127.0.0.1:{}", pmi1_port_.number())},
                        {"PMI_ID", std::to_string(members_[seat].token)},
                        {"PMIX_NAMESPACE", context_.job.pmix_namespace},
                        {"PMIX_RANK", std::to_string(members_[seat].rank)},
                        {"PMIX_HOSTNAME", plan().node_name},
                        {"PMIX_GDS_MODULE", "hash"},
                        {"PMIX_SECURITY_MODE", "native"},
                        {"PMIX_BFROP_BUFFER_TYPE", "PMIX_BFROP_BUFFER_NON_DESC"}};
  const std::string uri = formatted("{}.0;tcp4://127.0.0.1:{}", kPmixServerNamespace, pmix_port_.number());
  for (const char* version : {"2", "21", "3", "4", "41"})
    variables[formatted("PMIX_SERVER_URI{}", version)] = uri;
  return variables;
}

void MpiService::on_connection(std::vector<Descriptor>& waiting, Descriptor connection) {
  waiting.push_back(std::move(connection));
  if (layout_) return serve_waiting();
  if (!std::exchange(layout_requested_, true)) outbox_.send(LayoutWanted{});
}

void MpiService::serve_waiting() {
  try {
    for (Descriptor& connection : std::exchange(waiting_pmi1_, {})) serve_pmi1(std::move(connection));
    for (Descriptor& connection : std::exchange(waiting_pmix_, {})) serve_pmix(std::move(connection));
  } catch (const Error& error) {
    fail(formatted("cannot serve MPI start-up: {}", error.what()));
  }
}

void MpiService::serve_pmi1(Descriptor connection) {
  if (!pmi1_)
    pmi1_.emplace(static_cast<Pmi1Server::Actions&>(*this), members_, context_.job.job_id, *layout_);
  const Pmi1Server::Client client = ++pmi1_clients_seen_;
  auto& link = pmi1_links_[client] = std::make_shared<DescriptorLink>(loop_, std::move(connection));
  link->attach({[this, client](std::string_view bytes) { pmi1_->on_bytes(client, bytes); },
                [this, client](const std::string&) {
                  pmi1_->on_closed(client);
                  hang_up(client);
                }});
}

void MpiService::serve_pmix(Descriptor connection) {
  if (!pmix_) {
    PmixSetup setup{
        context_.job.pmix_namespace, context_.folder.subfolder("pmix"), {}, plan().node_rank, *layout_};
    pmix_.emplace(loop_, reaper_, context_.environment, std::move(setup),
                  PmixGateway::Handlers{[this](Message&& message) { from_pmix(std::move(message)); },
                                        [this](const std::string& cause) { fail(cause); }});
    for (const Message& early : std::exchange(early_requests_, {})) pmix_->send(early);
  }
  pmix_->relay(std::move(connection));
}

void MpiService::receive(const Message& message) {
  const auto* done = std::get_if<FenceDone>(&message);
  if (const auto* layout = std::get_if<Layout>(&message)) {
    layout_ = *layout;
    serve_waiting();
  } else if (done != nullptr && done->key == Pmi1Server::kFenceKey) {
    if (pmi1_) pmi1_->on_fence_done(done->data);
  } else if (pmix_) {
    pmix_->send(message);
  } else if (std::holds_alternative<PeerData>(message)) {
    early_requests_.push_back(message);
  }
}

uint32_t MpiService::seat_of(Rank rank) const {
  return static_cast<uint32_t>(std::ranges::find(members_, rank, &Pmi1Server::Member::rank) -
                               members_.begin());
}

void MpiService::from_pmix(Message&& message) {
  if (const auto* client = std::get_if<PmixClient>(&message)) {
    const uint32_t seat = seat_of(client->rank);
    switch (client->event) {
      case PmixClient::Event::connected:
        on_init(seat);
        // libpmix tells us of a fence only once all ranks here have entered it, and MPI_Init always has one.
        return report_waiting(seat, true);
      case PmixClient::Event::finalized: return on_finalize(seat);
      case PmixClient::Event::aborted: return on_abort(seat, client->code, client->text);
      case PmixClient::Event::unserved: return on_unserved(seat, client->text, false);
    }
  }
  outbox_.send(std::move(message));
}

void MpiService::hang_up(Pmi1Server::Client client) {
  auto link = pmi1_links_.extract(client);
  link.mapped()->mute();
  loop_.dispose(std::move(link.mapped()));
}

void MpiService::fence(std::string data) {
  outbox_.send(Fence{.key = std::string(Pmi1Server::kFenceKey), .data = std::move(data)});
}

void MpiService::on_init(uint32_t seat) { progress_.at(seat) = {progress_.at(seat).sessions + 1, true}; }

void MpiService::report_waiting(uint32_t seat, bool by_pmix) {
  const uint32_t session = progress_[seat].sessions;
  if (waits_reported_.emplace(session, by_pmix).second) outbox_.send(MpiWaiting{session, by_pmix});
}

void MpiService::on_abort(uint32_t seat, int code, std::string_view message) {
  message = trimmed(message);
  const int truncated = code & 0xff;
  const bool has_message = !message.empty() && message != "N/A";
  outbox_.send(JobFailure{
      context_.self, members_.at(seat).rank, truncated == 0 && code != 0 ? 1 : truncated,
      formatted("called MPI_Abort with code {}{}", code, has_message ? formatted(" ({})", message) : "")});
}

void MpiService::on_unserved(uint32_t seat, const std::string& what, bool is_fatal) {
  const Rank rank = members_.at(seat).rank;
  if (is_fatal) return outbox_.send(JobFailure{context_.self, rank, exit_status::kOwnFailure, what});
  outbox_.send(Warning{context_.self, formatted("has a rank, {}, that {}", rank, what)});
}

void MpiService::fail(const std::string& cause) {
  outbox_.send(JobFailure{.host = context_.self, .status = exit_status::kOwnFailure, .cause = cause});
}

void MpiService::on_rank_exit(uint32_t seat, RankExit& exit) {
  // What the rank said last may be waiting unread, since its exit came by another road.
  if (pmix_) pmix_->catch_up();
  if (progress_[seat].open) {
    for (const auto& entry : std::map(pmi1_links_)) entry.second->read_pending();
  }
  exit.mpi_sessions = progress_[seat].sessions;
  exit.mpi_unfinalized = progress_[seat].open;
}

void MpiService::close(Callback on_closed) { pmix_ ? pmix_->close(std::move(on_closed)) : on_closed(); }

}  // namespace plaunch
