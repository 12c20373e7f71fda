#include "launcher/cli/options.hpp"

#include <csignal>

#include "common/values/parse.hpp"
#include "launcher/cli/option_table.hpp"
#include "launcher/cli/option_values.hpp"
#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

using testing::AllOf;
using testing::FieldsAre;
using testing::Not;
using testing::StartsWith;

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
  EXPECT_THAT(refusal("--max_restarts 2 a"),
              HasSubstr("of torchrun that plaunch lacks; the nearest is --restarts"));
  EXPECT_EQ(parse("--nproc_per_node 2 a").programs[0].demand.per_host, 2);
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
  for (const auto& [line, message] : cases) EXPECT_THAT(refusal(line), StartsWith(message));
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

TEST(Options, ForPoolsAndRunningJobs) {
  const Options options = parse("--pool lab --detach --log-file log --show-ranks 0-3,7 --fold-output a");
  EXPECT_EQ(std::tuple(options.pool, options.detach, options.log_file, options.output.fold),
            std::tuple("lab", true, "log", true));
  EXPECT_THAT(options.output.shown_ranks, ElementsAre(FieldsAre(0, 3), FieldsAre(7, 7)));
  EXPECT_THAT(parse("--show-ranks= a", {{"PLAUNCH_OPT_SHOW_RANKS", "0"}}).output.shown_ranks, IsEmpty());
  EXPECT_THAT(refusal("--pool ../x a"), StartsWith("--pool: '../x' is not a pool name"));
}

TEST(Options, IdleIsOnlyForStartingAPool) {
  for (const char* line : {"--idle 5m a", "--pool p --idle 5m a"})
    EXPECT_THAT(refusal(line), AllOf(HasSubstr("--keep"), HasSubstr("plaunch-ctl start")));
  EXPECT_FALSE(parse("a", {{"PLAUNCH_OPT_IDLE", "5m"}}).idle);
  EXPECT_THAT(help_text(), AllOf(HasSubstr("--pool NAME"), HasSubstr("--keep T"), Not(HasSubstr("--idle"))));
}

TEST(Options, DetachNeedsAJobThatCanDoWithoutThisTerminal) {
  for (const std::string other : {"--check", "--dry-run", "--terminal 0", "--report -"})
    EXPECT_THAT(refusal("--detach " + other + " a"),
                AllOf(HasSubstr("--detach"), HasSubstr(words_of(other)[0])));
  EXPECT_TRUE(parse("--detach --report file a").detach);
}

TEST(Options, TheTerminalRankReadsStdinAndIsShown) {
  for (const char* line : {"--terminal 2 a", "--terminal 2 --stdin 2 --show-ranks 0,1-2 a"}) {
    const Options options = parse(line, {{"PLAUNCH_OPT_STDIN", "none"}});
    EXPECT_EQ(options.terminal_rank, 2);
    EXPECT_THAT(options.stdin_target, testing::Optional(FieldsAre(StdinTarget::Kind::rank, 2)));
  }
  for (const std::string other : {"--queue -np 2 a", "--commands f", "--fold-output a", "--stdin 1 a",
                                  "--stdin all a", "--stdin none a", "--show-ranks 1-3 a"})
    EXPECT_THAT(refusal("--terminal 0 " + other), HasSubstr("--terminal")) << other;
  EXPECT_THAT(refusal("--terminal all a"), StartsWith("--terminal: 'all' is not"));
}

constexpr const char* kPoolsOwn[] = {"--radix=2",        "--no-tree-spawn",    "--max-concurrent=2",
                                     "--ssh=system",     "--ssh-args=-4",      "--remote-shell=rsh",
                                     "--prefix=/opt",    "--launch-timeout=5", "--heartbeat-timeout=5",
                                     "--topology=t.xml", "--default-slots=2"};

TEST(JobInPool, RefusesThePoolsOwnOptions) {
  for (const std::string option : kPoolsOwn) {
    const auto is_refused = StartsWith(option.substr(0, option.find('=')) + " belongs to the pool");
    EXPECT_THAT(refusal(option + " --pool p a"), is_refused);
    EXPECT_THAT(refusal(option + " a", {{"PLAUNCH_OPT_POOL", "p"}}), is_refused);
  }
  EXPECT_THAT(refusal("--radix 2 -np 1 a : --pool p -np 1 b"), HasSubstr("belongs to the pool"));
  EXPECT_THAT(refusal("--pool p --keep 5 a"), StartsWith("--keep does not apply with --pool"));
  EXPECT_THAT(refusal("--pool p --check"), HasSubstr("plaunch-ctl hosts"));
  EXPECT_THAT(refusal("--pool p --dry-run a"), StartsWith("--dry-run cannot"));
  EXPECT_EQ(parse("--pool p -H n1 -hostfile f -rankfile r --skip-bad-hosts a").pool, "p");
}

