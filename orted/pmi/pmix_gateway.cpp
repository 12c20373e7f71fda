#include "orted/pmi/pmix_gateway.hpp"

#include <csignal>
#include <utility>

#include "common/sys/sockets.hpp"
#include "common/values/overloaded.hpp"

namespace plaunch {
namespace {

/// The libpmix that a rank has loaded, such as the one in its conda environment.
std::optional<std::string> library_of_a_rank(const std::vector<Descendant>& processes) {
  for (const Descendant& process : processes) {
    const std::string maps = read_file(formatted("/proc/{}/maps", process.pid)).value_or("");
    for (const std::string_view line : split(maps, '\n')) {
      if (contains(line, "/libpmix.so")) return std::string(line.substr(line.find('/')));
    }
  }
  return std::nullopt;
}

}  // namespace

struct PmixGateway::Relay {
  Relay(EventLoop& loop, Descriptor from_rank, Descriptor to_server)
      : rank(loop, std::move(from_rank)), server(loop, std::move(to_server)) {}
  DescriptorLink rank;
  DescriptorLink server;
};

PmixGateway::PmixGateway(EventLoop& loop, Reaper& reaper, const Environment& environment,
                         wire::PmixSetup setup, Millis patience, Handlers handlers)
    : loop_(loop), handlers_(std::move(handlers)), listen_timer_(loop), close_timer_(loop) {
  auto [ours, theirs] = make_socket_pair();
  Pipe errors = make_pipe();
  ProcessSpec spec{.path = "/proc/self/exe",
                   .arguments = {"plaunch-orted", "--pmix"},
                   .environment = environment,
                   .stdio = {theirs.get(), -1, errors.write.get()},
                   .dies_with_parent = false};
  spec.environment.erase("LD_PRELOAD");
  // These must match what the ranks were told, and hwloc's plug-ins would only slow the start.
  overlay(spec.environment, {{"PMIX_MCA_psec", "native"},
                             {"PMIX_MCA_gds", "hash"},
                             {"HWLOC_PLUGINS_PATH", ""},
                             {"TMPDIR", setup.folder}});
  const std::string chosen = value_of(environment, "PLAUNCH_PMIX_LIBRARY");
  setup.libraries = {chosen.empty() ? "libpmix.so.2" : chosen};
  if (chosen.empty()) second_try_ = setup;
  const std::string searched = value_of(environment, "LD_LIBRARY_PATH");
  const Fault hangs{.kind = Fault::Kind::path_hangs,
                    .detail = formatted("{} (with its files in {}{})", setup.libraries[0], setup.folder,
                                        searched.empty() ? "" : ", and LD_LIBRARY_PATH=" + searched),
                    .span = patience};
  listen_timer_.after(patience, [this, hangs] { handlers_.failed(hangs); });
  helper_.emplace(reaper, spec, SIGKILL, [this](const ProcessEnd& end) { on_helper_end(end.status); });
  errors_.emplace(loop, std::move(errors.read), 2048);
  link_ = std::make_shared<DescriptorLink>(loop, std::move(ours));
  channel_.emplace(
      loop, link_, [this](wire::FromPmix&& message) { on_message(std::move(message)); },
      ChannelHandlers{[](const std::string&) {}});
  channel_->send(std::move(setup));
}

PmixGateway::~PmixGateway() = default;

void PmixGateway::on_message(wire::FromPmix&& message) {
  match(
      message, [&](const wire::PmixListening& listening) { on_listening(listening); },
      [&](const wire::PmixClient& client) { handlers_.client(client); },
      [&](wire::Fence& fence) { handlers_.for_tree(std::move(fence)); },
      [&](wire::PeerData& peer) { handlers_.for_tree(std::move(peer)); });
}

void PmixGateway::on_listening(const wire::PmixListening& listening) {
  auto second_try = std::exchange(second_try_, std::nullopt);
  if (!listening.error.empty()) {
    if (const auto loaded = second_try ? library_of_a_rank(handlers_.job_processes()) : std::nullopt) {
      second_try->libraries.insert(second_try->libraries.begin(), *loaded);
      return send(*second_try);
    }
    listen_timer_.cancel();
    return handlers_.failed({.kind = Fault::Kind::no_pmix, .detail = listening.error});
  }
  listen_timer_.cancel();
  port_ = listening.port;
  for (Descriptor& connection : std::exchange(unrelayed_, {})) relay(std::move(connection));
}

void PmixGateway::relay(Descriptor connection) {
  if (port_ == 0) return unrelayed_.push_back(std::move(connection));
  try {
    const auto place = relays_.insert(
        relays_.end(), std::make_shared<Relay>(loop_, std::move(connection), connect_to_loopback(port_)));
    Relay& ends = **place;
    const auto end = [this, place, &ends](const std::string&) {
      for (DescriptorLink* link : {&ends.rank, &ends.server}) {
        link->mute();
        link->flush();
      }
      loop_.dispose(std::move(*place));
      relays_.erase(place);
    };
    // Each side waits for answers, so neither queue can grow beyond a message or so.
    ends.rank.attach({[&ends](std::string_view bytes) { ends.server.write(bytes); }, end});
    ends.server.attach({[&ends](std::string_view bytes) { ends.rank.write(bytes); }, end});
  } catch (const Error& error) {
    handlers_.failed({.detail = formatted("cannot serve PMIx: {}", error.what())});
  }
}

void PmixGateway::send(const wire::ToPmix& message) {
  if (channel_) channel_->send(message);
}

void PmixGateway::catch_up() {
  if (link_) link_->read_pending();
}

void PmixGateway::on_helper_end(int status) {
  listen_timer_.cancel();
  if (on_closed_) return std::exchange(on_closed_, nullptr)();
  catch_up();
  handlers_.failed({Fault::Kind::pmix_lost, status, std::string(last_line(errors_->text()))});
}

void PmixGateway::close(Callback on_closed) {
  if (!helper_->is_running()) return on_closed();
  listen_timer_.cancel();
  on_closed_ = std::move(on_closed);
  relays_.clear();
  channel_.reset();
  link_.reset();
  close_timer_.after(2s, [this] { helper_->signal_group(SIGKILL); });
}

}  // namespace plaunch
