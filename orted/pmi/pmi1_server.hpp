#pragma once

#include <functional>
#include <map>
#include <set>
#include <unordered_map>

#include "orted/pmi/pmi1_spawn.hpp"

namespace plaunch {

/// The value of PMI_process_mapping; empty if it is too long, and MPICH must compare host names instead.
std::string pmi1_process_mapping(const std::vector<uint32_t>& node_of_rank);

/// The PMI-1 wire protocol (Flux RFC 13), which MPICH and its relatives speak. It does no I/O.
class Pmi1Server {
 public:
  using Client = uint64_t;
  static constexpr std::string_view kFenceKey = "pmi1";
  /// The keys and values that one host's ranks may put.
  static constexpr size_t kMostPut = size_t{256} << 20;

  class Actions {
   public:
    virtual ~Actions() = default;
    virtual void reply(Client client, std::string_view text) = 0;
    virtual void hang_up(Client client) = 0;
    virtual void fence(wire::Fence fence) = 0;
    virtual void ask(wire::MpiRequest request) = 0;
    virtual void on_init(uint32_t seat) = 0;
    virtual void on_waiting(uint32_t seat) = 0;
    virtual void on_finalize(uint32_t seat) = 0;
    virtual void on_abort(uint32_t seat, int code, std::string_view message) = 0;
    /// If `is_fatal`, the protocol has no way to refuse it.
    virtual void on_unserved(uint32_t seat, const Fault& fault, bool is_fatal) = 0;
  };

  struct Member {
    Rank rank = 0;
    uint32_t program = 0;
    uint32_t token = 0;  // its PMI_ID
  };

  Pmi1Server(Actions& actions, std::vector<Member> seats, const wire::JobDescription& job,
             const wire::Layout& layout);

  void on_bytes(Client client, std::string_view bytes);
  void on_closed(Client client);
  void on_fence_done(const wire::FenceDone& done);
  void on_answer(const wire::MpiAnswer& answer);
  void on_exit(uint32_t seat);
  /// For MPIX_Comm_get_failed.
  void set_dead(std::vector<Rank> ranks);
  /// Hangs up. A `cause`, which is told of the client's rank, also fails the job.
  void drop(Client client, const std::string& cause = {});

  std::vector<Client> clients_of(uint32_t seat) const { return clients_[seat]; }

 private:
  using Fields = std::map<std::string_view, std::string_view>;

  struct Session {
    std::string unread;
    std::optional<uint32_t> seat;
    Pmi1SpawnReader spawn;
  };

  struct Barrier {
    bool is_of_world = false;
    std::vector<Rank> ranks;     // if it lists them
    std::set<uint32_t> members;  // their seats here
    std::map<uint32_t, Client> entered;
    bool is_full = false;
  };

  /// False if the client must be dropped.
  bool on_line(Client client, Session& session, std::string_view line);
  bool admit(Client client, Session& session, Fields& fields);
  size_t longest_line(const Session& session, std::string_view line) const;
  void ask(uint32_t seat, wire::MpiCall call, std::function<void(const wire::MpiAnswer&)> on_answer);
  /// The answer goes to the client as `result`.
  void pass_on(Client client, uint32_t seat, wire::MpiCall call, std::string result);
  std::optional<std::string> answer(Client client, uint32_t seat, Fields& fields);
  /// `group` is empty, or "WORLD:TAG", "NODE:TAG" or "RANK,RANK:TAG".
  void enter_barrier(Client client, uint32_t seat, const std::string& group);
  void leave_barrier(const std::string& group, std::string_view data);
  void advance_barrier(const std::string& group);

  Actions& actions_;
  std::vector<Member> seats_;
  std::vector<std::vector<Client>> clients_;  // by seat
  size_t size_;
  uint32_t universe_;
  std::string name_space_;
  bool survives_failures_;
  size_t put_bytes_ = 0;
  std::string store_name_;
  std::unordered_map<std::string, std::string> store_;
  std::string unpublished_;  // keys and values since the last barrier, each ending in a newline
  std::map<Client, Session> sessions_;
  std::map<std::string, Barrier> barriers_;  // by group
  std::set<uint32_t> ended_;
  std::map<uint64_t, std::function<void(const wire::MpiAnswer&)>> requests_;
  uint64_t requests_made_ = 0;
};

}  // namespace plaunch
