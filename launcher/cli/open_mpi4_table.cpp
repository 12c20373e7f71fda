// The options of Open MPI 4's mpirun, but for those that plaunch has under the same name and meaning.

#include <algorithm>

#include "common/sys/folders.hpp"
#include "launcher/cli/dialect.hpp"
#include "launcher/cli/option_values.hpp"

namespace plaunch {
namespace {

constexpr auto kAll = Setting::Reach::all;
constexpr std::string_view kUseAPool =
    "start a pool with plaunch-ctl start NAME, and run jobs in it with --pool NAME; its jobs share one name "
    "service";

/// Zero fills the slots, as no count does.
Settings rank_count(const std::string& count) { return count == "0" ? Settings() : Settings{{"np", count}}; }

Settings preload_files(const std::string& list) {
  Settings settings;
  for (std::string& file : parse_names(list)) settings.push_back({"preload", std::move(file)});
  return settings;
}

Settings launch_agent(const std::string& command) {
  const Strings words = parse_words(command);
  if (words.size() != 1 || !has_word("orted prted", base_name(words[0])))
    throw Error(
        "plaunch runs its own daemon; put a container's or wrapper's command before the program, or in "
        "--remote-shell");
  return {};
}

Settings personality(const std::string& list) {
  if (!std::ranges::all_of(parse_names(list),
                           [](const std::string& name) { return has_word("ompi prte oshmem", name); }))
    throw Error("plaunch has only Open MPI's; put a container's command before the program");
  return {};
}

/// "0,3", or -1 for all. With a ! at the end, the windows stay open.
Settings xterm(const std::string& value) {
  const bool holds = value.ends_with('!');
  const std::string ranks = value.substr(0, value.size() - (holds ? 1 : 0));
  return {{"run-under",
           formatted("xterm -T 'Rank %r' {}-e:{}", holds ? "-hold " : "", ranks == "-1" ? "all" : ranks)},
          {"genv", "DISPLAY"}};
}

constexpr Spelling kSpellings[] = {
    read_by("c n np", "N", rank_count),
    means("N npernode", "K", "npernode=$", kAll),
    means("pernode", "", "pernode", kAll),
    means("npersocket", "K", "ranks-per-package=$"),
    means("ppr", "K:OBJECT", "map-by=ppr:$"),
    means("bynode loadbalance", "", "map-by=node"),
    means("byslot", "", "map-by=slot"),
    means("bycore", "", "map-by=core"),
    means("bysocket", "", "map-by=package"),
    means("bind-to-core", "", "bind-to=core"),
    means("bind-to-socket", "", "bind-to=package"),
    means("bind-to-none", "", "bind-to=none"),
    means("cpus-per-proc cpus-per-rank", "N", "cpus-per-mapped-rank=$"),
    means("cpu-list", "LIST", "cpu-set=$"),
    means("nooversubscribe", "", "oversubscribe=false"),
    means("nolocal", "", "skip-this-machine"),
    means("default-hostfile", "FILE", "default-hosts-file=$"),
    means("max-vm-size", "N", "most-hosts=$"),
    refused("slot-list", "LIST", "write --cpu-set LIST, or a rankfile"),
    refused("add-host add-hostfile", "HOSTS", "list all the hosts with -H or -hostfile"),

    means("prefix", "DIR", "mpi-prefix=$"),
    means("noprefix", "", "mpi-prefix="),
    means("path", "DIRS", "search-first=$"),
    means("s", "", "preload-binary"),
    read_by("preload-files", "FILES", preload_files),
    means("set-cwd-to-session-dir", "", "start-in-stage"),
    means("index-argv-by-rank", "", "number-programs"),
    means("tune am amca", "FILES", "tune-files=$"),
    read_by("launch-agent", "CMD", launch_agent),
    read_by("personality", "LIST", personality),

    means("xml", "", "xml-to=-"),
    means("xml-file", "FILE", "xml-to=$"),
    read_by("xterm", "RANKS", xterm),

    means("enable-recovery continuous", "", "with-ft=ulfm keep-going"),
    means("disable-recovery", "", "with-ft=no keep-going=false restarts=0"),
    means("max-restarts", "K", "restarts=$"),
    means("get-stack-traces report-state-on-timeout", "", "stacks"),
    refused("report-child-jobs-separately", "",
            "a spawned rank's failure counts as any other's, and --report tells the worlds apart"),

    means("do-not-launch", "", "dry-run"),
    means("display-diffable-map", "", "display-map"),
    means("display-topo", "", "display-map display-allocation"),
    means("output-proctable", "", "process-table"),
    means("report-pid", "FILE", "pid-file=$"),
    means("d debug-devel debug-daemons debug-daemons-file show-progress", "", "verbose"),

    // plaunch is quiet, passes on what its daemons say, and starts them only where ranks may go.
    already_so("q quiet leave-session-attached novm"),
    // These tune Open MPI's own daemons.
    already_so(
        "do-not-resolve enable-instant-on-support fwd-mpirun-port use-regexp hetero-nodes hetero-apps"),
    // Open MPI does not read the file either.
    already_so("cf cartofile", "FILE"),

    refused("dvm terminate", "", kUseAPool),
    refused("hnp ompi-server report-uri", "URI", kUseAPool),
    refused("report-events", "URI", "follow the job with plaunch-ctl ps --json, or write --log-file"),
    refused("debug tv", "", kUseATerminal),
    refused("debugger", "LIST", kUseATerminal),
};

}  // namespace

SpellingTable open_mpi4_table() { return kSpellings; }

}  // namespace plaunch
