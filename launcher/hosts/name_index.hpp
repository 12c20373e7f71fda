#pragma once

#include <set>
#include <unordered_map>

#include "launcher/hosts/host.hpp"

namespace plaunch {

/// Finds hosts by their whole name or with or without a domain, as is_same_or_short_name has it.
class NameIndex {
 public:
  explicit NameIndex(const Hosts& hosts);

  /// The first host of just that name, or else the only one that it may mean. Throws Error if it may mean
  /// two.
  std::optional<size_t> find(const std::string& name) const;
  /// Every host that it may mean, in order.
  std::vector<size_t> find_all(const std::string& name) const;

 private:
  using Positions = std::unordered_map<std::string, std::vector<size_t>>;

  const Hosts& hosts_;
  Positions by_name_;        // in lower case
  Positions by_short_name_;  // of those with a domain
};

/// Removes every host that one of `names` may mean. Returns the names that meant none.
std::set<std::string> leave_out(Hosts& hosts, const std::set<std::string>& names);

}  // namespace plaunch