TEST(Timeout, ComesFromHydrasVariableUnlessThatMeansNoLimit) {
  EXPECT_EQ(parse("a", {{"MPIEXEC_TIMEOUT", "10"}}).end.timeout, 10s);
  EXPECT_EQ(parse("--timeout 2 a", {{"MPIEXEC_TIMEOUT", "10"}}).end.timeout, 2s);
  EXPECT_EQ(parse("a", {{"MPIEXEC_TIMEOUT", "-1"}}).end.timeout, parse("a").end.timeout);
}

TEST(ProcessSet, BelongsToOneProgramAndHasNoComma) {
  const Options options = parse("-np 1 --pset sea a : -np 1 b");
  EXPECT_EQ(options.programs[0].process_set, "sea");
  EXPECT_EQ(options.programs[1].process_set, "");
  EXPECT_THAT(refusal("--pset sea,land a"), HasSubstr("comma"));
}

TEST(JobInPool, SkipsThePoolsOwnDefaultsSilently) {
  const Options options = parse("--pool p a", {{"PLAUNCH_OPT_KEEP", "5"},
                                               {"PLAUNCH_OPT_TOPOLOGY", "t.xml"},
                                               {"PLAUNCH_OPT_MCA", "plm_rsh_agent=rsh"},
                                               {"OMPI_MCA_routed", "binomial"},
                                               {"I_MPI_PERHOST", "2"},
                                               {"PLAUNCH_OPT_NP", "3"}});
  EXPECT_FALSE(options.keep || options.placement.default_slots);
  EXPECT_EQ(options.topology, "");
  EXPECT_THAT(options.spawn.remote_shell, IsEmpty());
  EXPECT_EQ(options.spawn.radix, 64);
  EXPECT_EQ(options.programs[0].demand.count, 3);
  EXPECT_THAT(options.warnings, IsEmpty());
}

TEST(JobInPool, WarnsOnceOfAnMcaParameterThatIsThePools) {
  const Options options = parse("-mca routed binomial -mca orte_tag_output 1 --pool p a");
  EXPECT_THAT(options.warnings, ElementsAre(StartsWith("-mca routed has no effect with --pool")));
  EXPECT_EQ(options.spawn.radix, 64);
  EXPECT_TRUE(options.output.tag);
}

TEST(JobInPool, ADefaultPoolGivesWayToTheCommandLine) {
  const Environment environment{{"PLAUNCH_OPT_POOL", "p"}, {"PLAUNCH_OPT_RADIX", "2"}};
  for (const char* line : {"--pool= a", "--keep 0 a", "--check", "--dry-run a"}) {
    const Options options = parse(line, environment);
    EXPECT_EQ(std::tuple(options.pool, options.spawn.radix), std::tuple("", 2U)) << line;
  }
  EXPECT_THAT(error_of([] { parse("--pool= a"); }), HasSubstr("empty name"));
  EXPECT_EQ(parse("a", environment).pool, "p");
  EXPECT_EQ(parse("--dry-run --dry-run=no a", environment).pool, "p");
  EXPECT_EQ(parse("--pool q a", environment).pool, "q");
}

Options parse_pool(std::string_view line, const Environment& environment = {}) {
  return parse_pool_options(words_of(line), environment);
}

std::string pool_refusal(std::string_view line) {
  return error_of([&] { parse_pool(line); });
}

TEST(PoolOptions, TakeHostsAndHowToReachThem) {
  const Options options =
      parse_pool("-H a,b -f hosts -mca routed direct --skip-bad-hosts -v --log-file log --idle 5m");
  ASSERT_EQ(options.programs.size(), 1);
  EXPECT_THAT(options.programs[0].host_lists, ElementsAre("a,b"));
  EXPECT_THAT(options.programs[0].arguments, IsEmpty());
  EXPECT_EQ(std::tuple(options.hostfile, options.log_file, options.idle), std::tuple("hosts", "log", 5min));
  EXPECT_EQ(options.spawn.radix, SpawnOptions::kFlat);
  EXPECT_TRUE(options.spawn.report_steps && options.skip_bad_hosts);
  EXPECT_FALSE(parse_pool("--idle 0").idle);
  EXPECT_EQ(parse_pool("").programs.size(), 1);
  for (const char* option : kPoolsOwn) EXPECT_EQ(pool_refusal(option), "(no error)");
  EXPECT_THAT(pool_refusal("--ssh system --remote-shell rsh"), HasSubstr("one or the other"));
}

