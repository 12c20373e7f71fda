#include "launcher/control/protocol.hpp"

#include "common/wire/codec.hpp"
#include "common/wire/greeting.hpp"
#include "launcher/control/tree_spec.hpp"

namespace plaunch {

std::string protocol::greeting() { return wire::marked_line(formatted("protocol {}", kProtocolVersion)); }

void protocol::check_greeting(std::string_view line, std::string_view peer) {
  const auto fields = words(line);
  const auto version =
      fields.size() >= 2 && fields[0] == "protocol" ? to_number<uint32_t>(fields[1]) : std::nullopt;
  if (!version) throw Error(formatted("{} does not speak plaunch's client protocol", peer));
  if (*version > kProtocolVersion) {
    throw Error(formatted(
        "{} was started by a newer plaunch (protocol {}, and this one knows up to {}); use that version",
        peer, *version, kProtocolVersion));
  }
}

template struct wire::Frames<protocol::Request>;
template struct wire::Frames<protocol::Event>;
template struct wire::Frames<protocol::Query>;
template struct wire::Frames<protocol::Answer>;
template struct wire::Frames<TreeSpec>;

}  // namespace plaunch
