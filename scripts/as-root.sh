#!/bin/sh
# Runs a command as root, from the checkout. The tests' users must be able to read that, so the
# command alone sees it without any private folder above it, such as your home.
set -eu

if [ "$(id -u)" -ne 0 ]; then
    exec sudo env -u SUDO_USER -u SUDO_UID PYTHONDONTWRITEBYTECODE=1 \
        unshare --mount sh "$0" --uncover "$@"
fi
if [ "$1" = --uncover ]; then
    shift
    checkout=$(pwd -P) private=
    folder=$checkout
    while folder=${folder%/*} && [ -n "$folder" ]; do
        [ -n "$(find "$folder" -maxdepth 0 -perm -o+x)" ] || private=$folder
    done
    if [ -n "$private" ]; then
        mount -t tmpfs -o mode=755 none "$private"
        (umask 022 && mkdir -p "$checkout")
        mount --no-canonicalize --bind . "$checkout"
        cd "$checkout"
    fi
fi
exec "$@"
