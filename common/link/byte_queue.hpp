#pragma once

#include <string>
#include <utility>

namespace plaunch {

/// Bytes that wait to be written, in one piece of memory.
class ByteQueue {
 public:
  void push(std::string_view bytes) {
    if (start_ > storage_.size() / 2) storage_.erase(0, std::exchange(start_, 0));
    storage_ += bytes;
  }

  void pop(size_t count) {
    start_ += count;
    if (empty()) clear();
  }

  void clear() {
    // Hundreds of links must not each keep the room that one burst needed.
    if (storage_.capacity() > kKeptCapacity) std::string().swap(storage_);
    storage_.clear();
    start_ = 0;
  }

  std::string_view view() const { return std::string_view(storage_).substr(start_); }
  size_t size() const { return storage_.size() - start_; }
  bool empty() const { return size() == 0; }

 private:
  static constexpr size_t kKeptCapacity = size_t{32} * 1024;

  std::string storage_;
  size_t start_ = 0;
};

}  // namespace plaunch
