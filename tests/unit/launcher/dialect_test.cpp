#include "launcher/cli/dialect.hpp"

#include <unistd.h>

#include "common/sys/folders.hpp"
#include "launcher/client/tags.hpp"
#include "tests/unit/scratch_folder.hpp"
#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::Not;
using testing::Optional;
using testing::Pair;

constexpr Dialect kDialects[] = {Dialect::open_mpi4, Dialect::open_mpi5, Dialect::hydra, Dialect::intel};

Options parse(std::string_view line, const Environment& environment = {}) {
  return parse_options(words_of(line), environment);
}

std::string refusal(std::string_view line, const Environment& environment = {}) {
  return error_of([&] { parse(line, environment); });
}

TEST(DialectTables, LeadOnlyToOptionsThatExist) {
  for (const SpellingTable table : {open_mpi4_table(), open_mpi5_table(), hydra_table(), intel_table()}) {
    for (const Spelling& spelling : table) {
      if (spelling.kind != Spelling::Kind::served || spelling.translate != nullptr) continue;
      for (const Setting& setting : translate(spelling, "1", ""))
        EXPECT_NE(find_option(setting.name), nullptr) << spelling.names;
    }
  }
}

TEST(DialectTables, AreHiddenByNoInnerOption) {
  for (const OptionSpec& option : inner_option_table()) {
    EXPECT_THAT(refusal(formatted("--{} a", option.name)), HasSubstr("unknown option"));
    EXPECT_EQ(find_option(option.name), &option);
  }
}

TEST(Dialect, ComesFromTheLineThenTheFolderThenTheVariable) {
  const Environment environment{{"PLAUNCH_OPT_DIALECT", "intel"}};
  EXPECT_EQ(parse("a", environment).dialect, Dialect::intel);
  EXPECT_EQ(parse_options({"a"}, environment, Dialect::hydra).dialect, Dialect::hydra);
  EXPECT_EQ(parse_options({"--dialect=plaunch", "a"}, environment, Dialect::hydra).dialect, Dialect::plaunch);
  EXPECT_EQ(parse("--prefix /usr --dialect openmpi a").spawn.prefix, "");
  EXPECT_THAT(refusal("--dialect cray a"), HasSubstr("not one of openmpi, openmpi5, mpich, intel"));
  EXPECT_THAT(refusal("--dialect mpich --dialect intel a"), HasSubstr("twice"));
}

TEST(Dialect, OfAPathIsThatOfTheFolderThatItLeadsThrough) {
  const ScratchFolder folder;
  const std::string root = folder_of(folder.write("plaunch", ""));
  for (const Dialect dialect : kDialects) {
    const std::string own = formatted("{}/as/{}", root, name_of(dialect));
    make_folders(own);
    ASSERT_EQ(symlink("../../plaunch", (own + "/mpirun").c_str()), 0);
    EXPECT_EQ(dialect_of_path(own + "/mpirun"), dialect);
  }
  ASSERT_EQ(symlink("as/mpich/mpirun", (root + "/linked").c_str()), 0);
  ASSERT_EQ(symlink("as/intel", (root + "/bin").c_str()), 0);
  ASSERT_EQ(symlink("plaunch", (root + "/mpirun").c_str()), 0);
  EXPECT_EQ(dialect_of_path(root + "/linked"), Dialect::hydra);
  EXPECT_EQ(dialect_of_path(root + "/bin/mpirun"), Dialect::intel);
  EXPECT_EQ(dialect_of_path(root + "/mpirun"), Dialect::plaunch);
}

TEST(NoDialect, TakesOtherLaunchersOptionsThatClashWithNone) {
  const Options options =
      parse("-genvall -launcher ssh -q --display map -bynode -mca orte_abort_on_non_zero_status 1 a");
  EXPECT_TRUE(options.look.map && options.placement.round_robin);
  EXPECT_THAT(options.warnings, IsEmpty());
  EXPECT_EQ(parse("--npersocket 2 a").placement.per_part, 2);
  EXPECT_THAT(refusal("-c 6 a"), AllOf(HasSubstr("-np"), HasSubstr("--cpus-per-rank")));
  EXPECT_THAT(refusal("--ompi-server x a"), HasSubstr("--ompi-server is not supported; start a pool"));
}

