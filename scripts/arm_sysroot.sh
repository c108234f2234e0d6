#!/usr/bin/env bash
# Unpacks the arm64 builds of the named Debian packages, and all that they depend on, into
# build/arm-root, and adds two scripts that run Arm programs under qemu. apt keeps its lists and
# downloads in that folder too, so the host's packages stay as they are.
set -euo pipefail

root="$(cd "$(dirname "$0")/.." && pwd)/build/arm-root"
state="$root/apt"
rm -rf "$root"
mkdir -p "$state/lists/partial" "$state/archives/partial"
touch "$state/status"
# The host's hooks would tend the host's own caches.
printf '#clear APT::Update::%s;\n' Pre-Invoke Post-Invoke Post-Invoke-Success > "$state/apt.conf"

apt=(apt-get --quiet --yes --config-file "$state/apt.conf"
  -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id --user --name)"
  -o Dir::State="$state" -o Dir::State::status="$state/status" -o Dir::Cache="$state")
"${apt[@]}" update
"${apt[@]}" install --download-only --no-install-recommends "$@"
for package in "$state"/archives/*.deb; do
  dpkg-deb --extract "$package" "$root"
done
rm -rf "$state"

# An absolute link would lead to the host's file of that name.
find "$root" -type l -lname '/*' -print0 | while IFS= read -r -d '' link; do
  ln --symbolic --force --relative --no-target-directory "$root$(readlink "$link")" "$link"
done

# ONNX Runtime, which some tests compare with, crashes on the host's description of its processors.
mkdir "$root/proc"
for ((core = 0; core < $(nproc --all); ++core)); do
  printf 'processor\t: %d\nFeatures\t: fp asimd\nCPU implementer\t: 0x41\n' "$core"
  printf 'CPU architecture: 8\nCPU variant\t: 0x0\nCPU part\t: 0xd08\nCPU revision\t: 3\n\n'
done > "$root/proc/cpuinfo"

# The Cortex-A72 has ARMv8.0 and no more, so code that needs a later extension fails here.
cat > "$root/emulate" << END
#!/bin/sh
exec qemu-aarch64 -cpu cortex-a72 -L "$root" "\$@"
END
# Python takes this script for itself, so the processes that it starts are emulated too.
cat > "$root/usr/bin/emulated-python" << END
#!/bin/sh
exec "$root/emulate" -0 "\$0" "$root/usr/bin/python3" "\$@"
END
chmod +x "$root/emulate" "$root/usr/bin/emulated-python"
