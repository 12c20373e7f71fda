#include "launcher/cli/options.hpp"

#include "common/values/parse.hpp"
#include "launcher/cli/option_table.hpp"
#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

Options parse(std::string_view line, const Environment& environment = {}) {
  return parse_options(words_of(line), environment);
}

std::string refusal(std::string_view line, const Environment& environment = {}) {
  return error_of([&] { parse(line, environment); });
}

TEST(Options, TakeOneDashOrTwoAndAnEqualsSignOrASpace) {
  for (const char* line : {"-np 3 a", "--np 3 a", "-np=3 a", "--np=3 a", "-n 3 a"})
    EXPECT_EQ(parse(line).programs[0].demand.count, 3) << line;
}

TEST(Options, EndAtTheProgram) {
  const Options options = parse("./a --version -n 3");
  EXPECT_FALSE(options.look.version);
  EXPECT_THAT(options.programs[0].arguments, ElementsAre("./a", "--version", "-n", "3"));
}

TEST(Options, AColonSeparatesProgramsUnlessTurnedOff) {
  const Options options = parse("-np 1 a \\: : -np 2 -env K V b");
  EXPECT_THAT(options.programs[0].arguments, ElementsAre("a", ":"));
  EXPECT_THAT(options.programs[0].environment, IsEmpty());
  EXPECT_EQ(options.programs[1].environment, (Environment{{"K", "V"}}));
  EXPECT_THAT(parse("-- a : b").programs[0].arguments, ElementsAre("a", ":", "b"));
}

TEST(Options, TheCommandLineWinsOverOurVariablesAndThoseOverOpenMpis) {
  Environment environment{{"OMPI_MCA_routed_radix", "2"}};
  EXPECT_EQ(parse("a", environment).spawn.radix, 2);
  environment["PLAUNCH_OPT_RADIX"] = "3";
  EXPECT_EQ(parse("a", environment).spawn.radix, 3);
  EXPECT_EQ(parse("--prtemca rml_base_radix 4 a", environment).spawn.radix, 4);
  EXPECT_FALSE(parse("--no-tree-spawn=false a", {{"PLAUNCH_OPT_NO_TREE_SPAWN", "yes"}}).flat);
  EXPECT_THAT(refusal("a", {{"PLAUNCH_OPT_RADIX", "x"}}), HasSubstr("PLAUNCH_OPT_RADIX: 'x' is not"));
}

TEST(Options, McaParametersAreMappedPassedOnOrWarnedOf) {
  EXPECT_TRUE(parse("-mca routed direct a").flat);
  EXPECT_EQ(parse("-mca plm_ssh_num_concurrent 9 a").spawn.max_concurrent, 9);
  EXPECT_THAT(parse("-mca plm_rsh_agent oarsh a").spawn.remote_shell, ElementsAre("oarsh"));
  EXPECT_THAT(parse("-mca routed binomial a").warnings, ElementsAre(HasSubstr("radix 2")));
  EXPECT_THAT(parse("-mca orte_keep_fqdn_hostnames 1 a").warnings, IsEmpty());
  EXPECT_THAT(parse("-mca rmaps_dist_device x a").warnings, ElementsAre(HasSubstr("no effect")));
  EXPECT_EQ(parse("-mca btl ^a,b=c a").environment, (Environment{{"OMPI_MCA_btl", "^a,b=c"}}));
}

TEST(Options, AreRefusedWithTheNearestNamed) {
  EXPECT_THAT(refusal("--nproc_per_node 2 a"),
              HasSubstr("of torchrun that plaunch lacks; the nearest is -ppn"));
  EXPECT_THAT(refusal("--ntasks=2 a"), HasSubstr("the nearest is -np"));
  EXPECT_THAT(refusal("-hostfiel f a"), HasSubstr("did you mean --hostfile?"));
  EXPECT_THAT(refusal("-np"), HasSubstr("-np needs a value"));
  EXPECT_THAT(refusal("-np 0 a"), HasSubstr("from 1 to 16000000"));
  EXPECT_THAT(refusal("-np 1 a : b"), HasSubstr("each needs its own -np"));
  EXPECT_THAT(refusal("--cpus-per-rank 4:2 a"), HasSubstr("below the minimum"));
  EXPECT_THAT(refusal("--retries 1 a"), HasSubstr("--restarts"));
  EXPECT_THAT(refusal("-v"), HasSubstr("no program"));
}

