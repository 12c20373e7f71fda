#pragma once

#include <set>
#include <unordered_map>

#include "launcher/hosts/host.hpp"

namespace plaunch {

/// What a hostfile or a host list says.
struct HostListing {
  Hosts hosts;
  std::set<std::string> left_out;   // names after ^, already removed from `hosts`
  std::set<std::string> unmatched;  // those of them that removed none
  Hosts mentions;                   // each as it was written, in order; only on request
};

/// For those of a hostfile's ^ names that are no host of the job. Empty if there are none.
Strings warnings_for_unmatched(const std::set<std::string>& names, std::string_view file_name);

/// Gathers mentions of hosts in order, adding up those of one host.
class HostTable {
 public:
  explicit HostTable(bool keeps_mentions = false) : keeps_mentions_(keeps_mentions) {}

  /// `line` is for errors. Throws Error.
  void add(Host host, size_t line = 0);
  /// A host with a single bare mention has `lone_slots`; empty means one per core.
  HostListing take(std::optional<uint32_t> lone_slots);

 private:
  struct Seen {
    size_t position = 0;

    size_t cores_line = 0;
    size_t memory_line = 0;
    size_t gpus_line = 0;
  };

  bool keeps_mentions_;
  Hosts hosts_;
  Hosts mentions_;
  std::unordered_map<std::string, Seen> seen_;
  uint64_t total_slots_ = 0;
};

std::string identity_of(const Host& host);
/// Adds up the counts of two mentions of one host, and takes from `more` what `known` does not declare.
void add_mention(Host& known, const Host& more);

/// The hosts in "bob@n[1-4]:8", "[2001:db8::1]" and their like. Throws Error.
Hosts parse_host_word(std::string_view word);

/// The value of -H. Throws Error.
HostListing parse_host_lists(const Strings& lists, bool keeps_mentions = false);

}  // namespace plaunch
