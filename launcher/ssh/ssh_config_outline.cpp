#include "launcher/ssh/ssh_config_outline.hpp"

#include <arpa/inet.h>
#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "common/sys/folders.hpp"
#include "common/values/error.hpp"

namespace plaunch {
namespace {

constexpr int kDeepestInclude = 16;
constexpr size_t kMostConditions = 64;
constexpr std::string_view kOptionsWithValue = "BDEFIJLOPQRSWbceilmopw";

/// Any token but those for the local user and machine.
bool has_host_token(std::string_view text) {
  for (size_t at = text.find('%'); at != std::string_view::npos; at = text.find('%', at + 2)) {
    if (at + 1 == text.size() || !contains("%dilLu", text.substr(at + 1, 1))) return true;
  }
  return false;
}

/// With ssh's quotes, escapes and comments, which are not a shell's.
Strings split_values(std::string_view text) {
  Strings values;
  bool in_value = false;
  char quote = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (quote == 0 && (c == ' ' || c == '\t')) {
      in_value = false;
      continue;
    }
    if (!in_value && c == '#') break;
    if (!std::exchange(in_value, true)) values.emplace_back();
    if (c == '\\' && i + 1 < text.size() &&
        contains(quote == 0 ? "'\"\\ " : "'\"\\", text.substr(i + 1, 1))) {
      values.back() += text[++i];
    } else if (quote == 0 ? c == '"' || c == '\'' : c == quote) {
      quote = quote == 0 ? c : '\0';
    } else {
      values.back() += c;
    }
  }
  if (quote != 0) throw Error("a quote is not closed");
  return values;
}

/// The keyword in lower case, which is empty for a comment, and its values. Throws Error on an odd line.
std::pair<std::string, Strings> parse_line(std::string_view line) {
  const auto skip_blanks = [&] {
    line.remove_prefix(std::min(line.size(), line.find_first_not_of(" \t\r")));
  };
  line = line.substr(0, line.find_last_not_of(" \t\r\f") + 1);
  skip_blanks();
  if (line.empty() || line.starts_with('#')) return {};
  const std::string keyword = lowered(line.substr(0, line.find_first_of(" \t\r=")));
  if (keyword.empty() ||
      keyword.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789") != std::string::npos ||
      line.find('\0') != std::string_view::npos) {
    throw Error("not a plain keyword");
  }
  line.remove_prefix(keyword.size());
  skip_blanks();
  if (line.starts_with('=')) line.remove_prefix(1);
  skip_blanks();
  return {keyword, split_values(line)};
}

/// ssh may refuse a name with other characters, and rewrites a numeric address that is not in its shortest
/// form.
bool is_left_as_it_is(const std::string& name) {
  constexpr std::string_view kPlain = "abcdefghijklmnopqrstuvwxyz0123456789._-:";
  if (name.empty() || name.starts_with('-') || lowered(name).find_first_not_of(kPlain) != std::string::npos)
    return false;
  std::array<char, INET6_ADDRSTRLEN> text{};
  if (in_addr v4{}; inet_aton(name.c_str(), &v4) != 0)
    return name == inet_ntop(AF_INET, &v4, text.data(), text.size());
  if (!contains(name, ":")) return true;
  in6_addr v6{};
  return inet_pton(AF_INET6, name.c_str(), &v6) == 1 &&
         name == inet_ntop(AF_INET6, &v6, text.data(), text.size());
}

}  // namespace

SshConfigOutline::SshConfigOutline(const Strings& ssh_arguments,
                                   const std::optional<std::vector<SshConfigFile>>& files, Strings homes,
                                   uint64_t most_tries)
    : homes_(std::move(homes)),
      limit_(most_tries,
             formatted("the SSH configuration has too many wildcard blocks for this many hosts: they "
                       "take more than the limit of {} tries; name a shorter one with --ssh-args '-F FILE'",
                       most_tries)),
      is_certain_(files.has_value()) {
  try {
    read_arguments(ssh_arguments);
    if (files) read_all(*files);
    index_blocks();
  } catch (const Error&) {
    is_certain_ = false;  // ssh will say what is wrong, if anything is
  }
}

void SshConfigOutline::read_arguments(const Strings& arguments) {
  blocks_.emplace_back();
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!arguments[i].starts_with('-')) throw Error("not an option");
    const size_t at = arguments[i].find_first_of(kOptionsWithValue);
    if (at == std::string::npos) continue;
    const char option = arguments[i][at];
    std::string value = arguments[i].substr(at + 1);
    if (value.empty() && ++i < arguments.size()) value = arguments[i];
    has_chosen_file_ |= option == 'F';
    if (option == 'o') {
      const auto [keyword, values] = parse_line(value);
      add_setting(keyword, values);
    } else if (option != 'J' && option != 'S') {
      add_setting(option == 'p' ? "port" : "option", {value});
    }
  }
}

