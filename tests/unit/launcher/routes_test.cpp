#include "launcher/ssh/routes.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <random>

#include "common/sys/crypto.hpp"
#include "launcher/ssh/ssh_program.hpp"
#include "tests/unit/scratch_folder.hpp"
#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

using namespace std::string_literals;
using Degree = SshNeed::Degree;

const std::string kKey = "\0\0\0\x0bssh-ed25519\0\0\0\x20"s + std::string(32, 'k');

SshSettings parsed(const std::string& dump, const Strings& files = {}) {
  const SshContext here{{"me", "/h", "/bin/sh"},
                        7,
                        "box.org",
                        {{"LC_A", "1"}, {"B", "/b"}, {"LINES2", "a\nb"}},
                        [&](const std::string& path) { return std::ranges::count(files, path) > 0; }};
  return parse_ssh_settings("host Alias\nhostname n1\nuser you\nport 23\n" + dump, here,
                            [] { return "novel no\n"s; });
}

TEST(SshSettings, AnUnknownKeywordThatIsSetLeavesTheHostToSsh) {
  EXPECT_EQ(parsed("novel no\n").need.degree, Degree::none);
  EXPECT_EQ(parsed("novel yes\n").need.degree, Degree::only_on_head);
  EXPECT_EQ(parsed("other no\n").need.reason, "other is set, which plaunch does not know");
}

TEST(SshSettings, KeyPathsAreExpandedOnceOrLeftToSsh) {
  EXPECT_THAT(
      parsed("identityfile %d/%h-%n-%k-%p-%r-%u-%i-%l-%L-%%h\nidentityfile ${B}/k\nidentityfile none\n")
          .profile.identity_files,
      ElementsAre("~/n1-Alias-Alias-23-you-me-7-box.org-box-%h", "/b/k"));
  for (const char* path : {"%C", "${UNSET}", "~other/k", "k%", "${B"})
    EXPECT_EQ(parsed("identityfile "s + path).need.degree, Degree::only_on_head) << path;
  EXPECT_EQ(parsed("identityagent $B").profile.agent_socket, "/b");
  EXPECT_EQ(parsed("identityagent $UNSET").profile.agent_socket, "none");
}

TEST(SshSettings, SetEnvWinsOverSendEnv) {
  EXPECT_EQ(parsed("sendenv LC_*\nsendenv B\nsetenv B=x y=z\n").profile.environment,
            (Environment{{"LC_A", "1"}, {"B", "x y=z"}}));
  EXPECT_EQ(parsed("sendenv L*\n").need.degree, Degree::only_on_head);
}

TEST(SshSettings, KnownHostsPathsWithBlanksAreNotGuessed) {
  const SshSettings plain = parsed("userknownhostsfile /a b /c", {"/a b"});
  EXPECT_THAT(plain.user_known_hosts, ElementsAre("/a b", "/c"));
  EXPECT_EQ(plain.need.degree, Degree::none);
  EXPECT_EQ(parsed("userknownhostsfile /a b", {"b"}).need.degree, Degree::only_on_head);
  EXPECT_EQ(parsed("userknownhostsfile none").profile.new_keys, NewKeys::refused);
}

TEST(RememberKey, FinishesTheLastLineAndNamesEachError) {
  const ScratchFolder folder;
  const Route route{.name = "n1", .new_names = {"n1", "10.0.0.1"}};
  const std::string file = folder.write("known", "# unfinished");
  remember_key(route, {file}, kKey);
  EXPECT_EQ(read_file(file), formatted("# unfinished\nn1 {0}\n10.0.0.1 {0}\n", ssh_key_text(kKey)));
  EXPECT_EQ(error_of([&] { remember_key(route, {"/dev/full"}, kKey); }),
            "cannot add the host key of n1 to /dev/full: no space left on device");
  EXPECT_THAT(error_of([&] { remember_key(route, {folder.path()}, kKey); }), HasSubstr("is a directory"));
}

