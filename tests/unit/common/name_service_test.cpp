#include "common/sys/name_service.hpp"

#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

std::pair<std::string, bool> services_in(std::string_view nsswitch) {
  const HostServices services = parse_host_services(nsswitch);
  return {services.built_in, services.has_modules};
}

TEST(HostServices, AreFilesAndDnsByDefault) {
  EXPECT_THAT(services_in(""), testing::Pair("files dns", false));
  EXPECT_THAT(services_in("passwd: sss\n#hosts: nis\n"), testing::Pair("files dns", false));
}

TEST(HostServices, KeepTheSitesOrderAndActions) {
  EXPECT_THAT(services_in("hosts:\tdns [!UNAVAIL=return TRYAGAIN=return] files # nis\r\n"),
              testing::Pair("dns [!UNAVAIL=return TRYAGAIN=return] files", false));
  EXPECT_THAT(services_in("hosts: files"), testing::Pair("files", false));
}

TEST(HostServices, NeverAskDnsInPlaceOfAnEarlierModule) {
  EXPECT_THAT(services_in("hosts: files mdns4_minimal [NOTFOUND=return] dns"), testing::Pair("files", true));
  EXPECT_THAT(services_in("hosts: files dns myhostname"), testing::Pair("files dns", true));
  EXPECT_THAT(services_in(" hosts : resolve[!UNAVAIL=return] files"), testing::Pair("", true));
}

TEST(ResolveDigits, TakesOnlyAnAddressOfTheFamily) {
  EXPECT_EQ(resolve_digits("::1", 22).addresses.at(0).port(), 22);
  EXPECT_THAT(resolve_digits("::1", 22, AddressFamily::ipv4).addresses, testing::IsEmpty());
  EXPECT_THAT(resolve_digits("localhost").error, testing::HasSubstr("not known"));
}

}  // namespace
}  // namespace plaunch
