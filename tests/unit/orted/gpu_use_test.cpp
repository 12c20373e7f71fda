#include "orted/probe/gpu_use.hpp"

#include "tests/unit/scratch_folder.hpp"
#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

using testing::FieldsAre;

TEST(NvidiaUse, HasTheKernelsPciAddressesAndBytes) {
  EXPECT_THAT(
      parse_nvidia_use("00000000:0A:00.0, 97, 81559\n00000001:C1:00.0, 0, 0\n"),
      ElementsAre(FieldsAre("0000:0a:00.0", 97, uint64_t{81559} << 20), FieldsAre("0001:c1:00.0", 0, 0)));
}

TEST(NvidiaUse, LeavesOutWhatItCannotRead) {
  EXPECT_THAT(parse_nvidia_use(""), IsEmpty());
  EXPECT_THAT(parse_nvidia_use("Failed to initialize NVML: Driver/library version mismatch\n"
                               "00000000:06:00.0, [N/A], 12\n"
                               "00000000:07:00.0, 3, [N/A]\n"
                               "0, 3, 12\n"
                               "00000000:08:00.0, 5, 1\n"
                               "00000000:09:00.0, 5"),
              ElementsAre(FieldsAre("0000:08:00.0", 5, 1 << 20)));
}

TEST(AmdUse, ListsTheDevicesThatTellHowBusyTheyAre) {
  const ScratchFolder devices;
  devices.write("0000:03:00.0/gpu_busy_percent", "42\n");
  devices.write("0000:03:00.0/mem_info_vram_used", "68719476736\n");
  devices.write("0000:04:00.0/gpu_busy_percent", "0\n");
  devices.write("0000:05:00.0/gpu_busy_percent", "");
  devices.write("0000:06:00.0/mem_info_vram_used", "1\n");
  devices.write("bind", "");
  EXPECT_THAT(read_amd_use(devices.path()),
              testing::UnorderedElementsAre(FieldsAre("0000:03:00.0", 42, uint64_t{64} << 30),
                                            FieldsAre("0000:04:00.0", 0, 0)));
}

TEST(AmdUse, IsEmptyWithoutTheDriver) {
  const ScratchFolder drivers;
  EXPECT_THAT(read_amd_use(drivers.path() + "/amdgpu"), IsEmpty());
}

}  // namespace
}  // namespace plaunch
