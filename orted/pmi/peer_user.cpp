#include "orted/pmi/peer_user.hpp"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "common/sys/sockets.hpp"

namespace plaunch {
namespace {

sockaddr_in as_ipv4(const SocketAddress& address) {
  return *reinterpret_cast<const sockaddr_in*>(address.raw());
}

// A closed socket is reported as root's, so in both look-ups only an established one counts.
std::optional<uid_t> owner_by_netlink(const sockaddr_in& from, const sockaddr_in& to) {
  struct {
    nlmsghdr header;
    inet_diag_req_v2 query;
  } request{{.nlmsg_len = sizeof request, .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST},
            {.sdiag_family = AF_INET,
             .sdiag_protocol = IPPROTO_TCP,
             .idiag_states = ~0U,
             .id = {from.sin_port,
                    to.sin_port,
                    {from.sin_addr.s_addr},
                    {to.sin_addr.s_addr},
                    0,
                    {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}}};
  struct {
    nlmsghdr header;
    inet_diag_msg socket;
  } answer{};
  const Descriptor kernel(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  const bool answered = kernel && send(kernel.get(), &request, sizeof request, 0) > 0 &&
                        recv(kernel.get(), &answer, sizeof answer, MSG_DONTWAIT) == sizeof answer &&
                        answer.header.nlmsg_type == SOCK_DIAG_BY_FAMILY &&
                        answer.socket.idiag_state == TCP_ESTABLISHED;
  return answered ? std::optional(answer.socket.idiag_uid) : std::nullopt;
}

// Slower, for kernels without socket diagnostics.
std::optional<uid_t> owner_by_table(const sockaddr_in& from, const sockaddr_in& to) {
  const std::string wanted =
      formatted(": {:08X}:{:04X} {:08X}:{:04X} {:02X} ", from.sin_addr.s_addr, ntohs(from.sin_port),
                to.sin_addr.s_addr, ntohs(to.sin_port), int{TCP_ESTABLISHED});
  const std::string table = read_file("/proc/net/tcp").value_or("");
  for (const std::string_view line : split(table, '\n')) {
    if (contains(line, wanted)) return to_number<uid_t>(words(line).at(7));
  }
  return std::nullopt;
}

}  // namespace

bool peer_is_this_user(int connection) {
  const sockaddr_in from = as_ipv4(peer_address_of(connection));
  const sockaddr_in to = as_ipv4(local_address_of(connection));
  const auto owner = owner_by_netlink(from, to);
  return (owner ? owner : owner_by_table(from, to)) == getuid();
}

}  // namespace plaunch
