#pragma once

// Like messages from many hosts go up as one. A daemon holds them until all that it expects have come, or
// for a moment, so that one slow host hides no others.

#include <algorithm>
#include <iterator>
#include <utility>

#include "common/wire/job_messages.hpp"

namespace plaunch::wire {

template <class Item>
void move_onto(std::vector<Item>& into, std::vector<Item>& more) {
  std::ranges::move(more, std::back_inserter(into));
}

template <class Group, class Alike>
void merge_groups(std::vector<Group>& into, std::vector<Group>& more, const Alike& are_alike) {
  // Hosts may all differ, by a few pages of memory, and must not each be compared with all the others.
  constexpr size_t kMostCompared = 64;
  for (Group& group : more) {
    const auto first = into.end() - static_cast<ptrdiff_t>(std::min(into.size(), kMostCompared));
    const auto like =
        std::find_if(first, into.end(), [&](const Group& known) { return are_alike(known, group); });
    if (like == into.end()) {
      into.push_back(std::move(group));
    } else {
      move_onto(like->members, group.members);
    }
  }
}

inline void merge(Joined& into, Joined& more) {
  merge_groups(into.groups, more.groups, [](const Joined::Group& a, const Joined::Group& b) {
    return a.inventory == b.inventory && a.gpu_masks == b.gpu_masks;
  });
}
inline void merge(Ready& into, Ready& more) {
  merge_groups(into.groups, more.groups,
               [](const Ready::Group& a, const Ready::Group& b) { return a.programs == b.programs; });
}
inline void merge(Started& into, Started& more) { into.hosts += more.hosts; }
inline void merge(Examined& into, Examined& more) { move_onto(into.members, more.members); }
inline void merge(Exits& into, Exits& more) { move_onto(into.ranks, more.ranks); }
inline void merge(Outputs& into, Outputs& more) { move_onto(into.pieces, more.pieces); }

template <class Message>
class Batch {
 public:
  explicit Batch(Millis hold) : hold_(hold) {}

  void add(Message message, Instant now) {
    if (held_) return merge(*held_, message);
    held_ = std::move(message);
    due_ = now + hold_;
  }

  /// What is held, if it `is_complete` or has waited long enough.
  std::optional<Message> take(bool is_complete, Instant now) {
    if (!is_complete && !has_passed(due_, now)) return std::nullopt;
    due_.reset();
    return std::exchange(held_, std::nullopt);
  }

  Deadline deadline() const { return due_; }

 private:
  Millis hold_;
  std::optional<Message> held_;
  Deadline due_;
};

}  // namespace plaunch::wire
