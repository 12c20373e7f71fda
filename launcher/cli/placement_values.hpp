#pragma once

// The values of --map-by, --rank-by and --bind-to, in one grammar for Open MPI's forms and Hydra's. Each of
// these throws Error.

#include "launcher/cli/options.hpp"

namespace plaunch {

void apply_map_by(std::string_view text, Options& options);
void apply_rank_by(std::string_view text, PlacementRequest& request);
void apply_bind_to(std::string_view text, Options& options);
/// "(vector,(0,2,4),3)", where a lone number is one rank on that host.
std::vector<RankMapBlock> parse_rank_map(std::string_view text);
/// "0-3,8", in the order written and without repeats.
std::vector<uint32_t> parse_cpu_list(std::string_view text);

}  // namespace plaunch
