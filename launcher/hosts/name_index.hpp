#pragma once

#include "common/values/error.hpp"
#include "launcher/hosts/host.hpp"
#include "launcher/hosts/host_names.hpp"

namespace plaunch {

/// Finds hosts by their whole name or, where that is unambiguous, with or without a domain.
class NameIndex {
 public:
  explicit NameIndex(const Hosts& hosts) : hosts_(hosts) {
    for (size_t i = 0; i < hosts.size(); ++i) by_short_name_.emplace(short_name(hosts[i].name), i);
  }

  std::optional<size_t> find(const std::string& name) const {
    std::vector<size_t> matches;
    for (auto [entry, end] = by_short_name_.equal_range(short_name(name)); entry != end; ++entry) {
      if (hosts_[entry->second].name == name) return entry->second;
      if (is_same_or_short_name(hosts_[entry->second].name, name)) matches.push_back(entry->second);
    }
    if (matches.size() > 1) {
      throw Error(formatted("{} could be {} or {}; write it in full", name, hosts_[matches[0]].name,
                            hosts_[matches[1]].name));
    }
    return matches.empty() ? std::nullopt : std::optional(matches[0]);
  }

 private:
  static std::string short_name(const std::string& name) {
    const bool is_address = name.find_first_not_of("0123456789.") == std::string::npos;
    return lowered(is_address ? name : name.substr(0, name.find('.')));
  }

  const Hosts& hosts_;
  std::multimap<std::string, size_t> by_short_name_;
};

}  // namespace plaunch
