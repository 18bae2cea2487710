# shellcheck shell=bash
# A throw-away Debian 12 for tests that install things. Source this file, as root.
#
# The machine is a minimal debootstrap in namespaces of its own, whose root is an unprivileged user
# of the host. Until it boots it shares the host's network, to reach the mirror that the host's apt
# uses; once booted it has none. The debootstrap is kept in LBRD_DEBOOTSTRAP for later runs.
set -Eeuo pipefail
trap 'echo "failed at ${BASH_SOURCE[0]##*/}:$LINENO: $BASH_COMMAND" >&2' ERR
stress=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
checkout=${stress%/tests/stress}
: "${LBRD_DEBOOTSTRAP:=/var/cache/lbrd-tests/bookworm.tar}"
first_uid=100000
machine_env=(env -i PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin HOME=/root DEBIAN_FRONTEND=noninteractive)
work=$(mktemp -d /var/tmp/lbrd-machine.XXXXXX)
root=$work/root
cgroup=$(findmnt -fnt cgroup2 -o TARGET)/${work##*/}
init=

step() { printf '\n== %s, at %ss\n' "$*" "$SECONDS"; }

as_machine_root() { nsenter --user --target "$namespace" "$@"; }

debootstrap_once() {
  local mirror
  [[ ! -e $LBRD_DEBOOTSTRAP ]] || return 0
  # shellcheck disable=SC2016 # apt expands this
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
  debootstrap --variant=minbase bookworm "$work/base" "$mirror" | tail -n 1
  mkdir -p "${LBRD_DEBOOTSTRAP%/*}"
  tar -C "$work/base" --exclude='./dev/*' --exclude='*.deb' -cf "$LBRD_DEBOOTSTRAP.part" .
  mv "$LBRD_DEBOOTSTRAP.part" "$LBRD_DEBOOTSTRAP"
}

# Replaces the machine with a fresh one.
machine_new() {
  machine_halt
  debootstrap_once
  rm -rf "$root"
  install -d -o $first_uid -g $first_uid "$root"
  as_machine_root tar -C "$root" -x <"$LBRD_DEBOOTSTRAP"
  as_machine_root cp /etc/hosts /etc/resolv.conf "$root/etc"
}

# machine_copy FOLDER FILE...: copies files of the host into a folder of the machine.
machine_copy() {
  local file
  as_machine_root mkdir -p "$root$1"
  for file in "${@:2}"; do
    tar -C "$(dirname "$file")" -c "${file##*/}" | as_machine_root tar -C "$root$1" -x --no-same-owner
  done
}

# machine_clone FOLDER [COMMIT]: a fresh clone of the checkout, by default at its last commit, as /FOLDER/lbrd.
machine_clone() {
  rm -rf "$work/lbrd"
  git clone --quiet "file://$checkout" "$work/lbrd"
  git -C "$work/lbrd" checkout --quiet "${2:-HEAD}"
  machine_copy "$1" "$work/lbrd"
}

# machine COMMAND...: runs a command there, as its root.
machine() {
  if [[ $init ]]; then
    nsenter --all --root --wd --target "$init" "${machine_env[@]}" "$@"
  else
    as_machine_root unshare --mount --pid --kill-child "${machine_env[@]}" sh -s "$root" "$@" <"$stress/enter"
  fi
}

machine_install() {
  machine sh -c 'apt-get -qq update && apt-get -qq install --no-install-recommends "$@"' - "$@" >"$work/apt.log" 2>&1 ||
    { cat "$work/apt.log" && false; }
}

# Starts systemd as the machine's first process. It takes over the cgroup that it starts in.
machine_boot() {
  mkdir "$cgroup"
  chown -R $first_uid:$first_uid "$cgroup"
  (
    echo $BASHPID >"$cgroup/cgroup.procs"
    exec nsenter --user --target "$namespace" unshare --mount --pid --net --uts --ipc --cgroup --kill-child \
      "${machine_env[@]}" container=test sh -s "$root" /lib/systemd/systemd
  ) <"$stress/enter" >"$work/boot.log" 2>&1 &
  disown
  until init=$(pgrep --parent $! --exact systemd) && [[ -S /proc/$init/root/run/systemd/private ]]; do
    kill -0 $! || { cat "$work/boot.log" && false; }
    sleep 0.1
  done
  machine systemctl start multi-user.target
}

machine_halt() {
  [[ -d $cgroup ]] || return 0
  echo 1 >"$cgroup/cgroup.kill"
  while grep -q 'populated 1' "$cgroup/cgroup.events"; do sleep 0.1; done
  find "$cgroup" -depth -type d -exec rmdir {} +
  init=
}

# Puts the lbrd that is installed in the booted machine through tests/stress/service.
machine_test_service() {
  LBRD_FIXTURES=$work/fixtures PYTHONPATH=$checkout/tests/e2e python3 -B - "$work" <<'END'
import shutil, sys
from lib import fixtures
program = fixtures.sqlite()
shutil.copy(program.elf, sys.argv[1])
shutil.copy(program.sampled, sys.argv[1])
with open(f"{sys.argv[1]}/perf2bolt.fdata", "wb") as answer:
    answer.write(program.answer(program.sampled))
END
  machine_copy /srv "$stress/service" "$work"/{sqlite,sampled.preagg,perf2bolt.fdata}
  machine /srv/service || { machine journalctl --no-pager --lines=40 --unit='lbrd*' && false; }
}

chmod 755 "$work"
unshare --user sleep infinity &
namespace=$!
trap 'machine_halt; kill $namespace; rm -rf "$work"' EXIT
until [[ $(</proc/$namespace/comm) == sleep ]]; do sleep 0.01; done
echo "0 $first_uid 65536" >/proc/$namespace/uid_map
echo "0 $first_uid 65536" >/proc/$namespace/gid_map
