// Inputs that are large, or small and stand for much. scripts/bench measures how their cost grows.

#include "launcher/client/dry_run.hpp"
#include "launcher/client/selection.hpp"
#include "launcher/hosts/hostfile.hpp"
#include "launcher/placement/plan.hpp"
#include "tests/unit/scratch_folder.hpp"
#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

std::string repeated(std::string_view text, size_t times) {
  std::string all;
  for (; times > 0; --times) all += text;
  return all;
}

Selection selected(const Strings& arguments, const Environment& environment = {}) {
  return select_hosts(parse_options(arguments, environment), environment, {"here", "me", {}});
}

/// The hosts that a hostfile leaves, then the warnings.
Strings left_by(std::string_view hostfile, const Environment& environment = {}) {
  const ScratchFolder folder;
  const std::string path = folder.write("hosts", hostfile);
  const Selection selection = selected({"-f", path, "x"}, environment);
  Strings texts;
  for (const Host& host : selection.hosts) texts.push_back(host.name);
  for (const std::string& warning : selection.warnings) texts.push_back(replaced(warning, path, "f"));
  return texts;
}

TEST(Exclusions, MatchWithOrWithoutADomain) {
  EXPECT_THAT(left_by("a\nb.example.org\nB.other.org\nbb\n^b"), ElementsAre("a", "bb"));
  EXPECT_THAT(left_by("a\nb\nb.other.org\n^b.example.org"), ElementsAre("a", "b.other.org"));
}

TEST(Exclusions, ThatMatchNothingAreNamed) {
  EXPECT_THAT(left_by("n[1-2]\n10.0.0.1\n^n[2-4]\n^10"),
              ElementsAre("n1", "10.0.0.1", "f: ^10,n[3-4] matches no host, and leaves none out"));
}

TEST(Exclusions, ApplyToAnAllocation) {
  const Environment job{{"SLURM_JOB_NODELIST", "n[1-3].batch,here"}, {"SLURM_TASKS_PER_NODE", "1(x4)"}};
  EXPECT_THAT(left_by("^n2\n^here\n^m", job),
              ElementsAre("n1.batch", "n3.batch", "f: ^m matches no host, and leaves none out"));
  EXPECT_THAT(left_by("n[1-2]\nlocalhost\n^n2\n^here", job), ElementsAre("n1.batch"));
}

TEST(Exclusions, ApplyToAPool) {
  protocol::PoolStatus pool;
  for (const char* name : {"a", "b.one", "b.two"}) pool.hosts.push_back({.declared = {.name = name}});
  const ScratchFolder folder;
  const Options options = parse_options({"--pool", "lab", "-f", folder.write("hosts", "^b\n^c"), "x"}, {});
  const Selection selection = select_in_pool(options, pool, "here");
  ASSERT_EQ(selection.chosen.size(), 1);
  EXPECT_EQ(selection.chosen[0].id, 0);
  EXPECT_THAT(selection.warnings, ElementsAre(HasSubstr("^c matches no host")));
}

TEST(Ranges, AreCountedBeforeTheyAreExpanded) {
  const auto refusal = HasSubstr("the ranges add up to more than the limit of 2,000,000 names");
  EXPECT_THAT(error_of([] { parse_hostfile(repeated("h[1-100000]\n", 170), "f"); }),
              testing::AllOf(testing::StartsWith("f:21: "), refusal));
  EXPECT_THAT(error_of([] { parse_hostfile(repeated("^bob@h[1-100000]:2 port=1\n", 21), "f"); }), refusal);
  EXPECT_THAT(error_of([] { parse_host_lists({repeated("h[1-100000],", 21)}); }), refusal);
  EXPECT_THAT(
      error_of([] { selected(words_of(repeated("-np 1 -H h[1-100000] x : ", 20) + "-np 1 -H h[1] x")); }),
      refusal);
}

TEST(Ranges, CannotMultiplyLongTexts) {
  const auto refusal_of = [](const std::string& line) {
    return error_of([&] { parse_hostfile(line, "f"); });
  };
  EXPECT_THAT(refusal_of(repeated("u", 256) + "@h[1-9]"), HasSubstr("is not a user name"));
  EXPECT_THAT(refusal_of("h[1-9] a/" + repeated("k", 316) + "=1"), HasSubstr("too long for a key"));
  EXPECT_THAT(refusal_of("h" + repeated("[00000000000000000001]", 13)),
              HasSubstr("too long for a host name"));
  std::string keys;
  for (int key = 0; key < 256; ++key) keys += formatted(" x/{}=1", key);
  EXPECT_THAT(refusal_of("h[1-16000]" + keys), HasSubstr("limit of 4,000,000 keys"));
}

