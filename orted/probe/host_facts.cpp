#include "orted/probe/host_facts.hpp"

#include <utility>

#include "common/sys/folders.hpp"
#include "common/sys/sockets.hpp"

namespace plaunch {
namespace {

// Its stdout and stderr. Stdin and MPI take more, and name the limit if they meet it.
constexpr uint64_t kDescriptorsPerRank = 2;
constexpr uint64_t kSpareDescriptors = 12;

void add_addresses(const HostFacts& facts, wire::Joined::Member& member) {
  member.address = facts.own_address;
  member.parent_address = facts.parent_address;
  const std::string connection = value_of(facts.environment, "SSH_CONNECTION");
  if (const auto fields = words(connection); facts.origin == Origin::login && fields.size() == 4) {
    member.parent_address = fields[0];
    member.address = fields[2];
  }
  if (member.address.empty() || is_loopback(member.address)) {
    const Strings addresses = own_addresses();
    member.address = addresses.empty() ? "127.0.0.1" : addresses.front();
  }
}

}  // namespace

wire::Joined describe_host(const HostFacts& facts, const wire::Lineage& lineage, Inventory inventory) {
  wire::Joined::Group group{std::move(inventory)};
  // The head daemon's environment is some plaunch's, and each job brings its own.
  if (facts.origin != Origin::launcher) group.gpu_masks = gpu_masks_in(facts.environment);
  wire::Joined::Member member{facts.self, lineage, std::exchange(group.inventory.memory, 0)};
  add_addresses(facts, member);
  group.members.push_back(std::move(member));
  return {{std::move(group)}};
}

wire::Ready::Member descriptor_room(HostId self) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const uint64_t taken = names_in("/proc/self/fd").size() + kSpareDescriptors;
  return {.host = self,
          .descriptor_limit = limit.rlim_cur,
          .rank_limit = (limit.rlim_cur - std::min(limit.rlim_cur, taken)) / kDescriptorsPerRank};
}

}  // namespace plaunch
