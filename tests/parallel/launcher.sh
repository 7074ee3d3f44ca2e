#!/bin/sh
# Makes the calls that MPICH 1's launchers are documented to make: launcher.sh p4|adf|myrinet
# Each rank prints: rank local|remote in-group|escaped HOST CALLBACK_HOST

if [ "$1" = rank ]; then
    # MPICH 1 makes itself a group leader unless it is told not to.
    if [ "${MPICH_PROCESS_GROUP:-}" = no ]; then
        echo "rank $2 in-group $(hostname) $3"
    else
        setsid -w echo "rank $2 escaped $(hostname) $3"
    fi
    exit
fi

self=${MPI_HOST:-$(hostname)}
case $1 in adf) remote_shell=${P4_RSHCOMMAND:-/usr/bin/rsh} ;; myrinet) remote_shell=ssh ;; *) remote_shell=rsh ;; esac
struck=$([ "$1" != myrinet ] || echo never)
pids=''
while read -r host; do
    if [ -z "$struck" ] && [ "$host" = "$self" ]; then
        struck=yes
        sh "$0" rank local "$self" &
    elif [ "$1" = myrinet ]; then
        $remote_shell -n "$host" "cd $PWD ; env GMPI_MASTER=$self sh $0 rank remote $self" &
    else
        $remote_shell "$host" -l "$(id -un)" -n sh "$0" rank remote "$self" &
    fi
    pids="$pids $!"
done <"$TMPDIR/machines"
for pid in $pids; do wait "$pid" || exit; done
