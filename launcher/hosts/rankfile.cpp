#include "launcher/hosts/rankfile.hpp"

#include <map>

#include "common/values/parse.hpp"

namespace plaunch {

std::vector<RankfileLine> parse_rankfile(std::string_view text, const std::string& file_name) {
  std::map<uint32_t, RankfileLine> by_rank;
  size_t number = 0;
  for (const std::string_view whole : split(text, '\n')) {
    const std::string line = replaced(whole.substr(0, whole.find('#')), "=", " = ");
    const auto fields = words(line);
    ++number;
    if (fields.empty()) continue;
    at_place(formatted("{}:{}", file_name, number), [&] {
      if (fields.size() != 7 || lowered(fields[0]) != "rank" || fields[2] != "=" ||
          !lowered(fields[4]).starts_with("slot") || fields[5] != "=") {
        throw Error(formatted("{} is not like: rank 0=n1 slot=0-3", quoted_text(trimmed(whole))));
      }
      const uint32_t rank = parse_count(fields[1], 0);
      if (!by_rank.try_emplace(rank, RankfileLine{std::string(fields[3]), std::string(fields[6])}).second) {
        throw Error(formatted("rank {} has a line already", rank));
      }
    });
  }
  std::vector<RankfileLine> lines;
  for (auto& [rank, line] : by_rank) {
    if (rank == lines.size()) lines.push_back(std::move(line));
  }
  if (lines.empty() || lines.size() != by_rank.size())
    throw Error(formatted("{}: rank {} has no line", file_name, lines.size()));
  return lines;
}

}  // namespace plaunch