TEST(ADialect, NamesTheOneThatHasAnOptionWhichItLacks) {
  EXPECT_THAT(refusal("--dialect openmpi -genvall a"), HasSubstr("--dialect mpich"));
}

TEST(ADialect, GivesClashingOptionsItsOwnMeaning) {
  const Options options = parse("--dialect openmpi -c 6 --prefix /opt/mpi -x PATH a", {{"PATH", "/bin"}});
  EXPECT_EQ(options.programs[0].demand.count, 6);
  EXPECT_EQ(options.programs[0].environment,
            (Environment{{"PATH", "/opt/mpi/bin:/bin"}, {"LD_LIBRARY_PATH", "/opt/mpi/lib"}}));
  EXPECT_TRUE(parse("--dialect openmpi -s a").preload_binary);
  EXPECT_EQ(parse("--dialect intel -s all a").stdin_target.value_or(StdinTarget()).kind,
            StdinTarget::Kind::all);
}

TEST(ADialect, PassesTheLibrarysSettingsToTheRanks) {
  EXPECT_EQ(
      parse(
          "--dialect openmpi5 --pmixmca gds hash --mca pml ucx --display-comm -mca mca_base_env_list A=1;B a",
          {{"B", "2"}})
          .environment,
      (Environment{{"PMIX_MCA_gds", "hash"},
                   {"OMPI_MCA_pml", "ucx"},
                   {"OMPI_MCA_ompi_display_comm", "mpi_init"},
                   {"A", "1"},
                   {"B", "2"}}));
  EXPECT_THAT(parse("--dialect intel -tune t.dat a").environment,
              Contains(Pair("I_MPI_TUNING_BIN", "t.dat")));
}

TEST(ADialect, AddsToAVariableWhereverThatIsSet) {
  EXPECT_THAT(parse("--dialect intel -trace -genv LD_PRELOAD own.so a").programs[0].environment,
              Contains(Pair("LD_PRELOAD", "libVT.so:own.so")));
  EXPECT_EQ(parse("-mca mca_base_env_list A=1,B=2 -mca mca_base_env_list_delimiter , a").environment,
            (Environment{{"A", "1"}, {"B", "2"}}));
}

TEST(ADialect, GivesTheArgumentsForSshToWhateverStandsInForIt) {
  EXPECT_THAT(parse("--dialect intel -bootstrap-exec wrap -bootstrap-exec-args -q a").spawn.remote_shell,
              ElementsAre("wrap", "-q"));
}

TEST(ADialect, RefusesPlacementThatItCannotFollow) {
  EXPECT_THAT(refusal("--dialect openmpi -mca rmaps mindist a"), HasSubstr("is not supported"));
  EXPECT_THAT(parse("-mca rmaps mindist a").warnings, ElementsAre(HasSubstr("no effect")));
  EXPECT_THAT(refusal("--dialect openmpi --map-by dist:span a"), HasSubstr("--nic-bind"));
  EXPECT_THAT(refusal("--dialect mpich -membind interleave:0,1 a"), HasSubstr("numactl"));
  EXPECT_THAT(refusal("--dialect openmpi --map-by numa:PE=2 --bind-to numa a"), HasSubstr("PE=n binds"));
}

TEST(ADialect, ReadsOnlyItsOwnLaunchersVariables) {
  const Environment environment{{"OMPI_MCA_routed_radix", "2"}, {"PRTE_MCA_prte_tag_output", "1"},
                                {"HYDRA_IFACE", "ib0"},         {"I_MPI_JOB_TIMEOUT", "9"},
                                {"MPIEXEC_TIMEOUT", "5"},       {"HYDRA_BOOTSTRAP", "slurm"}};
  const auto read = [&](const std::string& dialect) {
    const Options options = parse("--dialect " + dialect + " a", environment);
    return std::tuple(options.spawn.radix, options.output.tag, options.interface, options.end.timeout);
  };
  EXPECT_EQ(read("openmpi"), std::tuple(2U, false, "", 5s));
  EXPECT_EQ(read("openmpi5"), std::tuple(2U, true, "", 5s));
  EXPECT_EQ(read("mpich"), std::tuple(64U, false, "ib0", 5s));
  EXPECT_EQ(read("intel"), std::tuple(64U, false, "", 9s));
}

