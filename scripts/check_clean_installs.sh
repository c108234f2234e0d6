#!/usr/bin/env bash
# Tries each way of installing in a minimal Debian of this machine's release, which at first has no
# compiler and none of our libraries. It needs root, and what `make wheel deb` built.
set -euo pipefail
cd "$(dirname "$0")/.."

system=$(mktemp --directory)
trap 'rm -rf --one-file-system "$system"' EXIT
chmod a+rx "$system"
debootstrap --variant=minbase --include=ca-certificates,git,python3-venv \
  "$(. /etc/os-release && echo "$VERSION_CODENAME")" "$system" > /dev/null
for file in /etc/hosts /etc/resolv.conf /etc/ssl/certs/ca-certificates.crt; do
  cp --dereference "$file" "$system$file"
done
git clone --quiet . "$system/tiercel"
cp dist/tiercel-*.{whl,tar.gz} build/release/tiercel_*.deb "$system/opt"

# The mount of /proc, without which $ORIGIN means nothing, ends with the command.
inside() {
  echo "== $1"
  unshare --mount --fork --mount-proc="$system/proc" chroot "$system" env --ignore-environment \
    PATH=/usr/sbin:/usr/bin HOME=/root DEBIAN_FRONTEND=noninteractive \
    PIP_CERT=/etc/ssl/certs/ca-certificates.crt PIP_QUIET=1 bash -euo pipefail -c "$2"
}

inside 'The wheel' '
  python3 -m venv /wheel
  /wheel/bin/pip install /opt/*.whl
  /tiercel/scripts/check_installed.sh /wheel'

inside 'The Debian package' '
  apt-get update > /dev/null
  apt-get install --yes --no-install-recommends /opt/*.deb > /dev/null
  cd /tiercel/examples/demo
  tiercel run model.onnx sample.png --labels labels.txt | grep "Ankle boot"'

inside 'The sdist, after the one command that its first build names' '
  python3 -m venv /sdist
  if /sdist/bin/pip install /opt/*.tar.gz > /first.log 2>&1; then exit 1; fi
  $(grep --only-matching --max-count 1 "apt-get install .*" /first.log) --yes > /dev/null
  /sdist/bin/pip install /opt/*.tar.gz
  /tiercel/scripts/check_installed.sh /sdist'

inside 'A program against the Debian package' '
  cmake -S /tiercel/tests/install -B /user -G Ninja > /dev/null
  cmake --build /user
  cd /tiercel/examples/demo
  /user/classify model.onnx sample.png | grep "^class 9,"
  apt-get remove --yes tiercel > /dev/null'

inside 'The repository' '
  python3 -m venv /git
  /git/bin/pip install git+file:///tiercel
  /tiercel/scripts/check_installed.sh /git'

inside 'CMake, with clang' '
  apt-get install --yes --no-install-recommends clang > /dev/null
  export CXX=clang++
  cd /tiercel
  cmake --preset release > /dev/null
  cmake --build build/release > /build.log || { cat /build.log; exit 1; }
  tests/install/check.sh /tiercel/build/release'
echo 'Every way of installing works.'
