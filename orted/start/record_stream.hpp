#pragma once

// A login script's background processes share the daemon's stdin and stdout: they may add text to the link,
// and take bytes from it. So the link's bytes travel in records, each with a mark, its place in the stream
// and checksums. A reader skips what is not a record, and asks again from the first byte that it lacks. A
// writer keeps its bytes until they are confirmed.

#include <cstdint>

#include "common/link/byte_queue.hpp"

namespace plaunch {

/// One end of such a stream. It does no I/O.
class RecordStream {
 public:
  enum class End { parent, child };
  /// A pipe takes this much in one piece, so no other writer's text can get inside a record.
  static constexpr size_t kRecordSize = 4096;

  explicit RecordStream(End end);

  void write(std::string_view bytes) { unconfirmed_.push(bytes); }
  void write_shared(const SharedBytes& bytes) { unconfirmed_.push_shared(bytes); }
  /// What to send next, in one write: full records, or a single shorter one. Empty if there is nothing.
  std::string take_output();
  /// Takes what arrived, cut anywhere, and returns the peer's next bytes.
  std::string receive(std::string_view bytes);
  /// Asks the peer what it has. Only this reveals the loss of the last records sent.
  void probe();

  uint64_t unsent() const { return confirmed_ + unconfirmed_.size() - sent_; }
  uint64_t confirmed() const { return confirmed_; }
  bool is_all_confirmed() const { return unconfirmed_.empty(); }
  /// The peer has had to ask again.
  bool has_lost_any() const { return has_lost_any_; }
  /// Records arrive damaged, at either end, however often they are sent.
  bool is_garbled() const;

 private:
  struct Header;

  void append_record(std::string& output);
  void accept(const Header& header, std::string_view payload, std::string& fresh);
  void on_confirmed(const Header& header);

  std::string_view own_mark_;
  std::string_view peer_mark_;

  ByteQueue unconfirmed_;
  uint64_t confirmed_ = 0;
  uint64_t sent_ = 0;
  uint16_t flags_due_ = 0;
  int probes_unanswered_ = 0;
  bool is_filler_due_ = false;
  bool has_lost_any_ = false;
  int damaged_there_ = 0;

  std::string input_;
  uint64_t received_ = 0;
  uint64_t received_as_told_ = 0;
  uint64_t end_of_last_record_ = 0;
  bool has_asked_again_ = false;
  int damaged_here_ = 0;
};

}  // namespace plaunch
