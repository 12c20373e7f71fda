#include "orted/pmi/mpi_service.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "common/sys/account.hpp"
#include "common/sys/crypto.hpp"
#include "orted/pmi/pmix_helper.hpp"

namespace plaunch {
namespace {

using namespace wire;

// A PMI-1 client waits for each answer, so only a broken one lets them pile up.
constexpr size_t kMostUnreadAnswers = size_t{1} << 20;
// These and the warnings need no credit, so a rank that asks in a loop must not make one each time.
constexpr size_t kMostMessages = 1000;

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
      context_(std::move(context)),
      members_(members_of(plan())),
      progress_(members_.size()),
      pmi1_port_(
          loop, [this](Descriptor connection) { on_connection(waiting_pmi1_, std::move(connection)); },
          [this](int error) { fail({.detail = "cannot serve PMI: " + error_text(error)}); }),
      pmix_port_(
          loop, [this](Descriptor connection) { on_connection(waiting_pmix_, std::move(connection)); },
          [this](int error) { fail({.detail = "cannot serve PMIx: " + error_text(error)}); }) {}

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
  // Only with a daemon's address, which it never dials, does Open MPI 4 hand over its messages.
  variables["OMPI_MCA_orte_local_daemon_uri"] = formatted("0.0;tcp://127.0.0.1:{}", pmix_port_.number());
  for (const char* version : {"2", "21", "3", "4", "41"})
    variables[formatted("PMIX_SERVER_URI{}", version)] = uri;
  return variables;
}

void MpiService::on_connection(std::vector<Descriptor>& waiting, Descriptor connection) {
  waiting.push_back(std::move(connection));
  if (!waiting_pmix_.empty() && !pmix_folder_) {
    pmix_folder_.emplace();
    context_.make_folder([this](std::string path) {
      pmix_folder_ = std::move(path);
      if (layout_) serve_waiting();
    });
  }
  if (layout_) return serve_waiting();
  if (!std::exchange(layout_requested_, true)) outbox_.send(LayoutWanted{});
}

void MpiService::serve_waiting() {
  try {
    for (Descriptor& connection : std::exchange(waiting_pmi1_, {})) serve_pmi1(std::move(connection));
    if (pmix_folder_.value_or("").empty()) return;
    for (Descriptor& connection : std::exchange(waiting_pmix_, {})) serve_pmix(std::move(connection));
  } catch (const Error& error) {
    fail({.detail = formatted("cannot serve MPI start-up: {}", error.what())});
  }
}

void MpiService::serve_pmi1(Descriptor connection) {
  if (!pmi1_) {
    pmi1_.emplace(static_cast<Pmi1Server::Actions&>(*this), members_, context_.job, *layout_);
    pmi1_->set_dead(dead_);
    for (uint32_t seat = 0; seat < progress_.size(); ++seat) {
      if (progress_[seat].has_ended) pmi1_->on_exit(seat);
    }
  }
  const Pmi1Server::Client client = ++pmi1_clients_seen_;
  auto& link = pmi1_links_[client] = std::make_shared<DescriptorLink>(loop_, std::move(connection));
  link->attach({[this, client](std::string_view bytes) {
                  if (pmi1_links_.at(client)->backlog() > kMostUnreadAnswers)
                    return pmi1_->drop(client, "sends PMI requests and does not read the answers");
                  pmi1_->on_bytes(client, bytes);
                },
                [this, client](const std::string&) {
                  pmi1_->on_closed(client);
                  hang_up(client);
                }});
}

void MpiService::serve_pmix(Descriptor connection) {
  if (!pmix_) {
    PmixSetup setup{.name_space = context_.job.pmix_namespace,
                    .folder = *pmix_folder_,
                    .node_rank = plan().node_rank,
                    .layout = *layout_,
                    .survives_failures = context_.job.survives_failures};
    std::vector<std::vector<uint32_t>> cpus;
    for (const Seat& seat : plan().seats) cpus.push_back(seat.cpus);
    pmix_.emplace(loop_, reaper_, context_.environment, std::move(setup), cpus, context_.patience,
                  PmixGateway::Handlers{[this](const PmixClient& client) { on_pmix_client(client); },
                                        [this](MpiRequest request) { ask(std::move(request)); },
                                        [this](JobUp message) { outbox_.send(std::move(message)); },
                                        [this](Fault fault) { fail(std::move(fault)); }, context_.processes,
                                        context_.log});
    for (const ToPmix& early : std::exchange(early_, {})) pmix_->send(early);
  }
  pmix_->relay(std::move(connection));
}

void MpiService::receive(Layout layout) {
  layout_ = std::move(layout);
  serve_waiting();
}

void MpiService::receive(FenceDone done) {
  const bool is_of_pmi1 = done.key.starts_with(Pmi1Server::kFenceKey);
  if (is_of_pmi1 && pmi1_) pmi1_->on_fence_done(done);
  if (!is_of_pmi1 && pmix_) pmix_->send(std::move(done));
}

void MpiService::receive(MpiAnswer answer) {
  if (answer.asker.by_pmix) return to_pmix(std::move(answer));
  if (pmi1_) pmi1_->on_answer(answer);
}

void MpiService::receive(SharedAnswer shared) {
  shared.answer.asker = *std::ranges::find(shared.askers, context_.self, &Asker::host);
  receive(std::move(shared.answer));
}

void MpiService::receive(RanksDied died) {
  if (died.dead.name_space == context_.job.pmix_namespace)
    std::ranges::copy(died.dead.ranks, std::back_inserter(dead_));
  if (pmi1_) pmi1_->set_dead(dead_);
  to_pmix(std::move(died));
}

void MpiService::to_pmix(ToPmix message) {
  if (pmix_) return pmix_->send(message);
  early_.push_back(std::move(message));
}

void MpiService::ask(MpiRequest request) {
  request.asker.host = context_.self;
  const uint32_t seat = seat_of(request.rank);
  request.rank = members_[seat].rank;
  if (auto* spawn = std::get_if<Spawn>(&request.call)) {
    context_.on_spawning();
    spawn->callers_program = members_[seat].program;
    // The job may know this host by another name than MPI_Get_processor_name gives.
    for (Spawn::Part& part : spawn->parts) {
      if (value_of(part.keys, "host") == own_host_name()) part.keys["host"] = "localhost";
    }
  }
  if (auto* message = std::get_if<LibraryMessage>(&request.call)) {
    to_pmix(MpiAnswer{request.asker});
    if (messages_ > kMostMessages || (!message->topic.empty() && !topics_.insert(message->topic).second))
      return;
    if (++messages_ > kMostMessages)
      return on_unserved(
          seat,
          {.detail =
               formatted("sent more than {} messages through PMIx; the rest are not shown", kMostMessages)},
          false);
  }
  outbox_.send(std::move(request));
}

// Where libpmix does not tell which rank has asked, the first stands for all.
uint32_t MpiService::seat_of(Rank rank) const {
  const auto member = std::ranges::find(members_, rank, &Pmi1Server::Member::rank);
  return member == members_.end() ? 0 : static_cast<uint32_t>(member - members_.begin());
}

void MpiService::on_pmix_client(const PmixClient& client) {
  const uint32_t seat = seat_of(client.rank);
  switch (client.event) {
    case PmixClient::Event::connected:
      on_init(seat);
      // libpmix tells us of a fence only once all ranks here have entered it, and MPI_Init always has one.
      return report_waiting(seat, true);
    case PmixClient::Event::finalized: return on_finalize(seat);
    case PmixClient::Event::aborted: return on_abort(seat, client.code, client.text);
    case PmixClient::Event::unserved:
      return on_unserved(seat, {.kind = Fault::Kind::request_unserved, .detail = client.text}, false);
    case PmixClient::Event::wanted_groups:
      return on_unserved(seat, {.kind = Fault::Kind::groups_unserved, .detail = client.text}, false);
  }
}

void MpiService::hang_up(Pmi1Server::Client client) {
  auto link = pmi1_links_.extract(client);
  link.mapped()->mute();
  loop_.dispose(std::move(link.mapped()));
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
  outbox_.send(JobFailure{context_.self,
                          members_.at(seat).rank,
                          truncated == 0 && code != 0 ? 1 : truncated,
                          {Fault::Kind::aborted, code, std::string(has_message ? message : "")}});
}

void MpiService::on_unserved(uint32_t seat, const Fault& fault, bool is_fatal) {
  const Rank rank = members_.at(seat).rank;
  if (is_fatal && !std::exchange(has_failed_, true))
    outbox_.send(JobFailure{context_.self, rank, exit_status::kOwnFailure, fault});
  if (!is_fatal && unserved_.size() <= kMostMessages && unserved_.insert(fault).second)
    outbox_.send(Warning{context_.self, rank, fault});
}

void MpiService::fail(Fault fault) {
  outbox_.send(
      JobFailure{.host = context_.self, .status = exit_status::kOwnFailure, .fault = std::move(fault)});
}

void MpiService::on_rank_exit(uint32_t seat, RankExit& exit) {
  // What the rank said last may be waiting unread, since its exit came by another road.
  if (pmix_) pmix_->catch_up();
  if (pmi1_ && progress_[seat].open) {
    for (const Pmi1Server::Client client : pmi1_->clients_of(seat)) pmi1_links_.at(client)->read_pending();
  }
  progress_[seat].has_ended = true;
  if (pmi1_) pmi1_->on_exit(seat);
  exit.mpi_sessions = progress_[seat].sessions;
  exit.mpi_unfinalized = progress_[seat].open;
}

void MpiService::close(Callback on_closed) {
  if (pmix_) return pmix_->close(std::move(on_closed));
  on_closed();
}

}  // namespace plaunch
