#include "orted/pmi/pmix_helper.hpp"

#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <memory>
#include <mutex>
#include <set>
#include <span>

#include "common/sys/descriptor.hpp"
#include "common/values/overloaded.hpp"
#include "common/wire/framing.hpp"
#include "common/wire/message.hpp"
#include "orted/pmi/pmix_library.hpp"

namespace plaunch {
namespace {

using namespace wire;
using Event = PmixClient::Event;

constexpr int kDaemon = STDIN_FILENO;

/// libpmix's way of being handed data.
struct Delivery {
  pmix_modex_cbfunc_t callback = nullptr;
  void* context = nullptr;

  void operator()(pmix_status_t status, std::string data) const {
    auto* kept = new std::string(std::move(data));
    callback(
        status, kept->data(), kept->size(), context,
        [](void* done) { delete static_cast<std::string*>(done); }, kept);
  }
};

/// Turns libpmix's callbacks, which come on its thread, into messages, and their answers back.
class Server {
 public:
  /// libpmix passes its callbacks no pointer of ours, so there is one server and they find it here.
  static Server& instance() {
    static Server server;
    return server;
  }

  using Open = std::function<PmixLibrary(const PmixSetup&)>;

  void receive(ToPmix message, const Open& open) {
    match(
        message, [&](PmixSetup& setup) { start(std::move(setup), open); },
        [&](FenceDone& done) {
          if (const auto delivery = take(fences_, done.key)) (*delivery)(PMIX_SUCCESS, std::move(done.data));
        },
        [&](PeerData& peer) {
          if (!peer.is_reply) return answer(std::move(peer));
          if (const auto delivery = take(requests_, peer.request))
            (*delivery)(peer.status, std::move(peer.data));
        });
  }

  /// Only a rank that died leaves files for libpmix to remove; otherwise its slow shutdown buys nothing.
  void stop() {
    std::unique_lock lock(mutex_);
    const bool any_died = !unfinalized_.empty();
    lock.unlock();
    if (any_died) library_->finalize();
  }

 private:
  void start(PmixSetup setup, const Open& open) {
    setup_ = std::move(setup);
    try {
      library_ = open(setup_);
      set_callbacks();
      const auto [major, minor, release] = library_->version();
      send(PmixListening{.port = library_->serve(callbacks_, setup_),
                         .version = formatted("{}.{}.{}", major, minor, release)});
    } catch (const Error& error) {
      send(PmixListening{0, error.what()});
    }
  }

  // libpmix refuses by itself whatever has no callback.
  void set_callbacks() {
    callbacks_.client_connected = [](const pmix_proc_t* process, void*, pmix_op_cbfunc_t, void*) {
      return instance().tell({process->rank, Event::connected}, PMIX_OPERATION_SUCCEEDED);
    };
    callbacks_.client_finalized = [](const pmix_proc_t* process, void*, pmix_op_cbfunc_t, void*) {
      return instance().tell({process->rank, Event::finalized}, PMIX_OPERATION_SUCCEEDED);
    };
    callbacks_.abort = [](const pmix_proc_t* process, void*, int code, const char* text, pmix_proc_t*, size_t,
                          pmix_op_cbfunc_t done, void* context) {
      instance().tell({process->rank, Event::aborted, code, text != nullptr ? text : ""}, PMIX_SUCCESS);
      if (done != nullptr) done(PMIX_SUCCESS, context);
      return PMIX_SUCCESS;
    };
    callbacks_.spawn = [](const pmix_proc_t* process, const pmix_info_t*, size_t, const pmix_app_t*, size_t,
                          pmix_spawn_cbfunc_t, void*) {
      return instance().tell({process->rank, Event::spawned}, PMIX_ERR_NOT_SUPPORTED);
    };
    callbacks_.fence_nb = [](const pmix_proc_t* members, size_t count, const pmix_info_t*, size_t, char* data,
                             size_t size, pmix_modex_cbfunc_t callback, void* context) {
      return instance().fence({members, count}, data != nullptr ? std::string(data, size) : "",
                              {callback, context});
    };
    callbacks_.direct_modex = [](const pmix_proc_t* process, const pmix_info_t*, size_t,
                                 pmix_modex_cbfunc_t callback, void* context) {
      return instance().fetch(*process, {callback, context});
    };
    // Without this, libpmix would not take a rank's list of files to remove should it die.
    callbacks_.job_control = [](const pmix_proc_t*, const pmix_proc_t*, size_t, const pmix_info_t*, size_t,
                                pmix_info_cbfunc_t, void*) { return PMIX_ERR_NOT_SUPPORTED; };
  }

