#include "orted/pmi/pmix_gateway.hpp"

#include <unistd.h>

#include <csignal>
#include <utility>

#include "common/hardware/locality.hpp"
#include "common/hardware/topology.hpp"
#include "common/sys/sockets.hpp"
#include "common/values/overloaded.hpp"
#include "orted/pmi/loader_image.hpp"
#include "orted/pmi/pmix_helper.hpp"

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

PmixGateway::PmixGateway(EventLoop& loop, Reaper& reaper, Environment environment, wire::PmixSetup setup,
                         const std::vector<std::vector<uint32_t>>& cpus, Millis patience, Handlers handlers)
    : loop_(loop),
      reaper_(reaper),
      environment_(std::move(environment)),
      setup_(std::move(setup)),
      patience_(patience),
      handlers_(std::move(handlers)),
      start_timer_(loop),
      close_timer_(loop) {
  environment_.erase("LD_PRELOAD");
  // libpmix would look for the home in the user database, and crash on a user that it cannot find there.
  environment_.try_emplace("HOME", setup_.folder);
  // These must match what the ranks were told, and hwloc's plug-ins would only slow the start.
  overlay(environment_, {{"PMIX_MCA_psec", "native"},
                         {"PMIX_MCA_gds", "hash"},
                         {kHwlocPluginsVariable, ""},
                         {"TMPDIR", setup_.folder}});
  setup_.library = value_of(environment_, "PLAUNCH_PMIX_LIBRARY");
  // A process that waits for a page from a slow file system keeps its maps locked.
  const auto found = std::make_shared<std::pair<std::string, Strings>>();
  finder_.emplace(loop).run(
      [found, cpus,
       processes = setup_.library.empty() ? handlers_.job_processes() : std::vector<Descendant>()] {
        found->first = library_of_a_rank(processes).value_or("");
        found->second = localities_of(cpus);
      },
      [this, found, cpus](const std::optional<Error>& error) {
        if (error) return handlers_.failed({.detail = error->what()});
        setup_.only_if_newer = !found->first.empty();
        if (setup_.only_if_newer) setup_.library = found->first;
        for (size_t seat = 0; seat < cpus.size(); ++seat)
          setup_.localities.push_back({ranges_text(cpus[seat]), found->second[seat]});
        start_timer_.soon([this] { start_helper(); });
      });
  start_timer_.after(patience_ / 2, [this] { start_helper(); });
}

PmixGateway::~PmixGateway() = default;

void PmixGateway::start_helper() {
  finder_.reset();
  channel_.reset();
  link_.reset();
  helper_.reset();
  const std::string searched = value_of(environment_, "LD_LIBRARY_PATH");
  const Fault hangs{
      .kind = Fault::Kind::path_hangs,
      .detail = formatted(
          "{} (with its files in {}{})", library_name(), setup_.folder,
          searched.empty() || setup_.library.empty() ? "" : formatted(", and LD_LIBRARY_PATH={}", searched)),
      .span = patience_};
  start_timer_.after(patience_, [this, hangs] { handlers_.failed(hangs); });
  try {
    auto [ours, theirs] = make_socket_pair();
    Pipe errors = make_pipe();
    ProcessSpec spec{.path = "/proc/self/exe",
                     .arguments = {"plaunch-orted", "--pmix"},
                     .environment = environment_,
                     .stdio = {theirs.get(), -1, errors.write.get()}};
    if (setup_.library.empty()) {
      overlay(spec.environment, {{"PMIX_MCA_mca_base_component_disable_dlopen", "1"}});
    } else {
      loader_ = open_pmix_loader();
      spec.path = formatted("/proc/{}/fd/{}", getpid(), loader_.get());
    }
    helper_.emplace(reaper_, spec, SIGKILL, [this](const ProcessEnd& end) { on_helper_end(end.status); });
    errors_.emplace(loop_, std::move(errors.read), 2048);
    link_ = std::make_shared<DescriptorLink>(loop_, std::move(ours));
    channel_.emplace(
        loop_, link_, [this](wire::FromPmix&& message) { on_message(std::move(message)); },
        ChannelHandlers{[](const std::string&) {}});
    channel_->send(setup_);
  } catch (const Error& error) {
    const bool lacks_glibc = !setup_.library.empty() && error.status() == exit_status::kNotFound;
    on_start_failure(lacks_glibc ? "the host has no glibc to load it with" : error.what());
  }
}

std::string PmixGateway::library_name() const {
  return setup_.library.empty() ? "the built-in libpmix" : setup_.library;
}

void PmixGateway::on_start_failure(const std::string& cause) {
  if (link_) link_->mute();
  helper_.reset();
  start_timer_.cancel();
  if (!std::exchange(setup_.only_if_newer, false)) {
    return handlers_.failed(
        {.kind = Fault::Kind::no_pmix, .detail = formatted("{} cannot serve: {}", library_name(), cause)});
  }
  if (cause != kNoNewerPmix) setup_.why_not_the_ranks = formatted("{}: {}", setup_.library, cause);
  handlers_.log(
      formatted("PMIx is not served by the ranks' {}: {}", std::exchange(setup_.library, {}), cause));
  start_timer_.soon([this] { start_helper(); });
}

void PmixGateway::on_message(wire::FromPmix&& message) {
  match(
      message, [&](const wire::PmixListening& listening) { on_listening(listening); },
      [&](const wire::PmixClient& client) { handlers_.client(client); },
      [&](wire::MpiRequest& request) { handlers_.request(std::move(request)); },
      [&](wire::Fence& fence) { handlers_.for_tree(std::move(fence)); },
      [&](wire::PeerData& peer) { handlers_.for_tree(std::move(peer)); });
}

void PmixGateway::on_listening(const wire::PmixListening& listening) {
  if (!listening.error.empty()) return on_start_failure(listening.error);
  start_timer_.cancel();
  loader_.reset();
  handlers_.log(formatted("PMIx is served by {}, version {}", library_name(), listening.version));
  port_ = listening.port;
  for (const wire::ToPmix& message : std::exchange(unsent_, {})) send(message);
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
  if (port_ == 0) return unsent_.push_back(message);
  if (channel_) channel_->send(message);
}

void PmixGateway::catch_up() {
  if (link_) link_->read_pending();
}

void PmixGateway::on_helper_end(int status) {
  if (on_closed_) return std::exchange(on_closed_, nullptr)();
  catch_up();
  if (!helper_) return;
  const std::string said(last_line(errors_->text()));
  if (port_ == 0) return on_start_failure(formatted("its helper {} {}", wait_status_text(status), said));
  handlers_.failed({Fault::Kind::pmix_lost, status, said});
}

void PmixGateway::close(Callback on_closed) {
  finder_.reset();
  start_timer_.cancel();
  if (!helper_ || !helper_->is_running()) return on_closed();
  on_closed_ = std::move(on_closed);
  relays_.clear();
  channel_.reset();
  link_.reset();
  close_timer_.after(2s, [this] { helper_->signal_group(SIGKILL); });
}

}  // namespace plaunch
