#include "orted/start/record_stream.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <utility>

namespace plaunch {
namespace {

// One for each direction, so that a process that echoes its stdin makes only noise.
constexpr std::string_view kParentMark = "%7{=3}>>";
constexpr std::string_view kChildMark = "%7{=3}<<";
constexpr size_t kMarkSize = kParentMark.size();

constexpr uint16_t kProbe = 1;
constexpr uint16_t kAnswer = 2;
constexpr uint16_t kSendAgain = 4;
constexpr uint16_t kSawDamage = 8;

constexpr size_t kRecordsPerWrite = 32;
constexpr uint64_t kConfirmEvery = uint64_t{256} * 1024;
constexpr int kMostDamagedInARow = 32;

uint32_t checksum(const void* bytes, size_t size) { return static_cast<uint32_t>(XXH3_64bits(bytes, size)); }

}  // namespace

struct [[gnu::packed]] RecordStream::Header {
  uint32_t own_checksum() const { return checksum(this, offsetof(Header, header_checksum)); }

  uint64_t offset = 0;
  uint64_t received = 0;
  uint16_t size = 0;
  uint16_t flags = 0;
  uint32_t payload_checksum = 0;
  uint32_t header_checksum = 0;  // apart, so that a damaged size is not waited out
};

RecordStream::RecordStream(End end)
    : own_mark_(end == End::parent ? kParentMark : kChildMark),
      peer_mark_(end == End::parent ? kChildMark : kParentMark) {}

bool RecordStream::is_garbled() const {
  return std::max(damaged_here_, damaged_there_) >= kMostDamagedInARow;
}

void RecordStream::probe() {
  flags_due_ |= kProbe;
  // The peer may be waiting for the rest of a record that was cut short.
  is_filler_due_ = probes_unanswered_ > 0;
  ++probes_unanswered_;
}

std::string RecordStream::take_output() {
  if (std::exchange(is_filler_due_, false)) return std::string(kRecordSize, '\n');
  std::string output;
  if (unsent() == 0 && flags_due_ == 0) return output;
  const uint64_t full_records = unsent() / (kRecordSize - kMarkSize - sizeof(Header));
  const size_t count = std::clamp<uint64_t>(full_records, 1, kRecordsPerWrite);
  output.reserve(count * kRecordSize);
  for (size_t record = 0; record < count; ++record) append_record(output);
  return output;
}

void RecordStream::append_record(std::string& output) {
  const size_t size = std::min<uint64_t>(unsent(), kRecordSize - kMarkSize - sizeof(Header));
  Header header{sent_, received_, static_cast<uint16_t>(size), std::exchange(flags_due_, 0)};
  received_as_told_ = received_;
  output.append(own_mark_).append(sizeof header, '\0');
  const size_t start = output.size();
  while (output.size() < start + size) {
    const std::string_view piece =
        unconfirmed_.view_from(sent_ - confirmed_).substr(0, start + size - output.size());
    output += piece;
    sent_ += piece.size();
  }
  header.payload_checksum = checksum(output.data() + start, size);
  header.header_checksum = header.own_checksum();
  std::memcpy(output.data() + start - sizeof header, &header, sizeof header);
}

std::string RecordStream::receive(std::string_view bytes) {
  std::string_view rest = input_.empty() ? bytes : input_.append(bytes);
  std::string fresh;
  fresh.reserve(rest.size());
  bool saw_damage = false;
  for (Header header;;) {
    const size_t mark = rest.find(peer_mark_);
    rest.remove_prefix(mark != std::string_view::npos ? mark
                                                      : rest.size() - std::min(rest.size(), kMarkSize));
    if (rest.size() < kMarkSize + sizeof header) break;
    std::memcpy(&header, rest.data() + kMarkSize, sizeof header);
    const std::string_view payload = rest.substr(kMarkSize + sizeof header, header.size);
    const bool has_good_header = header.header_checksum == header.own_checksum();
    if (has_good_header && payload.size() < header.size) break;
    if (has_good_header && header.payload_checksum == checksum(payload.data(), payload.size())) {
      accept(header, payload, fresh);
      rest.remove_prefix(kMarkSize + sizeof header + payload.size());
    } else {
      saw_damage = true;
      rest.remove_prefix(kMarkSize);
    }
  }
  input_ = std::string(rest);
  if (saw_damage) {
    flags_due_ |= kSendAgain | kSawDamage;
    has_asked_again_ = true;
    damaged_here_ = std::min(damaged_here_ + 1, kMostDamagedInARow);
  }
  if (received_ - received_as_told_ >= kConfirmEvery) flags_due_ |= kAnswer;
  return fresh;
}

void RecordStream::accept(const Header& header, std::string_view payload, std::string& fresh) {
  on_confirmed(header);
  const bool is_probe = (header.flags & kProbe) != 0;
  if (is_probe) flags_due_ |= kAnswer;
  const bool has_started_over = header.offset < end_of_last_record_;
  end_of_last_record_ = header.offset + payload.size();
  if (header.offset > received_) {
    // Once for each gap: all that was already under way has the same one before it.
    if (!std::exchange(has_asked_again_, true) || has_started_over || is_probe) flags_due_ |= kSendAgain;
  } else if (end_of_last_record_ > received_) {
    fresh += payload.substr(received_ - header.offset);
    received_ = end_of_last_record_;
    has_asked_again_ = false;
    damaged_here_ = 0;
  }
}

void RecordStream::on_confirmed(const Header& header) {
  probes_unanswered_ = 0;
  if (header.received > confirmed_ && header.received - confirmed_ <= unconfirmed_.size()) {
    unconfirmed_.pop(header.received - confirmed_);
    confirmed_ = header.received;
    sent_ = std::max(sent_, confirmed_);
    damaged_there_ = 0;
  }
  if ((header.flags & kSendAgain) == 0) return;
  sent_ = confirmed_;
  has_lost_any_ = true;
  if ((header.flags & kSawDamage) != 0) damaged_there_ = std::min(damaged_there_ + 1, kMostDamagedInARow);
}

}  // namespace plaunch
