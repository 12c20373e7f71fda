#pragma once

#include "common/values/text.hpp"

namespace plaunch {

struct RankfileLine {
  std::string host;  // a name, or +nK for the Kth host
  std::string cores;
};

/// Open MPI's "rank 0=n1 slot=0:1-2", by rank. Throws Error unless every rank from 0 has one line.
std::vector<RankfileLine> parse_rankfile(std::string_view text, const std::string& file_name);

}  // namespace plaunch
