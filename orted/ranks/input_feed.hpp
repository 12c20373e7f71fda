#pragma once

#include <map>

#include "common/link/byte_queue.hpp"
#include "common/sys/event_loop.hpp"
#include "common/wire/message.hpp"

namespace plaunch {

/// Writes plaunch's stdin to the ranks here that read it, and reports how far the slowest has come.
class InputFeed {
 public:
  InputFeed(EventLoop& loop, wire::Outbox& outbox, HostId self) : loop_(loop), outbox_(outbox), self_(self) {}

  /// Returns the end that the rank reads. Throws Error.
  Descriptor open(Rank rank);
  /// Every reader has been opened; until now nothing is dropped.
  void begin();
  /// Empty data is the end of input.
  void push(std::string_view data);
  void on_rank_exit(Rank rank);

 private:
  struct Reader {
    std::unique_ptr<Watched> pipe;
    uint64_t position = 0;
  };

  void pump();
  /// False when it will take no more.
  bool write_to(Reader& reader);

  EventLoop& loop_;
  wire::Outbox& outbox_;
  HostId self_;
  std::map<Rank, Reader> readers_;
  ByteQueue buffer_;
  uint64_t consumed_ = 0;  // the position of the buffer's first byte
  bool has_readers_ = false;
  bool begun_ = false;
  bool ended_ = false;
};

}  // namespace plaunch