TEST(ADialect, HasItsOwnTags) {
  const auto tag = [](const std::string& line) {
    return expand_pattern(tag_pattern_of(parse(line + " a").output), {3, Stream::err, "n2"});
  };
  EXPECT_EQ(tag("-l"), "[3@n2] ");
  EXPECT_EQ(tag("--dialect openmpi --tag-output"), "[1,3]<stderr>:");
  EXPECT_EQ(tag("--dialect openmpi5 --output tag"), "[1,3]<stderr>: ");
  EXPECT_EQ(tag("--dialect mpich -l"), "[3] ");
  EXPECT_EQ(tag("-prepend-pattern %h:%r:100%%"), "n2:3:100%");
  EXPECT_THAT(refusal("-prepend-pattern %q a"), HasSubstr("'%q' is not one of"));
}

TEST(OutputFolder, HasModifiersOnlyIfAllAreKnown) {
  const OutputOptions quiet = parse("--output-filename d:nocopy a").output;
  EXPECT_EQ(std::tuple(quiet.folder, quiet.is_shown(Stream::out)), std::tuple("d", false));
  EXPECT_EQ(parse("--output-filename d:1 a").output.folder, "d:1");
  EXPECT_EQ(parse("--dialect openmpi --output-filename d a").output.folder, "d/1");
  EXPECT_EQ(parse("--dialect openmpi --output-filename d:nojobid,nocopy a").output.folder, "d");
  EXPECT_THAT(refusal("--output tag:nocopy a"), HasSubstr("would lose the output"));
}

TEST(Variables, CanBeNamedByAPattern) {
  const Options options =
      parse("--clean-env -x NCCL_* a", {{"NCCL_A", "1"}, {"NCCL_B", "2"}, {"OTHER", "3"}});
  EXPECT_EQ(options.programs[0].environment, (Environment{{"NCCL_A", "1"}, {"NCCL_B", "2"}}));
  EXPECT_THAT(options.warnings, IsEmpty());
}

TEST(Interface, IsOneNameOrRange) {
  for (const char* good : {"ib0", "10.1.0.0/16", "fd00::/8"})
    EXPECT_EQ(parse(formatted("-iface {} a", good)).interface, good);
  for (const char* bad : {"a,b", "10.1/16", "10.0.0.0/33", "10.0.0.0/"})
    EXPECT_THAT(refusal(formatted("-iface {} a", bad)), HasSubstr("is not one interface")) << bad;
}

class OptionFiles : public testing::Test {
 protected:
  /// In a home folder of its own.
  Environment with_file(const std::string& name, std::string_view text) {
    const std::string home = folder_of(folder_.write("anchor", ""));
    make_folders(folder_of(home + "/" + name));
    folder_.write(name, text);
    return {{"HOME", home}};
  }

  Options parse_with(std::string_view line, std::string_view text) {
    return parse(replaced(line, "FILE", folder_.write("file", text)));
  }

  ScratchFolder folder_;
};

TEST_F(OptionFiles, AnAppFileHasAProgramOnEachLine) {
  const Options options =
      parse_with("-x A=1 -np 2 --app FILE",
                 "# it's two\r\n-genv B 2\r\n\r\n-np 1 \\\r\n  server 'a #b' # c\r\nworker x#y // it's");
  ASSERT_EQ(options.programs.size(), 2);
  EXPECT_THAT(options.programs[0].arguments, ElementsAre("server", "a #b"));
  EXPECT_THAT(options.programs[1].arguments, ElementsAre("worker", "x#y"));
  EXPECT_EQ(std::tuple(options.programs[0].demand.count, options.programs[1].demand.count),
            std::tuple(1U, 2U));
  EXPECT_EQ(options.programs[1].environment, (Environment{{"A", "1"}}));
  EXPECT_EQ(options.environment, (Environment{{"B", "2"}}));
  EXPECT_THAT(options.files_read, ElementsAre(testing::EndsWith("/file")));
}

