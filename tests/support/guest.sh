#!/usr/bin/env bash
# Runs a command in an emulated Linux machine, for the sake of two devices that few hosts have:
#   rxe0     the kernel's Soft-RoCE RDMA device, on dummy0 (192.0.2.1, which exists in the guest only)
#   ivshmem  with WINDOW=FILE, a PCI device whose BAR is that file; the guest finds it at $WINDOW_BAR
# The command runs as root in the current folder, with an empty environment. It sees the host's files
# read-only, can write to /run and /dev/shm, and has no network card.
#
# usage: [WINDOW=FILE] [LIMIT_S=300] guest.sh COMMAND [ARGUMENT...]
# status: the command's; 77 if no guest can run here; 125 if the guest ended before the command
# With TEST_REQUIRE_GUEST=1, as in CI, a guest that cannot start gives 125, so that tests fail rather than skip.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

drivers=(virtio_pci 9pnet_virtio 9p dummy veth bridge crc32_generic ib_uverbs rdma_rxe)
cache=${XDG_CACHE_HOME:-${HOME:-/tmp}/.cache}/troupe
image=$cache/guest-$(cksum <<<"${drivers[*]}" | cut -d' ' -f1)

skip() {
  if [[ -n ${TEST_REQUIRE_GUEST:-} ]]; then
    echo "guest.sh: no guest can start, since $*" >&2
    exit 125
  fi
  echo "guest.sh: skipped, since $*" >&2
  exit 77
}

require() {
  local tool
  for tool in "$@"; do
    command -v "$tool" >/dev/null || skip "$tool is not installed (./dev test installs it)"
  done
}

# Leaves Debian's kernel package in the current folder. The arguments are options for apt.
download_kernel() {
  local package
  package=$(apt-cache "$@" depends linux-image-amd64 2>/dev/null | awk '$1 == "Depends:" {print $2; exit}')
  [[ -n $package ]] && apt-get "$@" download -qq "$package" 2>>apt.log
}

unpack_kernel() {
  require apt-get dpkg-deb depmod modprobe
  if ! download_kernel; then
    # The system's lists are missing or stale. Private ones need no root.
    mkdir -p lists/partial
    local options=(-o "Dir::State::Lists=$PWD/lists" -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache=)
    apt-get "${options[@]}" update -qq 2>>apt.log || true
    download_kernel "${options[@]}" || skip "apt cannot fetch Debian's linux-image-amd64. $(tail -n 2 apt.log)"
  fi
  dpkg-deb --extract linux-image-*.deb kernel
  [[ -e kernel/lib ]] || ln -s usr/lib kernel/lib
}

