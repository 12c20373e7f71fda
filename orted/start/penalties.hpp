#pragma once

// From OpenSSH 9.8, sshd adds up penalties for a source address: 5 s for a connection that ends after a
// refused login and 1 s for one that tries none. The sum runs down in real time, and above 15 s the address
// is locked out. Some of our logins fail where the user's own ssh would not: libssh2's before system ssh
// takes over, and an inner daemon's before the head does. So we keep the same account, from run to run, and
// leave those tries out while it is high.

#include <chrono>
#include <map>
#include <string>

#include "common/values/time.hpp"

namespace plaunch {

class Penalties {
 public:
  using Time = std::chrono::system_clock::time_point;

  static constexpr Millis kForRefusal = 5s;
  static constexpr Millis kForNoLogin = 1s;

  /// Whether the server with this identification line, such as "SSH-2.0-OpenSSH_9.2p1", gives penalties.
  static bool are_given_by(std::string_view identification);

  /// Both block. The account only saves tries, so where `folder` cannot serve it starts empty or is not kept.
  static Penalties load(const std::string& folder, Time now);
  static void store(const std::string& folder, const std::string& account, Time clear_at);

  /// Whether this many more refusals would still not lock us out.
  bool has_room_for(int refusals, const std::string& account, Time now) const;
  /// Returns when the account will be clear.
  Time add(const std::string& account, Millis penalty, Time now);

 private:
  std::map<std::string, Time> clear_at_;
};

}  // namespace plaunch