void SshConfigOutline::read_all(Files files) {
  if (files.empty()) return;
  const auto is_systems = [&] { return !has_chosen_file_ && files.front().path.ends_with("/ssh_config"); };
  if (!is_systems()) {
    Strings folders;
    for (const std::string& home : homes_) folders.push_back(home + "/.ssh");
    read(files, folders, {}, 0);
  }
  if (!files.empty() && is_systems()) read(files, {folder_of(files.front().path)}, {}, 0);
  if (!files.empty()) throw Error("ssh read a file that we cannot place");
}

void SshConfigOutline::read(Files& files, const Strings& folders, const Scope& outer, int depth) {
  if (depth > kDeepestInclude) throw Error("too many nested includes");
  const std::string& text = files.front().text;
  files = files.subspan(1);
  Scope scope = outer;
  blocks_.push_back({scope});
  for (const std::string_view line : split(text, '\n')) {
    const auto [keyword, values] = parse_line(line);
    if (keyword == "host") {
      scope = outer;
      scope.conditions.push_back({patterns_.add({values.begin(), values.end()})});
    } else if (keyword == "match") {
      scope = outer;
      add_criteria(scope, values);
    } else if (keyword == "include") {
      for (const std::string& pattern : values) include(pattern, files, folders, scope, depth + 1);
    } else {
      if (!keyword.empty()) add_setting(keyword, values);
      continue;
    }
    blocks_.push_back({scope});
  }
}

void SshConfigOutline::include(const std::string& pattern, Files& files, const Strings& folders,
                               const Scope& scope, int depth) {
  if (pattern.find_first_of("%$") != std::string::npos ||
      (pattern.starts_with('~') && !pattern.starts_with("~/")))
    throw Error("the files may differ by host");
  Strings anchored;
  if (pattern.starts_with('/')) {
    anchored.push_back(pattern);
  } else if (pattern.starts_with('~')) {
    for (const std::string& home : homes_) anchored.push_back(home + pattern.substr(1));
  } else {
    for (const std::string& folder : folders) anchored.push_back(formatted("{}/{}", folder, pattern));
  }
  // ssh reads the matches in rising order, so a path that does not rise is for a later Include.
  for (std::string last; !files.empty() && files.front().path > last;) {
    last = files.front().path;
    if (std::ranges::none_of(anchored, [&](const std::string& each) {
          return fnmatch(each.c_str(), last.c_str(), FNM_PATHNAME | FNM_PERIOD) == 0;
        })) {
      return;
    }
    read(files, folders, scope, depth);
  }
}

void SshConfigOutline::add_criteria(Scope& scope, const Strings& criteria) {
  for (size_t i = 0; i < criteria.size(); ++i) {
    const bool negated = criteria[i].starts_with('!');
    const size_t equals = criteria[i].find('=');
    const std::string criterion = lowered(criteria[i].substr(0, equals)).substr(negated ? 1 : 0);
    if (criterion == "all" || criterion == "final" || criterion == "canonical") {
      has_second_pass_ |= criterion == "final";
      scope.is_unsure |= negated || criterion != "all";
      continue;
    }
    if (equals == std::string::npos && ++i == criteria.size()) throw Error("a criterion has no value");
    const std::string value = criteria[i].substr(equals + 1);
    if (criterion == "host" || criterion == "originalhost") {
      const std::string list = lowered(value);
      const auto patterns = split(list, ',');
      if (scope.conditions.size() >= kMostConditions ||
          std::ranges::any_of(patterns,
                              [](std::string_view each) { return each.size() > kLongestPattern; })) {
        throw Error("an outsize Match");
      }
      scope.conditions.push_back(
          {patterns_.add(patterns), criterion == "host" ? kAddress : kOriginal, negated});
      continue;
    }
    // These come out the same for two hosts that have met the same settings so far.
    constexpr std::array<std::string_view, 8> kAlike{"user",   "localuser", "localnetwork", "version",
                                                     "tagged", "command",   "sessiontype",  "exec"};
    scope.is_unsure = true;
    scope.varies_by_host |= std::ranges::count(kAlike, criterion) == 0 || has_host_token(value);
  }
}

void SshConfigOutline::add_setting(const std::string& keyword, const Strings& values) {
  Block& block = blocks_.back();
  const std::string value = joined(values, "\n");
  if (keyword == "hostname" || keyword == "port") {
    std::optional<std::string>& setting = keyword == "port" ? block.port : block.host_name;
    if (!setting) setting = value;
    return;
  }
  block.settings += formatted("{} {} {}\n", keyword, values.size(), value);
  // The head daemon runs ssh for each such host, and that puts the host in.
  constexpr std::array<std::string_view, 6> kOnlyForSsh{"proxycommand",      "proxyjump",    "controlpath",
                                                        "knownhostscommand", "localcommand", "remotecommand"};
  block.scope.varies_by_host |= (keyword == "canonicalizehostname" && lowered(value) != "no") ||
                                keyword == "canonicalizepermittedcnames" ||
                                (has_host_token(value) && std::ranges::count(kOnlyForSsh, keyword) == 0);
  block.orders_keys |= keyword == "hostkeyalgorithms" && !value.starts_with('+') && !value.starts_with('-');
  orders_keys_ |= block.orders_keys;
}

