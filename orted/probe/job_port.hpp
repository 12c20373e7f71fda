#pragma once

#include "common/sys/descriptor.hpp"

namespace plaunch {

/// Two free ports in a row for one job: MASTER_PORT, and the next for JAX. The kernel gives them to no
/// program that asks for any port, and plaunch to no other job while this exists.
class JobPort {
 public:
  /// Throws Error.
  JobPort();

  uint16_t number() const { return number_; }
  /// Bound to the first port, until `hand_over`.
  int socket() const { return socket_.get(); }
  /// Lets the ranks bind it.
  void hand_over() { socket_.reset(); }

 private:
  uint16_t number_ = 0;
  Descriptor socket_;
  Descriptor name_;
};

}  // namespace plaunch
