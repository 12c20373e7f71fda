#pragma once

#include <unordered_map>

#include "common/values/text.hpp"

namespace plaunch {

/// Just enough of the SSH configuration files to tell which hosts `ssh -G` would answer alike, so that it
/// runs once for them all. It never decides a setting, except for the HostName, which ssh then confirms.
class SshConfigOutline {
 public:
  struct Likeness {
    std::string signature;  // equal for hosts that get the same answer, but for their address
    std::string address;
  };

  /// `ssh_arguments` may name another file with -F, and settings with -o.
  SshConfigOutline(const Strings& ssh_arguments, const std::string& home);

  Likeness of(const std::string& name) const;

 private:
  struct Condition {
    Strings patterns;
    bool on_address = false;  // Match host, which sees the HostName set so far
    bool is_match = false;    // has further criteria, which we do not evaluate but which are the same for all
  };
  struct Block {
    std::vector<Condition> conditions;
    std::string settings;
    std::optional<std::string> host_name;
    bool varies_by_host = false;
  };

  void read(const std::string& path, const std::string& folder, const std::vector<Condition>& outer,
            int depth);
  void open_block(std::vector<Condition> conditions);
  std::vector<Condition> match_conditions(const Strings& criteria);
  void add_setting(const std::string& keyword, const Strings& values);

  std::string home_;
  std::vector<Block> blocks_;
  // A configuration with a block for each host must not cost hosts times blocks.
  std::unordered_multimap<std::string, size_t> blocks_by_name_;
  std::vector<size_t> general_blocks_;
  bool each_host_differs_ = false;
  bool has_second_pass_ = false;
};

}  // namespace plaunch
