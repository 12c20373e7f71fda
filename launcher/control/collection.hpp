#pragma once

#include <deque>
#include <map>

#include "launcher/control/errand.hpp"

namespace plaunch {

/// Brings the files of --collect from a few hosts at a time to the client, at the pace at which that writes.
class Collection final : public Errand {
 public:
  static constexpr size_t kMostHosts = 8;
  static constexpr size_t kPiecesAhead = 4;

  /// `deliver` gets each piece, and a fault for a host that has no last one.
  Collection(Send send, RunId run, wire::JobDescription job, std::vector<HostId> hosts, Strings patterns,
             std::function<void(wire::Pulled)> deliver);

  /// The client's answer to each piece.
  void on_written(HostId host, bool has_failed);
  bool is_written() const { return sources_.empty(); }
  bool has_failed() const { return has_failed_; }
  Copying progress() const;

 private:
  struct Source {
    size_t unwritten = 0;
    bool has_sent_all = false;
    Copying progress;
  };

  void receive(wire::JobUp message) override;
  void on_fault(HostId host, const Fault& fault) override;
  void retire(HostId host);
  void go_on();

  Strings patterns_;
  std::function<void(wire::Pulled)> deliver_;
  std::deque<HostId> waiting_;
  std::map<HostId, Source> sources_;
  uint64_t bytes_done_ = 0;  // of the hosts that have been retired
  bool has_failed_ = false;
};

}  // namespace plaunch
