#include "orted/probe/host_facts.hpp"

#include <utility>

#include "common/hardware/topology.hpp"
#include "common/sys/folders.hpp"
#include "common/sys/sockets.hpp"

namespace plaunch {
namespace {

// Its stdout and stderr. Stdin and MPI take more, and name the limit if they meet it.
constexpr uint64_t kDescriptorsPerRank = 2;
constexpr uint64_t kSpareDescriptors = 12;

void add_addresses(const HostFacts& facts, wire::Ready& ready) {
  ready.address = facts.own_address;
  ready.parent_address = facts.parent_address;
  const std::string connection = value_of(own_environment(), "SSH_CONNECTION");
  if (const auto fields = words(connection); facts.origin == Origin::login && fields.size() == 4) {
    ready.parent_address = fields[0];
    ready.address = fields[2];
  }
  if (ready.address.empty() || is_loopback(ready.address)) {
    const Strings addresses = own_addresses();
    ready.address = addresses.empty() ? "127.0.0.1" : addresses.front();
  }
}

}  // namespace

rlim_t raise_descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlim_t before = std::exchange(limit.rlim_cur, limit.rlim_max);
  setrlimit(RLIMIT_NOFILE, &limit);
  return before;
}

wire::Ready describe_host(HostFacts& facts, bool with_devices) {
  if (!with_devices && !facts.cores_and_memory) facts.cores_and_memory = probe_this_machine(false);
  wire::Ready ready{facts.self, facts.lineage,
                    with_devices ? probe_this_machine(true) : *facts.cores_and_memory};
  add_addresses(facts, ready);
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  ready.descriptor_limit = limit.rlim_cur;
  const uint64_t taken = names_in("/proc/self/fd").size() + kSpareDescriptors;
  ready.rank_limit = (limit.rlim_cur - std::min(limit.rlim_cur, taken)) / kDescriptorsPerRank;
  return ready;
}

}  // namespace plaunch
