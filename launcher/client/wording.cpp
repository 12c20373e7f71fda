#include "launcher/client/wording.hpp"

#include <algorithm>
#include <csignal>
#include <set>

#include "common/sys/folders.hpp"
#include "common/values/overloaded.hpp"
#include "launcher/hosts/host_names.hpp"

namespace plaunch {
namespace {

constexpr size_t kLinesRepeated = 8;

std::string advice_on_finding(std::string_view name) {
  // What word processors and web pages make of a hyphen.
  for (const std::string_view dash : {"\u2010", "\u2011", "\u2012", "\u2013", "\u2014", "\u2015", "\u2212"}) {
    if (name.starts_with(dash))
      return formatted("its first character is the dash '{}', not '-', so type the option again", dash);
  }
  const bool is_path = name.starts_with('/') || name.starts_with("./");
  if (name.find_first_of(is_path ? "|;&<>" : "|;&<>$` \t\n") != std::string_view::npos ||
      contains(name, " -"))
    return "no shell reads the program's name, so run a shell line as sh -c 'LINE'";
  return formatted("check the {}, or copy it there with --preload-binary",
                   contains(name, "/") ? "path" : "name and PATH");
}

std::string progress_bar(uint64_t done, uint64_t all) {
  constexpr size_t kWidth = 24;
  return formatted("[{:<{}}]", std::string(done * kWidth / all, '#'), kWidth);
}

std::string copying_text(const Copying& copying) {
  const std::string_view doing = copying.kind == Copying::Kind::ship    ? "shipping"
                                 : copying.kind == Copying::Kind::carry ? "carrying"
                                                                        : "collecting";
  if (copying.bytes_in_all == 0) return formatted("{}: listing the files", doing);
  return formatted("{} {} {} of {}", progress_bar(copying.bytes_sent, copying.bytes_in_all), doing,
                   size_text(copying.bytes_sent), size_text(copying.bytes_in_all));
}

}  // namespace

HostNames::HostNames(const Hosts& hosts) {
  labels_.reserve(hosts.size());
  for (const Host& host : hosts) labels_.push_back(host.label);
}

std::string HostNames::of(const std::vector<HostId>& hosts) const {
  Strings names;
  for (const HostId host : hosts) names.push_back(of(host));
  return fold_host_names(names);
}

std::string bad_hosts_text(const BadHosts& bad, const HostNames& names, std::string_view verb) {
  struct Group {
    std::vector<HostId> hosts;
    std::set<DaemonId> tried_from;
  };
  std::map<std::string, Group> by_cause;
  for (const wire::HostFailed& failed : bad.hosts) {
    Group& group = by_cause[fault_text(failed.fault)];
    group.hosts.push_back(failed.host);
    group.tried_from.insert(failed.tried_from.begin(), failed.tried_from.end());
  }
  std::map<HostId, std::string> lines;
  for (auto& [cause, group] : by_cause) {
    const bool from_here = group.tried_from.erase(std::nullopt) > 0;
    std::vector<HostId> parents;
    for (const DaemonId& parent : group.tried_from) parents.push_back(*parent);
    std::string tried = from_here ? " (tried from here)" : "";
    if (!parents.empty())
      tried = formatted(" (tried from {}{})", names.of(parents), from_here ? ", then from here" : "");
    lines[group.hosts.front()] = formatted("{} {}: {}{}", verb, names.of(group.hosts), cause, tried);
  }
  Strings in_order;
  for (auto& entry : lines) in_order.push_back(std::move(entry.second));
  return joined(in_order, "\n");
}

std::string time_out_text(Millis timeout) {
  return "the job reached its --timeout of " + duration_text(timeout);
}

std::string name_is_taken(std::string_view pool) {
  return formatted(
      "a pool named {0} is already running, or still ending; use another name, or plaunch-ctl stop {0}",
      pool);
}

std::string advice_on_gpu_visibility(const protocol::Submit& job) {
  const Demand& demand = job.placement.programs.front();
  const bool has_ranks = job.spec.queue ? job.spec.queue->ranks_per_task > 1U : demand.count != 1U;
  const bool is_python = std::ranges::any_of(
      job.spec.description.programs.front().arguments,
      [](const std::string& word) { return word.ends_with(".py") || base_name(word).starts_with("python"); });
  if (!(demand.gpus > 0U) || demand.per_gpu || job.placement.show_all_gpus || !has_ranks || !is_python)
    return {};
  return "each rank saw only its own GPUs, with LOCAL_RANK=0; Lightning, DeepSpeed, accelerate and JAX need "
         "-pergpu";
}

std::string printable(std::string_view text) {
  std::string shown;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text.substr(i).starts_with("\x1b[")) {
      for (i += 2; i < text.size() && text[i] < '@';) ++i;
    } else {
      shown += static_cast<unsigned char>(text[i]) < ' ' || text[i] == '\x7f' ? ' ' : text[i];
    }
  }
  return escaped(shown);
}

