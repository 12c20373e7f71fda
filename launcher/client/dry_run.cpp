#include "launcher/client/dry_run.hpp"

#include <algorithm>
#include <deque>

#include "launcher/control/roster.hpp"

namespace plaunch {
namespace {

LinkKind link_for(Transport transport) {
  if (transport == Transport::dial) return LinkKind::dial;
  return transport == Transport::system_ssh || transport == Transport::remote_shell ? LinkKind::command
                                                                                    : LinkKind::libssh2;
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
  std::deque<std::pair<DaemonId, std::vector<Route>>> shares{{std::nullopt, tree.routes}};
  for (; !shares.empty(); shares.pop_front()) {
    const DaemonId parent = shares.front().first;
    for (Subtree& subtree :
         split_among_children(std::move(shares.front().second), tree.setup.options.radix)) {
      add(subtree.child.host, {parent, link_for(subtree.child.transport)}, elsewhere);
      shares.emplace_back(subtree.child.host, std::move(subtree.share));
    }
  }
  std::ranges::sort(hosts, {}, &protocol::HostView::id);
  return hosts;
}

}  // namespace plaunch
