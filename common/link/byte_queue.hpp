#pragma once

#include <algorithm>
#include <list>
#include <memory>
#include <string>
#include <utility>

namespace plaunch {

/// Bytes that many queues hold at once.
using SharedBytes = std::shared_ptr<const std::string>;

/// Bytes that wait to be written. Those that were copied in lie in one piece of memory.
class ByteQueue {
 public:
  void push(std::string_view bytes) {
    if (start_ > storage_.size() / 2) storage_.erase(0, std::exchange(start_, 0));
    storage_ += bytes;
  }

  void push_shared(SharedBytes bytes) {
    if (bytes->size() < kLeastWorthSharing) return push(*bytes);
    if (start_ < storage_.size())
      add_piece(std::make_shared<const std::string>(std::exchange(storage_, {})), std::exchange(start_, 0));
    add_piece(std::move(bytes), 0);
  }

  /// Any number up to `size()`.
  void pop(size_t count) {
    while (!pieces_.empty()) {
      std::string_view& rest = pieces_.front().rest;
      const size_t taken = std::min(count, rest.size());
      rest.remove_prefix(taken);
      in_pieces_ -= taken;
      count -= taken;
      if (!rest.empty()) return;
      pieces_.pop_front();
    }
    start_ += count;
    if (empty()) clear();
  }

  void clear() {
    // Hundreds of links must not each keep the room that one burst needed.
    if (storage_.capacity() > kKeptCapacity) std::string().swap(storage_);
    storage_.clear();
    pieces_.clear();
    start_ = in_pieces_ = 0;
  }

  /// The first bytes: all of them, unless some are shared. A push never shortens it.
  std::string_view view() const {
    return pieces_.empty() ? std::string_view(storage_).substr(start_) : pieces_.front().rest;
  }
  /// The same, after the first `skipped` bytes.
  std::string_view view_from(size_t skipped) const {
    for (const Piece& piece : pieces_) {
      if (skipped < piece.rest.size()) return piece.rest.substr(skipped);
      skipped -= piece.rest.size();
    }
    return std::string_view(storage_).substr(start_ + skipped);
  }
  size_t size() const { return in_pieces_ + storage_.size() - start_; }
  bool empty() const { return size() == 0; }

 private:
  static constexpr size_t kKeptCapacity = size_t{32} * 1024;
  // Smaller messages are better gathered into one write.
  static constexpr size_t kLeastWorthSharing = size_t{16} * 1024;

  struct Piece {
    SharedBytes owner;
    std::string_view rest;
  };

  void add_piece(SharedBytes bytes, size_t start) {
    const std::string_view rest = std::string_view(*bytes).substr(start);
    pieces_.push_back({std::move(bytes), rest});
    in_pieces_ += rest.size();
  }

  std::list<Piece> pieces_;  // they come before `storage_`
  size_t in_pieces_ = 0;
  std::string storage_;
  size_t start_ = 0;
};

}  // namespace plaunch