std::string Wording::of_loss(const wire::HostLost& lost) const {
  return formatted("lost {} (started from {}): {}{}", names_.of(lost.host), names_.of(lost.parent),
                   fault_text(lost.fault),
                   lost.below.empty() ? "" : formatted("; with it went {}", names_.of(lost.below)));
}

std::string Wording::of_problem(const ProgramProblem& problem) const {
  const wire::Program& program = spec_.description.programs.at(problem.program);
  const wire::ProgramCheck& check = problem.check;
  const std::string& name = program.arguments.front();
  const std::string hosts = names_.of(problem.hosts);
  if (check.problem == wire::Problem::no_directory)
    return formatted("cannot enter {} on {}: {}", program.directory, hosts, check.detail);
  if (check.problem == wire::Problem::no_interface)
    return formatted("-iface {} matches no interface that is up and has an address on {}",
                     spec_.description.interface, hosts);
  if (check.problem == wire::Problem::not_executable)
    return formatted("{} is not executable on {}: {}", name, hosts, check.detail);
  const bool is_shell = spec_.queue && !spec_.queue->commands.empty();
  if (spec_.description.is_spawned) return formatted("{} was not found on {}", name, hosts);
  if (!spec_.description.shipped_name.empty() && contains(name, "/") && !name.starts_with('/') &&
      !name.starts_with('~'))
    return formatted("{} was not found on {}; its path counts from the shipped folder", name, hosts);
  return formatted("{} was not found on {}{}; {}", name, hosts,
                   check.uses_home ? formatted(", which has no {}", program.directory) : "",
                   is_shell ? "it is the shell that --shell or the #! line names" : advice_on_finding(name));
}

std::string Wording::of_cause(const Cause& cause) const {
  return match(
      cause, [&](const BadHosts& bad) { return bad_hosts_text(bad, names_, "cannot reach"); },
      [](const NoFit& no_fit) { return no_fit.reason; },
      [&](const CannotRun& cannot) {
        Strings lines;
        for (const ProgramProblem& problem : cannot.problems) lines.push_back(of_problem(problem));
        return joined(lines, "\n");
      },
      [&](const TooFewDescriptors& few) {
        return formatted(
            "{} may open only {} files (ulimit -Hn), which is enough for {} and not for {}; raise that limit",
            names_.of(few.room.host), few.room.descriptor_limit, counted(few.room.rank_limit, "rank"),
            few.ranks);
      },
      [&](const NoSuchRank& none) {
        return formatted("{} {} names no rank: the job has {}",
                         spec_.description.stdio.terminal_rank ? "--terminal" : "--stdin", none.rank,
                         counted(none.size, "rank"));
      },
      [&](const HostFault& of_host) {
        return formatted("{} {}", names_.of(of_host.host), fault_text(of_host.fault));
      },
      [&](const wire::HostLost& lost) { return of_loss(lost); },
      [](const HeadLost& lost) { return "lost the head daemon on this machine: " + fault_text(lost.fault); },
      [](const Signalled& signalled) { return "got " + signal_name(signalled.signal); },
      [&](const TimedOut& late) {
        std::string text = time_out_text(spec_.end.timeout.value_or(0ms));
        if (!late.awaited.empty()) return text + ", still waiting for " + names_.of(late.awaited);
        return late.phase == Phase::waiting && !pool_.empty()
                   ? text + ", still waiting for room in the pool " + pool_
                   : text;
      },
      [&](Stalled) {
        return formatted("no rank has written anything for {} (--stall-timeout)",
                         duration_text(spec_.end.stall_timeout.value_or(0ms)));
      },
      [](MixedMpi) {
        return std::string("some ranks use Open MPI and others MPICH, which cannot form one job");
      },
      [](const ClientFailure& failure) { return failure.message; },
      [&](PoolEnded ended) {
        const std::string tree = pool_.empty() ? "the kept tree" : "the pool " + pool_;
        return ended.by_allocation ? formatted("the allocation of {} has ended", tree)
                                   : tree + " was stopped";
      });
}

