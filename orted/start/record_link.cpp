#include "orted/start/record_link.hpp"
#include "common/values/text.hpp"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace plaunch {
namespace {
constexpr Millis kUsualPatience = 1s;
constexpr Millis kPatienceAfterLoss = 10ms;
}  // namespace

RecordLink::RecordLink(EventLoop& loop, std::shared_ptr<Link> carrier)
    : RecordLink(loop, std::move(carrier), nullptr, Millis::max()) {}

RecordLink::RecordLink(EventLoop& loop, std::shared_ptr<Link> carrier, Opening opening, Millis patience)
    : end_(opening ? RecordStream::End::parent : RecordStream::End::child),
      carrier_(std::move(carrier)),
      opening_(std::move(opening)),
      first_patience_(patience),
      stream_(end_),
      send_soon_(loop),
      probe_timer_(loop) {
  carrier_->attach({[this](std::string_view bytes) { receive(bytes); },
                    [this](const std::string& cause) {
                      send();  // the other direction may still be open
                      report_closed(cause);
                    },
                    [this] { on_carrier_drained(); }});
}

void RecordLink::write(std::string_view bytes) {
  stream_.write(bytes);
  send_soon_.soon([this] { send(); });
}

void RecordLink::write_shared(const SharedBytes& bytes) {
  stream_.write_shared(bytes);
  send_soon_.soon([this] { send(); });
}

void RecordLink::receive(std::string_view bytes) {
  if (muted()) return;
  std::optional<std::string> after_opening;
  if (opening_) {
    after_opening = opening_(bytes);
    if (!after_opening) return;
    opening_ = nullptr;
    bytes = *after_opening;
  }
  const std::string fresh = stream_.receive(bytes);
  // Only the parent gives up, since it can say why.
  if (end_ == RecordStream::End::parent && stream_.is_garbled())
    return report_closed("its link is garbled: something on the way changes the bytes");
  send_soon_.soon([this] { send(); });
  if (!fresh.empty()) deliver(fresh);
}

void RecordLink::on_carrier_drained() {
  const bool carried_data = std::exchange(carries_data_, false);
  send();
  if (opening_ || (carried_data && backlog() == 0)) report_drained();
}

void RecordLink::send() {
  // Writes that the carrier joined would no longer end where records do.
  if (muted() || opening_ || carrier_->backlog() > 0) return;
  const uint64_t unsent = stream_.unsent();
  const std::string output = stream_.take_output();
  if (output.empty()) return;
  carries_data_ = carries_data_ || stream_.unsent() < unsent;
  carrier_->write(output);
  if (!probe_timer_.is_set() || (stream_.has_lost_any() && stream_.unsent() < unsent))
    await_confirmation(stream_.has_lost_any() ? kPatienceAfterLoss : kUsualPatience);
}

void RecordLink::await_confirmation(Millis patience) {
  if (stream_.is_all_confirmed()) return;
  probe_timer_.after(patience, [this, patience, confirmed = stream_.confirmed()] {
    const bool is_probe_due = stream_.confirmed() == confirmed && carrier_->backlog() == 0;
    const bool has_probe_failed = std::exchange(has_probed_, is_probe_due) && is_probe_due;
    // A scheduler that finds two readers equally rested picks the same one each time, so probes that come far
    // apart can all be lost. Hence the back-off starts over at its top.
    await_confirmation(has_probe_failed && patience == kUsualPatience
                           ? kPatienceAfterLoss
                           : std::min(patience * 2, kUsualPatience));
    if (!is_probe_due) return;
    // The first interval only leads up to the first probe.
    if (confirmed == 0 && (unanswered_for_ += patience) - kUsualPatience >= first_patience_) {
      return report_closed(
          formatted("its daemon said hello, and then nothing for {}; a filter may be on the way",
                    duration_text(first_patience_)));
    }
    stream_.probe();
    send();
  });
}

}  // namespace plaunch
