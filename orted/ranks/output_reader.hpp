#pragma once

#include "common/sys/event_loop.hpp"
#include "orted/ranks/line_assembler.hpp"

namespace plaunch {

/// Reads the ranks' stdout and stderr, each in its turn, for as long as there is room for what they say.
class OutputReader {
 public:
  struct RankEnds {
    Descriptor out;
    Descriptor err;       // empty when stderr is merged into stdout
    Descriptor keyboard;  // of a rank with a terminal of its own: where its input is typed
  };

  OutputReader(EventLoop& loop, wire::Outbox& outbox, HostId self, const wire::StdioOptions& options);

  /// Makes the rank's pipes or terminal, and returns the ends that it writes to. Throws Error.
  RankEnds open(Rank rank, bool roomy);
  /// The same for the rank that gets a whole terminal, which echoes and turns keys into signals.
  RankEnds open_terminal(Rank rank);
  void resize_terminal(wire::Resize size);
  void pass_straight_through(bool passes) { lines_.pass_straight_through(passes); }
  void grant(uint64_t credit);
  /// Reads what the rank has left, if there is room. Returns the end of its stderr if it has failed.
  std::string on_rank_exit(Rank rank, bool has_failed);
  /// Its pipes are closed once what they hold now has been read.
  void let_go_of(Rank rank);
  /// How many pipes wait for our reader, and for how long in all that has held us up.
  size_t waiting_pipes() const { return waiting_.size(); }
  Clock::duration time_held() const;
  /// Every pipe has been read to its end, and all is sent.
  bool is_at_end() const { return pipes_.empty() && lines_.has_room(); }
  /// When it last wrote, if it has.
  Deadline last_output_of(Rank rank) const;
  std::string last_line_of(Rank rank) const;
  /// Delivers what the pipes hold now, without waiting for an end that a stray process could hold back.
  void finish(Callback on_delivered);

 private:
  using Source = LineAssembler::Source;

  struct Pipe {
    std::unique_ptr<Watched> descriptor;
    std::optional<size_t> left_to_read;  // set once finishing
    bool waits_for_room = false;
  };
  struct History {
    Deadline last_output;
    std::string stderr_tail;
    std::string stdout_tail;
    Stream last_stream = Stream::out;
  };

  Descriptor add(Source source, Descriptor ours, Descriptor theirs);
  /// True if it got anything.
  bool read(Source source);
  void remember(Source source, std::string_view bytes, Instant now);
  void read_out(Source source, Pipe& pipe);
  void close(Source source);
  void settle();

  EventLoop& loop_;
  wire::StdioOptions options_;
  LineAssembler lines_;
  std::map<Source, Pipe> pipes_;
  std::map<Rank, History> histories_;
  std::deque<Source> waiting_;
  Deadline held_since_;
  Clock::duration earlier_holds_{};
  Timer line_timer_;
  Callback on_delivered_;
};

}  // namespace plaunch