std::string Wording::of_spawn(const SpawnFailed& failed) const {
  const JobSpec spawned{{.programs = failed.programs, .is_spawned = true}};
  return formatted("{} {} on {} cannot spawn{}: {}", noun(), failed.rank, names_.of(failed.host),
                   failed.programs.empty() ? "" : " " + failed.programs.front().arguments.front(),
                   Wording(names_, spawned, pool_).of_cause(failed.cause));
}

Strings Wording::of_ranks(const std::vector<RankFailure>& failures) const {
  struct Group {
    const Fault* fault;
    const Spawned* world;
    std::vector<Rank> ranks;
    std::set<HostId> hosts;
  };
  std::vector<Group> groups;
  std::map<std::pair<std::string, const Spawned*>, size_t> positions;
  for (const RankFailure& failure : failures) {
    const auto [position, is_new] =
        positions.try_emplace({fault_text(failure.fault), world_of(failure.rank, spawned_)}, groups.size());
    if (is_new) groups.push_back({&failure.fault, world_of(failure.rank, spawned_)});
    groups[position->second].ranks.push_back(failure.rank);
    groups[position->second].hosts.insert(failure.host);
  }
  Strings lines;
  for (const Group& group : groups) {
    const bool is_many = group.ranks.size() > 1;
    std::string ranks = ranges_text(group.ranks);
    if (group.world != nullptr) {
      std::vector<Rank> in_world = group.ranks;
      for (Rank& rank : in_world) rank -= group.world->first_rank;
      ranks += formatted(" ({} of the spawned {})", ranges_text(in_world), group.world->command);
    }
    lines.push_back(formatted("{}{} {} on {} {}", noun(), is_many ? "s" : "", ranks,
                              names_.of(std::vector(group.hosts.begin(), group.hosts.end())),
                              fault_text(*group.fault, is_many)));
  }
  return lines;
}

std::string Wording::of(const Failure& failure) const {
  Strings lines = of_ranks(failure.ranks);
  if (spec_.queue && !failure.ranks.empty()) {
    for (std::string& line : lines) line.insert(0, "  ");
    for (const RankFailure& task : failure.ranks) {
      if (!spec_.queue->commands.empty())
        lines.push_back(formatted("  task {} is: {}", task.rank, spec_.queue->commands.at(task.rank)));
    }
    lines.insert(lines.begin(),
                 formatted("{} of {} failed", failure.ranks.size(), counted(spec_.queue->tasks, noun())));
  }
  const uint64_t others = failure.others_ended;
  if (const std::string cause = failure.cause ? of_cause(*failure.cause) : ""; !cause.empty()) {
    lines.insert(lines.begin(),
                 cause + (others > 0 ? formatted("; ending {}", counted(others, noun())) : ""));
  } else if (failure.began_with_a_rank && others > 0 && !spec_.queue) {
    lines.back() +=
        others == 1 ? "; ending the other rank" : formatted("; ending the other {} ranks", others);
  }
  if (lines.empty()) return {};
  if (const std::vector<Rank>& tried = failure.awaiting_retry; !tried.empty())
    lines.push_back(formatted("task{} {} failed and did not get another try", tried.size() > 1 ? "s" : "",
                              ranges_text(tried)));
  if (failure.not_run > 0)
    lines.push_back(formatted("{} did not get to run", counted(failure.not_run, noun())));
  const auto* signal = failure.cause ? std::get_if<Signalled>(&*failure.cause) : nullptr;
  if (spec_.queue && (signal != nullptr || (failure.cause && spec_.queue->tells_ends)) &&
      failure.tasks_done) {
    lines.push_back(formatted("{} of {} done, and {} left{}", *failure.tasks_done,
                              counted(spec_.queue->tasks, noun()), spec_.queue->tasks - *failure.tasks_done,
                              spec_.queue->tells_ends ? "; the same line goes on from there" : ""));
  }
  return joined(lines, "\n");
}

