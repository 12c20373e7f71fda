// What libpmix calls, on its own thread, when a rank asks for something.

#include <arpa/inet.h>

#include <cstring>

#include "common/values/environment.hpp"
#include "orted/pmi/pmix_server.hpp"
#include "orted/pmi/pmix_values.hpp"

namespace plaunch {
namespace {

using namespace wire;
using Event = PmixClient::Event;
using Processes = std::span<const pmix_proc_t>;

constexpr Rank kAnyRank = PMIX_RANK_WILDCARD;

PmixServer& server() { return PmixServer::instance(); }

pmix_status_t refuse(const pmix_proc_t* caller, std::string request) {
  server().tell({caller != nullptr ? caller->rank : kAnyRank, Event::unserved, 0, std::move(request)});
  return PMIX_ERR_NOT_SUPPORTED;
}

pmix_status_t ask(Rank rank, MpiCall call, PmixServer::OnAnswer on_answer) {
  server().ask(rank, std::move(call), std::move(on_answer));
  return PMIX_SUCCESS;
}

pmix_status_t ask(Rank rank, MpiCall call, pmix_op_cbfunc_t done, void* context) {
  return ask(rank, std::move(call), [done, context](pmix_status_t status, MpiAnswer&) {
    if (done != nullptr) done(status, context);
  });
}

void deliver(pmix_status_t status, InfoList results, pmix_info_cbfunc_t done, void* context) {
  auto* kept = new InfoList(std::move(results));
  done(
      status, kept->data(), kept->size(), context, [](void* used) { delete static_cast<InfoList*>(used); },
      kept);
}

Strings strings_in(char** list) {
  Strings strings;
  for (; list != nullptr && *list != nullptr; ++list) strings.emplace_back(*list);
  return strings;
}

std::vector<Members> members_of(Processes processes) {
  std::map<std::string, std::set<Rank>> by_world;
  for (const pmix_proc_t& process : processes) by_world[process.nspace].insert(process.rank);
  std::vector<Members> members;
  for (auto& [name_space, ranks] : by_world) {
    if (ranks.contains(PMIX_RANK_WILDCARD)) ranks.clear();
    members.push_back({name_space, {ranks.begin(), ranks.end()}});
  }
  return members;
}

pmix_status_t fence(const pmix_proc_t* processes, size_t count, const pmix_info_t*, size_t, char* data,
                    size_t size, pmix_modex_cbfunc_t done, void* context) {
  const PmixDelivery delivery{done, context};
  Meet meet{"fence", members_of({processes, count}), data != nullptr ? std::string(data, size) : ""};
  // Only the controller knows whom not to wait for.
  if (meet.members != std::vector{Members{server().setup().name_space}} || server().setup().survives_failures)
    return ask(kAnyRank, std::move(meet), [delivery](pmix_status_t status, MpiAnswer& answer) {
      delivery(status, std::move(answer.data));
    });
  server().fence(std::move(meet.data), delivery);
  return PMIX_SUCCESS;
}

pmix_status_t fetch(const pmix_proc_t* process, const pmix_info_t*, size_t, pmix_modex_cbfunc_t done,
                    void* context) {
  const PmixDelivery delivery{done, context};
  if (server().setup().name_space != process->nspace)
    return ask(
        kAnyRank, Fetch{process->nspace, process->rank},
        [delivery](pmix_status_t status, MpiAnswer& answer) { delivery(status, std::move(answer.data)); });
  if (process->rank >= server().setup().layout.node_of_rank.size()) return PMIX_ERR_NOT_FOUND;
  server().fetch(process->rank, delivery);
  return PMIX_SUCCESS;
}

pmix_status_t group(pmix_group_operation_t operation, char* name, const pmix_proc_t* processes, size_t count,
                    const pmix_info_t* directives, size_t directive_count, pmix_info_cbfunc_t done,
                    void* context) {
  // A newer client cannot read the built-in library's reply.
  if (const std::string& cause = server().setup().why_not_the_ranks; !cause.empty()) {
    server().tell({kAnyRank, Event::wanted_groups, 0, cause});
    // libpmix would leave the ranks waiting if this were only returned.
    deliver(PMIX_ERR_NOT_SUPPORTED, {}, done, context);
    return PMIX_SUCCESS;
  }
  if (operation != PMIX_GROUP_CONSTRUCT) return PMIX_OPERATION_SUCCEEDED;
  Meet meet{formatted("group {}", name), members_of({processes, count}),
            bytes_in(find_value({directives, directive_count}, PMIX_GROUP_ENDPT_DATA)).value_or("")};
  return ask(kAnyRank, std::move(meet),
             [members = std::vector(processes, processes + count), done, context](pmix_status_t status,
                                                                                  MpiAnswer& answer) {
               InfoList results;
               results.add_size(PMIX_GROUP_CONTEXT_ID, answer.context);
               results.add_processes(PMIX_GROUP_MEMBERSHIP, members);
               if (!answer.data.empty()) results.add_bytes(PMIX_GROUP_ENDPT_DATA, answer.data);
               deliver(status, std::move(results), done, context);
             });
}

pmix_status_t publish(const pmix_proc_t* caller, const pmix_info_t* entries, size_t count,
                      pmix_op_cbfunc_t done, void* context) {
  const Infos infos(entries, count);
  Publish call{.until_read = number_in(find_value(infos, PMIX_PERSISTENCE)) == PMIX_PERSIST_FIRST_READ};
  for (const pmix_info_t& info : infos) {
    if (std::string_view(info.key).starts_with("pmix.")) continue;
    auto value = bytes_in(&info.value);
    if (!value) return refuse(caller, "PMIx_Publish of a value that is neither text nor bytes");
    call.names.push_back(
        {info.key, std::move(*value), info.value.type == PMIX_BYTE_OBJECT, caller->nspace, caller->rank});
  }
  return ask(caller->rank, std::move(call), done, context);
}

pmix_status_t look_up(const pmix_proc_t* caller, char** keys, const pmix_info_t* entries, size_t count,
                      pmix_lookup_cbfunc_t done, void* context) {
  const Infos infos(entries, count);
  const pmix_value_t* wait = find_value(infos, PMIX_WAIT);
  Lookup call{strings_in(keys), wait != nullptr && (wait->type != PMIX_BOOL || wait->data.flag)};
  if (const auto seconds = number_in(find_value(infos, PMIX_TIMEOUT)); seconds > 0)
    call.patience = std::chrono::seconds(*seconds);
  return ask(caller->rank, std::move(call), [done, context](pmix_status_t status, MpiAnswer& answer) {
    std::vector<pmix_pdata_t> found;
    for (Name& name : answer.names) {
      pmix_pdata_t& entry = found.emplace_back(pmix_pdata_t{pmix_process(name.name_space, name.rank)});
      name.key.copy(entry.key, PMIX_MAX_KEYLEN);
      entry.value.type = name.is_bytes ? PMIX_BYTE_OBJECT : PMIX_STRING;
      if (name.is_bytes) entry.value.data.bo = {name.value.data(), name.value.size()};
      if (!name.is_bytes) entry.value.data.string = name.value.data();
    }
    done(status, found.data(), found.size(), context);
  });
}

/// Under the names that MPI_Info has for them.
void add_keys(Environment& keys, Infos infos) {
  constexpr std::string_view kNeedNothing[] = {
      PMIX_PERSONALITY,       PMIX_NON_PMI, PMIX_FWD_STDOUT, PMIX_FWD_STDERR,
      PMIX_FWD_STDDIAG,       PMIX_SPAWNED, PMIX_PARENT_ID,  PMIX_REQUESTOR_IS_CLIENT,
      PMIX_REQUESTOR_IS_TOOL, PMIX_USERID,  PMIX_GRPID};
  for (const pmix_info_t& info : infos) {
    const std::string_view key = info.key;
    if (std::ranges::count(kNeedNothing, key) > 0) continue;
    keys[std::string(key.substr(key.starts_with("pmix.") ? 5 : 0))] = bytes_in(&info.value).value_or("");
  }
}

pmix_status_t spawn(const pmix_proc_t* caller, const pmix_info_t* job_entries, size_t job_count,
                    const pmix_app_t* programs, size_t count, pmix_spawn_cbfunc_t done, void* context) {
  const Infos of_job(job_entries, job_count);
  Spawn call;
  for (const pmix_app_t& program : std::span(programs, count)) {
    Spawn::Part& part = call.parts.emplace_back(
        Spawn::Part{strings_in(program.argv), static_cast<uint32_t>(std::max(program.maxprocs, 0))});
    if (program.cmd != nullptr && part.arguments.empty()) part.arguments = {program.cmd};
    part.environment = environment_in(program.env);
    if (program.cwd != nullptr) part.keys["wdir"] = program.cwd;
    add_keys(part.keys, of_job);
    add_keys(part.keys, {program.info, program.ninfo});
    call.awaits_init =
        part.environment.contains("OMPI_PARENT_PORT") && number_in(find_value(of_job, PMIX_NON_PMI)) != 1;
  }
  return ask(caller->rank, std::move(call), [done, context](pmix_status_t status, MpiAnswer& answer) {
    done(status, pmix_process(answer.worlds.empty() ? "" : answer.worlds.front().name_space, 0).nspace,
         context);
  });
}

/// Open MPI 4 packs a file, a topic and then the text, each with its length before it and a zero after it.
LibraryMessage unpack_message(std::string_view packed) {
  for (size_t at = 0; at + sizeof(uint32_t) < packed.size(); ++at) {
    uint32_t length = 0;
    std::memcpy(&length, &packed[at], sizeof length);
    const std::string_view rest = packed.substr(at + sizeof length);
    if (ntohl(length) == rest.size())
      return {std::string(packed.substr(0, at)), std::string(rest.substr(0, rest.size() - 1))};
  }
  return {{}, std::string(packed)};
}

// The answer must come on another thread, since libpmix holds a lock that it needs.
void log(const pmix_proc_t* caller, const pmix_info_t* entries, size_t count, const pmix_info_t* directives,
         size_t directive_count, pmix_op_cbfunc_t done, void* context) {
  LibraryMessage message;
  for (const char* key : {"pmix.log.key", "pmix.log.val"})
    message.topic += bytes_in(find_value({directives, directive_count}, key)).value_or("");
  for (const pmix_info_t& info : Infos(entries, count)) {
    const std::string text = bytes_in(&info.value).value_or("");
    if (info.value.type == PMIX_BYTE_OBJECT) message = unpack_message(text);
    if (info.value.type == PMIX_STRING) message.text += text;
  }
  ask(caller->rank, std::move(message), done, context);
}

/// Those that the user has named; the library defines its own.
std::map<std::string, std::vector<pmix_proc_t>> process_sets() {
  const PmixSetup& setup = server().setup();
  std::map<std::string, std::vector<pmix_proc_t>> sets;
  Rank first = 0;
  for (size_t program = 0; program < setup.layout.program_sizes.size(); ++program) {
    const std::string& name = setup.layout.process_sets.at(program);
    const Rank end = first + setup.layout.program_sizes[program];
    for (Rank rank = first; !name.empty() && rank < end; ++rank)
      sets[name].push_back(pmix_process(setup.name_space, rank));
    first = end;
  }
  return sets;
}

pmix_status_t query(pmix_proc_t* caller, pmix_query_t* queries, size_t count, pmix_info_cbfunc_t done,
                    void* context) {
  const auto sets = process_sets();
  Strings names;
  for (const auto& set : sets) names.push_back(set.first);
  InfoList results;
  for (const pmix_query_t& asked : std::span(queries, count)) {
    for (const std::string& key : strings_in(asked.keys)) {
      if (key == PMIX_QUERY_NUM_PSETS) {
        results.add_size(PMIX_QUERY_NUM_PSETS, sets.size());
      } else if (key == PMIX_QUERY_PSET_NAMES) {
        if (!sets.empty()) results.add_text(PMIX_QUERY_PSET_NAMES, joined(names, ","));
      } else if (key == PMIX_QUERY_PSET_MEMBERSHIP) {
        const auto name = bytes_in(find_value({asked.qualifiers, asked.nqual}, PMIX_PSET_NAME));
        if (const auto set = sets.find(name.value_or("")); set != sets.end())
          results.add_processes(PMIX_QUERY_PSET_MEMBERSHIP, set->second);
      } else {
        return refuse(caller, "PMIx_Query_info of " + key);
      }
    }
  }
  if (results.size() == 0) return PMIX_ERR_NOT_FOUND;
  deliver(PMIX_SUCCESS, std::move(results), done, context);
  return PMIX_SUCCESS;
}

pmix_status_t abort_job(const pmix_proc_t* caller, void*, int code, const char* text, pmix_proc_t* victims,
                        size_t count, pmix_op_cbfunc_t done, void* context) {
  // Such a rank goes on to end itself, and the others are told as of any death.
  const bool spares_others =
      server().setup().survives_failures && count == 1 && victims->rank == caller->rank;
  if (!spares_others) server().tell({caller->rank, Event::aborted, code, text != nullptr ? text : ""});
  if (done != nullptr) done(PMIX_SUCCESS, context);
  return PMIX_SUCCESS;
}

}  // namespace

void set_pmix_callbacks(pmix_server_module_t& callbacks) {
  callbacks.client_connected = [](const pmix_proc_t* process, auto...) {
    server().tell({process->rank, Event::connected});
    return PMIX_OPERATION_SUCCEEDED;
  };
  callbacks.client_finalized = [](const pmix_proc_t* process, auto...) {
    server().tell({process->rank, Event::finalized});
    return PMIX_OPERATION_SUCCEEDED;
  };
  callbacks.abort = abort_job;
  callbacks.fence_nb = fence;
  callbacks.direct_modex = fetch;
  callbacks.group = group;
  callbacks.connect =
      callbacks.disconnect = [](const pmix_proc_t* processes, size_t count, const pmix_info_t*, size_t,
                                pmix_op_cbfunc_t done, void* context) {
        return ask(kAnyRank, Meet{kConnectTag, members_of({processes, count})}, done, context);
      };
  callbacks.publish = publish;
  callbacks.lookup = look_up;
  callbacks.unpublish = [](const pmix_proc_t* caller, char** keys, const pmix_info_t*, size_t,
                           pmix_op_cbfunc_t done, void* context) {
    return ask(caller->rank, Unpublish{strings_in(keys)}, done, context);
  };
  callbacks.spawn = spawn;
  callbacks.log = log;
  callbacks.query = query;
  // Without the first, libpmix would not take a rank's list of files to remove should it die.
  callbacks.job_control = [](const pmix_proc_t* caller, auto...) {
    return refuse(caller, "PMIx_Job_control");
  };
  callbacks.allocate = [](const pmix_proc_t* caller, auto...) {
    return refuse(caller, "PMIx_Allocation_request");
  };
  callbacks.monitor = [](const pmix_proc_t* caller, auto...) {
    return refuse(caller, "PMIx_Process_monitor");
  };
  callbacks.push_stdin = [](const pmix_proc_t* caller, auto...) { return refuse(caller, "PMIx_IOF_push"); };
  callbacks.iof_pull = [](auto...) { return refuse(nullptr, "PMIx_IOF_pull"); };
  callbacks.fabric = [](const pmix_proc_t* caller, auto...) {
    return refuse(caller, "PMIx_Fabric_register");
  };
}

}  // namespace plaunch
