#include "launcher/hosts/name_index.hpp"

#include <algorithm>
#include <utility>

#include "common/values/error.hpp"

namespace plaunch {
namespace {

/// Empty for a name with no domain, and for an address.
std::string without_domain(const std::string& name) {
  const size_t dot = name.find('.');
  return dot != std::string::npos && name.find_first_not_of("0123456789") < dot ? lowered(name.substr(0, dot))
                                                                                : "";
}

}  // namespace

NameIndex::NameIndex(const Hosts& hosts) : hosts_(hosts) {
  by_name_.reserve(hosts.size());
  for (size_t i = 0; i < hosts.size(); ++i) {
    by_name_[lowered(hosts[i].name)].push_back(i);
    if (const std::string name = without_domain(hosts[i].name); !name.empty())
      by_short_name_[name].push_back(i);
  }
}

std::optional<size_t> NameIndex::find(const std::string& name) const {
  if (const auto same = by_name_.find(lowered(name)); same != by_name_.end()) {
    const auto exact =
        std::ranges::find_if(same->second, [&](size_t host) { return hosts_[host].name == name; });
    if (exact != same->second.end()) return *exact;
  }
  const std::vector<size_t> matches = find_all(name);
  if (matches.size() > 1) {
    throw Error(formatted("{} could be {} or {}; write it in full", name, hosts_[matches[0]].name,
                          hosts_[matches[1]].name));
  }
  return matches.empty() ? std::nullopt : std::optional(matches[0]);
}

std::vector<size_t> NameIndex::find_all(const std::string& name) const {
  std::vector<size_t> matches;
  const auto add = [&](const Positions& positions, const std::string& key) {
    if (const auto found = positions.find(key); found != positions.end())
      matches.insert(matches.end(), found->second.begin(), found->second.end());
  };
  add(by_name_, lowered(name));
  add(by_short_name_, lowered(name));
  add(by_name_, without_domain(name));
  std::ranges::sort(matches);
  return matches;
}

std::set<std::string> leave_out(Hosts& hosts, const std::set<std::string>& names) {
  std::set<std::string> unmatched;
  if (names.empty()) return unmatched;
  const NameIndex index(hosts);
  std::vector<bool> is_out(hosts.size());
  for (const std::string& name : names) {
    const std::vector<size_t> matches = index.find_all(name);
    if (matches.empty()) unmatched.insert(name);
    for (const size_t host : matches) is_out[host] = true;
  }
  Hosts kept;
  kept.reserve(hosts.size());
  for (size_t host = 0; host < hosts.size(); ++host) {
    if (!is_out[host]) kept.push_back(std::move(hosts[host]));
  }
  hosts = std::move(kept);
  return unmatched;
}

}  // namespace plaunch