# The kernel, and the drivers numbered in the order in which they must be loaded.
make_image() (
  mkdir -p "$job/unpacked/image/drivers"
  cd "$job/unpacked"
  unpack_kernel
  version=$(basename kernel/lib/modules/*)
  depmod --basedir kernel "$version"
  number=100
  while read -r file; do
    target=image/drivers/$((number++)).ko
    if [[ $file == *.xz ]]; then busybox xzcat "$file" >"$target"; else cp "$file" "$target"; fi
  done < <(modprobe --dirname kernel --set-version "$version" --show-depends --all "${drivers[@]}" |
    awk '$1 == "insmod" && !listed[$2]++ {print $2}')
  cp "kernel/boot/vmlinuz-$version" image/kernel
  # Two steps, so that the image appears whole or not at all.
  rm -rf "$image.new"
  mv image "$image.new"
  mv "$image.new" "$image"
  rm -rf "$job/unpacked"
)

# The guest's /run and /dev/shm hide the host's. This names what lies there and is needed all the same.
hidden_folders() {
  printf '%s\n' "$PWD" "$@" | { grep -oE '^(/run|/dev/shm)/[^/]+' || true; } | sort -u
}

write_first_process() {
  cat <<'INIT'
#!/busybox sh
/busybox mkdir -p /bin /host /whole
/busybox --install -s /bin
for driver in /drivers/*; do insmod "$driver" 2>/dev/null; done
mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 host /whole
mount --bind /whole /host
mount -t proc proc /host/proc
mount -t sysfs sys /host/sys
mount -t devtmpfs dev /host/dev
mkdir /host/dev/shm
ln -s /proc/self/fd /host/dev/fd
mount -t tmpfs shm /host/dev/shm
mount -t tmpfs run /host/run
while read -r folder; do
  mkdir "/host$folder" && mount --bind "/whole$folder" "/host$folder"
done </hidden
mkdir /host/run/guest
mount -t 9p -o trans=virtio job /host/run/guest
cp /busybox /host/run/guest-busybox
# A mere chroot would forbid new user namespaces.
cd /host && mount --move . / && exec chroot . /bin/bash /run/guest/main
INIT
}

write_main() {
  cat <<'MAIN'
export PATH=/usr/sbin:/usr/bin:/sbin:/bin TMPDIR=/run HOME=/run
ulimit -l unlimited
ip link set lo up
ip address add 192.0.2.1/24 dev dummy0
ip link set dummy0 up
rdma link add rxe0 type rxe netdev dummy0
for device in /sys/bus/pci/devices/*; do
  if [[ $(<"$device/vendor") == 0x1af4 && $(<"$device/device") == 0x1110 ]]; then
    export WINDOW_BAR=$device/resource2
  fi
done
MAIN
  printf '(cd %q && exec' "$PWD"
  printf ' %q' "$@"
  cat <<'MAIN'
) </dev/null
echo $? >/run/guest/status
stty onlcr  # returns once the console has sent everything
exec -a poweroff /run/guest-busybox -f
MAIN
}

if (($# == 0)); then
  sed -n '2,10s/^# \?//p' "$0" >&2
  exit 2
fi
[[ $(uname -m) == x86_64 ]] || skip "the guest runs this host's programs, and is x86-64"
require qemu-system-x86_64 busybox cpio flock ip rdma
! ldd "$(command -v busybox)" &>/dev/null || skip "busybox is not the one from busybox-static"
mkdir -p "$cache" || skip "the guest's kernel cannot be kept in $cache; set XDG_CACHE_HOME"

job=$(mktemp -d)
emulator=
trap '[[ -z $emulator ]] || kill "$emulator" 2>/dev/null; rm -rf "$job"' EXIT
trap 'exit 143' TERM INT
{
  flock 9
  [[ -d $image ]] || make_image
} 9>"$cache/guest.lock"

mkdir "$job/root" "$job/exchange"
cp -r "$image/drivers" "$(command -v busybox)" "$job/root"
hidden_folders "$@" >"$job/root/hidden"
write_first_process >"$job/root/init"
chmod +x "$job/root/init"
(cd "$job/root" && find . | cpio --create --format=newc --quiet) >"$job/initrd"
write_main "$@" >"$job/exchange/main"

# Emulating AVX and the kernel's defences against speculation would make the tests half again as slow.
machine=(-accel 'tcg,thread=multi' -cpu Westmere -smp 2 -m 2G -nodefaults -nic none -display none -no-reboot
  -serial stdio -kernel "$image/kernel" -initrd "$job/initrd" \
  -append 'console=ttyS0 loglevel=0 panic=-1 mitigations=off'
  -virtfs 'local,mount_tag=host,path=/,readonly=on,security_model=none,multidevs=remap'
  -virtfs "local,mount_tag=job,path=$job/exchange,security_model=none")
if [[ -n ${WINDOW:-} ]]; then
  machine+=(-object "memory-backend-file,id=window,mem-path=$WINDOW,size=$(stat -c %s "$WINDOW"),share=on"
    -device 'ivshmem-plain,memdev=window')
fi

# In the background, so that a signal to this script ends the guest too.
timeout --foreground "${LIMIT_S:-300}" qemu-system-x86_64 "${machine[@]}" </dev/null &
emulator=$!
wait "$emulator" || true
emulator=
if [[ ! -s $job/exchange/status ]]; then
  echo "guest.sh: the guest crashed, or passed its limit of ${LIMIT_S:-300} s, before the command ended" >&2
  exit 125
fi
exit "$(<"$job/exchange/status")"