/// Puts first on the PATH an ssh that counts its calls and runs the real one: the system's, or OpenSSH 10.
class RealSsh : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    const std::string tools = value_of(own_environment(), "PLAUNCH_TEST_TOOLS");
    ssh_ = GetParam() == "system" ? find_program("ssh", path_).value() : tools + "/openssh10/bin/ssh";
    if (!is_executable_file(ssh_))
      GTEST_SKIP() << "needs OpenSSH 10, which scripts/install-deps takes from conda-forge";
    wrap("");
    setenv("PATH", formatted("{}/bin:{}", folder_.path(), path_).c_str(), 1);
  }
  void TearDown() override { setenv("PATH", path_.c_str(), 1); }

  void wrap(std::string_view first, std::string_view options = "") {
    const std::string script = formatted("#!/bin/sh\ncd {}; echo >>calls\n{}\nexec {} {} \"$@\"\n",
                                         folder_.path(), first, ssh_, options);
    chmod(folder_.write("bin/ssh", script).c_str(), 0700);
  }

  /// The configuration names only files of the test's, and nothing that would have ssh look a name up.
  std::string configure(const std::string& text) {
    return folder_.write(
        "config", formatted("{}\nHost *\n UserKnownHostsFile {}/known\n GlobalKnownHostsFile none\n", text,
                            folder_.path()));
  }

  std::vector<Route> routes_to(const Strings& names, const Strings& arguments,
                               Transport transport = Transport::automatic) {
    Hosts hosts;
    std::vector<HostId> ids;
    for (const std::string& name : names) {
      ids.push_back(host_at(hosts.size()));
      hosts.push_back({name});
    }
    folder_.write("calls", "");
    options_ = {.ssh_arguments = arguments};
    notes_.clear();
    return Routes(hosts, ids, transport, options_,
                  [&](HostId, const std::string& text) { notes_.push_back(text); })
        .all();
  }
  size_t calls() const { return read_file(folder_.path() + "/calls").value().size(); }
  const SshProfile& profile_of(const Route& route) const { return options_.profiles.at(route.profile); }

  const std::string path_ = value_of(own_environment(), "PATH");
  ScratchFolder folder_;
  std::string ssh_;
  SpawnOptions options_;
  Strings notes_;
};

INSTANTIATE_TEST_SUITE_P(Each, RealSsh, testing::Values("system", "ten"),
                         [](const auto& each) { return each.param; });

TEST_P(RealSsh, EveryKeywordOfItsDefaultsIsKnown) {
  const std::string dump =
      run_captured(helper_program({ssh_, "-G", "-T", "-F", "/dev/null", "n1"}), 1min).out;
  ASSERT_THAT(dump, HasSubstr("hostname n1"));
  const SshContext here{.has_file = [](const std::string&) { return false; }};
  EXPECT_EQ(parse_ssh_settings(dump, here, [] { return ""s; }).need.reason, "");
}

TEST_P(RealSsh, SettingsThatOnlyItCanHonourGoToItOnThisMachine) {
  for (const std::string setting :
       {"ProxyJump j", "ProxyCommand x", "ControlPath /x", "KnownHostsCommand /x", "RevokedHostKeys /x",
        "VerifyHostKeyDNS ask", "BindAddress 127.0.0.1", "BindInterface lo", "PKCS11Provider /x",
        "GSSAPIDelegateCredentials yes"}) {
    const std::vector<Route> routes = routes_to({"a", "b"}, {"-F", configure("Host b\n" + setting)});
    EXPECT_TRUE(!routes[0].head_only && routes[1].head_only && routes[1].transport == Transport::system_ssh)
        << setting;
    EXPECT_THAT(notes_, ElementsAre(formatted("using system ssh: {} is set", words(setting).front())));
  }
  EXPECT_THAT(error_of([&] {
                routes_to({"a"}, {"-F", configure("PubkeyAuthentication no")}, Transport::libssh2);
              }),
              HasSubstr("logins by key are turned off"));
}

TEST_P(RealSsh, ItsFilesAreLearnedFromItself) {
  // As with conda's ssh, nothing that we are told leads to the file.
  const std::string file = folder_.write(
      "etc/ssh_config", "Host a\n StrictHostKeyChecking no\nHost *\n UserKnownHostsFile none\n");
  wrap("", "-F " + file);
  const std::vector<Route> routes = routes_to({"a", "b", "c"}, {});
  EXPECT_EQ(profile_of(routes[0]).policy, HostKeyPolicy::accept_any);
  EXPECT_EQ(profile_of(routes[1]).policy, HostKeyPolicy::strict);
  EXPECT_EQ(routes[1].profile, routes[2].profile);
  EXPECT_EQ(calls(), 2);
  routes_to({"a", "b", "c"}, {"-E", "/dev/null"});
  EXPECT_EQ(calls(), 3);
}

