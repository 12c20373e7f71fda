#pragma once

#include <functional>
#include <mutex>
#include <set>

#include "common/wire/message.hpp"
#include "orted/pmi/pmix_library.hpp"

namespace plaunch {

/// libpmix's way of being handed data.
struct PmixDelivery {
  pmix_modex_cbfunc_t callback = nullptr;
  void* context = nullptr;

  void operator()(pmix_status_t status, std::string data) const;
};

/// The helper's side of its talk with the daemon. Requests come on libpmix's thread, and answers on the main
/// one.
class PmixServer {
 public:
  using Open = std::function<PmixLibrary(const wire::PmixSetup&)>;
  using OnAnswer = std::function<void(pmix_status_t, wire::MpiAnswer&)>;

  /// libpmix passes its callbacks no pointer of ours, so there is one server and they find it here.
  static PmixServer& instance();

  void receive(wire::ToPmix message, const Open& open);
  void stop();

  const wire::PmixSetup& setup() const { return setup_; }
  void tell(wire::PmixClient client);
  void ask(Rank rank, wire::MpiCall call, OnAnswer on_answer);
  /// Of the whole world.
  void fence(std::string data, PmixDelivery delivery);
  /// From a rank of this world.
  void fetch(Rank rank, PmixDelivery delivery);

 private:
  void start(wire::PmixSetup setup, const Open& open);
  void on_answer(wire::MpiAnswer& answer);
  void answer(wire::PeerData request);
  template <class Key, class Value>
  std::optional<Value> take(std::map<Key, Value>& waiting, const Key& key);
  void send(const wire::FromPmix& message);

  wire::PmixSetup setup_;
  std::optional<PmixLibrary> library_;
  // A newer libpmix copies more callbacks than our header knows of.
  struct : pmix_server_module_t {
    std::array<void*, 32> unknown;
  } callbacks_{};
  std::set<std::string> known_worlds_;
  std::mutex send_mutex_;
  std::mutex mutex_;  // for all below
  std::map<std::string, PmixDelivery> fences_;
  std::map<uint64_t, PmixDelivery> fetches_;
  std::map<uint64_t, OnAnswer> requests_;
  uint64_t fences_begun_ = 0;
  uint64_t requests_made_ = 0;
  std::set<Rank> unfinalized_;
};

/// Each turns one of a rank's requests into a call of the PmixServer.
void set_pmix_callbacks(pmix_server_module_t& callbacks);

}  // namespace plaunch
