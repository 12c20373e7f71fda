#include "launcher/ssh/ssh_config_outline.hpp"

#include <glob.h>

#include <algorithm>
#include <array>

#include "common/sys/account.hpp"
#include "common/sys/descriptor.hpp"
#include "common/values/parse.hpp"
#include "launcher/ssh/known_hosts.hpp"

namespace plaunch {
namespace {

constexpr int kDeepestInclude = 16;

bool has_host_token(std::string_view text) {
  return std::ranges::any_of(std::array{"%h", "%n", "%k", "%C", "%j"},
                             [&](const char* token) { return contains(text, token); });
}

Strings paths_matching(const std::string& pattern) {
  glob_t found{};
  Strings paths;
  if (glob(pattern.c_str(), 0, nullptr, &found) == 0)
    paths.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

/// The keyword in lower case, then the values. Throws Error on a quote that is not closed.
Strings parse_line(std::string_view line) {
  line = trimmed(line);
  if (line.empty() || line.starts_with('#')) return {};
  const std::string_view keyword = line.substr(0, line.find_first_of(" \t="));
  line = trimmed(line.substr(keyword.size()));
  line = line.substr(0, std::min(line.find(" #"), line.find("\t#")));
  Strings fields = parse_words(line.substr(line.starts_with('=') ? 1 : 0));
  fields.insert(fields.begin(), lowered(keyword));
  return fields;
}

}  // namespace

SshConfigOutline::SshConfigOutline(const Strings& ssh_arguments, const std::string& home) : home_(home) {
  std::optional<std::string> chosen_file;
  open_block({});
  try {
    for (size_t i = 0; i < ssh_arguments.size(); ++i) {
      const std::string& word = ssh_arguments[i];
      const bool is_read = word.starts_with("-F") || word.starts_with("-o");
      // In a cluster of flags, such as -qF, we could miss a file.
      if (!is_read && word.starts_with('-') && word.find_first_of("Fo") != std::string::npos)
        each_host_differs_ = true;
      if (!is_read || (word.size() == 2 && ++i == ssh_arguments.size())) continue;
      const std::string value = word.size() > 2 ? word.substr(2) : ssh_arguments[i];
      if (word[1] == 'F') chosen_file = value;
      if (const Strings fields = word[1] == 'o' ? parse_line(value) : Strings(); !fields.empty())
        add_setting(fields[0], {fields.begin() + 1, fields.end()});
    }
    read(chosen_file.value_or(home + "/.ssh/config"), home + "/.ssh", {}, 0);
    if (!chosen_file) read("/etc/ssh/ssh_config", "/etc/ssh", {}, 0);
  } catch (const Error&) {
    each_host_differs_ = true;  // ssh will say what is wrong, if anything is
  }
}

void SshConfigOutline::read(const std::string& path, const std::string& folder,
                            const std::vector<Condition>& outer, int depth) {
  if (depth > kDeepestInclude) throw Error("too many nested includes");
  const std::string text = read_file(path).value_or("");
  std::vector<Condition> current = outer;
  open_block(current);
  for (const std::string_view line : split(text, '\n')) {
    const Strings fields = parse_line(line);
    if (fields.empty()) continue;
    const Strings values(fields.begin() + 1, fields.end());
    if (fields[0] == "host" || fields[0] == "match") {
      current = outer;
      std::ranges::move(fields[0] == "host" ? std::vector<Condition>{{values}} : match_conditions(values),
                        std::back_inserter(current));
      open_block(current);
    } else if (fields[0] == "include") {
      for (const std::string& value : values) {
        if (value.find_first_of("%$") != std::string::npos) each_host_differs_ = true;
        const std::string pattern = expand_home(value, home_);
        for (const std::string& file :
             paths_matching(pattern.starts_with('/') ? pattern : formatted("{}/{}", folder, pattern)))
          read(file, folder, current, depth + 1);
      }
      open_block(current);
    } else {
      add_setting(fields[0], values);
    }
  }
}

std::vector<SshConfigOutline::Condition> SshConfigOutline::match_conditions(const Strings& criteria) {
  std::vector<Condition> conditions{{{"*"}, false, true}};
  for (size_t i = 0; i < criteria.size(); ++i) {
    const std::string criterion = lowered(criteria[i]);
    if (criterion == "all") continue;
    if (criterion == "final" || criterion == "canonical") {
      has_second_pass_ = true;
      continue;
    }
    const std::string value = ++i < criteria.size() ? criteria[i] : "";
    if (criterion == "host" || criterion == "originalhost") {
      const std::string list = lowered(value);
      const auto patterns = split(list, ',');
      conditions.push_back({{patterns.begin(), patterns.end()}, criterion == "host", true});
    } else if (contains(criterion, "host") || contains(criterion, "=") || criterion.starts_with('!') ||
               has_host_token(value)) {
      each_host_differs_ = true;
    }
  }
  return conditions;
}

void SshConfigOutline::open_block(std::vector<Condition> conditions) {
  const auto is_plain_name = [](const std::string& pattern) {
    return pattern.find_first_of("*?!") == std::string::npos;
  };
  if (!conditions.empty() && !conditions.back().is_match &&
      std::ranges::all_of(conditions.back().patterns, is_plain_name)) {
    for (const std::string& name : conditions.back().patterns) blocks_by_name_.emplace(name, blocks_.size());
  } else {
    general_blocks_.push_back(blocks_.size());
  }
  blocks_.push_back({std::move(conditions)});
}

void SshConfigOutline::add_setting(const std::string& keyword, const Strings& values) {
  Block& block = blocks_.back();
  const std::string value = joined(values, " ");
  const bool is_under_match = std::ranges::any_of(block.conditions, &Condition::is_match);
  if (keyword == "hostname") {
    if (!block.host_name) block.host_name = value;
    block.varies_by_host |= is_under_match;
    return;
  }
  // Two Match blocks with the same settings may still differ in what else they ask.
  block.settings += formatted("{} {} {}\n", is_under_match ? blocks_.size() : 0, keyword, value);
  const bool is_only_for_system_ssh =
      keyword == "proxycommand" || keyword == "proxyjump" || keyword == "controlpath";
  block.varies_by_host |= (keyword == "canonicalizehostname" && lowered(value) != "no") ||
                          (has_host_token(value) && !is_only_for_system_ssh);
}

SshConfigOutline::Likeness SshConfigOutline::of(const std::string& name) const {
  std::vector<size_t> candidates = general_blocks_;
  for (auto [entry, end] = blocks_by_name_.equal_range(name); entry != end; ++entry)
    candidates.push_back(entry->second);
  std::ranges::sort(candidates);

  const std::string lower_name = lowered(name);
  std::optional<std::string> address;
  Likeness likeness;
  bool is_unique = each_host_differs_;
  for (const size_t index : candidates) {
    const Block& block = blocks_[index];
    const bool applies = std::ranges::all_of(block.conditions, [&](const Condition& condition) {
      const std::string& subject = condition.on_address && address ? *address
                                   : condition.is_match            ? lower_name
                                                                   : name;
      return matches_patterns(subject, {condition.patterns.begin(), condition.patterns.end()});
    });
    if (!applies) continue;
    likeness.signature += block.settings;
    is_unique |= block.varies_by_host;
    if (block.host_name && !address)
      address = lowered(replaced(replaced(*block.host_name, "%h", name), "%%", "%"));
  }
  likeness.address = address.value_or(lower_name);
  // "Match final" has ssh read everything again under the new name.
  if (is_unique || (has_second_pass_ && likeness.address != name)) likeness.signature = "only " + name;
  return likeness;
}

}  // namespace plaunch
