#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/machine.h"
#include "base/machine_files.h"

namespace spillway {
namespace {

namespace fs = std::filesystem;
using machine::Mount;
using machine::read_word;

constexpr auto kNetworkFileSystems = std::to_array<std::string_view>({
    // clang-format off
    "nfs", "nfs4", "cifs", "smb3", "smbfs", "9p", "afs", "ceph", "lustre", "beegfs", "gpfs",
    "fuse.sshfs", "fuse.rclone", "fuse.s3fs", "fuse.gcsfuse", "fuse.glusterfs", "fuse.ceph-fuse",
    "fuse.juicefs", "fuse.gvfsd-fuse",
    // clang-format on
});

// A virtual disk says that it spins whatever lies behind it. These mark its path in /sys, or its
// vendor or model. "vbd-" is Xen's, "Msft" Hyper-V's, and "Virtual" covers VMware's and WSL2's.
constexpr auto kVirtualDiskMarks = std::to_array<std::string_view>(
    {"/virtio", "/vbd-", "/virtual/", "QEMU", "VBOX", "VMware", "Msft", "Virtual", "Google"});

// Follows links as far as they exist.
fs::path resolve(const fs::path& path) {
  std::error_code ignored;
  return fs::weakly_canonical(fs::absolute(path, ignored), ignored);
}

std::optional<Mount> find_mount(const fs::path& file, const fs::path& root) {
  std::optional<Mount> deepest;
  for (const Mount& mount : machine::read_mounts(root)) {
    if (machine::is_within(file, mount.point) &&
        (!deepest || machine::is_within(mount.point, deepest->point))) {
      deepest = mount;
    }
  }
  return deepest;
}

bool is_windows_drive(const Mount& mount) {
  return mount.type == "drvfs" || mount.source.starts_with("drvfs") ||
         (mount.type == "9p" && mount.options.find("aname=drvfs") != std::string::npos);
}

// `device` is a block device's folder in /sys.
bool spins(const fs::path& device) {
  std::error_code ignored;
  if (fs::exists(device / "partition", ignored)) return spins(device.parent_path());

  // Device-mapper and RAID devices are as slow as the slowest disk under them.
  for (const fs::directory_entry& lower : fs::directory_iterator(device / "slaves", ignored)) {
    if (spins(resolve(lower.path()))) return true;
  }

  const std::string identity =
      device.string() + read_word(device / "device/vendor") + read_word(device / "device/model");
  return read_word(device / "queue/rotational") == "1" &&
         std::ranges::none_of(kVirtualDiskMarks, [&](std::string_view mark) {
           return identity.find(mark) != std::string::npos;
         });
}

fs::path block_device(const Mount& mount, const fs::path& root) {
  // Btrfs and FUSE make up their device numbers, but name the real device as their source.
  if (mount.device.starts_with("0:") && mount.source.starts_with("/dev/")) {
    const fs::path node = resolve(machine::under(root, mount.source));
    return resolve(root / "sys/class/block" / node.filename());
  }
  return resolve(root / "sys/dev/block" / mount.device);
}

}  // namespace

std::optional<std::string> storage_warning(const fs::path& file, const fs::path& root) {
  const std::optional<Mount> mount = find_mount(resolve(file), root);
  if (!mount) return std::nullopt;

  const auto warning = [&](std::string_view place, std::string_view better) {
    return fmt::format("{} is on {}, so reading experts from it will be slow; move it to {}",
                       file.string(), place, better);
  };
  if (is_windows_drive(*mount)) {
    return warning("a Windows drive", "WSL's own file system, such as your home folder");
  }
  if (std::ranges::find(kNetworkFileSystems, mount->type) != kNetworkFileSystems.end()) {
    return warning(fmt::format("a network mount ({})", mount->type), "a local SSD");
  }
  if (spins(block_device(*mount, root))) return warning("a spinning disk", "an SSD");
  return std::nullopt;
}

}  // namespace spillway
