#include "common/sys/text_file.hpp"
#include "launcher/batch/slurm.hpp"
#include "launcher/client/selection.hpp"
#include "launcher/hosts/host_names.hpp"
#include "launcher/hosts/hostfile.hpp"
#include "tests/unit/scratch_folder.hpp"
#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

using namespace std::string_literals;

std::string brief(const Hosts& hosts) {
  Strings texts;
  for (const Host& host : hosts)
    texts.push_back(
        formatted("{}={}", identity_of(host), host.slots ? std::to_string(*host.slots) : "cores"));
  return joined(texts, ", ");
}

Hosts read(std::string_view bytes) { return parse_hostfile(decode_text(bytes), "f").hosts; }

TEST(Hostfile, HasEveryDialect) {
  EXPECT_EQ(brief(read("a\nb SLOTS = 4 max-slots=8\nc:4 # note\nd\n\nd\ne cpu=2\ne count=3\nz slots=0")),
            "a=cores, b=4, c=4, d=2, e=5, z=0");
  EXPECT_EQ(brief(read("^g08\ng[07-10]:2\nbob@[2001:db8::1] port=2222\n::1\nh username=al")),
            "g07=2, g09=2, g10=2, bob 2001:db8::1 2222=cores, ::1=cores, al h 0=cores");
}

TEST(Hostfile, DeclaresResources) {
  const Host host = read("g cores=64 mem=512G amd.com/gpu=8 myexample.com/gpu-v100=8").at(0);
  EXPECT_EQ(std::tuple(host.cores, host.memory, host.gpus, host.gpu_vendor),
            std::tuple(64U, uint64_t{512} << 30, 8U, GpuVendor::amd));
  EXPECT_EQ(host.resources.at("myexample.com/gpu-v100"), 8);
}

TEST(Hostfile, ReadsTheSameHoweverItWasSaved) {
  for (const std::string& bytes : {"a:2\r\nb\r\n"s, "a:2\rb"s,
                                   "\xef\xbb\xbf"
                                   "a:2\n\xef\xbb\xbf"
                                   "b\n"s,
                                   " a\tslots=2\xc2\xa0\nb # caf\xe9"s,
                                   "\xff\xfe"
                                   "a\0:\0"
                                   "2\0\n\0b\0"s,
                                   "\xfe\xff\0a\0:\0"
                                   "2\0\n\0b"s,
                                   "a\0:\0"
                                   "2\0\n\0b\0"s}) {
    EXPECT_EQ(brief(read(bytes)), "a=2, b=cores");
  }
}

TEST(TextFile, DecodesUtf16InEitherByteOrder) {
  EXPECT_EQ(decode_text("\xff\xfe\xe9\0\xac\x20\x3d\xd8\0\xde"s), "\u00e9\u20ac\U0001f600");
  EXPECT_EQ(decode_text("\xfe\xff\0\xe9\x20\xac\xd8\x3d\xde\0"s), "\u00e9\u20ac\U0001f600");
}

TEST(TextFile, RefusesBrokenUtf16) {
  for (const std::string& bytes : {"\xff\xfe\x3d\xd8"s, "\xff\xfe\x3d\xd8z\0"s, "\xff\xfe\0\xde"s})
    EXPECT_EQ(error_of([&] { decode_text(bytes); }),
              "it is neither UTF-8 nor valid UTF-16 text; save it as UTF-8");
  EXPECT_THAT(error_of([] { decode_text("\xff\xfez"); }), HasSubstr("nor whole UTF-16"));
}

TEST(Hostfile, TakesIpv6AddressesWithZones) {
  EXPECT_EQ(
      brief(read("fe80::1%eth0\n[fe80::2%ib0.8001]:4\n::ffff:192.0.2.1\n1:2:3:4:5:6:7:8\n1:2:3:4:5:6:7:9:2")),
      "fe80::1%eth0=cores, fe80::2%ib0.8001=4, ::ffff:192.0.2.1=cores, 1:2:3:4:5:6:7:8=cores, "
      "1:2:3:4:5:6:7:9=2");
}

TEST(Hostfile, RefusesMalformedIpv6Addresses) {
  for (const char* word : {"1::2::3", "fe80:::1", "fe80::1:12345", "[1::2::3]:4", "::1.2.3", "fe80::g",
                           "fe80::1%", "fe80::1%a;b"})
    EXPECT_THAT(error_of([&] { read(word); }), HasSubstr("is not a host name or an IPv6 address")) << word;
  EXPECT_THAT(error_of([] { read("1:2:3:4:5:6:7"); }), HasSubstr("is not a host name"));
}

