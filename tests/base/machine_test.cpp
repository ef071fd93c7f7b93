#include "base/machine.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <string>

#include "base/byte_size.h"
#include "support/expect_error.h"
#include "support/temp_dir.h"

namespace spillway {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::Optional;
using testing::SizeIs;
using testing::UnorderedElementsAre;

// A made-up /proc and /sys.
class Machine : public testing::Test {
 protected:
  Machine() { write("proc/meminfo", "MemTotal: 67108864 kB\nMemAvailable:   33554432 kB\n"); }

  void write(const fs::path& name, std::string_view text) const { root.write(name, text); }
  void write_gib(const fs::path& name, uint64_t gib) const {
    write(name, fmt::format("{}\n", gib * kGiB));
  }
  void link(const fs::path& name, const fs::path& target) const {
    fs::create_directories((root.path() / name).parent_path());
    fs::create_symlink(root.path() / target, root.path() / name);
  }
  // `where` is "device subtree point" and `what` is "type source options".
  void mount(std::string_view where, std::string_view what) {
    mounts += fmt::format("31 22 {} rw,relatime shared:4 - {}\n", where, what);
    write("proc/self/mountinfo", mounts);
  }
  void join_cgroup_v2(std::string_view path) {
    mount("0:26 / /sys/fs/cgroup", "cgroup2 cgroup2 rw,nsdelegate");
    write("proc/self/cgroup", fmt::format("0::{}\n", path));
  }

