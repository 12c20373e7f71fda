#include "launcher/client/dry_run.hpp"

#include <algorithm>
#include <deque>
#include <span>

#include "launcher/control/roster.hpp"

namespace plaunch {
namespace {

LinkKind link_for(Transport transport) {
  if (transport == Transport::dial) return LinkKind::dial;
  return transport == Transport::automatic || transport == Transport::libssh2 ? LinkKind::libssh2
                                                                              : LinkKind::command;
}

}  // namespace

std::vector<protocol::HostView> assume_hosts(const TreeSpec& tree, const Inventory& inventory,
                                             const wire::JobDescription& job) {
  const auto shared = std::make_shared<const Inventory>(inventory);
  const Environment elsewhere = inherited_gpu_masks(job, LinkKind::libssh2, {});
  std::vector<protocol::HostView> hosts;
  const auto add = [&](HostId host, wire::Lineage lineage, Environment masks) {
    hosts.push_back({host, protocol::HostState::up, lineage, {}, {}, shared, std::move(masks)});
  };
  if (tree.setup.self) add(*tree.setup.self, {}, inherited_gpu_masks(job, LinkKind::local, {}));
  const uint32_t radix = tree.setup.options.radix;
  for (const Subtree& subtree : split_among_children(tree.routes, radix)) {
    add(subtree.child.host, {std::nullopt, link_for(subtree.child.first_transport())}, elsewhere);
    // Lower shares are split in place: copying them at each level of a deep tree would take quadratic time.
    std::deque<std::pair<HostId, std::span<const Route>>> shares{{subtree.child.host, subtree.share}};
    for (; !shares.empty(); shares.pop_front()) {
      auto [parent, share] = shares.front();
      for (size_t children = std::min<size_t>(radix, share.size()); children > 0; --children) {
        const size_t size = (share.size() + children - 1) / children;
        add(share.front().host, {parent, link_for(share.front().first_transport())}, elsewhere);
        shares.emplace_back(share.front().host, share.subspan(1, size - 1));
        share = share.subspan(size);
      }
    }
  }
  std::ranges::sort(hosts, {}, &protocol::HostView::id);
  return hosts;
}

}  // namespace plaunch