TEST(PoolOptions, RefuseWhatBelongsToAJob) {
  for (const char* line : {"-np 2", "--keep 5", "--pool p", "--detach", "--check", "-mca btl tcp",
                           "-mca orte_tag_output 1", "./a", "-H a : -H b"})
    EXPECT_THAT(pool_refusal(line), AllOf(HasSubstr("belongs to a job"), HasSubstr("plaunch --pool NAME")))
        << line;
  EXPECT_THAT(pool_refusal("--zzzzzz"), HasSubstr("see plaunch-ctl start --help"));
}

TEST(PoolOptions, SkipAJobsDefaultsSilently) {
  const Options options = parse_pool("", {{"PLAUNCH_OPT_NP", "x"},
                                          {"PLAUNCH_OPT_POOL", "p"},
                                          {"PLAUNCH_OPT_KEEP", "5"},
                                          {"OMPI_MCA_orte_tag_output", "1"},
                                          {"OMPI_MCA_routed_radix", "2"},
                                          {"PLAUNCH_OPT_IDLE", "7"}});
  EXPECT_FALSE(options.keep || options.output.tag);
  EXPECT_EQ(std::tuple(options.pool, options.spawn.radix, options.idle), std::tuple("", 2U, 7s));
  EXPECT_THAT(options.warnings, IsEmpty());
}

TEST(PoolOptions, HaveTheirOwnHelp) {
  EXPECT_TRUE(parse_pool("--help").look.help);
  EXPECT_THAT(pool_options_help(),
              AllOf(HasSubstr("plaunch-ctl start NAME"), HasSubstr("--idle T"), HasSubstr("--hostfile"),
                    Not(HasSubstr("--np")), Not(HasSubstr("--keep"))));
}

TEST(Values, RankLists) {
  EXPECT_THAT(parse_rank_list("7,0-3"), ElementsAre(FieldsAre(7, 7), FieldsAre(0, 3)));
  for (const char* bad : {",", "1,", "-1", "1-", "1-2-3", "a", "4294967296"})
    EXPECT_THAT(error_of([&] { parse_rank_list(bad); }), HasSubstr("such as 0-3,7")) << bad;
  EXPECT_THAT(error_of([] { parse_rank_list("3-1"); }), HasSubstr("write 1-3"));
}

TEST(Values, PoolNames) {
  for (const std::string& name : Strings{"a", "_Lab-2.x", std::string(40, 'a')})
    EXPECT_NO_THROW(check_pool_name(name));
  for (const std::string& name : Strings{"", "-a", ".a", "a/b", "a b", "caf\u00e9", std::string(41, 'a')})
    EXPECT_THAT(error_of([&] { check_pool_name(name); }), HasSubstr("not a pool name")) << name;
}

TEST(Values, Signals) {
  for (const char* text : {"TERM", "SIGTERM", "term", "15"}) EXPECT_EQ(parse_signal(text), SIGTERM);
  EXPECT_EQ(parse_signal("usr1"), SIGUSR1);
  for (const char* bad : {"", "SIG", "0", "-9", "999", "TERMINATE", "signal 40"})
    EXPECT_THAT(error_of([&] { parse_signal(bad); }), HasSubstr("not a signal")) << bad;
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

TEST(Options, ForFilesAndRecoveryAreRefusedWhereTheyWouldDoNothing) {
  for (const auto& [line, phrase] : std::initializer_list<std::pair<const char*, const char*>>{
           {"--joblog f a", "is for the tasks"},
           {"--task-timeout 1 a", "use --timeout"},
           {"--ranks-per-task 2 a", "is for the tasks"},
           {"--carry x a", "needs --restarts"},
           {"--restart-delay 1 a", "needs --restarts"},
           {"--ship-exclude x a", "needs --ship"},
           {"--collect-to x a", "needs --collect"},
           {"--collect ../x a", "leads out"},
           {"--collect /x a", "leads out"},
           {"--ship . -wdir /x a", "within that"},
           {"-np 4:2 a", "below the minimum"},
           {"-np 1:2 --queue a", "MIN:MAX"},
           {"-np 1:2 a : -np 1 b", "one program"},
           {"--rank-env mpi,none a", "or none alone"},
           {"--ship x --ship y a", "only once"},
           {"--unset A=1 a", "no value"},
           {"--nproc-per-node auto a", "nor gpu"},
           {"-pergpu --gpus-per-rank 0 a", "counts GPUs"}})
    EXPECT_THAT(refusal(line), HasSubstr(phrase)) << line;
  EXPECT_EQ(parse("a", {{"PLAUNCH_OPT_JOBLOG", "f"}}).job_log, "");
}

}  // namespace
}  // namespace plaunch
