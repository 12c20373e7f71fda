#include "orted/probe/job_port.hpp"

#include <cstring>

#include "common/sys/crypto.hpp"
#include "common/sys/sockets.hpp"

namespace plaunch {
namespace {

// Below the ports that torchrun and DeepSpeed take by default, and above most services'.
constexpr uint32_t kFirst = 12'000;
constexpr uint32_t kEnd = 29'000;
constexpr uint32_t kPorts = 65'536;
constexpr uint32_t kFewest = 512;
constexpr int kTries = 64;

/// The first port and the end of a range that the kernel does not choose from, where it leaves one.
std::pair<uint32_t, uint32_t> quiet_range() {
  const std::string text = read_file("/proc/sys/net/ipv4/ip_local_port_range").value_or("");
  const auto ends = words(text);
  const uint32_t low = ends.size() == 2 ? to_number<uint32_t>(ends[0]).value_or(kEnd) : kEnd;
  const uint32_t high = ends.size() == 2 ? to_number<uint32_t>(ends[1]).value_or(kPorts) : kPorts;
  if (low >= kFirst + kFewest) return {kFirst, std::min(low, kEnd)};
  if (high + kFewest <= kPorts) return {high + 1, kPorts};
  return low >= 1024 + kFewest ? std::pair(1024U, low) : std::pair(kFirst, kEnd);
}

}  // namespace

JobPort::JobPort() {
  const auto [first, end] = quiet_range();
  for (int tries = 0; tries < kTries; ++tries) {
    uint32_t random = 0;
    std::memcpy(&random, random_bytes(sizeof random).data(), sizeof random);
    number_ = static_cast<uint16_t>(first + random % ((end - first) / 2) * 2);
    name_ = hold_name(formatted("plaunch-port-{}", number_));
    if (name_ && bind_port(number_ + 1)) socket_ = bind_port(number_);
    if (socket_) return;
  }
  throw_errno(formatted("cannot get a free port from {} to {}", first, end - 1));
}

}  // namespace plaunch
