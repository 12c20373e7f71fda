#include "launcher/control/protocol.hpp"

#include "common/sys/crypto.hpp"
#include "common/wire/greeting.hpp"
#include "tests/unit/launcher/some_hosts.hpp"

namespace plaunch {
namespace {

using namespace protocol;

TEST(ClientGreeting, AcceptsOnlyAVersionThatItKnows) {
  const auto verdict = [](std::string_view line) { return error_of([&] { check_greeting(line, "lab"); }); };
  wire::GreetingReader reader;
  reader.feed(greeting());
  EXPECT_EQ(verdict(reader.next().value()), "(no error)");
  EXPECT_EQ(verdict("protocol 1"), "(no error)");
  EXPECT_EQ(
      verdict("protocol 99"),
      formatted(
          "lab was started by a newer plaunch (protocol 99, and this one knows up to {}); use that version",
          kProtocolVersion));
  for (const char* foreign : {"", "hello 1", "protocol", "protocol x"})
    EXPECT_EQ(verdict(foreign), "lab does not speak plaunch's client protocol");
}

// Version 1 of the protocol, frozen. THESE MESSAGES AND THEIR HASHES MAY NEVER CHANGE: pools and detached
// jobs that a released plaunch started still speak them. A failure here means that the protocol must be
// mended, and not the test. A later version gets messages of its own.
//
// Every member is named, and has a value that is not its default.

const Environment kVariables{{"NAME", "value"}};
const Fault kFault{.kind = Fault::Kind::no_heartbeat,
                   .number = -1,
                   .detail = "detail",
                   .span = 2ms,
                   .amount = 3,
                   .limit = 4};
const Gpu kGpu{
    .vendor = GpuVendor::intel, .id = "id", .uuid = "uuid", .pci = "pci", .nic = "nic", .near_cores = {1}};
const Inventory kInventory{.cores = {{.cpus = {1}, .numa = 2, .package = 3}},
                           .memory = 4,
                           .gpus = {kGpu},
                           .nics = {{.name = "nic", .near_cores = {5}}}};
const Host kHost{.name = "name",
                 .user = "user",
                 .port = 1,
                 .slots = 2,
                 .has_count = true,
                 .max_slots = 3,
                 .cores = 4,
                 .memory = 5,
                 .gpus = 6,
                 .gpu_vendor = GpuVendor::amd,
                 .resources = {{"x/y", 7}},
                 .granted_gpus = "8",
                 .is_local = true,
                 .label = "label"};
const wire::Resize kWindow{.rows = 1, .columns = 2};
const wire::Inspect kInspect{.request = 1, .stacks = true, .gpus = true};
const wire::HostFailed kFailed{.host = kN1, .tried_from = {kN2, std::nullopt}, .fault = kFault};
const wire::HostLost kLost{.host = kN1, .parent = kN0, .fault = kFault, .below = {kN2}, .unaware_for = 3ms};
const HostFault kHostFault{.host = kN1, .fault = kFault};
const RankFailure kRankFailure{.rank = 2, .host = kN1, .status = 3, .fault = kFault, .stderr_tail = "tail"};
const Failure kFailure{.cause = Signalled{.signal = 1},
                       .ranks = {kRankFailure},
                       .began_with_a_rank = true,
                       .others_ended = 2,
                       .awaiting_retry = {3},
                       .not_run = 4};
const Progress kProgress{.phase = Phase::over,
                         .has_started = true,
                         .hosts = 3,
                         .hosts_up = 4,
                         .awaited = {kN1},
                         .ranks = 5,
                         .running = 6,
                         .waiting = 7,
                         .failed = 8};
const Ended kEnded{.status = 2, .tree_is_leaving = true};

JobSpec full_spec() {
  return {.description = {.job_id = "id",
                          .pmix_namespace = "secret",
                          .restart = 1,
                          .programs = {{.arguments = {"x"},
                                        .directory = "/d",
                                        .directory_required = true,
                                        .preloaded = true,
                                        .environment = kVariables}},
                          .forwarded = kVariables,
                          .launching_user = "user",
                          .launcher = {.environment = kVariables,
                                       .limits = {{.resource = 2, .soft = 3}},
                                       .umask = 4},
                          .stdio = {.merge_stderr = true,
                                    .pty = true,
                                    .stdout_is_terminal = true,
                                    .stderr_is_terminal = true,
                                    .report_activity = true,
                                    .window = kWindow,
                                    .terminal_rank = 5},
                          .grace = 6ms,
                          .is_queue = true,
                          .confirms_start = true,
                          .logs = true},
          .end = {.timeout = 7ms,
                  .stall_timeout = 8ms,
                  .grace = 9ms,
                  .keep_going = true,
                  .restarts = 10,
                  .sweep = false,
                  .stacks = true},
          .stdin_target = {.kind = StdinTarget::Kind::none, .rank = 11},
          .queue = QueueSpec{.tasks = 12, .commands = {"y"}, .retries = 13},
          .has_files = true,
          .binding_required = true};
}

PlacementRequest full_placement() {
  return {.programs = {{.name = "x",
                        .count = 1,
                        .per_host = 2,
                        .per_host_replaces_slots = true,
                        .cpus = Bounds<uint32_t>{.guaranteed = 3, .ceiling = 4},
                        .granted_cpus = 5,
                        .memory = Bounds<uint64_t>{.guaranteed = 6, .ceiling = 7},
                        .gpus = 8,
                        .ranks_per_gpu = 9,
                        .resources = {{"x/y", 10}},
                        .only_hosts = {{kN1, 11}}}},
          .oversubscribe = true,
          .round_robin = true,
          .spread_over = plaunch::Level::numa,
          .per_part = 12,
          .bind_to = BindTo::level,
          .bind_level = plaunch::Level::hwthread,
          .binding_requested = true,
          .use_hwthreads = true,
          .default_slots = 13,
          .reserve_per_core = 14,
          .gpu_bind = GpuBind::map,
          .gpu_map = {15},
          .show_all_gpus = true,
          .bind_nic = true,
          .pins = {{.host = kN2, .cores = "16"}},
          .queued_tasks = 17};
}

Submit full_submit() {
  return {.spec = full_spec(),
          .placement = full_placement(),
          .chosen = {{.id = kN1, .slots = 2}},
          .names_hosts = true,
          .declared = {kHost},
          .source = "hosts",
          .topology = kInventory,
          .time_left = 3ms,
          .keep_for = 4ms,
          .skip_bad_hosts = true,
          .check_only = true,
          .wants_plan = true,
          .wants_inventories = true,
          .wants_results = true};
}

Snapshot full_snapshot() {
  const Binding binding{.cpus = {1},
                        .numa_nodes = {2},
                        .threads = 3,
                        .memory_ceiling = 4,
                        .gpus = {kGpu},
                        .nic = "nic",
                        .environment = kVariables,
                        .unset = {"OTHER"}};
  return {.hosts = {{.id = kN1,
                     .state = HostState::down,
                     .lineage = wire::Lineage{.parent = kN2, .link = LinkKind::dial, .login_time = 5us},
                     .fault = kFault,
                     .slots = 6,
                     .inventory = std::make_shared<Inventory>(kInventory),
                     .gpu_masks = kVariables}},
          .plan = {.nodes = {{.host = kN1,
                              .ranks = {7},
                              .bindings = std::make_shared<std::vector<Binding>>(1, binding),
                              .oversubscribed = true}},
                   .ranks = {{.node = 8, .local_rank = 9, .program = 10}}},
          .ranks = {{.state = Ledger::State::never_started,
                     .seat = 11,
                     .tries = 12,
                     .code = 13,
                     .signal = 14,
                     .run_time = 15us,
                     .max_rss = 16,
                     .pid = 17}},
          .applies_binding = false,
          .spawn_time = 18us,
          .run_time = 19us};
}

Inspected full_inspected() {
  const wire::RankState rank{.rank = 1,
                             .pid = 2,
                             .state = "R",
                             .cpu_time = 3ms,
                             .rss = 4,
                             .silent_for = 5ms,
                             .last_line = "line",
                             .frames = {"main"},
                             .why_no_frames = "why"};
  return {.request = 6,
          .phase = Phase::ending,
          .hosts = {{.request = 7,
                     .host = kN1,
                     .ranks = {rank},
                     .gpus = {{.pci = "pci", .percent = 8, .memory = 9}}}},
          .silent = {kN2}};
}

PoolStatus full_pool_status() {
  return {.hosts = {{.declared = kHost,
                     .state = HostState::up,
                     .failure = kFailed,
                     .slots = {.free = 1, .total = 2},
                     .cores = {3, 4},
                     .memory = {5, 6},
                     .gpus = {7, 8},
                     .resources = {{"x/y", {9, 10}}}}},
          .running = 11,
          .waiting = 12,
          .is_ending = true,
          .is_in_allocation = true};
}

/// Checks that the message also reads back, and that its bytes have this SHA-256, cut to 64 bits.
template <class Message>
void pin(std::string_view hash, const Message& message) {
  const std::string frame = wire::to_frame(message);
  EXPECT_EQ(to_hex(sha256(frame)).substr(0, 16), hash) << to_hex(frame);
  wire::FrameReader reader;
  reader.feed(frame);
  EXPECT_EQ(to_hex(wire::to_frame(reader.next<Message>().value())), to_hex(frame));
}

TEST(ProtocolVersion1, Requests) {
  pin<Request>("fe4a06c8a6bae9c0", DescribePool{.awaits_start = true, .wants_log = true});
  pin<Request>("771042ab19903664", StopPool{});
  pin<Request>("50f39004feaedb1b", full_submit());
  pin<Request>("a7749ba6796f7ea4", AcceptPlan{});
  pin<Request>("75a0567b0faa3ab2", AcceptEnd{});
  pin<Request>("7740d405de8aef5b", Interrupt{.signal = 1});
  pin<Request>("5d405c41a277565b", wire::Input{.data = "data"});
  pin<Request>("c4d3234e01199255",
               NextPiece{.piece = wire::FilePiece{.name = "name", .mode = 1, .data = "data"}});
  pin<Request>("3376e887dc020d8a", Written{.cost = 1});
  pin<Request>("9bf1ae92472af547", kWindow);
  pin<Request>("b3359621a54fc5e7", GiveUp{.status = 1, .failure = {.message = "message"}});
  pin<Request>("942f9431caed05d0", kInspect);
  pin<Request>("bc15b9b174f36053", AskProgress{});
  pin<Request>("e9c9ce63e96a3a0f", AskResults{.request = 1});
  pin<Request>("dba382f67f0e0e90", AskResults{.only_running = true});
}

TEST(ProtocolVersion1, Events) {
  const Outcome outcome{.status = 1,
                        .failure = kFailure,
                        .was_announced = true,
                        .later_losses = {kHostFault},
                        .had_started = true,
                        .is_urgent = true};
  pin<Event>("a2601502bba48fc8", full_pool_status());
  pin<Event>("771042ab19903664", Accepted{});
  pin<Event>("da67b4b3ef6c323c", Declined{.detail = "detail"});
  pin<Event>("8b94b31d125d6dd9", Placed{.snapshot = full_snapshot(), .restart = 1});
  pin<Event>("6c6684b59f5f6581", kProgress);
  pin<Event>("7572acd8222b9d1d", Results{.request = 1, .snapshot = full_snapshot()});
  pin<Event>(
      "b2c4f4916f28e83c",
      LogRecord{.level = protocol::Level::warning, .origin = "origin", .text = "text", .fault = kFault});
  pin<Event>(
      "2bf60960c05c5c9b",
      RunEnded{.outcome = outcome, .snapshot = full_snapshot(), .awaits_accept = true, .was_moved = true});
  pin<Event>("8ffb50f0daa7185c", kEnded);
  pin<Event>("874bebc4e6487e80", Ended{.error = "error"});
  pin<Event>("3c98fff4b8e32393",
             Results{.snapshot = {.running = {{7, {.moved_to = std::make_shared<const Binding>()}}}}});
}

TEST(ProtocolVersion1, JobEvents) {
  const auto event = [](std::string_view hash, const JobEvent& of_job) { pin<Event>(hash, of_job); };
  event("cd9df76f57215c85", wire::Output{.rank = 2,
                                         .stream = Stream::err,
                                         .continues = true,
                                         .data = "data",
                                         .host = kN1,
                                         .unpacked_size = 3});
  event("df5d60d8b1d53761", full_inspected());
  event("5276278d66190086", Running{.ranks = 1});
  event("6f37957b40eab02f", WantsData{.feed = wire::Feed::files});
  event("7757ce52cd6c963e", InputClosed{});
  event("d3af7f8cc6500a08", AtHome{.program = 2, .hosts = {kN1}});
  event("6d599b19bf6a81d7", wire::Warning{.host = kN1, .rank = 2, .fault = kFault});
  event("84a4fd03b8010dba", OthersGoOn{.failure = kRankFailure});
  event("88d01fb929bafca0", SpareLost{.loss = kLost});
  event("3814559081722b96", kFailure);
  event("302663432a6858d1", AlreadyEnding{});
  event("0d599638afa030b5", EndUnconfirmed{.hosts = {kN2}, .gave_up = true});
  event("a82d0953fb98ca17", OutputDropped{});
}

TEST(ProtocolVersion1, Notices) {
  const auto notice = [](std::string_view hash, const Notice& told) { pin<Event>(hash, told); };
  const Shortage shortage{
      .dimension = {.kind = Dimension::Kind::named, .name = "x/y"}, .needed = 2, .free = 1};
  notice("a81e757d7a3ab2e6", Skipping{.bad = {.hosts = {kFailed}}});
  notice("49cfa500e9689dcc", Waiting{.shortages = {shortage}, .down = {kN2}, .is_behind_job = true});
  notice("a40ee6bffa2486f4", AwaitingLostRanks{.span = 1ms});
  notice("c35768ebef479679", NoTimeToRestart{});
  notice("a8ebd97ff7a48ce0", Restarting{.restart = 1, .dropped = {kN2}});
  notice("dade0e2cc55a29a1", Trouble{.detail = "detail"});
  notice("a6ba2599b191c59f", Unfit{.hosts = {kN1}, .cause = Signalled{2}});
}

TEST(ProtocolVersion1, Causes) {
  const auto cause = [](std::string_view hash, const Cause& why) {
    pin<Event>(hash, Notice(RestartCancelled{.cause = why}));
  };
  const wire::ProgramCheck check{
      .problem = wire::Problem::no_directory, .detail = "detail", .uses_home = true};
  cause("6b48958eda364170", BadHosts{.hosts = {kFailed}});
  cause("c6f0a4fb9c42db18", NoFit{.reason = "reason"});
  cause("d59b2d575e6a0a5c", CannotRun{.problems = {{.program = 2, .check = check, .hosts = {kN1}}}});
  cause("1205437185b6fccf",
        TooFewDescriptors{.room = {.host = kN1, .free_port = 2, .descriptor_limit = 3, .rank_limit = 4},
                          .ranks = 5});
  cause("795bfe84f4060cc0", NoSuchRank{.rank = 2, .size = 1});
  cause("13ec07d046ee25ee", kHostFault);
  cause("90b99d2bb477deb5", kLost);
  cause("4d29765bddd800fd", HeadLost{.fault = kFault});
  cause("5e4071c5ab0896c3", Signalled{.signal = 1});
  cause("1c1c867ec4dc1daa", TimedOut{.phase = Phase::preparing, .awaited = {kN2}});
  cause("32312cc62c5999f2", Stalled{});
  cause("ed7c6c62de97fa67", MixedMpi{});
  cause("997755ed1c4898ee", ClientFailure{.message = "message"});
  cause("a0365ba2eda20296", PoolEnded{.by_allocation = true});
}

TEST(ProtocolVersion1, QueriesAndAnswers) {
  pin<Query>("c05d231da83665dd", AskStatus{});
  pin<Query>("aca4f71e611e1e10", AskResults{.request = 1});
  pin<Query>("4031cd21355e8bc8", kInspect);
  pin<Query>("cd7f57a064a841fc", Follow{.wants_output = true});
  pin<Answer>(
      "67e66726594674dd",
      JobStatus{.command = "x", .pool = "lab", .submitted = 1, .progress = kProgress, .host_labels = {"n0"}});
  pin<Answer>("6a6849cff11ef7ed", Results{.request = 1, .snapshot = full_snapshot()});
  pin<Answer>("8f5bcf6f20f7b0c1", full_inspected());
  pin<Answer>("5629e67556f95737", Text{.stream = Stream::err, .bytes = "bytes"});
  pin<Answer>("45b8c65c38d85219", kEnded);
}

// A member with its default may be left out, so the defaults are a part of the protocol too. Here the last
// member of each struct is set, which spells out all that come before it.
TEST(ProtocolVersion1, Defaults) {
  Submit submit{.wants_results = true};
  submit.spec = {
      .description = {.programs = {{.environment = kVariables}}, .stdio = {.terminal_rank = 1}, .logs = true},
      .end = {.stacks = true},
      .stdin_target = {.rank = 1},
      .queue = QueueSpec{.retries = 1},
      .binding_required = true};
  submit.placement = {.programs = {{.only_hosts = {{kN1, 1}}}}, .queued_tasks = 1};
  pin<Request>("652b4d8a70b7e4a4", submit);
  const auto bindings = std::make_shared<std::vector<Binding>>(1, Binding{.unset = {"NAME"}});
  pin<Event>("22e8bdcc72c83c45",
             Placed{{.plan = {{{.bindings = bindings}}}, .ranks = {{.pid = 1}}, .run_time = 1us}});
  pin<Event>("6bff56bb03fc5cf4", LogRecord{.fault = Fault{.limit = 1}});
  pin<Event>("08374b8816a3f0d1", Notice(RestartCancelled{TimedOut{.awaited = {kN1}}}));
  pin<Answer>("5e1ee09623a3e0e4", Inspected{.silent = {kN1}});
}

}  // namespace
}  // namespace plaunch
