#include "launcher/control/published_names.hpp"

#include <algorithm>

namespace plaunch {

namespace {

using namespace wire;
using Status = MpiAnswer::Status;

size_t bytes_of(const Name& name) {
  constexpr size_t kOverhead = 256;
  return kOverhead + 2 * name.key.size() + name.value.size();
}

}  // namespace

PublishedNames::Entries::iterator PublishedNames::erase(Entries::iterator entry) {
  bytes_[entry->second.publisher.job] -= bytes_of(entry->second.name);
  return entries_.erase(entry);
}

PublishedNames::Entries::iterator PublishedNames::find(const std::string& key, RunId job) {
  const auto [first, last] = entries_.equal_range(key);
  const auto own =
      std::find_if(first, last, [&](const auto& entry) { return entry.second.publisher.job == job; });
  return own != last ? own : first != last ? first : entries_.end();
}

bool PublishedNames::publish(const Caller& caller, const Publish& call) {
  // Several clients of one port leave their notes under one key, and each is read once.
  const bool is_taken = !call.until_read && std::ranges::any_of(call.names, [&](const Name& name) {
    const auto known = find(name.key, caller.job);
    return known != entries_.end() && known->second.publisher.job == caller.job;
  });
  if (is_taken) {
    answer(caller, Status::exists);
    return true;
  }
  size_t bytes = bytes_[caller.job];
  for (const Name& name : call.names) bytes += bytes_of(name);
  if (bytes > kMostBytes) return false;
  bytes_[caller.job] = bytes;
  for (const Name& name : call.names) entries_.emplace(name.key, Entry{name, caller, call.until_read});
  answer(caller, Status::ok);
  waiting_.remove_if([this](const Waiting& lookup) { return try_to_answer(lookup); });
  return true;
}

bool PublishedNames::try_to_answer(const Waiting& lookup) {
  if (!std::ranges::all_of(lookup.keys, [this](const std::string& key) { return entries_.contains(key); }))
    return false;
  MpiAnswer found{lookup.caller.asker};
  for (const std::string& key : lookup.keys) {
    const auto entry = find(key, lookup.caller.job);
    if (entry == entries_.end()) continue;
    found.names.push_back(entry->second.name);
    if (entry->second.until_read) erase(entry);
  }
  send_({lookup.caller.run, std::move(found)});
  return true;
}

void PublishedNames::look_up(const Caller& caller, Lookup call, Instant now) {
  Waiting lookup{caller, std::move(call.keys), call.patience ? Deadline(now + *call.patience) : Deadline()};
  if (try_to_answer(lookup)) return;
  if (!call.waits) return answer(caller, Status::not_found);
  waiting_.push_back(std::move(lookup));
}

void PublishedNames::unpublish(const Caller& caller, const Unpublish& call) {
  const size_t before = entries_.size();
  for (const std::string& key : call.keys) {
    auto [entry, last] = entries_.equal_range(key);
    while (entry != last) entry = entry->second.publisher.job == caller.job ? erase(entry) : std::next(entry);
  }
  for (auto entry = entries_.begin(); call.keys.empty() && entry != entries_.end();) {
    const Caller& publisher = entry->second.publisher;
    entry = publisher.run == caller.run && publisher.rank == caller.rank ? erase(entry) : std::next(entry);
  }
  answer(caller, entries_.size() < before || call.keys.empty() ? Status::ok : Status::not_found);
}

void PublishedNames::forget(RunId job) {
  std::erase_if(entries_, [&](const auto& entry) { return entry.second.publisher.job == job; });
  bytes_.erase(job);
  waiting_.remove_if([&](const Waiting& lookup) { return lookup.caller.job == job; });
}

void PublishedNames::on_time(Instant now) {
  for (const Waiting& lookup : waiting_) {
    if (has_passed(lookup.due, now)) answer(lookup.caller, Status::timed_out);
  }
  waiting_.remove_if([&](const Waiting& lookup) { return has_passed(lookup.due, now); });
}

Deadline PublishedNames::deadline() const {
  Deadline soonest;
  for (const Waiting& lookup : waiting_) soonest = earliest({soonest, lookup.due});
  return soonest;
}

}  // namespace plaunch
