#!/bin/sh
# Gets the Debian packages that are named and missing, and Grid Engine's binaries.
# It asks nothing, leaves no service running or enabled, and changes no existing cell.
set -eu

GRID_ENGINE='gridengine-common gridengine-client gridengine-exec gridengine-master'
# Where sgetools/sandbox/installation.py looks for packages that were only unpacked.
UNPACKED=/usr/local/lib/sgetools/gridengine
POLICY=/usr/sbin/policy-rc.d

missing() {
    for package; do
        dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null | grep -qx installed ||
            printf '%s ' "$package"
    done
}

has_cell() {
    [ -n "${SGE_ROOT:-}" ] || command -v qconf >/dev/null ||
        ls /var/lib/gridengine/*/common/bootstrap >/dev/null 2>&1
}

services() { ls /etc/init.d 2>/dev/null || true; }

finish() {
    for service in $(services); do
        grep -qxF "$service" "$scratch/services" || update-rc.d "$service" disable || true
    done
    rm -f "$POLICY"
    [ ! -e "$POLICY.sgetools" ] || mv "$POLICY.sgetools" "$POLICY"
    rm -rf "$scratch"
}

forbid_service_starts() {
    # A run that was killed has left our policy in place, and the site's own beside it.
    if [ -e "$POLICY" ] && ! grep -q 'sgetools set-up' "$POLICY"; then
        mv "$POLICY" "$POLICY.sgetools"
    fi
    printf '#!/bin/sh\n# sgetools set-up\nexit 101\n' >"$POLICY"
    chmod 755 "$POLICY"
}

apt_get() {
    DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 \
        apt-get -qq -y -o DPkg::Lock::Timeout=300 -o Dpkg::Use-Pty=0 \
        -o Dpkg::Options::=--force-confold "$@" </dev/null
}

install_packages() { apt_get install --no-install-recommends --no-upgrade --no-remove "$@" >&2; }

# The packages' own scripts rewrite a cell's files, so beside a cell they are only unpacked.
# shellcheck disable=SC2086
unpack_grid_engine() {
    libraries=$(apt-cache depends --important $GRID_ENGINE | awk '$1 == "Depends:" && $2 ~ /^lib/ {print $2}')
    install_packages $libraries tcsh
    (cd "$scratch" && apt_get -o APT::Sandbox::User=root download $GRID_ENGINE)
    mkdir -p "$UNPACKED.new"
    for archive in "$scratch"/*.deb; do dpkg -x "$archive" "$UNPACKED.new"; done
    mv "$UNPACKED.new" "$UNPACKED"
}

# shellcheck disable=SC2086
install_as_root() {
    engine=$1
    shift
    PATH=$PATH:/usr/sbin:/sbin
    umask 022
    scratch=$(mktemp -d)
    services >"$scratch/services"
    trap finish EXIT
    trap 'exit 130' INT TERM HUP
    forbid_service_starts
    apt_get update
    [ $# -eq 0 ] || install_packages "$@"
    case $engine in
    unpack) unpack_grid_engine ;;
    install)
        echo 'gridengine-common shared/gridengineconfig boolean false' | debconf-set-selections
        install_packages $GRID_ENGINE
        ;;
    esac
}

if [ "${1:-}" = --as-root ]; then
    shift
    install_as_root "$@"
    exit
fi

if ! command -v apt-get >/dev/null; then
    cat >&2 <<MESSAGE
This is not Debian or Ubuntu, so install these yourself: Grid Engine with sge_qmaster and
sge_execd (set SGE_ROOT to it), util-linux, and your system's packages for:
    $*
Then run make again with SYSTEM_PACKAGES=no.
MESSAGE
    exit 1
fi

wanted=$(missing "$@")
# shellcheck disable=SC2086
if [ -z "$(missing $GRID_ENGINE)" ] || [ -d "$UNPACKED" ]; then
    engine=present
elif has_cell; then
    engine=unpack
else
    engine=install
fi
[ -n "$wanted" ] || [ $engine != present ] || exit 0

echo "Getting system packages: $wanted(Grid Engine: $engine)" >&2
sudo=
if [ "$(id -u)" -ne 0 ]; then
    sudo=$(command -v sudo) || {
        echo "That needs root, and there is no sudo. As root, run: sh $0 $*" >&2
        exit 1
    }
fi
# shellcheck disable=SC2086
exec $sudo sh "$0" --as-root $engine $wanted