TEST_F(OptionFiles, AFaultInOneIsToldWithItsLine) {
  const auto fault = [&](std::string_view line, std::string_view text) {
    return error_of([&] { parse_with(line, text); });
  };
  EXPECT_THAT(fault("--app FILE", "-np 1 a\n-np x b\n"), HasSubstr("file:2: -np: 'x' is not"));
  EXPECT_THAT(fault("--app FILE", "\n-nppp 1 a\n"), HasSubstr("file:2: unknown option"));
  EXPECT_THAT(fault("--app FILE", "# nothing\n"), HasSubstr("it names no program"));
  EXPECT_THAT(fault("--app FILE b", "-np 1 a\n"), HasSubstr("leave them off the command line"));
  EXPECT_THAT(fault("--app FILE", "--app other\n-np 1 a\n"), HasSubstr("cannot name another"));
  EXPECT_THAT(fault("--tune FILE a", "btl self\n"), HasSubstr("file:1: 'btl self' is not like"));
}

TEST_F(OptionFiles, ATuneFileGivesWayToTheCommandLine) {
  const Options options =
      parse_with("--tune FILE -mca pml ob1 a", "-x A=1 --mca pml ucx\nbtl = \"self, tcp\"\n");
  EXPECT_EQ(options.environment, (Environment{{"OMPI_MCA_pml", "ob1"}, {"OMPI_MCA_btl", "self, tcp"}}));
  EXPECT_EQ(options.programs[0].environment, (Environment{{"A", "1"}}));
}

TEST_F(OptionFiles, AParameterFileMovesRanksOnlyInADialect) {
  Environment environment =
      with_file(".openmpi/mca-params.conf",
                "rmaps_base_oversubscribe = 1\nrmaps_base_mapping_policy = node\nbtl = self\n");
  const Options own = parse("a", environment);
  EXPECT_EQ(std::tuple(own.placement.oversubscribe, own.placement.round_robin), std::tuple(true, false));
  EXPECT_THAT(own.environment, IsEmpty());
  const Options as_theirs = parse("--dialect openmpi a", environment);
  EXPECT_TRUE(as_theirs.placement.oversubscribe && as_theirs.placement.round_robin);
  EXPECT_EQ(as_theirs.environment, (Environment{{"OMPI_MCA_btl", "self"}}));
  environment.insert({{"OMPI_MCA_btl", "tcp"}, {"OMPI_MCA_rmaps_base_mapping_policy", "slot"}});
  EXPECT_THAT(parse("--dialect openmpi a", environment).environment, IsEmpty());
  EXPECT_FALSE(parse("--dialect openmpi a", environment).placement.round_robin);
}

TEST(PrteVariables, MoveRanksOnlyInADialect) {
  const Environment environment{{"PRTE_MCA_rmaps_default_mapping_policy", "node:oversubscribe"}};
  const PlacementRequest own = parse("a", environment).placement;
  EXPECT_EQ(std::tuple(own.oversubscribe, own.round_robin), std::tuple(true, false));
  EXPECT_TRUE(parse("--dialect openmpi5 a", environment).placement.round_robin);
}

TEST_F(OptionFiles, IntelsOwnAreDefaultsUnlessTurnedOff) {
  const Environment environment = with_file(".mpiexec.conf", "-genv A 1\n");
  EXPECT_THAT(parse("--dialect intel a", environment).environment, Contains(Pair("A", "1")));
  EXPECT_THAT(parse("--dialect intel -noconf a", environment).environment, Not(Contains(Pair("A", "1"))));
}

TEST(Forwarding, AProgramsOwnChoiceWinsOverTheJobs) {
  const Options options = parse("--dialect mpich -genvlist A,B a : -envnone b : -envall c");
  EXPECT_THAT(options.programs[0].forwards_only, Optional(ElementsAre("A", "B")));
  EXPECT_THAT(options.programs[1].forwards_only, Optional(IsEmpty()));
  EXPECT_FALSE(options.programs[2].forwards_only);
}

}  // namespace
}  // namespace plaunch