std::string Wording::of_rest(const HostRested& rest) const {
  return formatted("resting {}: {} in a row failed there, while other hosts' succeed; the last {}{}",
                   names_.of(rest.host), counted(rest.failures, noun()), fault_text(rest.last_fault),
                   rest.are_uncounted ? "; those tries do not count" : "");
}

std::string Wording::of(const JobNotice& notice) const {
  return match(
      notice,
      [&](const AtHome& at_home) {
        const std::string& folder = spec_.description.programs.at(at_home.program).directory;
        Strings lines;
        if (!at_home.hosts.empty())
          lines.push_back(formatted("{} is missing on {}; ranks there start in the home folder", folder,
                                    names_.of(at_home.hosts)));
        if (!at_home.homeless.empty())
          lines.push_back(formatted("{} is missing on {}, and so is the home {}; ranks there start in /",
                                    folder, names_.of(at_home.homeless), at_home.home));
        return joined(lines, "\n");
      },
      [&](const wire::Warning& warning) {
        if (warning.fault.kind == Fault::Kind::work_cut_off && warning.rank) {
          return formatted(
              "{} had to end {}, still at work after task {} had exited; wait for it in the task, or raise "
              "--grace",
              names_.of(warning.host), warning.fault.detail, *warning.rank);
        }
        return formatted("{} {}{}", names_.of(warning.host),
                         warning.rank ? formatted("has a rank, {}, that ", *warning.rank) : "",
                         fault_text(warning.fault));
      },
      [&](const OthersGoOn& going) { return of_ranks({going.failure}).front() + "; the others go on"; },
      [&](const SpareLost& spare) { return of_loss(spare.loss) + "; it had no ranks"; },
      [&](const Failure& failure) { return of(failure); },
      [](AlreadyEnding) { return std::string("the job is ending already; another Ctrl-C cuts that short"); },
      [&](const EndUnconfirmed& end) {
        return end.gave_up
                   ? formatted("{} did not confirm the end of the ranks", names_.of(end.hosts))
                   : formatted("still waiting for {} to confirm the end of the ranks", names_.of(end.hosts));
      },
      [](OutputDropped) { return std::string("dropping the output that nothing has read"); },
      [](const Spawned&) { return std::string(); },
      [&](const SpawnFailed& failed) { return of_spawn(failed); },
      [&](const HostRested& rest) { return of_rest(rest); },
      [&](NothingToCarry none) {
        return formatted("nothing on {} matches --carry {}", names_.of(none.host),
                         joined(spec_.carried, " or "));
      },
      [&](const TasksLost& lost) {
        if (lost.tasks.empty()) return of_loss(lost.loss) + "; its tasks had ended";
        return formatted("{}; task{} {} will run elsewhere in {}", of_loss(lost.loss),
                         lost.tasks.size() > 1 ? "s" : "", ranges_text(lost.tasks),
                         duration_text(std::chrono::ceil<std::chrono::seconds>(lost.wait)));
      },
      [&](const LossSurvived& survived) {
        if (survived.ranks.empty()) return of_loss(survived.loss) + "; its ranks had ended";
        return formatted("{}; the others go on without rank{} {}", of_loss(survived.loss),
                         survived.ranks.size() > 1 ? "s" : "", ranges_text(survived.ranks));
      });
}

std::string Wording::of_wait(const protocol::Waiting& waiting) const {
  const std::string start = formatted("waiting in the pool {} for ", pool_);
  if (!waiting.down.empty()) return formatted("{}{} to come back", start, names_.of(waiting.down));
  Strings needs;
  for (const Shortage& shortage : waiting.shortages) {
    const bool is_memory = shortage.dimension.kind == Dimension::Kind::memory;
    needs.push_back(formatted("{} ({} free)", shortage.dimension.text(shortage.needed),
                              is_memory ? size_text(shortage.free) : std::to_string(shortage.free)));
  }
  return start + (needs.empty() ? "enough room on the same hosts" : joined(needs, " and ")) +
         (waiting.is_behind_job ? "; some room is kept for an earlier job" : "");
}