TEST(LargeAllocations, GiveEachPbsHostItsGpus) {
  std::string nodes;
  std::string gpus;
  for (int host = 0; host < 10000; ++host) {
    nodes += formatted("n{}.batch\n", host);
    if (host > 0) gpus += formatted("n{0}-gpu{1}\nn{0}.batch-gpu9\n", host, host % 8);
  }
  const ScratchFolder folder;
  const Hosts hosts = find_allocation({{"PBS_NODEFILE", folder.write("nodes", nodes)},
                                       {"PBS_GPUFILE", folder.write("gpus", gpus)}})
                          ->hosts;
  ASSERT_EQ(hosts.size(), 10000);
  EXPECT_EQ(hosts[0].granted_gpus, "");
  for (size_t host = 1; host < hosts.size(); ++host)
    ASSERT_EQ(hosts[host].granted_gpus, formatted("{},9", host % 8));
}

/// The host of each of `count` programs of one rank. `options` is formatted with the program's number.
std::vector<uint32_t> hosts_of_programs(uint32_t count, std::string_view options,
                                        const std::string& hostfile) {
  const ScratchFolder folder;
  std::string line = "-f " + folder.write("hosts", hostfile);
  for (uint32_t program = 0; program < count; ++program)
    line +=
        formatted("{} -np 1 {} x", program > 0 ? " :" : "", replaced(options, "{}", std::to_string(program)));
  const Selection selection = selected(words_of(line));
  const Inventory inventory{.cores = {{{0}}}};
  const Plan plan =
      make_plan(selection.request, selection.hosts, {selection.hosts.size(), {&inventory}}, "f");
  std::vector<uint32_t> hosts;
  for (Rank rank = 0; rank < plan.ranks.size(); ++rank) hosts.push_back(plan.host_of(rank));
  return hosts;
}

TEST(ManyPrograms, EachTakeTheirOwnHostOrTheNextWithRoom) {
  const std::vector<uint32_t> own = hosts_of_programs(1500, "-H n{}", "unused");
  const std::vector<uint32_t> filled =
      hosts_of_programs(1500, "--gpus-per-rank 1", "n[1-500] slots=8 gpus=3");
  const std::vector<uint32_t> dealt = hosts_of_programs(1500, "--map-by node", "n[1-500] slots=8");
  const std::vector<uint32_t> beyond = hosts_of_programs(1500, "--oversubscribe", "n[1-500] slots=2");
  for (uint32_t program = 0; program < 1500; ++program) {
    ASSERT_EQ(std::tuple(own.at(program), filled.at(program), dealt.at(program), beyond.at(program)),
              std::tuple(program, program / 3, program % 500, program < 1000 ? program / 2 : program % 500));
  }
}

void add_parents(DaemonId parent, std::vector<Route> share, uint32_t radix, std::vector<DaemonId>& parents) {
  for (Subtree& subtree : split_among_children(std::move(share), radix)) {
    parents.at(subtree.child.host) = parent;
    add_parents(subtree.child.host, std::move(subtree.share), radix, parents);
  }
}

TEST(DryRun, AssumesTheTreeThatTheDaemonsWouldBuild) {
  TreeSpec tree;
  for (uint32_t host = 0; host < 100; ++host)
    tree.routes.push_back({.host = host_at(host), .head_only = host % 17 == 3});
  for (const uint32_t radix : {1U, 2U, 3U, 7U, 64U, SpawnOptions::kFlat}) {
    tree.setup.options.radix = radix;
    std::vector<DaemonId> expected(tree.routes.size());
    add_parents(std::nullopt, tree.routes, radix, expected);
    std::vector<DaemonId> assumed;
    for (const protocol::HostView& host : assume_hosts(tree, {}, {})) assumed.push_back(host.lineage->parent);
    EXPECT_EQ(assumed, expected) << radix;
  }
}

}  // namespace
}  // namespace plaunch
