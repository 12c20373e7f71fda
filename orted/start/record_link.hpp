#pragma once

#include <optional>

#include "common/link/link.hpp"
#include "common/sys/event_loop.hpp"
#include "orted/start/record_stream.hpp"

namespace plaunch {

/// A link between daemons: a RecordStream over one that others may write to or read from.
class RecordLink final : public Link {
 public:
  /// Takes the text that comes before the records. Once that is over, it returns the bytes that followed.
  using Opening = std::function<std::optional<std::string>(std::string_view bytes)>;

  /// The child's end, whose hello has been written to `carrier`.
  RecordLink(EventLoop& loop, std::shared_ptr<Link> carrier);
  /// The parent's end. During the opening, `drained` tells of `carrier`. The child then has `patience` to
  /// confirm its first bytes.
  RecordLink(EventLoop& loop, std::shared_ptr<Link> carrier, Opening opening, Millis patience);

  void write(std::string_view bytes) override;
  void write_shared(const SharedBytes& bytes) override;
  size_t backlog() const override { return stream_.unsent() + (carries_data_ ? carrier_->backlog() : 0); }
  void end_output() override { carrier_->end_output(); }

 private:
  void receive(std::string_view bytes);
  void on_carrier_drained();
  void send();
  void await_confirmation(Millis patience);

  RecordStream::End end_;
  std::shared_ptr<Link> carrier_;
  Opening opening_;
  Millis first_patience_;
  Millis unanswered_for_{};
  RecordStream stream_;
  Timer send_soon_;
  Timer probe_timer_;
  bool has_probed_ = false;  // when the timer last ran
  bool carries_data_ = false;
};

}  // namespace plaunch
