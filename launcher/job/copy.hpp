#pragma once

#include <utility>

#include "launcher/job/facts.hpp"

namespace plaunch {

/// Paces one folder from its source down to the hosts. It does no I/O.
///
///   stage     leaves on                           for
///   listing   the list's last piece               choosing
///   choosing  every host has said what it wants   sending
///   sending   the last piece                      draining
///   any       no host wants more                  done
class Copy {
 public:
  /// Pieces that have been asked for and that some host has yet to write.
  static constexpr uint64_t kWindow = 16;

  explicit Copy(wire::Feed feed) : feed_(feed) {}

  /// What to ask of the source now, if anything.
  std::optional<WantsData> asks() {
    if (!consumed_ || asked_ - *consumed_ >= kWindow) return std::nullopt;
    WantsData request{feed_};
    if (stage_ == Stage::choosing && *consumed_ == received_) {
      stage_ = Stage::sending;
      request.wanted = std::move(wanted_);
    }
    // Only a piece tells whether the list goes on.
    if (stage_ != Stage::sending && (stage_ != Stage::listing || asked_ > received_)) return std::nullopt;
    ++asked_;
    return request;
  }

  /// False if it is not to be sent.
  bool on_piece(const wire::FolderPiece& piece) {
    if (!consumed_ || received_ == asked_) return false;
    ++received_;
    is_empty_ = is_empty_ && piece.entries.empty();
    if (piece.ends_list) stage_ = Stage::choosing;
    if (piece.is_last) stage_ = Stage::draining;
    if (stage_ >= Stage::sending) progress_ = {{}, piece.bytes_sent, piece.bytes_in_all};
    return true;
  }

  void on_wanted(const wire::Wanted& wanted) { wire::merge(wanted_, wanted); }
  void on_consumed(const wire::Consumed& consumed) {
    if (consumed.feed == feed_) consumed_ = consumed.total;
  }

  wire::Feed feed() const { return feed_; }
  bool is_empty() const { return is_empty_; }
  bool is_done() const { return !consumed_; }
  Copying progress() const {
    return {feed_ == wire::Feed::shipped ? Copying::Kind::ship : Copying::Kind::carry, progress_.bytes_sent,
            progress_.bytes_in_all};
  }

 private:
  enum class Stage : uint8_t { listing, choosing, sending, draining };

  wire::Feed feed_;
  Stage stage_ = Stage::listing;
  uint64_t asked_ = 0;
  uint64_t received_ = 0;
  std::optional<uint64_t> consumed_ = 0;
  wire::Wanted wanted_;
  Copying progress_;
  bool is_empty_ = true;
};

}  // namespace plaunch