TEST(Options, ADefaultGivesWayToItsOppositeOnTheCommandLine) {
  EXPECT_EQ(parse("--radix 1 a", {{"PLAUNCH_OPT_NO_TREE_SPAWN", "1"}}).spawn.radix, 1);
  EXPECT_THAT(parse("--ssh system a", {{"PLAUNCH_OPT_REMOTE_SHELL", "rsh"}}).spawn.remote_shell, IsEmpty());
  EXPECT_THAT(parse("-mca plm_rsh_agent ssh a", {{"OMPI_MCA_plm_rsh_agent", "rsh"}}).spawn.remote_shell,
              IsEmpty());
}

TEST(Options, ThatWouldBeIgnoredAreRefusedOrWarnedOf) {
  EXPECT_THAT(refusal("-f a -np 1 x : -f b -np 1 y"), HasSubstr("-f: it applies to the whole job"));
  EXPECT_THAT(refusal("--remote-shell rsh --ssh-args -4 a"), HasSubstr("does not apply"));
  EXPECT_THAT(refusal("-np 1 x : -np 1 --gpus-per-rank 1 -x CUDA_VISIBLE_DEVICES=1 y"),
              HasSubstr("one pool"));
  EXPECT_THAT(parse("--gpu-visible job a").warnings, ElementsAre(HasSubstr("no effect")));
}

TEST(Options, ABadValueIsReportedUnderTheSpellingThatWasUsed) {
  const std::pair<const char*, const char*> cases[] = {
      {"-np 2 -n 0x10 -np 3 a", "-n: '0x10' is not a whole number from 1 to 16000000"},
      {"--map-by x -np 0 a", "--map-by: 'x' is not one of slot"},
      {"-l=maybe a", "-l: 'maybe' is neither yes nor no"},
      {"--allow-run-as-root=x a", "--allow-run-as-root: 'x' is neither"},
      {"-grace= a", "-grace: '' is not a duration"},
      {"--launch-timeout 0 a", "--launch-timeout: it must be longer than zero"},
      {"--reserve-mem-per-core 5 a", "--reserve-mem-per-core: '5' is not a size"},
      {"-ssh rsh a", "-ssh: 'rsh' is not one of auto, libssh2, system"},
      {"-machinefile= a", "-machinefile: its value is empty"},
      {"-gmca routed_radix x a", "-gmca routed_radix: 'x' is not"}};
  for (const auto& [line, message] : cases) EXPECT_THAT(refusal(line), testing::StartsWith(message));
}

TEST(Options, ValuesArriveWhole) {
  for (const std::string text : {" a b ", "a,b", "--", "-x=y", "a\nb", "\xff"})
    EXPECT_EQ(parse_options({"-wdir", text, "a"}, {}).programs[0].directory, text);
}

TEST(Options, ApplyInTheOrderGiven) {
  EXPECT_EQ(parse("-ppn 2 -N 3 -ppn 4 a").programs[0].demand.per_host, 4);
  EXPECT_EQ(parse("--radix 2 -mca routed_radix 3 a").spawn.radix, 3);
  EXPECT_EQ(parse("-mca routed_radix 3 --radix 2 a").spawn.radix, 2);
  EXPECT_THAT(parse("-H a,b -hosts c x").programs[0].host_lists, ElementsAre("a,b", "c"));
  EXPECT_TRUE(parse("-l=yes -np 1 a : --tag-output -np 1 b").output.tag);
}

TEST(Options, AnAliasMatchesOnlyAsAWhole) {
  for (const char* name : {"mca", "prtemca", "gmca", "omca"}) EXPECT_EQ(find_option(name)->name, "mca");
  for (const char* name : {"", "prte", "gmca omca"}) EXPECT_EQ(find_option(name), nullptr);
}

TEST(Values, DurationsSizesAndWords) {
  EXPECT_EQ(parse_duration("30"), 30s);
  EXPECT_EQ(parse_duration("500ms"), 500ms);
  EXPECT_EQ(parse_duration("1.5h"), 90min);
  EXPECT_EQ(parse_size("16gb"), uint64_t{16} << 30);
  EXPECT_EQ(parse_size("1.5Ti"), uint64_t{3} << 39);
  for (const char* bad : {"512", "G", "-1G", "1P", "1.2.3M", "1e3M"})
    EXPECT_THAT(error_of([&] { parse_size(bad); }), HasSubstr("not a size")) << bad;
  EXPECT_THAT(parse_words(R"(-o 'A=b c' "" d\ e $x)"), ElementsAre("-o", "A=b c", "", "d e", "$x"));
}

}  // namespace
}  // namespace plaunch