std::string Wording::of(const protocol::Notice& notice) const {
  using namespace protocol;
  return match(
      notice, [&](const Skipping& skipping) { return bad_hosts_text(skipping.bad, names_, "skipping"); },
      [&](const Waiting& waiting) { return of_wait(waiting); },
      [](AwaitingLostRanks wait) {
        return formatted("waiting {} for the ranks that are out of reach to end",
                         duration_text(std::chrono::ceil<std::chrono::seconds>(wait.span)));
      },
      [](NoTimeToRestart) { return std::string("--timeout leaves no time to start the job again"); },
      [&](const RestartCancelled& cancelled) {
        const std::string cause = of_cause(cancelled.cause);
        return cause.empty() ? cause : cause + "; not starting the job again";
      },
      [&](const Restarting& again) {
        return formatted("starting the job again ({} of {}){}", again.restart,
                         counted(spec_.end.restarts, "restart"),
                         again.dropped.empty() ? "" : ", without " + names_.of(again.dropped));
      },
      [](const Trouble& trouble) { return trouble.detail; },
      [&](const LeavingSuspects& left) {
        return formatted(
            "moving the ranks of {} to a spare, since the first failure fell there twice running",
            names_.of(left.hosts));
      },
      [&](const TryingAgain& again) {
        return formatted("trying {} again, since the job does not fit the rest", names_.of(again.hosts));
      },
      [](Resized size) {
        return formatted("going on with {}, where it had {}", counted(size.after, "rank"), size.before);
      },
      [&](const WithoutGpus& none) {
        return formatted("-pergpu finds no GPU for a rank on {}", names_.of(none.hosts));
      },
      [](AwaitingRestart wait) {
        return formatted("waiting {} before the restart", duration_text(wait.span));
      },
      [&](const NotCollected& left) { return bad_hosts_text(left.bad, names_, "collecting nothing from"); },
      [&](const CollectionCancelled& cancelled) {
        return of_cause(cancelled.cause) + "; what is not yet collected stays on the hosts";
      },
      [&](const Unfit& unfit) {
        return formatted("skipping {}: {}", names_.of(unfit.hosts), of_cause(unfit.cause));
      });
}

std::string Wording::of(const protocol::Progress& progress) const {
  if (progress.copying) return copying_text(*progress.copying);
  if (progress.phase == Phase::staging) return "copying the preloaded files";
  if (progress.phase < Phase::running && progress.awaited.empty())
    return pool_.empty() ? "starting" : "waiting for room";
  if (progress.phase < Phase::running) {
    return formatted("{} of {} ready; waiting for {}",
                     progress.hosts_up - (progress.phase == Phase::preparing ? progress.awaited.size() : 0),
                     counted(progress.hosts, "host"), names_.of(progress.awaited));
  }
  if (progress.phase != Phase::running || !spec_.queue) return {};
  const size_t done = progress.ranks - progress.running - progress.waiting;
  return formatted("{} {}/{} tasks done, {} running, {} failed", progress_bar(done, progress.ranks), done,
                   progress.ranks, progress.running, progress.failed);
}

Strings Wording::later_losses(const Outcome& outcome) const {
  std::map<std::string, std::vector<HostId>> by_cause;
  Strings lines;
  for (const HostFault& loss : outcome.later_losses) {
    if (loss.host) by_cause[fault_text(loss.fault)].push_back(*loss.host);
    if (!loss.host) lines.push_back("also lost the head daemon: " + fault_text(loss.fault));
  }
  for (const auto& [cause, hosts] : by_cause)
    lines.push_back(formatted("also lost {}: {}", names_.of(hosts), cause));
  return lines;
}

std::string Wording::last_words(const RankFailure& failure) const {
  const auto lines = split(trimmed(failure.stderr_tail), '\n');
  std::string text = formatted("the last that {} {} wrote to stderr:", noun(), failure.rank);
  for (size_t i = lines.size() - std::min(lines.size(), kLinesRepeated); i < lines.size(); ++i)
    text += formatted("\n  [{}] {}", failure.rank, printable(lines[i]));
  return text;
}

}  // namespace plaunch