  TempDir root;
  std::string mounts;
};

class Memory : public Machine {
 protected:
  double available_gib() const { return static_cast<double>(available_memory(root.path())) / kGiB; }
};

TEST_F(Memory, IsWhatOtherProgramsLeave) {
  EXPECT_EQ(available_gib(), 32);
  join_cgroup_v2("/a");
  write("sys/fs/cgroup/a/memory.max", "max\n");
  write_gib("sys/fs/cgroup/a/memory.current", 3);
  EXPECT_EQ(available_gib(), 32);
  write("proc/meminfo", "");
  EXPECT_ERROR(available_gib(), "mount /proc");
}

TEST_F(Memory, CountsZfsCacheAboveItsFloor) {
  const auto write_arc = [&](uint64_t size) {
    write("proc/spl/kstat/zfs/arcstats",
          fmt::format("9 1 0x01 147\nname type data\nc_min 4 {}\nsize 4 {}\n", 2 * kGiB, size));
  };
  write_arc(12 * kGiB);
  EXPECT_EQ(available_gib(), 42);
  write_arc(kGiB);
  EXPECT_EQ(available_gib(), 32);
}

TEST_F(Memory, StaysWithinEveryCgroupV2Ancestor) {
  join_cgroup_v2("/a b/c:d");
  write_gib("sys/fs/cgroup/a b/c:d/memory.max", 16);
  write_gib("sys/fs/cgroup/a b/c:d/memory.current", 1);
  EXPECT_EQ(available_gib(), 15);
  write_gib("sys/fs/cgroup/a b/c:d/memory.high", 12);
  EXPECT_EQ(available_gib(), 11);
  write_gib("sys/fs/cgroup/a b/memory.max", 20);
  write_gib("sys/fs/cgroup/a b/memory.current", 14);
  EXPECT_EQ(available_gib(), 6);
  write_gib("sys/fs/cgroup/a b/memory.high", 13);
  EXPECT_EQ(available_gib(), 0);
}

TEST_F(Memory, InAllIsTheMachinesOrItsCgroups) {
  join_cgroup_v2("/a");
  EXPECT_EQ(total_memory(root.path()), 64 * kGiB);
  write_gib("sys/fs/cgroup/a/memory.max", 16);
  write_gib("sys/fs/cgroup/a/memory.current", 3);
  EXPECT_EQ(total_memory(root.path()), 16 * kGiB);
}

TEST_F(Memory, CountsPageCacheButNotTmpfs) {
  join_cgroup_v2("/");
  write_gib("sys/fs/cgroup/memory.max", 8);
  write_gib("sys/fs/cgroup/memory.current", 8);
  write("sys/fs/cgroup/memory.stat",
        fmt::format("file {}\nshmem {}\ninactive_file {}\nactive_file {}\n", 7 * kGiB, 2 * kGiB,
                    4 * kGiB, kGiB));
  EXPECT_EQ(available_gib(), 5);
}

TEST_F(Memory, StaysWithinEveryCgroupV1Ancestor) {
  mount("0:26 / /sys/fs/cgroup/unified", "cgroup2 cgroup2 rw");
  mount("0:30 / /sys/fs/cgroup/memory", "cgroup cgroup rw,memory");
  write("proc/self/cgroup", "5:cpu,cpuacct:/other\n4:memory:/job/step\n0::/\n");
  write("sys/fs/cgroup/memory/job/step/memory.limit_in_bytes", "9223372036854771712\n");
  EXPECT_EQ(available_gib(), 32);
  write_gib("sys/fs/cgroup/memory/job/memory.limit_in_bytes", 8);
  write_gib("sys/fs/cgroup/memory/job/memory.usage_in_bytes", 5);
  write("sys/fs/cgroup/memory/job/memory.stat",
        fmt::format("inactive_file 0\ntotal_inactive_file {}\n", 3 * kGiB));
  EXPECT_EQ(available_gib(), 6);
}

TEST_F(Memory, FindsAContainersCgroupUnderTheHostsName) {
  mount("0:30 /docker/1f /sys/fs/cgroup/memory", "cgroup cgroup rw,memory");
  write("proc/self/cgroup", "4:memory:/docker/1f/inner\n");
  write("sys/fs/cgroup/memory/memory.stat",
        fmt::format("hierarchical_memory_limit {}\n", 4 * kGiB));
  EXPECT_EQ(available_gib(), 4);
  write_gib("sys/fs/cgroup/memory/inner/memory.limit_in_bytes", 2);
  EXPECT_EQ(available_gib(), 2);
}

TEST_F(Memory, UsesTheTopCgroupWhenItsOwnIsNotVisible) {
  write_gib("sys/fs/cgroup/memory.max", 4);
  write_gib("sys/fs/elsewhere/memory.max", 1);
  for (const char* path : {"/kubepods/pod1/2f", "/../elsewhere"}) {
    join_cgroup_v2(path);
    EXPECT_EQ(available_gib(), 4);
  }
}

TEST(ThisMachine, HasMemoryAndCores) {
  EXPECT_GT(available_memory(), 0);
  EXPECT_GE(usable_cores(), 1);
  const ProcessMemory memory = process_memory();
  EXPECT_GT(memory.resident, kMiB);
  EXPECT_GE(memory.peak, memory.resident);
}

// Eight cores, of which core n runs processors n and n + 8.
class Cores : public Machine {
 protected:
  Cores() {
    write("sys/devices/system/cpu/online", "0-15\n");
    for (int cpu = 0; cpu < 16; ++cpu) {
      write(fmt::format("sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu),
            fmt::format("{},{}\n", cpu % 8, cpu % 8 + 8));
    }
  }
  void rate(std::string_view file, const std::vector<int>& by_core) const {
    for (size_t cpu = 0; cpu < 16; ++cpu) {
      write(fmt::format("sys/devices/system/cpu/cpu{}/{}", cpu, file),
            std::to_string(by_core[cpu % 8]));
    }
  }
  size_t cores_with_affinity(std::string_view list = "0-127") const {
    write("proc/self/status", fmt::format("Name:\ta\nCpus_allowed_list:\t{}\n", list));
    return usable_cores(root.path());
  }
};

TEST_F(Cores, ArePhysicalAndWithinTheAffinityMask) {
  EXPECT_EQ(cores_with_affinity(), 8);
  EXPECT_EQ(cores_with_affinity("0-1,8-9,15"), 3);
  fs::remove_all(root.path() / "sys");
  EXPECT_EQ(cores_with_affinity("0-1,8-9,15"), 5);
}

TEST_F(Cores, OfOneKindAreLeftToTheKernel) {
  EXPECT_THAT(preferred_cpus(2, root.path()), IsEmpty());
  rate("cpufreq/cpuinfo_max_freq", {5700, 5500, 5700, 5400, 5400, 5400, 5400, 5400});
  EXPECT_EQ(cores_with_affinity(), 8);
  EXPECT_THAT(preferred_cpus(2, root.path()), IsEmpty());
}

TEST_F(Cores, AreTimedWithAndWithoutTheSlowerKind) {
  ASSERT_EQ(cores_with_affinity(), 8);
  EXPECT_EQ(thread_counts(root.path()), (std::vector<size_t>{8, 6, 4}));
  rate("cpufreq/cpuinfo_max_freq", {5400, 5300, 5400, 5300, 5400, 4200, 4200, 4200});
  EXPECT_EQ(thread_counts(root.path()), (std::vector<size_t>{8, 5}));
  ASSERT_EQ(cores_with_affinity("0-3"), 4);
  EXPECT_EQ(thread_counts(root.path()), std::vector<size_t>{4});
}

TEST_F(Cores, AreTakenFastestFirstAndLowPowerOnesNotAtAll) {
  rate("cpu_capacity", std::vector(8, 1024));
  rate("cpufreq/cpuinfo_max_freq", {3800, 3800, 4800, 4500, 3800, 3800, 2500, 2500});
  EXPECT_EQ(cores_with_affinity(), 6);
  EXPECT_THAT(preferred_cpus(2, root.path()), UnorderedElementsAre(2, 3, 10, 11));
  EXPECT_THAT(preferred_cpus(6, root.path()), AllOf(SizeIs(12), Not(Contains(6))));
  EXPECT_THAT(preferred_cpus(7, root.path()), IsEmpty());
  EXPECT_EQ(cores_with_affinity("6-7"), 2);
}

TEST_F(Cores, GoByTheKernelsRankingWhereThereIsOne) {
  rate("cpu_capacity", {414, 414, 414, 414, 1024, 1024, 1024, 1024});
  rate("cpufreq/cpuinfo_max_freq", {1800, 1800, 1800, 1800, 2400, 2400, 2400, 2400});
  EXPECT_EQ(cores_with_affinity("0-7"), 4);
  EXPECT_THAT(preferred_cpus(4, root.path()), UnorderedElementsAre(4, 5, 6, 7));
}

TEST_F(Cores, DecideWhichNodesAreLocal) {
  write("sys/devices/system/node/has_cpu", "0,2\n");  // node 1 is only memory
  write("sys/devices/system/node/node0/cpulist", "0-3,8-11\n");
  write("sys/devices/system/node/node2/cpulist", "4-7,12-15\n");
  EXPECT_EQ(local_nodes(root.path()), 0b101);
  cores_with_affinity("5,13");
  EXPECT_EQ(local_nodes(root.path()), 0b100);
}

TEST_F(Cores, StayWithinCgroupV2Quotas) {
  join_cgroup_v2("/a/b");
  write("sys/fs/cgroup/a/b/cpu.max", "max 100000\n");
  EXPECT_EQ(cores_with_affinity(), 8);
  write("sys/fs/cgroup/a/cpu.max", "350000 100000\n");
  EXPECT_EQ(cores_with_affinity(), 3);
  write("sys/fs/cgroup/a/b/cpu.max", "50000 100000\n");
  EXPECT_EQ(cores_with_affinity(), 1);
}

TEST_F(Cores, StayWithinCgroupV1Quotas) {
  mount("0:31 / /sys/fs/cgroup/cpu,cpuacct", "cgroup cgroup rw,cpu,cpuacct");
  write("proc/self/cgroup", "6:cpuset:/other\n5:cpu,cpuacct:/a\n");
  write("sys/fs/cgroup/cpu,cpuacct/a/cpu.cfs_period_us", "50000\n");
  write("sys/fs/cgroup/cpu,cpuacct/a/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(cores_with_affinity(), 8);
  write("sys/fs/cgroup/cpu,cpuacct/a/cpu.cfs_quota_us", "200000\n");
  EXPECT_EQ(cores_with_affinity(), 4);
}

class Storage : public Machine {
 protected:
  Storage() {
    mount("259:0 / /", "ext4 /dev/nvme0n1 rw");
    add_disk("259:0", "sys/devices/pci0/nvme/nvme0n1", false);
    add_disk("8:0", sata, true);
    write(sata / "sda1/partition", "1\n");
    link("sys/dev/block/8:1", sata / "sda1");
  }
  void add_disk(const std::string& number, const fs::path& device, bool rotational) const {
    write(device / "queue/rotational", rotational ? "1\n" : "0\n");
    link("sys/dev/block/" + number, device);
  }
  std::optional<std::string> warning(const fs::path& file = "/made-up/m.gguf") const {
    return storage_warning(file, root.path());
  }

  fs::path sata = "sys/devices/pci0/ata1/block/sda";
};

TEST_F(Storage, IsFineOnAnSsdOrWhenUnknown) {
  EXPECT_EQ(warning(), std::nullopt);
  mount("0:40 / /made-up", "overlay overlay rw");
  EXPECT_EQ(warning(), std::nullopt);
  write("proc/self/mountinfo", "nonsense -\n");
  EXPECT_EQ(warning(), std::nullopt);
}

TEST_F(Storage, WarnsOfNetworkMounts) {
  for (const std::string type : {"nfs4", "cifs", "fuse.sshfs", "9p"}) {
    mount("0:50 / /made-up", type + " server:/models rw");
    EXPECT_THAT(warning(), Optional(HasSubstr("m.gguf is on a network mount (" + type + ")")));
  }
  EXPECT_EQ(warning("/made-up-too/m.gguf"), std::nullopt);
  mount("259:0 / /made-up/local", "ext4 /dev/nvme0n1 rw");
  EXPECT_EQ(warning("/made-up/local/m.gguf"), std::nullopt);
}

TEST_F(Storage, FollowsLinksToMountsWithSpaces) {
  const fs::path file = root.write("my nas/m.gguf", "");
  link("link.gguf", file);
  mount(fmt::format("0:50 / {}/my\\040nas", fs::canonical(root.path()).string()), "nfs a:/b rw");
  EXPECT_THAT(warning(root.path() / "link.gguf"), Optional(HasSubstr("network mount")));
}

TEST_F(Storage, WarnsOfWindowsDrives) {
  for (const char* what : {"9p C:\\134 rw,aname=drvfs;path=C:\\;uid=1000", "drvfs C: rw"}) {
    mount("0:60 / /made-up", what);
    EXPECT_THAT(warning(), Optional(HasSubstr("a Windows drive")));
  }
}

TEST_F(Storage, WarnsOfASpinningDiskUnderAnyLayers) {
  add_disk("253:0", "sys/devices/virtual/block/dm-0", false);
  link("sys/devices/virtual/block/dm-0/slaves/sda1", sata / "sda1");
  link("sys/class/block/dm-0", "sys/devices/virtual/block/dm-0");
  write("dev/dm-0", "");
  link("dev/mapper/crypt", "dev/dm-0");
  for (const std::string device : {"8:0", "8:1", "253:0"}) {
    mount(device + " / /made-up", "ext4 /dev/any rw");
    EXPECT_THAT(warning(), Optional(HasSubstr("a spinning disk")));
  }
  mount("0:33 / /made-up", "btrfs /dev/mapper/crypt rw");
  EXPECT_THAT(warning(), Optional(HasSubstr("a spinning disk")));
}

TEST_F(Storage, DoesNotBelieveVirtualDisks) {
  add_disk("252:0", "sys/devices/pci0/virtio2/block/vda", true);
  add_disk("202:0", "sys/devices/vbd-51712/block/xvda", true);
  add_disk("7:0", "sys/devices/virtual/block/loop0", true);
  add_disk("253:0", "sys/devices/virtual/block/dm-0", true);
  link("sys/devices/virtual/block/dm-0/slaves/vda", "sys/devices/pci0/virtio2/block/vda");
  write(sata / "device/vendor", "Msft    \n");
  for (const std::string device : {"252:0", "202:0", "7:0", "253:0", "8:1"}) {
    mount(device + " / /made-up", "ext4 /dev/any rw");
    EXPECT_EQ(warning(), std::nullopt) << device;
  }
}

}  // namespace
}  // namespace spillway
