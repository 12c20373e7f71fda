#pragma once

#include <map>

#include "common/link/byte_queue.hpp"
#include "common/sys/event_loop.hpp"
#include "common/wire/message.hpp"

namespace plaunch {

/// Writes plaunch's stdin to the ranks here that read it, and reports how far the slowest has come.
class InputFeed {
 public:
  InputFeed(EventLoop& loop, wire::Outbox& outbox) : loop_(loop), outbox_(outbox), end_timer_(loop) {}

  /// Returns the end that the rank reads. Throws Error.
  Descriptor open(Rank rank);
  /// Input for this rank is typed into its terminal.
  void add_terminal(Rank rank, Descriptor keyboard);
  /// Every reader has been opened; until now nothing is dropped.
  void begin();
  /// Empty data is the end of input.
  void push(std::string_view data);
  void on_rank_exit(Rank rank);

 private:
  struct Reader {
    std::unique_ptr<Watched> pipe;
    uint64_t position = 0;
    bool is_terminal = false;
  };

  void pump();
  void end_terminal_input();
  /// False when it will take no more.
  bool write_to(Reader& reader);

  EventLoop& loop_;
  wire::Outbox& outbox_;
  std::map<Rank, Reader> readers_;
  ByteQueue buffer_;
  Timer end_timer_;
  uint64_t consumed_ = 0;  // the position of the buffer's first byte
  bool begun_ = false;
  bool ended_ = false;
  bool is_mid_line_ = false;
  bool is_unwanted_ = false;
};

}  // namespace plaunch
