#include "launcher/cli/option_table.hpp"

#include <algorithm>

#include "launcher/cli/dialect.hpp"
#include "launcher/cli/placement_values.hpp"
#include "launcher/cli/typed_values.hpp"

namespace plaunch {
namespace {

using namespace typed;
constexpr auto kProgram = OptionSpec::Scope::program;
constexpr auto kWhole = OptionSpec::Scope::job;
constexpr auto kList = OptionSpec::Scope::list;
constexpr uint8_t kStartsDaemons = kPlainJob | kPoolStart;
constexpr uint8_t kAnywhere = kAnyJob | kPoolStart;

void set_per_host(Use use, uint32_t count, bool replaces_slots) {
  use.program.demand.per_host = count;
  use.program.demand.per_host_replaces_slots = replaces_slots;
}

void set_nproc_per_node(Use use) {
  const std::string& text = use.argument.value();
  Demand& demand = use.program.demand;
  if (text != "gpu" && !to_number<uint64_t>(text))
    throw Error(formatted("{} is neither a number nor gpu", quoted_text(text)));
  if (text != "gpu") return set_per_host(use, as<Count<1>>(use), true);
  demand.per_host.reset();
  demand.per_gpu = true;
}

// clang-format off
constexpr OptionSpec kOptions[] = {
  {"Size", "np", "n", "N|MIN:MAX", "Ranks in total (default: as many as fit)",
   [](Use u) { apply_rank_count(u.argument.value(), u.program.demand); }, kProgram},
  {"Size", "pernode", "", "", "One rank per host",
   [](Use u) { if (as<Flag>(u)) set_per_host(u, 1, false); else u.program.demand.per_host.reset(); }, kProgram},
  {"Size", "npernode", "N", "K", "K ranks per host, within its slots",
   [](Use u) { set_per_host(u, as<Count<1>>(u), false); }, kProgram},
  {"Size", "ppn", "perhost", "K", "K ranks per host, in place of its slots",
   [](Use u) { set_per_host(u, as<Count<1>>(u), true); }, kProgram},
  {"Size", "pergpu", "", "", "One rank per GPU, set up as PyTorch and JAX expect",
   [](Use u) { u.program.demand.per_gpu = as<Flag>(u); }, kProgram},
  {"Size", "nproc-per-node", "nproc_per_node", "K|gpu", "As in torchrun: -ppn K, or -pergpu",
   set_nproc_per_node, kProgram},
  {"Size", "oversubscribe", "", "", "Allow more ranks than slots",
   [](Use u) { u.all.placement.oversubscribe = as<Flag>(u); }},

  {"Hosts", "hostfile", "machinefile f", "FILE", "Read the hosts from FILE",
   [](Use u) { u.all.hostfile = as<NotEmpty>(u); }, kWhole, kAnywhere},
  {"Hosts", "host", "H hosts", "LIST", "Hosts such as a,b:4,n[1-8]; each time a name is listed it adds one slot",
   [](Use u) { u.program.host_lists.push_back(as<NotEmpty>(u)); }, kProgram, kAnywhere},
  {"Hosts", "exclude", "", "LIST", "Leave these hosts out",
   [](Use u) { u.all.excluded.merge(parse_host_names(u.argument.value())); }, kList, kAnywhere},
  {"Hosts", "iface", "", "NAME|CIDR", "The interface for the ranks' TCP traffic and MASTER_ADDR",
   [](Use u) { u.all.interface = parse_interface(u.argument.value()); }},
  {"Hosts", "default-slots", "", "N", "Slots of a host that declares none (default: one per core)",
   [](Use u) { u.all.placement.default_slots = as<Count<1>>(u); }, kWhole, kStartsDaemons},
  {"Hosts", "pool", "", "NAME", "Run in a pool that plaunch-ctl has started",
   [](Use u) { u.all.pool = u.argument.value(); if (!u.all.pool.empty()) check_pool_name(u.all.pool); }},

  {"Spawn", "radix", "", "K", "At most K children per daemon (default 64)",
   [](Use u) { u.all.spawn.radix = as<Count<1>>(u); }, kWhole, kStartsDaemons},
  {"Spawn", "no-tree-spawn", "", "", "Start every host from this machine",
   [](Use u) { u.all.flat = as<Flag>(u); }, kWhole, kStartsDaemons},
  {"Spawn", "max-concurrent", "", "K", "At most K logins in progress per daemon (default 128)",
   [](Use u) { u.all.spawn.max_concurrent = as<Count<1>>(u); }, kWhole, kStartsDaemons},
  {"Spawn", "ssh", "", "KIND", "auto, libssh2 or system (default auto)",
   [](Use u) { u.all.transport = as<SshKind>(u); }, kWhole, kStartsDaemons},
  {"Spawn", "ssh-args", "", "STR", "Options as for ssh: -p, -i, -l, -F, -o ...",
   [](Use u) { u.all.spawn.ssh_arguments = as<Words>(u); }, kWhole, kStartsDaemons},
  {"Spawn", "remote-shell", "", "CMD", "Reach hosts with CMD in place of SSH; %h is the host",
   [](Use u) { u.all.spawn.remote_shell = as<Words>(u); }, kWhole, kStartsDaemons},
  {"Spawn", "prefix", "", "DIR", "Where plaunch is installed on the other hosts",
   [](Use u) { u.all.spawn.prefix = u.argument.value(); }, kWhole, kStartsDaemons},
  {"Spawn", "launch-timeout", "", "T", "Deadline for starting each host (default 30)",
   [](Use u) { u.all.spawn.retry_for = u.all.spawn.launch_timeout = as<PositiveDuration>(u); }, kWhole, kStartsDaemons},
  {"Spawn", "skip-bad-hosts", "", "", "Warn of bad hosts, and go on if the job fits the rest",
   [](Use u) { u.all.skip_bad_hosts = as<Flag>(u); }, kWhole, kAnywhere},
  {"Spawn", "keep", "", "T", "Keep the daemons for the next job, until idle for T",
   [](Use u) { u.all.keep = as<Duration>(u); }, kWhole, kPlainJob},
  {"Spawn", "mca", "prtemca gmca omca", "K V", "An Open MPI parameter, for plaunch or for the ranks",
   nullptr, kWhole, kAnywhere},

  {"Place", "map-by", "", "HOW", "slot, node, seq, OBJECT or ppr:K:OBJECT (default slot)",
   [](Use u) { apply_map_by(u.argument.value(), u.all); }},
  {"Place", "rank-by", "", "HOW", "Number the placed ranks by slot, node, fill, span or OBJECT",
   [](Use u) { apply_rank_by(u.argument.value(), u.all.placement); }},
  {"Place", "bind-to", "", "WHAT", "share (default), none, or an OBJECT: package, numa, l3cache, l2cache, core, hwthread",
   [](Use u) { apply_bind_to(u.argument.value(), u.all); }},
  {"Place", "cpu-set", "", "LIST", "Use only these cores of each host, such as 0-3,8",
   [](Use u) { u.all.placement.cpu_set = parse_cpu_list(u.argument.value()); }},
  {"Place", "rankfile", "rf", "FILE", "Give each rank its host and cores, as in Open MPI",
   [](Use u) { u.all.rankfile = as<NotEmpty>(u); }},
  {"Place", "use-hwthread-cpus", "", "", "Count hardware threads as cores",
   [](Use u) { u.all.stated.hardware_threads = u.all.placement.use_hwthreads = as<Flag>(u); }},
  {"Place", "cpus-per-rank", "cpus-per-proc", "MIN[:MAX]", "Give each rank MIN cores, and up to MAX if cores are vacant",
   [](Use u) { u.program.demand.cpus = as<CpuBounds>(u); }, kProgram},
  {"Place", "mem-per-rank", "", "MIN[:MAX]", "Reserve MIN memory per rank, and kill a rank above MAX",
   [](Use u) { u.program.demand.memory = as<MemoryBounds>(u); }, kProgram},
  {"Place", "reserve-mem-per-core", "", "SIZE", "Hold memory back for each core left vacant",
   [](Use u) { u.all.placement.reserve_per_core = as<Size>(u); }},
  {"Place", "gpus-per-rank", "", "N", "Give each rank N GPUs of its own; 0 hides all GPUs",
   [](Use u) { u.program.demand.gpus = as<Count<0, kMostGpus>>(u); }, kProgram},
  {"Place", "ranks-per-gpu", "", "K", "K ranks share each GPU",
   [](Use u) { u.program.demand.ranks_per_gpu = as<Count<1>>(u);
               u.program.demand.gpus = u.program.demand.gpus.value_or(1); }, kProgram},
  {"Place", "gpu-bind", "", "HOW", "closest, order or map:0,2,1,3 (default closest)",
   [](Use u) { apply_gpu_bind(u.argument.value(), u.all.placement); }},
  {"Place", "gpu-visible", "", "WHICH", "own: a rank sees its GPUs (default); job: all the job's GPUs on its host",
   [](Use u) { u.all.placement.show_all_gpus = as<ShowsAllGpus>(u); u.all.stated.gpu_visibility = true; }},
  {"Place", "nic-bind", "", "", "Name the nearest InfiniBand card to UCX and NCCL",
   [](Use u) { u.all.placement.bind_nic = as<Flag>(u); }},
  {"Place", "resource", "", "NAME=N", "N of a counted resource for each rank",
   [](Use u) { apply_resource(u.argument.value(), u.program.demand); }, kProgram},
  {"Place", "topology", "", "FILE", "Take every host to be this hwloc XML",
   [](Use u) { u.all.topology = as<NotEmpty>(u); }, kWhole, kStartsDaemons},

  {"Run", "export", "x", "K[=V]", "Pass or set a variable for this program",
   [](Use u) { apply_variable(u.argument.value(), u.environment, u.program.environment, u.all.warnings); }, kProgram},
  {"Run", "env", "", "K V", "Set a variable for this program",
   [](Use u) { apply_variable(u.argument.value(), u.environment, u.program.environment, u.all.warnings); }, kProgram},
  {"Run", "genv", "", "K V", "Set a variable for every program",
   [](Use u) { apply_variable(u.argument.value(), u.environment, u.all.environment, u.all.warnings); }, kList},
  {"Run", "clean-env", "", "", "Forward only the variables that are named",
   [](Use u) { u.all.clean_environment = as<Flag>(u); }},
  {"Run", "unset", "", "NAME", "Do not forward this variable, or those that match a pattern",
   [](Use u) { if (contains(as<NotEmpty>(u), "=")) throw Error("it takes a name and no value; -x sets one");
               std::ranges::move(parse_names(u.argument.value()), std::back_inserter(u.all.unset)); }, kList},
  {"Run", "rank-env", "", "LIST", "Variables to set: mpi, torch, jax, threads or none (default mpi,torch,threads)",
   [](Use u) { u.all.rank_variables = as<VariableSets>(u); }},
  {"Run", "wdir", "wd", "DIR", "Working directory (default: this one)",
   [](Use u) { u.program.directory = as<NotEmpty>(u); }, kProgram},
  {"Run", "pset", "", "NAME", "Name this program's ranks as a PMIx process set",
   [](Use u) { u.program.process_set = as<NotEmpty>(u);
               if (contains(u.program.process_set, ",")) throw Error("a name cannot have a comma"); }, kProgram},
  {"Run", "preload", "", "FILE", "Copy FILE to $PLAUNCH_STAGE on every host",
   [](Use u) { u.all.preload.push_back(as<NotEmpty>(u)); }, kList},
  {"Run", "preload-binary", "", "", "Copy the program to every host, and run the copy",
   [](Use u) { u.all.preload_binary = as<Flag>(u); }},
  {"Run", "queue", "", "", "Run -np independent tasks, each as room frees up",
   [](Use u) { u.all.queue = as<Flag>(u); }},
  {"Run", "commands", "", "FILE", "Queue one shell command for each line of FILE",
   [](Use u) { u.all.commands_file = as<NotEmpty>(u); }},
  {"Run", "shell", "", "CMD", "The shell for --commands (default: the file's #! line, else sh)",
   [](Use u) { u.all.shell = as<Words>(u); if (u.all.shell.empty()) throw Error("it names no shell"); }},
  {"Run", "retries", "", "K", "Try a failed task up to K more times",
   [](Use u) { u.all.retries = as<Count<0>>(u); }},
  {"Run", "ranks-per-task", "", "K", "Make each task an MPI or PyTorch job of K ranks",
   [](Use u) { u.all.ranks_per_task = as<Count<1>>(u); }},
  {"Run", "joblog", "", "FILE", "Log each task's end to FILE, and skip those that it shows done",
   [](Use u) { u.all.job_log = as<NotEmpty>(u); if (u.all.job_log == "-") throw Error("it is read again, so it needs a file"); }},
  {"Run", "detach", "", "", "Print the job's id and leave it running in the background",
   [](Use u) { u.all.detach = as<Flag>(u); }},
  {"Run", "app", "", "FILE", "Read the programs and their options from FILE, one per line",
   nullptr},
  {"Run", "dialect", "", "NAME", "Read the line as openmpi, openmpi5, mpich or intel does",
   [](Use) {}},  // the line was split by it
  {"Run", "allow-run-as-root", "", "", "Accepted, and not needed",
   [](Use) {}},

  {"Files", "ship", "", "DIR", "Copy what has changed in DIR to every host, and start the ranks there",
   [](Use u) { u.all.files.shipped = as<NotEmpty>(u); }},
  {"Files", "ship-exclude", "", "PATTERN", "Leave out of --ship what matches",
   [](Use u) { u.all.files.not_shipped.push_back(as<NotEmpty>(u)); }, kList},
  {"Files", "carry", "", "PATTERN", "Before a restart, copy what matches from the lowest rank's host to the others",
   [](Use u) { u.all.files.carried.push_back(as<FilePattern>(u)); }, kList},
  {"Files", "collect", "", "PATTERN", "At the end, fetch what matches from every host",
   [](Use u) { u.all.files.collected.push_back(as<FilePattern>(u)); }, kList},
  {"Files", "collect-to", "", "DIR", "Put that in DIR/HOST (default collected)",
   [](Use u) { u.all.files.collect_to = as<NotEmpty>(u); }},

  {"I/O", "stdin", "", "WHO", "Who reads stdin: a rank, all or none (default 0)",
   [](Use u) { u.all.stdin_target = as<StdinReader>(u); }},
  {"I/O", "tag-output", "l prepend-rank", "", "Start each line with [RANK@HOST]",
   [](Use u) { u.all.output.tag = as<Flag>(u); }},
  {"I/O", "timestamp-output", "", "", "Start each line with the time",
   [](Use u) { u.all.output.timestamp = as<Flag>(u); }},
  {"I/O", "merge-stderr-to-stdout", "", "", "Send the ranks' stderr to stdout",
   [](Use u) { u.all.output.merge_stderr = as<Flag>(u); }},
  {"I/O", "output-filename", "", "DIR", "Also write DIR/rank.N/stdout and stderr; with DIR:nocopy, only those",
   [](Use u) { apply_output_folder(u.argument.value(), u.all); }},
  {"I/O", "pty", "", "yes|no", "Give ranks a terminal for stdout (default: if plaunch has one)",
   [](Use u) { u.all.output.pty = as<Flag>(u); }},
  {"I/O", "show-ranks", "", "LIST", "Print the stdout of only these ranks, such as 0-3,7",
   [](Use u) { u.all.output.shown_ranks = as<RankList>(u); }},
  {"I/O", "fold-output", "", "", "At the end, print each distinct stdout once, under its hosts",
   [](Use u) { u.all.output.fold = as<Flag>(u); }},
  {"I/O", "terminal", "", "RANK", "Give this rank a real terminal, as for gdb or pdb",
   [](Use u) { u.all.terminal_rank = as<OneRank>(u); }},

  {"End", "timeout", "", "T", "End the job after T",
   [](Use u) { u.all.end.timeout = as<TimeLimit>(u); }},
  {"End", "stall-timeout", "", "T", "End the job after T with no output",
   [](Use u) { u.all.end.stall_timeout = as<TimeLimit>(u); }},
  {"End", "task-timeout", "", "T", "End each task after T",
   [](Use u) { u.all.task_timeout = as<TimeLimit>(u); }},
  {"End", "grace", "", "T", "Time between SIGTERM and SIGKILL (default 10)",
   [](Use u) { u.all.end.grace = as<Duration>(u); }},
  {"End", "heartbeat-timeout", "", "T", "Silence after which a host is lost (default 60)",
   [](Use u) { u.all.spawn.heartbeat_timeout = as<PositiveDuration>(u); }, kWhole, kStartsDaemons},
  {"End", "idle", "", "T", "Stop the pool after T with no job (default 0: never)",
   [](Use u) { u.all.idle = as<TimeLimit>(u); }, kWhole, kPoolStart},
  {"End", "keep-going", "", "", "Let the others finish after a rank fails",
   [](Use u) { u.all.end.keep_going = as<Flag>(u); }},
  {"End", "with-ft", "", "ulfm|no", "Tell the MPI ranks of a death, and let them go on",
   [](Use u) { u.all.survives_failures = as<FaultTolerance>(u); }},
  {"End", "restarts", "", "K", "Start a failed job again, up to K times",
   [](Use u) { u.all.end.restarts = as<Count<0>>(u); }},
  {"End", "restart-delay", "", "T", "Wait before each restart, and try lost hosts again if the job needs them",
   [](Use u) { u.all.end.restart_delay = as<Duration>(u); }},
  {"End", "health-check", "", "CMD", "A shell command that each host must pass before each start",
   [](Use u) { u.all.health_check = as<NotEmpty>(u); }},
  {"End", "no-sweep", "", "", "Leave the ranks' background processes after a success",
   [](Use u) { u.all.end.sweep = !as<Flag>(u); }},
  {"End", "stacks", "", "", "Print stacks before ending ranks on a failure or time-out",
   [](Use u) { u.all.end.stacks = as<Flag>(u); }},

  {"Look", "dry-run", "", "", "Print the plan and contact no host",
   [](Use u) { u.all.look.dry_run = as<Flag>(u); }},
  {"Look", "check", "", "", "Try every host, print a table, run nothing",
   [](Use u) { u.all.look.check = as<Flag>(u); }},
  {"Look", "display-allocation", "display-devel-allocation", "", "Show the hosts and what they have",
   [](Use u) { u.all.look.allocation = as<Flag>(u); }},
  {"Look", "display-map", "display-devel-map", "", "Show each rank's host, cores, GPUs and card",
   [](Use u) { u.all.look.map = as<Flag>(u); }},
  {"Look", "report-bindings", "", "", "Show what each rank is bound to",
   [](Use u) { u.all.look.bindings = as<Flag>(u); }},
  {"Look", "display-tree", "", "", "Show which host started each daemon",
   [](Use u) { u.all.look.tree = as<Flag>(u); }},
  {"Look", "display-request", "", "", "Print what to ask a batch system for, and exit",
   [](Use u) { u.all.look.request = as<Flag>(u); }},
  {"Look", "report", "", "FILE", "Write a JSON report; - is stdout",
   [](Use u) { u.all.look.report = u.argument.value(); }},
  {"Look", "log-file", "", "FILE", "Append the log of plaunch and its daemons to FILE",
   [](Use u) { u.all.log_file = as<NotEmpty>(u); }, kWhole, kAnywhere},
  {"Look", "verbose", "v", "", "Show each host's steps and their times",
   [](Use u) { u.all.look.verbose = as<Flag>(u); }, kWhole, kAnywhere},
  {"Look", "help", "h", "", "Print this and exit",
   [](Use u) { u.all.look.help = as<Flag>(u); }, kWhole, kAnywhere},
  {"Look", "version", "V", "", "Print the version and exit",
   [](Use u) { u.all.look.version = as<Flag>(u); }},
};
// clang-format on

}  // namespace

std::span<const OptionSpec> option_table() { return kOptions; }

const OptionSpec* find_option(std::string_view name) {
  for (const std::span<const OptionSpec> table : {option_table(), inner_option_table()}) {
    const auto found = std::ranges::find_if(table, [&](const OptionSpec& option) {
      return option.name == name || has_word(option.aliases, name);
    });
    if (found != table.end()) return &*found;
  }
  return nullptr;
}

}  // namespace plaunch