TEST_P(RealSsh, IsAskedAboutACommand) {
  if (GetParam() == "ten") {
    const std::string file = configure(
        "Match sessiontype shell\n User nobody\nMatch sessiontype exec\n User runner\nHost b\n SessionType "
        "none");
    for (const Route& route : routes_to({"a", "b"}, {"-F", file})) EXPECT_EQ(route.user, "runner");
    EXPECT_THAT(error_of([&] {
                  routes_to({"a", "b"}, {"-F", configure("Host b\n RefuseConnection retired")});
                }),
                testing::AllOf(HasSubstr("for b: "), HasSubstr("RefuseConnection: retired")));
  }
  EXPECT_EQ(routes_to({"a"}, {"-F", configure("RemoteCommand tmux\nUser u")}).at(0).user, "u");
}

TEST_P(RealSsh, APortForEachHostTakesOneQuestion) {
  const std::vector<Route> routes =
      routes_to({"a", "b", "c"}, {"-F", configure("Host a\n Port 1\nHost b\n Port 2\nHost *\n Port 3")});
  EXPECT_THAT((std::vector{routes[0].port, routes[1].port, routes[2].port}), ElementsAre(1, 2, 3));
  EXPECT_EQ(calls(), 1);
  EXPECT_EQ(options_.profiles.size(), 1);
}

TEST_P(RealSsh, AKeyForEachHostIsAskedAboutInParallel) {
  // After the first, no question is answered until three more have been put.
  wrap("[ $(wc -c <calls) = 1 ] || until [ $(wc -c <calls) = 4 ]; do sleep 0.01; done");
  for (const Route& route : routes_to({"a", "b", "c", "d"}, {"-F", configure("IdentityFile /keys/%h")}))
    EXPECT_THAT(profile_of(route).identity_files, ElementsAre("/keys/" + route.name));
}

