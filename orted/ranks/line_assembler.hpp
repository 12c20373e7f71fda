#pragma once

#include <deque>
#include <map>

#include "common/wire/credit.hpp"
#include "common/wire/message.hpp"

namespace plaunch {

/// Turns a host's raw output into whole lines, and sends them as credit allows. It does no I/O.
/// Unfinished lines wait here, outside the credit, within fixed limits.
class LineAssembler {
 public:
  static constexpr size_t kLongestLine = size_t{1} << 20;
  static constexpr size_t kMostUnfinished = size_t{16} << 20;
  static constexpr Millis kPatience = 100ms;

  using Source = std::pair<Rank, Stream>;

  LineAssembler(wire::Outbox& outbox, HostId self, const wire::StdioOptions& options)
      : outbox_(outbox), self_(self), options_(options) {}

  /// For a job of one rank, whose lines no other can break.
  void pass_straight_through(bool passes = true) { assembles_ = !passes; }
  /// False while output waits for credit; the caller should then read no more.
  bool has_room() const { return queue_.empty(); }
  void feed(Source source, std::string_view bytes, Instant now);
  void end(Source source) { release(source); }
  void grant(uint64_t credit);
  void on_time(Instant now);
  Deadline deadline() const;

 private:
  struct Unfinished {
    std::string text;
    Deadline due;
  };

  void hold(Source source, std::string_view bytes, Instant now);
  /// Sends what is held for `source`, followed by `more`.
  void release(Source source, std::string_view more = {});
  void pump();

  wire::Outbox& outbox_;
  HostId self_;
  wire::StdioOptions options_;
  bool assembles_ = true;
  std::map<Source, Unfinished> unfinished_;
  size_t unfinished_bytes_ = 0;
  std::deque<wire::Output> queue_;
  wire::CreditSender credit_{wire::kLocalWindow};
  Instant next_activity_report_;
};

}  // namespace plaunch
