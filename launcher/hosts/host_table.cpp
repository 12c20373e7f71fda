#include "launcher/hosts/host_table.hpp"

#include <arpa/inet.h>

#include <algorithm>

#include "common/values/parse.hpp"
#include "launcher/hosts/host_names.hpp"

namespace plaunch {
namespace {

bool is_made_of(std::string_view text, std::string_view punctuation) {
  return !text.empty() && text[0] != '-' && std::ranges::all_of(text, [&](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
           punctuation.find(c) != std::string_view::npos;
  });
}

/// It may end in a zone, as fe80::1%eth0 does.
bool is_ipv6_address(std::string_view text) {
  const size_t percent = text.find('%');
  in6_addr address{};
  return is_made_of(text, ":.%_-") && !text.ends_with('%') &&
         inet_pton(AF_INET6, std::string(text.substr(0, percent)).c_str(), &address) == 1;
}

template <class Value>
void check_fact(std::string_view key, const std::optional<Value>& known, const std::optional<Value>& stated,
                size_t& known_line, size_t line, const std::string& host) {
  if (known && stated && *known != *stated) {
    throw Error(formatted("{} has another {} here than on line {}; give it once", host, key, known_line));
  }
  if (stated) known_line = line;
}

}  // namespace

Strings warnings_for_unmatched(const std::set<std::string>& names, std::string_view file_name) {
  if (names.empty()) return {};
  return {formatted("{}: ^{} matches no host, and leaves none out", file_name,
                    fold_host_names({names.begin(), names.end()}))};
}

std::string identity_of(const Host& host) {
  return host.user.empty() && host.port == 0 ? host.name
                                             : formatted("{} {} {}", host.user, host.name, host.port);
}

void HostTable::add(Host host, size_t line) {
  const auto [entry, is_new] = seen_.try_emplace(identity_of(host), Seen{hosts_.size(), line, line, line});
  Seen& seen = entry->second;
  total_slots_ += std::max(host.slots.value_or(1), 1U);
  if (total_slots_ > kMostRanks) throw Error("the slots add up to more than the limit of 16,000,000 ranks");
  if (seen_.size() > kMostHosts) throw Error("there are more hosts than the limit of 1,000,000");
  if (keeps_mentions_) mentions_.push_back(host);
  if (is_new) return hosts_.push_back(std::move(host));

  Host& known = hosts_[seen.position];
  check_fact("cores", known.cores, host.cores, seen.cores_line, line, host.name);
  check_fact("mem", known.memory, host.memory, seen.memory_line, line, host.name);
  check_fact("gpus", known.gpus, host.gpus, seen.gpus_line, line, host.name);
  add_mention(known, host);
}

void add_mention(Host& known, const Host& more) {
  const uint32_t slots_before = known.slots.value_or(1);
  if (known.max_slots || more.max_slots) {
    known.max_slots = std::min(
        kMostRanks, known.max_slots.value_or(slots_before) + more.max_slots.value_or(more.slots.value_or(1)));
  }
  known.slots = slots_before + more.slots.value_or(1);
  known.has_count = true;
  if (!known.cores) known.cores = more.cores;
  if (!known.memory) known.memory = more.memory;
  if (!known.gpus) known.gpus = more.gpus;
  if (!known.gpu_vendor) known.gpu_vendor = more.gpu_vendor;
  for (const auto& [name, count] : more.resources)
    known.resources[name] = std::min(kMostRanks, known.resources[name] + count);
}

HostListing HostTable::take(std::optional<uint32_t> lone_slots) {
  for (Host& host : hosts_) {
    if (!host.slots) host.slots = lone_slots;
  }
  return {.hosts = std::move(hosts_), .mentions = std::move(mentions_)};
}

Hosts parse_host_word(std::string_view word) {
  Host common;
  std::string_view pattern = word;
  if (const size_t at = pattern.rfind('@'); at != std::string_view::npos) {
    common.user = pattern.substr(0, at);
    pattern.remove_prefix(at + 1);
    if (!is_made_of(common.user, "._-@\\+") || common.user.size() > 255)
      throw Error(formatted("{} is not a user name; write USER@HOST", quoted_text(common.user)));
  }
  const size_t colon = pattern.rfind(':');
  // Else a mistyped address, such as fe80::1:12345, would pass for a shorter one with slots.
  const bool is_bare_address =
      is_ipv6_address(pattern) || (contains(pattern, "::") && !pattern.starts_with('['));
  if (!is_bare_address && colon != std::string_view::npos && !contains(pattern.substr(colon), "]")) {
    common.slots = at_place(formatted("the slots after the colon in {}", quoted_text(word)),
                            [&] { return parse_count(pattern.substr(colon + 1), 0); });
    common.has_count = true;
    pattern = pattern.substr(0, colon);
  }
  if (pattern.starts_with('[') && pattern.ends_with(']') &&
      is_ipv6_address(pattern.substr(1, pattern.size() - 2))) {
    pattern = pattern.substr(1, pattern.size() - 2);
  }
  const bool is_address = is_ipv6_address(pattern);
  if (!is_address && contains(pattern, "::")) {
    throw Error(formatted("{} is not a host name or an IPv6 address; write NAME:SLOTS or [ADDRESS]:SLOTS",
                          quoted_text(word)));
  }
  Strings names = is_address ? Strings{std::string(pattern)} : expand_host_pattern(pattern);
  Hosts hosts;
  hosts.reserve(names.size());
  for (std::string& name : names) {
    if (!is_address && !is_made_of(name, "._-+/")) {
      throw Error(
          formatted("{} is not a host name; write NAME, NAME:SLOTS, USER@NAME or n[1-8]", quoted_text(word)));
    }
    hosts.push_back(common);
    hosts.back().name = std::move(name);
  }
  return hosts;
}

HostListing parse_host_lists(const Strings& lists, bool keeps_mentions) {
  return at_place("-H", [&] {
    RangeBudget budget;
    for (const std::string& list : lists) budget.spend(list);
    HostTable table(keeps_mentions);
    for (const std::string& list : lists) {
      for (const std::string_view word : split_host_list(list)) {
        for (Host& host : parse_host_word(word)) table.add(std::move(host));
      }
    }
    HostListing listing = table.take(1);
    if (listing.hosts.empty()) throw Error("it names no host");
    return listing;
  });
}

}  // namespace plaunch
