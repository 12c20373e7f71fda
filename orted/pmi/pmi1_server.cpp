#include "orted/pmi/pmi1_server.hpp"

#include <algorithm>
#include <utility>

namespace plaunch {
namespace {

constexpr size_t kLongestValue = 1024;
constexpr size_t kLongestLine = 8192;
// What the store spends on a key beside its text.
constexpr size_t kKeyOverhead = 128;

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

Pmi1Server::Pmi1Server(Actions& actions, std::vector<Member> seats, const std::string& job_id,
                       const wire::Layout& layout)
    : actions_(actions),
      seats_(std::move(seats)),
      clients_(seats_.size()),
      size_(layout.node_of_rank.size()),
      store_name_("kvs_" + job_id) {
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
    if (end - start > kLongestLine) break;
    welcome = on_line(client, session, std::string_view(session.unread).substr(start, end - start));
  }
  session.unread.erase(0, start);
  if (!welcome) return drop(client);
  if (session.unread.size() > kLongestLine)
    drop(client, formatted("sent a PMI line above the limit of {}", size_text(kLongestLine)));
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
  if (session.in_spawn || fields["mcmd"] == "spawn") {
    on_spawn_line(client, session, line);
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

void Pmi1Server::on_spawn_line(Client client, Session& session, std::string_view line) {
  Fields fields = parse_fields(line);
  if (fields.contains("totspawns")) session.spawns_total = fields["totspawns"];
  if (fields.contains("spawnssofar")) session.spawns_so_far = fields["spawnssofar"];
  session.in_spawn = trimmed(line) != "endcmd";
  if (session.in_spawn || session.spawns_so_far != session.spawns_total) return;
  actions_.on_unserved(*session.seat, {Fault::Kind::spawn_unserved}, false);
  actions_.reply(client, "cmd=spawn_result rc=-1\n");
}

std::optional<std::string> Pmi1Server::answer(Client client, uint32_t seat, Fields& fields) {
  const std::string_view command = fields["cmd"];
  if (command == "init") {
    return formatted("response_to_init pmi_version=1 pmi_subversion=1 rc={}",
                     fields["pmi_version"] == "1" ? 0 : -1);
  }
  if (command == "get_maxes")
    return formatted("maxes rc=0 kvsname_max=256 keylen_max=64 vallen_max={}", kLongestValue);
  if (command == "get_appnum") return formatted("appnum rc=0 appnum={}", seats_[seat].program);
  if (command == "get_my_kvsname") return formatted("my_kvsname rc=0 kvsname={}", store_name_);
  if (command == "get_universe_size") return formatted("universe_size rc=0 size={}", size_);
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
  if (command == "publish_name" || command == "unpublish_name" || command == "lookup_name") {
    actions_.on_unserved(seat, {Fault::Kind::names_unserved}, false);
    return formatted("{}_result rc=1 msg=not_supported", command.substr(0, command.find('_')));
  }
  if (command == "barrier_in") {
    enter_barrier(client, seat);
  } else if (command == "abort") {
    actions_.on_abort(seat, to_number<int>(fields["exitcode"]).value_or(1),
                      fields[fields.contains("message") ? "message" : "error_msg"]);
  } else {
    actions_.on_unserved(seat, {.kind = Fault::Kind::request_unserved, .detail = std::string(command)}, true);
  }
  return std::nullopt;
}

void Pmi1Server::enter_barrier(Client client, uint32_t seat) {
  actions_.on_waiting(seat);
  const bool is_new = in_barrier_.insert_or_assign(seat, client).second;
  if (is_new && in_barrier_.size() == seats_.size()) actions_.fence(std::exchange(unpublished_, {}));
}

void Pmi1Server::on_fence_done(std::string_view data) {
  const auto lines = split(data, '\n');
  for (size_t i = 0; i + 1 < lines.size(); i += 2) store_[std::string(lines[i])] = lines[i + 1];
  for (const auto& entry : std::exchange(in_barrier_, {})) {
    if (sessions_.contains(entry.second)) actions_.reply(entry.second, "cmd=barrier_out rc=0\n");
  }
}

}  // namespace plaunch
