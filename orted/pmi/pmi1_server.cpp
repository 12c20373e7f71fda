#include "orted/pmi/pmi1_server.hpp"

#include <algorithm>
#include <utility>

#include "common/sys/crypto.hpp"

namespace plaunch {
namespace {

constexpr size_t kLongestValue = 1024;
constexpr size_t kLongestLine = 8192;
// What the store spends on a key beside its text.
constexpr size_t kKeyOverhead = 128;
constexpr std::string_view kWaitsInVain = "waited in MPI for a rank that has ended";

std::string_view outcome_of(wire::MpiAnswer::Status status) {
  using Status = wire::MpiAnswer::Status;
  if (status == Status::ok) return "rc=0 msg=success";
  if (status == Status::exists) return "rc=1 msg=key_already_present";
  return status == Status::not_found ? "rc=1 msg=service_not_found" : "rc=1 msg=failed";
}

/// In order.
std::vector<Rank> ranks_in(std::string_view list) {
  std::set<Rank> ranks;
  for (const std::string_view word : split(list, ',')) {
    if (const auto rank = to_number<Rank>(word)) ranks.insert(*rank);
  }
  return {ranks.begin(), ranks.end()};
}

/// A value runs to the next blank, except that a message runs to the end of the line.
std::map<std::string_view, std::string_view> parse_fields(std::string_view line) {
  std::map<std::string_view, std::string_view> fields;
  for (const std::string_view word : words(line)) {
    const size_t equals = word.find('=');
    if (equals == std::string_view::npos) continue;
    const std::string_view name = word.substr(0, equals);
    const bool is_message = name == "message" || name == "error_msg";
    fields.emplace(name, is_message ? line.substr(static_cast<size_t>(word.data() - line.data()) + equals + 1)
                                    : word.substr(equals + 1));
    if (is_message) break;
  }
  return fields;
}

/// The length of the shortest prefix that, repeated, gives the whole.
size_t period_of(const std::vector<uint32_t>& items) {
  std::vector<size_t> border(items.size());
  for (size_t i = 1; i < items.size(); ++i) {
    size_t length = border[i - 1];
    while (length > 0 && items[i] != items[length]) length = border[length - 1];
    border[i] = length + (items[i] == items[length] ? 1 : 0);
  }
  return items.empty() ? 0 : items.size() - border.back();
}

}  // namespace

std::string pmi1_process_mapping(const std::vector<uint32_t>& node_of_rank) {
  struct Block {
    uint32_t first_node;
    uint32_t nodes;
    size_t ranks_each;
  };
  // A reader repeats the blocks until every rank has its node.
  const size_t period = period_of(node_of_rank);
  std::vector<Block> blocks;
  for (size_t rank = 0, run = 0; rank < period; rank += run) {
    const uint32_t node = node_of_rank[rank];
    for (run = 1; rank + run < period && node_of_rank[rank + run] == node;) ++run;
    if (!blocks.empty() && blocks.back().ranks_each == run &&
        blocks.back().first_node + blocks.back().nodes == node) {
      ++blocks.back().nodes;
    } else {
      blocks.push_back({node, 1, run});
    }
  }
  std::string text = "(vector";
  for (const Block& block : blocks)
    text += formatted(",({},{},{})", block.first_node, block.nodes, block.ranks_each);
  text += ')';
  // The whole reply must fit MPICH's line.
  return text.size() < kLongestValue - 128 ? text : "";
}

Pmi1Server::Pmi1Server(Actions& actions, std::vector<Member> seats, const wire::JobDescription& job,
                       const wire::Layout& layout)
    : actions_(actions),
      seats_(std::move(seats)),
      clients_(seats_.size()),
      size_(layout.node_of_rank.size()),
      universe_(layout.universe),
      name_space_(job.pmix_namespace),
      survives_failures_(job.survives_failures),
      // MPICH tells worlds apart by this, and names its shared memory after it, which a killed rank leaves.
      // The namespace is a secret, and another for each run.
      store_name_("kvs_" + to_hex(sha256(name_space_).substr(0, 16))),
      store_(layout.first_keys.begin(), layout.first_keys.end()) {
  if (std::string mapping = pmi1_process_mapping(layout.node_of_rank); !mapping.empty()) {
    store_["PMI_process_mapping"] = std::move(mapping);
  }
}

void Pmi1Server::on_bytes(Client client, std::string_view bytes) {
  Session& session = sessions_[client];
  session.unread += bytes;
  size_t start = 0;
  bool welcome = true;
  for (size_t end = 0; welcome && (end = session.unread.find('\n', start)) != std::string::npos;
       start = end + 1) {
    if (end - start > longest_line(session, std::string_view(session.unread).substr(start))) break;
    welcome = on_line(client, session, std::string_view(session.unread).substr(start, end - start));
  }
  session.unread.erase(0, start);
  if (!welcome) return drop(client);
  if (session.unread.size() > longest_line(session, session.unread))
    drop(client, formatted("sent a PMI line above the limit of {}", size_text(kLongestLine)));
}

size_t Pmi1Server::longest_line(const Session& session, std::string_view line) const {
  // A group is a list of its ranks.
  return kLongestLine + (session.seat && line.starts_with("cmd=barrier_in") ? 9 * size_ : 0);
}

void Pmi1Server::drop(Client client, const std::string& cause) {
  const std::optional<uint32_t> seat = sessions_[client].seat;
  if (seat && !cause.empty()) actions_.on_unserved(*seat, {.detail = cause}, true);
  on_closed(client);
  actions_.hang_up(client);
}

void Pmi1Server::on_closed(Client client) {
  const auto session = sessions_.extract(client);
  if (session && session.mapped().seat) std::erase(clients_[*session.mapped().seat], client);
}

bool Pmi1Server::on_line(Client client, Session& session, std::string_view line) {
  Fields fields = parse_fields(line);
  if (!session.seat) return admit(client, session, fields);
  if (session.spawn.is_in_program() || fields["mcmd"] == "spawn") {
    if (!session.spawn.has_room_for(line)) {
      actions_.on_unserved(*session.seat,
                           {.detail = formatted("sent a spawn request above the limit of {}",
                                                size_text(Pmi1SpawnReader::kMostBytes))},
                           true);
      return false;
    }
    if (auto spawn = session.spawn.add(line))
      pass_on(client, *session.seat, std::move(*spawn), "spawn_result");
  } else if (fields["cmd"] == "put" && (put_bytes_ += line.size() + kKeyOverhead) > kMostPut) {
    actions_.on_unserved(
        *session.seat,
        {.detail = formatted("put more PMI keys than its host's limit of {}", size_text(kMostPut))}, true);
    return false;
  } else if (const auto text = answer(client, *session.seat, fields)) {
    actions_.reply(client, formatted("cmd={}\n", *text));
  }
  return true;
}

bool Pmi1Server::admit(Client client, Session& session, Fields& fields) {
  const auto token = to_number<uint32_t>(fields["pmiid"]);
  const auto member = token ? std::ranges::find(seats_, *token, &Member::token) : seats_.end();
  if (fields["cmd"] != "initack" || member == seats_.end()) return false;
  session.seat = static_cast<uint32_t>(member - seats_.begin());
  clients_[*session.seat].push_back(client);
  actions_.on_init(*session.seat);
  actions_.reply(client, formatted("cmd=initack\ncmd=set size={}\ncmd=set rank={}\ncmd=set debug=0\n", size_,
                                   member->rank));
  return true;
}

void Pmi1Server::ask(uint32_t seat, wire::MpiCall call,
                     std::function<void(const wire::MpiAnswer&)> on_answer) {
  requests_[++requests_made_] = std::move(on_answer);
  actions_.ask({{.request = requests_made_}, seats_[seat].rank, std::move(call)});
}

void Pmi1Server::on_answer(const wire::MpiAnswer& answer) {
  if (const auto request = requests_.extract(answer.asker.request)) request.mapped()(answer);
}

void Pmi1Server::pass_on(Client client, uint32_t seat, wire::MpiCall call, std::string result) {
  ask(seat, std::move(call), [this, client, result = std::move(result)](const wire::MpiAnswer& answer) {
    if (!sessions_.contains(client)) return;
    const std::string port = answer.names.empty() ? "" : " port=" + answer.names.front().value;
    actions_.reply(client, formatted("cmd={} {}{}\n", result, outcome_of(answer.status), port));
  });
}

std::optional<std::string> Pmi1Server::answer(Client client, uint32_t seat, Fields& fields) {
  const std::string_view command = fields["cmd"];
  if (command == "init") {
    // 1.2 has barriers among some ranks, which MPICH's sessions need.
    return formatted("response_to_init pmi_version=1 pmi_subversion=2 rc={}",
                     fields["pmi_version"] == "1" ? 0 : -1);
  }
  if (command == "get_maxes")
    return formatted("maxes rc=0 kvsname_max=256 keylen_max=64 vallen_max={}", kLongestValue);
  if (command == "get_appnum") return formatted("appnum rc=0 appnum={}", seats_[seat].program);
  if (command == "get_my_kvsname") return formatted("my_kvsname rc=0 kvsname={}", store_name_);
  if (command == "get_universe_size") return formatted("universe_size rc=0 size={}", universe_);
  if (command == "put") {
    store_[std::string(fields["key"])] = fields["value"];
    unpublished_ += formatted("{}\n{}\n", fields["key"], fields["value"]);
    return "put_result rc=0 msg=success";
  }
  if (command == "get") {
    const auto found = store_.find(std::string(fields["key"]));
    if (found == store_.end()) return "get_result rc=-1 msg=key_not_found value=unknown";
    return formatted("get_result rc=0 msg=success value={}", found->second);
  }
  if (command == "finalize") {
    actions_.on_finalize(seat);
    return "finalize_ack rc=0";
  }
  const std::string service(fields["service"]);
  if (command == "publish_name") {
    pass_on(client, seat,
            wire::Publish{{{service, std::string(fields["port"]), false, name_space_, seats_[seat].rank}}},
            "publish_result");
  } else if (command == "lookup_name") {
    pass_on(client, seat, wire::Lookup{{service}}, "lookup_result");
  } else if (command == "unpublish_name") {
    pass_on(client, seat, wire::Unpublish{{service}}, "unpublish_result");
  } else if (command == "barrier_in") {
    enter_barrier(client, seat, std::string(fields["group"]));
  } else if (command == "abort") {
    actions_.on_abort(seat, to_number<int>(fields["exitcode"]).value_or(1),
                      fields[fields.contains("message") ? "message" : "error_msg"]);
  } else {
    actions_.on_unserved(seat, {.kind = Fault::Kind::request_unserved, .detail = std::string(command)}, true);
  }
  return std::nullopt;
}

void Pmi1Server::enter_barrier(Client client, uint32_t seat, const std::string& group) {
  const auto [entry, is_new] = barriers_.try_emplace(group);
  Barrier& barrier = entry->second;
  if (is_new) {
    const std::string who = group.substr(0, group.find(':'));
    barrier.is_of_world = who.empty() || who == "WORLD";
    barrier.ranks = ranks_in(who);
    for (uint32_t member = 0; member < seats_.size(); ++member) {
      if (barrier.ranks.empty() || std::ranges::binary_search(barrier.ranks, seats_[member].rank))
        barrier.members.insert(member);
    }
  }
  if (barrier.is_of_world) actions_.on_waiting(seat);
  barrier.entered[seat] = client;
  advance_barrier(group);
}

void Pmi1Server::advance_barrier(const std::string& group) {
  Barrier& barrier = barriers_.at(group);
  const uint32_t seat = barrier.entered.begin()->first;
  // MPICH takes no notice of a barrier's error.
  const auto give_up = [this, seat] {
    actions_.on_unserved(seat, {.detail = std::string(kWaitsInVain)}, true);
  };
  const auto absent = static_cast<size_t>(std::ranges::count_if(ended_, [&](uint32_t ended) {
    return barrier.members.contains(ended) && !barrier.entered.contains(ended);
  }));
  if (absent > 0 && !survives_failures_) {
    // For a world, the controller names the rank that left.
    if (!barrier.ranks.empty()) give_up();
    return;
  }
  if (barrier.entered.size() + absent < barrier.members.size() || std::exchange(barrier.is_full, true))
    return;
  if (barrier.is_of_world && !survives_failures_)
    return actions_.fence({.key = std::string(kFenceKey) + group, .data = std::exchange(unpublished_, {})});
  if (!barrier.is_of_world && barrier.ranks.size() <= barrier.members.size()) return leave_barrier(group, {});
  // After a group's barrier, the other hosts have yet to hear of these keys.
  ask(seat,
      wire::Meet{group,
                 {{name_space_, barrier.ranks}},
                 barrier.is_of_world ? std::exchange(unpublished_, {}) : unpublished_},
      [this, group, give_up](const wire::MpiAnswer& answer) {
        if (answer.status != wire::MpiAnswer::Status::ok) return give_up();
        leave_barrier(group, answer.data);
      });
}

void Pmi1Server::on_exit(uint32_t seat) {
  ended_.insert(seat);
  Strings groups;
  for (const auto& entry : barriers_) groups.push_back(entry.first);
  for (const std::string& group : groups) advance_barrier(group);
}

void Pmi1Server::set_dead(std::vector<Rank> ranks) {
  std::ranges::sort(ranks);
  if (!ranks.empty()) store_["PMI_dead_processes"] = ranges_text(ranks);
}

void Pmi1Server::on_fence_done(const wire::FenceDone& done) {
  leave_barrier(done.key.substr(kFenceKey.size()), done.data);
}

void Pmi1Server::leave_barrier(const std::string& group, std::string_view data) {
  const auto lines = split(data, '\n');
  for (size_t i = 0; i + 1 < lines.size(); i += 2) store_[std::string(lines[i])] = lines[i + 1];
  const auto barrier = barriers_.extract(group);
  if (!barrier) return;
  const std::string tag = group.empty() ? "" : " tag=" + group.substr(group.find(':') + 1);
  for (const auto& entry : barrier.mapped().entered) {
    if (sessions_.contains(entry.second))
      actions_.reply(entry.second, formatted("cmd=barrier_out rc=0{}\n", tag));
  }
}

}  // namespace plaunch