TEST(Hostfile, ErrorsGiveFileLineAndASuggestion) {
  const std::pair<const char*, const char*> cases[] = {
      {"a\nb slot=2", "f:2: unknown word 'slot'; did you mean slots=?"},
      {"a 4", "did you mean slots=4?"},
      {"a b", "each host on a line of its own"},
      {"a mem=64", "such as 512M"},
      {"a slots=4 max_slots=2", "max_slots=2 is below slots=4"},
      {"a gpus=1\n\na gpus=2", "f:3: a has another gpus here than on line 1"},
      {"a:2 slots=2", "give them once"},
      {"-oProxyCommand", "is not a host name"},
      {"a;b", "is not a host name"},
      {"n[3-1]", "write 1-3"},
      {"n[1-3", "not closed"},
      {"slots=2", "has no host"},
      {"# nothing", "names no host"},
      {"n[1-99999999999]", "limit of 1,000,000 hosts"},
      {"r[0-1000]n[0-1000]", "limit of 1,000,000 hosts"},
      {"n[0-18446744073709551615]", "limit of 1,000,000 hosts"},
      {"n[1-20] slots=1000000", "limit of 16,000,000 ranks"}};
  for (const auto& entry : cases) EXPECT_THAT(error_of([&] { read(entry.first); }), HasSubstr(entry.second));
  EXPECT_THAT(error_of([] { read_hostfile("/dev/zero"); }), HasSubstr("limit of 64 MiB"));
}

TEST(HostNames, FoldAsTheyExpand) {
  for (const char* pattern : {"n[7,12-14]", "gpu[08-11]", "n[1-3].x", "10.0.0.[1-9]", "head"})
    EXPECT_EQ(fold_host_names(expand_host_pattern(pattern)), pattern);
  EXPECT_THAT(expand_host_pattern("r[0-1]n[001,003]"), ElementsAre("r0n001", "r0n003", "r1n001", "r1n003"));
}

std::string selected(std::string_view line, const Environment& environment = {}) {
  return brief(select_hosts(parse_options(words_of(line), environment), environment,
                            {"here.example", "me", {"192.0.2.1"}})
                   .hosts);
}

Environment slurm_job() {
  return {{"SLURM_JOB_NODELIST", "n[1-3].batch.example,m"}, {"SLURM_TASKS_PER_NODE", "2(x3),1"}};
}

TEST(Selection, AListWinsOverAHostfileAndThatOverTheDefault) {
  const ScratchFolder folder;
  const std::string file = folder.write("hosts", "f:3");
  EXPECT_EQ(selected("-f " + file + " -H a,b:4,a x"), "a=2, b=4");
  EXPECT_EQ(selected("x", {{"HYDRA_HOST_FILE", file}}), "f=3");
  EXPECT_EQ(selected("x"), "here.example=cores");
  EXPECT_EQ(selected("-H localhost,here,192.0.2.1,here.other x"), "localhost=3, here.other=1");
}

TEST(Selection, OurNameWithADomainIsThisMachineOnlyIfItResolvesHere) {
  const ScratchFolder folder;
  const Options options = parse_options(
      {"-f", folder.write("hosts", "me.far\nme.near max_slots=1\nlocalhost max_slots=1 gpus=2"), "x"}, {});
  const Hosts hosts =
      select_hosts(options, {}, {"me", "", {}, [](const std::string& name) { return name == "me.near"; }})
          .hosts;
  EXPECT_EQ(brief(hosts), "me.far=cores, me.near=2");
  EXPECT_EQ(std::tuple(hosts[0].is_local, hosts[1].is_local, hosts[1].max_slots, hosts[1].gpus),
            std::tuple(false, true, 2U, 2U));
}

TEST(Selection, SelectsWithinAnAllocation) {
  EXPECT_THAT(error_of([] { selected("-H bob@m x", slurm_job()); }), HasSubstr("srun cannot honour"));
  EXPECT_EQ(selected("x", slurm_job()), "n1.batch.example=2, n2.batch.example=2, n3.batch.example=2, m=1");
  EXPECT_EQ(selected("-H n1,n3:1 x", slurm_job()), "n1.batch.example=2, n3.batch.example=1");
  EXPECT_EQ(error_of([] { selected("-H n[3-5] x", slurm_job()); }),
            "the Slurm allocation has n[1-3].batch.example,m, and not n[4-5]");
}

TEST(Selection, MentionsTogetherStayWithinTheGrant) {
  EXPECT_THAT(error_of([] { selected("-np 2 -H n1:2 x : -np 1 -H n1:1 y", slurm_job()); }),
              HasSubstr("given 3 slots, but has 2"));
}

TEST(Slurm, TellsEachNodesGpus) {
  EXPECT_EQ(parse_slurm_gpus("JobId=1\n  Nodes=n[1-2] CPU_IDs=0 Mem=0 GRES=gpu:a100:2(IDX:0,3),nic:1\n  "
                             "Nodes=m CPU_IDs=0 Mem=0 GRES=\n"),
            (std::map<std::string, uint32_t>{{"n1", 2}, {"n2", 2}, {"m", 0}}));
}

TEST(Selection, AnUnreadableAllocationIsAnError) {
  for (const char* list : {"n[1-", "", "n[1-2]"}) {
    Environment environment = slurm_job();
    environment["SLURM_JOB_NODELIST"] = list;
    EXPECT_THAT(error_of([&] { selected("x", environment); }), HasSubstr("allocation")) << list;
  }
}

}  // namespace
}  // namespace plaunch
