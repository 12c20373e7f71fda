#include "launcher/client/folded_output.hpp"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <utility>

#include "launcher/hosts/host_names.hpp"

namespace plaunch {

void FoldedOutput::add(Rank rank, std::string_view host, std::string_view data) {
  if (data.empty()) return;
  texts_[{rank, std::string(host)}] += data;
  held_ += data.size();
}

std::string FoldedOutput::take() {
  struct Group {
    std::string_view text;
    std::vector<Rank> ranks;
    Strings hosts;
  };
  std::vector<Group> groups;
  std::unordered_map<std::string_view, size_t> positions;
  std::unordered_map<std::string_view, std::set<size_t>> groups_on;
  for (const auto& [source, text] : texts_) {
    const auto [position, is_new] = positions.try_emplace(text, groups.size());
    if (is_new) groups.push_back({text});
    groups[position->second].ranks.push_back(source.first);
    if (groups_on[source.second].insert(position->second).second)
      groups[position->second].hosts.push_back(source.second);
  }
  constexpr std::string_view kRule = "----------------";
  std::string folded;
  for (const Group& group : groups) {
    const bool names_ranks = std::ranges::any_of(
        group.hosts, [&](const std::string& host) { return groups_on.at(host).size() > 1; });
    folded += formatted(
        "{0}\n{1}{2}\n{0}\n", kRule, fold_host_names(group.hosts, SIZE_MAX),
        names_ranks ? formatted(" (rank{} {})", group.ranks.size() > 1 ? "s" : "", ranges_text(group.ranks))
                    : "");
    folded.append(group.text).append(group.text.ends_with('\n') ? "" : "\n");
  }
  texts_.clear();
  held_ = 0;
  return folded;
}

}  // namespace plaunch
