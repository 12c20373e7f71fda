#pragma once

#include <span>
#include <unordered_map>

#include "launcher/ssh/patterns.hpp"

namespace plaunch {

struct SshConfigFile {
  std::string path;
  std::string text;
};

/// Just enough of the SSH configuration to tell which hosts `ssh -G` would answer alike, so that it runs once
/// for them all. It decides no setting but HostName and Port, and ssh confirms those for one host of a group.
/// A host of which it is not certain is like no other.
class SshConfigOutline {
 public:
  /// How often a host may be tried against a pattern or a block.
  static constexpr uint64_t kMostTries = 20'000'000;

  struct Likeness {
    std::string signature;  // equal for hosts that get the same answer, but for these two
    std::string address;
    std::optional<uint16_t> port;
    bool may_order_keys = false;  // HostKeyAlgorithms may be a list of the user's own
  };

  /// `files` are those that ssh read, in its order, or nothing if they are not known. A ~ in an Include
  /// stands for one of `homes`.
  SshConfigOutline(const Strings& ssh_arguments, const std::optional<std::vector<SshConfigFile>>& files,
                   Strings homes, uint64_t most_tries = kMostTries);

  /// Throws Error once the tries are used up.
  Likeness of(const std::string& name);

 private:
  /// What Host, Match originalhost and Match host look at.
  enum Subject : uint8_t { kAlias, kOriginal, kAddress };
  struct Condition {
    size_t list = 0;
    Subject subject = kAlias;
    bool negated = false;
  };
  struct Scope {
    std::vector<Condition> conditions;
    bool is_unsure = false;  // it has further criteria, which we do not evaluate
    bool varies_by_host = false;
  };
  struct Block {
    Scope scope;
    std::string settings;
    std::optional<std::string> host_name;
    std::optional<std::string> port;
    bool orders_keys = false;
    size_t kind = 0;  // equal for blocks that do the same
  };
  struct Walk;
  using Files = std::span<const SshConfigFile>;

  void read_arguments(const Strings& arguments);
  void read_all(Files files);
  /// These take what they read off the front of `files`.
  void read(Files& files, const Strings& folders, const Scope& outer, int depth);
  void include(const std::string& pattern, Files& files, const Strings& folders, const Scope& scope,
               int depth);
  void add_criteria(Scope& scope, const Strings& criteria);
  void add_setting(const std::string& keyword, const Strings& values);
  void index_blocks();

  void walk_blocks(Walk& walk);
  std::vector<size_t> candidates(const Walk& walk);

  Strings homes_;
  WorkLimit limit_;
  PatternIndex patterns_;
  std::vector<Block> blocks_;
  // A configuration with a block for each host must not cost hosts times blocks.
  std::unordered_multimap<size_t, size_t> blocks_by_list_;
  std::vector<size_t> general_blocks_;
  bool has_chosen_file_ = false;
  bool is_certain_ = true;
  bool has_second_pass_ = false;
  bool orders_keys_ = false;
};

}  // namespace plaunch