TEST_P(RealSsh, WhatIsBeyondALimitOrUnreadableIsRefused) {
  Strings names;
  for (int i = 0; i < 1002; ++i) names.push_back(formatted("n{}", i));
  EXPECT_THAT(error_of([&] {
                routes_to(names, {"-F", configure("IdentityFile /%h" + std::string(50'000, '\n'))});
              }),
              HasSubstr("above the limit of 50000000 lines"));
  EXPECT_EQ(calls(), 1);
  ASSERT_EQ(symlink("known", (folder_.path() + "/known").c_str()), 0);
  EXPECT_THAT(error_of([&] {
                routes_to({"a"}, {"-F", configure("")});
              }),
              HasSubstr("/known: too many levels of symbolic links"));
}

/// Configurations that try to make two hosts look alike when they are not.
class ConfigMaker {
 public:
  explicit ConfigMaker(uint32_t seed, bool is_ten) : random_(seed), is_ten_(is_ten) {}

  std::string text(int blocks, const std::string& included) {
    std::string text;
    for (; blocks > 0; --blocks) {
      text += (chance(2) ? host_line() : match_line()) + "\n";
      for (int lines = chance(2) ? 1 : 2; lines > 0; --lines)
        text += pick({"", "  ", "\t"}) + setting() + pick({"\n", "\n", "\r\n", " # note\n"});
      if (!included.empty() && chance(5)) text += formatted("Include {}\n{}\n", included, setting());
    }
    return text;
  }
  Strings arguments() {
    return words_of(pick({"", "", "", "-p 9", "-4oPort=8", "-l w", "-o HostName=%h.x", "-q"}));
  }

 private:
  bool chance(uint32_t one_in) { return random_() % one_in == 0; }
  std::string pick(const Strings& choices) { return choices[random_() % choices.size()]; }
  std::string pattern() {
    return (chance(6) ? "!" : "") +
           pick({"*", "a*", "?1", "*2", "a1", "a2", "b1", "B2", "b2", "*.x", "a?.x", "*1*", "10.*", "b*1"});
  }
  std::string host_line() {
    std::string line =
        pick({"Host ", "host=", "HOST = ", "Host\t"}) + (chance(5) ? "\"" + pattern() + "\"" : pattern());
    while (chance(2)) line += " " + pattern();
    return line + pick({"", "", " # a1", " a\\ 1"});
  }
  std::string match_line() {
    if (chance(10)) return pick({"Match all", "Match final all", "Match !all", "Match canonical all"});
    std::string line = "Match";
    do {
      line += chance(5) ? " !" : " ";
      if (!chance(3)) {
        line += pick({"host", "originalhost"}) + (is_ten_ && chance(3) ? "=" : " ") + pattern();
        if (chance(3)) line += "," + pattern();
      } else if (is_ten_ && chance(3)) {
        line += pick({"tagged t", "sessiontype exec", "sessiontype shell", "version *10*", "command \"\""});
      } else {
        line += pick({"user u", "user v", "final", "localuser *", "exec false", "exec \"test %h = a2\"",
                      "exec \"test %p = 2\""});
      }
    } while (chance(3));
    return line;
  }
  std::string setting() {
    if (is_ten_ && chance(12)) return pick({"Tag t", "User %h", "SetEnv A=%n"});
    if (chance(25))
      return pick(
          {"IdentityFile /k/%h", "IdentityFile /k/%p", "HostName 10.1", "HostName FD00::01", "Port ssh"});
    return pick({"HostName %h.x",
                 "HostName b1",
                 "HostName=B2",
                 "HostName 10.0.0.1",
                 "Port 2",
                 "Port 3",
                 "Port=22",
                 "User u",
                 "User \"v\"",
                 "StrictHostKeyChecking no",
                 "StrictHostKeyChecking accept-new",
                 "HostKeyAlias b1",
                 "ProxyJump j",
                 "ProxyJump none",
                 "IdentityFile /k/1",
                 "IdentitiesOnly yes",
                 "UserKnownHostsFile none",
                 "SetEnv A=\"1 # 2\"",
                 "SetEnv A=\"1 # 3\"",
                 "Ciphers aes256-ctr",
                 "StdinNull yes"});
  }

  std::mt19937 random_;
  bool is_ten_;
};

TEST_P(RealSsh, SharedAnswersAreThoseThatEachHostWouldGet) {
  const Strings names = words_of("a1 a2 a3 b1 B2 b3 a1.x 10.0.0.1 10.2");
  const uint32_t seeds = to_number<uint32_t>(value_of(own_environment(), "PLAUNCH_SSH_SEEDS")).value_or(10);
  size_t questions = 0;
  for (uint32_t seed = 0; seed < seeds && !HasFailure(); ++seed) {
    ConfigMaker maker(seed, GetParam() == "ten");
    const std::string inner = folder_.write("in.d/1", maker.text(1, ""));
    const std::string outer = folder_.write("in.d/2", maker.text(1, inner));
    const std::string file = configure(maker.text(5, folder_.path() + "/in.d/*"));
    Strings arguments = maker.arguments();
    arguments.insert(arguments.end(), {"-F", file});
    SCOPED_TRACE(formatted("seed {}: {}\n{}--\n{}--\n{}", seed, joined(arguments, " "), *read_file(file),
                           *read_file(inner), *read_file(outer)));
    const std::vector<Route> routes = routes_to(names, arguments);
    questions += calls();
    const SshProgram ssh(options_);
    for (const Route& route : routes) {
      SshSettings own = ssh.ask(route).settings;
      own.profile.keeps_key_order = profile_of(route).keeps_key_order;
      EXPECT_EQ(std::tie(route.address, route.port, route.user, route.key_alias),
                std::tie(own.address, own.port, own.user, own.key_alias))
          << route.name;
      EXPECT_TRUE(profile_of(route) == own.profile) << route.name;
      EXPECT_EQ(route.head_only, own.need.degree == Degree::only_on_head) << route.name;
    }
  }
  RecordProperty("questions", static_cast<int>(questions));
  EXPECT_LT(questions, seeds * names.size()) << "nothing was shared, so nothing was tested";
}

}  // namespace
}  // namespace plaunch
