// The command line in every dialect, with MCA parameters, defaults from variables, and the options' values.
// Each line of the input is an argument or, after a $, a variable.

#include "common/values/parse.hpp"
#include "launcher/cli/dialect.hpp"
#include "launcher/cli/option_values.hpp"
#include "launcher/client/displays.hpp"
#include "tests/fuzz/support.hpp"

using namespace plaunch;

namespace {

void check_job(const Options& options) {
  if (options.look.help || options.look.version) return;
  require(!options.programs.empty() && options.spawn.radix > 0);
  for (const ProgramOptions& program : options.programs) {
    const Demand& demand = program.demand;
    require(demand.count.value_or(1) > 0 && demand.count.value_or(1) <= kMostRanks &&
            demand.ranks_per_gpu > 0);
    require(!demand.cpus || demand.cpus->guaranteed <= demand.cpus->ceiling);
    require(!demand.memory || demand.memory->guaranteed <= demand.memory->ceiling);
  }
  describe_request(options);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const std::string_view input(data, size);
  if (input.find('\0') != std::string_view::npos) return -1;  // no argument or variable can hold one
  Strings arguments;
  Environment environment;
  for (const std::string_view line : split(input, '\n')) {
    const size_t equals = line.find('=');
    if (line.starts_with('$') && equals != std::string_view::npos) {
      environment.emplace(line.substr(1, equals - 1), line.substr(equals + 1));
    } else if (line.size() >= 2 && line[0] == '#') {
      // An option by its place in the table, so that the fuzzer need not learn the names.
      const auto table = option_table();
      arguments.push_back(formatted("--{}", table[static_cast<unsigned char>(line[1]) % table.size()].name));
      if (line.size() > 2) arguments.emplace_back(line.substr(2));
    } else if (line.size() >= 3 && line[0] == '@') {
      // Likewise for another launcher's.
      const std::array tables{open_mpi4_table(), open_mpi5_table(), hydra_table(), intel_table()};
      const SpellingTable table = tables.at(static_cast<unsigned char>(line[1]) % tables.size());
      arguments.push_back(
          formatted("-{}", words(table[static_cast<unsigned char>(line[2]) % table.size()].names).front()));
      if (line.size() > 3) arguments.emplace_back(line.substr(3));
    } else {
      arguments.emplace_back(line);
    }
  }
  for (const Dialect dialect :
       {Dialect::plaunch, Dialect::open_mpi4, Dialect::open_mpi5, Dialect::hydra, Dialect::intel})
    unless_refused([&] { check_job(parse_options(arguments, environment, dialect)); });
  unless_refused([&] { parse_pool_options(arguments, environment); });
  unless_refused([&] { require(parse_signal(input) > 0); });
  return 0;
}