void SshConfigOutline::index_blocks() {
  std::unordered_map<std::string, size_t> kinds;
  for (size_t index = 0; index < blocks_.size(); ++index) {
    Block& block = blocks_[index];
    if (block.settings.empty() && !block.host_name && !block.port) continue;
    // Two Match blocks with the same settings may still differ in what else they ask.
    const std::string effect = block.scope.is_unsure ? std::to_string(index) : std::move(block.settings);
    if (!effect.empty()) block.kind = kinds.try_emplace(effect, kinds.size() + 1).first->second;
    const std::vector<Condition>& conditions = block.scope.conditions;
    const auto needed = std::ranges::find(conditions.rbegin(), conditions.rend(), false, &Condition::negated);
    if (needed == conditions.rend()) {
      general_blocks_.push_back(index);
    } else {
      blocks_by_list_.emplace(needed->list, index);
    }
  }
}

/// One host's way through the blocks.
struct SshConfigOutline::Walk {
  std::string name;
  std::array<std::vector<size_t>, 3> lists;  // those that match, by Subject
  bool is_second_pass = false;
  bool has_address = false;
  bool has_met_port = false;
  bool is_unique = false;
  Likeness likeness;

  bool is_in(const Scope& scope) const {
    return std::ranges::all_of(scope.conditions, [&](const Condition& condition) {
      return std::ranges::binary_search(lists.at(condition.subject), condition.list) != condition.negated;
    });
  }

  void take_settings(const Block& block) {
    if (block.kind != 0) likeness.signature += formatted("{} ", block.kind);
    is_unique |= block.scope.varies_by_host;
    likeness.may_order_keys |= block.orders_keys;
    if (!block.port || likeness.port) return;
    // The first Port wins. Where we cannot tell which is first, or what it means, ssh must say.
    if (!std::exchange(has_met_port, true) && !block.scope.is_unsure && !is_second_pass)
      likeness.port = to_number<uint16_t>(*block.port);
    likeness.signature += likeness.port ? "" : formatted("port {}\n", *block.port);
  }
};

std::vector<size_t> SshConfigOutline::candidates(const Walk& walk) {
  std::vector<size_t> found = general_blocks_;
  for (const std::vector<size_t>& lists : walk.lists) {
    for (const size_t list : lists) {
      for (auto [entry, end] = blocks_by_list_.equal_range(list); entry != end; ++entry)
        found.push_back(entry->second);
    }
  }
  limit_.spend(found.size());
  std::ranges::sort(found);
  found.erase(std::unique(found.begin(), found.end()), found.end());
  return found;
}

void SshConfigOutline::walk_blocks(Walk& walk) {
  std::vector<size_t> indexes = candidates(walk);
  for (auto next = indexes.begin(); next != indexes.end();) {
    const size_t index = *next++;
    const Block& block = blocks_[index];
    if (!walk.is_in(block.scope)) continue;
    walk.take_settings(block);
    if (!block.host_name || std::exchange(walk.has_address, true)) continue;
    const std::string address = replaced(*block.host_name, "%h", walk.name);
    walk.is_unique |= block.scope.is_unsure || !is_left_as_it_is(address);
    walk.likeness.address = lowered(address);
    walk.lists[kAddress] = patterns_.lists_matching(walk.likeness.address, limit_);
    indexes = candidates(walk);
    next = std::ranges::upper_bound(indexes, index);
  }
}

SshConfigOutline::Likeness SshConfigOutline::of(const std::string& name) {
  Walk walk{.name = name,
            .is_unique = !is_certain_ || !is_left_as_it_is(name),
            .likeness{.address = lowered(name)}};
  if (!walk.is_unique) {
    walk.lists[kAlias] = patterns_.lists_matching(name, limit_);
    walk.lists[kOriginal] = name == walk.likeness.address
                                ? walk.lists[kAlias]
                                : patterns_.lists_matching(walk.likeness.address, limit_);
    walk.lists[kAddress] = walk.lists[kOriginal];
    walk_blocks(walk);
  }
  if (!walk.is_unique && has_second_pass_) {
    // "Match final" has ssh read everything again, with the address in place of the name.
    walk.is_second_pass = walk.has_address = true;
    walk.lists[kAlias] = walk.lists[kAddress];
    walk.likeness.signature += "again ";
    walk_blocks(walk);
  }
  if (walk.is_unique)
    return {"only " + name, walk.likeness.address, std::nullopt, orders_keys_ || !is_certain_};
  if (walk.likeness.port) walk.likeness.signature += "own port";
  return std::move(walk.likeness);
}

}  // namespace plaunch
