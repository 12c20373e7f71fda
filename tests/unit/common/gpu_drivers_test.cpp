#include "common/hardware/gpu_drivers.hpp"

#include "tests/unit/scratch_folder.hpp"
#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

Strings described(const std::vector<Gpu>& gpus) {
  Strings texts;
  for (const Gpu& gpu : gpus)
    texts.push_back(formatted("{} {} {}", gpu.pci, gpu.uuid, ranges_text(gpu.near_cores)));
  return texts;
}

TEST(GpuDrivers, AContainerGetsOnlyTheNvidiaDevicesThatItMayOpen) {
  const ScratchFolder root;
  root.write("proc/driver/nvidia/gpus/0000:06:00.0/information", "GPU UUID: \t GPU-aa\nDevice Minor: \t 1\n");
  root.write("proc/driver/nvidia/gpus/0000:16:00.0/information", "GPU UUID: \t GPU-bb\nDevice Minor: \t 0\n");
  root.write("dev/nvidia0", "");
  const std::vector<Gpu> on_bus{{.pci = "0000:06:00.0", .near_cores = {0}},
                                {.pci = "0000:16:00.0", .near_cores = {1}}};
  EXPECT_THAT(described(usable_gpus(on_bus, root.path())), ElementsAre("0000:16:00.0 GPU-bb 1"));
}

TEST(GpuDrivers, OneAmdDeviceCanBeSeveralGpus) {
  const ScratchFolder root;
  const std::string nodes = "sys/class/kfd/kfd/topology/nodes/";
  root.write(nodes + "0/properties", "simd_count 0\n");
  root.write(nodes + "1/properties",
             "simd_count 304\nlocation_id 512\ndomain 1\ndrm_render_minor 128\nunique_id 255\n");
  root.write(nodes + "2/properties", "simd_count 304\nlocation_id 513\ndomain 1\ndrm_render_minor 129\n");
  root.write("dev/dri/renderD128", "");
  root.write("dev/dri/renderD129", "");
  EXPECT_THAT(described(usable_gpus({{.vendor = GpuVendor::amd, .pci = "0001:02:00.0", .near_cores = {4, 5}}},
                                    root.path())),
              ElementsAre("0001:02:00.0 GPU-00000000000000ff 4-5", "0001:02:00.0  4-5"));
}

TEST(GpuDrivers, AnIntelGpuNeedsItsRenderNode) {
  const ScratchFolder root;
  root.write("sys/bus/pci/devices/0000:3a:00.0/drm/renderD130", "");
  root.write("dev/dri/renderD130", "");
  EXPECT_THAT(described(usable_gpus({{.vendor = GpuVendor::intel, .pci = "0000:29:00.0"},
                                     {.vendor = GpuVendor::intel, .pci = "0000:3a:00.0"}},
                                    root.path())),
              ElementsAre("0000:3a:00.0  "));
}

}  // namespace
}  // namespace plaunch