  pmix_status_t tell(PmixClient client, pmix_status_t result) {
    {
      const std::lock_guard lock(mutex_);
      if (client.event == Event::connected) unfinalized_.insert(client.rank);
      if (client.event == Event::finalized) unfinalized_.erase(client.rank);
    }
    send(std::move(client));
    return result;
  }

  bool is_ours(const pmix_proc_t& process) const { return setup_.name_space == process.nspace; }

  pmix_status_t fence(std::span<const pmix_proc_t> members, std::string data, Delivery delivery) {
    std::vector<Rank> ranks;
    std::set<uint32_t> nodes;
    for (const pmix_proc_t& member : members) {
      if (!is_ours(member)) return PMIX_ERR_NOT_SUPPORTED;
      ranks.push_back(member.rank);
      if (member.rank < setup_.layout.node_of_rank.size())
        nodes.insert(setup_.layout.node_of_rank[member.rank]);
    }
    const bool has_all = std::ranges::count(ranks, PMIX_RANK_WILDCARD) > 0;
    Fence fence{has_all ? "pmix" : "pmix " + ranges_text(ranks), 1,
                has_all ? 0 : static_cast<uint32_t>(nodes.size()), std::move(data)};
    {
      const std::lock_guard lock(mutex_);
      fence.key += formatted(" #{}", ++fences_begun_[fence.key]);
      fences_[fence.key] = delivery;
    }
    send(std::move(fence));
    return PMIX_SUCCESS;
  }

  pmix_status_t fetch(const pmix_proc_t& process, Delivery delivery) {
    const Layout& layout = setup_.layout;
    if (!is_ours(process) || process.rank >= layout.node_of_rank.size()) return PMIX_ERR_NOT_FOUND;
    PeerData request{.from = layout.node_hosts[setup_.node_rank],
                     .to = layout.node_hosts[layout.node_of_rank[process.rank]],
                     .rank = process.rank};
    {
      const std::lock_guard lock(mutex_);
      request.request = ++requests_made_;
      requests_[request.request] = delivery;
    }
    send(std::move(request));
    return PMIX_SUCCESS;
  }

  void answer(PeerData request) {
    if (!library_) return;
    const pmix_proc_t process = pmix_process(setup_.name_space, request.rank);
    const auto reply = [](pmix_status_t status, char* data, size_t size, void* context) {
      const std::unique_ptr<PeerData> asked(static_cast<PeerData*>(context));
      instance().send(PeerData{asked->to, asked->from, asked->request, asked->rank, true, status,
                               data != nullptr ? std::string(data, size) : ""});
    };
    auto* kept = new PeerData(std::move(request));
    if (const pmix_status_t status = library_->request_rank_data(&process, reply, kept);
        status != PMIX_SUCCESS) {
      reply(status, nullptr, 0, kept);
    }
  }

  template <class Key>
  std::optional<Delivery> take(std::map<Key, Delivery>& waiting, const Key& key) {
    const std::lock_guard lock(mutex_);
    const auto entry = waiting.extract(key);
    return entry ? std::optional(entry.mapped()) : std::nullopt;
  }

  void send(const FromPmix& message) {
    const std::lock_guard lock(send_mutex_);
    write_all(kDaemon, to_frame(message));
  }

  PmixSetup setup_;
  std::optional<PmixLibrary> library_;
  // A newer libpmix copies more callbacks than our header knows of.
  struct : pmix_server_module_t {
    std::array<void*, 32> unknown;
  } callbacks_{};
  std::mutex send_mutex_;
  std::mutex mutex_;  // for all below
  std::map<std::string, Delivery> fences_;
  std::map<std::string, uint64_t> fences_begun_;
  std::map<uint64_t, Delivery> requests_;
  uint64_t requests_made_ = 0;
  std::set<Rank> unfinalized_;
};

}  // namespace

int run_pmix_helper(const Server::Open& open) {
  prctl(PR_SET_NAME, "plaunch-pmix");
  // A batch system signals every process of a job; this one ends when the daemon hangs up.
  for (const int signal : {SIGPIPE, SIGTERM, SIGINT, SIGUSR1, SIGUSR2}) std::signal(signal, SIG_IGN);
  FrameReader frames;
  std::array<char, 65536> block;
  for (ssize_t size = 0; (size = read(kDaemon, block.data(), block.size())) > 0;) {
    frames.feed({block.data(), static_cast<size_t>(size)});
    while (auto message = frames.next<ToPmix>()) Server::instance().receive(std::move(*message), open);
  }
  alarm(2);  // should libpmix hang while it shuts down
  Server::instance().stop();
  _exit(0);
}

}  // namespace plaunch
