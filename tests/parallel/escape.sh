#!/bin/sh
# A job that leaves every kind of runaway process on each of its hosts.
# usage: escape.sh job MARK stay|leave [rsh|qrsh]; every runaway has MARK among its arguments.
# shellcheck disable=SC1091,SC2016
role=$1 mark=$2 then=$3

if [ "$role" = job ]; then
    [ ! -r "${TMPDIR:-$TMP}/pe.env" ] || [ "$4" = rsh ] || . "${TMPDIR:-$TMP}/pe.env"
    sed '1d; s/ .*//' "$PE_HOSTFILE" | {
        while read -r host; do
            if [ "$4" = rsh ]; then
                "$TMPDIR/rsh" -n "$host" sh "$0" task "$mark" "$then" &
            else
                "$SGE_ROOT/bin/$ARC/qrsh" -V -inherit -nostdin "$host" sh "$0" task "$mark" "$then" &
            fi
        done
        sh "$0" task "$mark" "$then"
        wait
    }
    exit 0
fi

stay='while :; do sleep 5; done'
{
    setsid sh -c "$stay" "$mark" &
    (sh -c "setsid sh -c '$stay' $mark &" &)
    setsid sh -c "trap '' TERM HUP INT; $stay" "$mark" &
    setsid env -i /bin/sh -c "$stay" "$mark" &
    setsid sh -c 'while :; do setsid sh -c "sleep 2; :" "$0" & sleep 0.1; done' "$mark" &
    # Each link starts the next and ends.
    link='sleep 0.05; sh -c "$1" "$0" "$1" &'
    setsid sh -c "$link" "$mark" "$link" &
} </dev/null >/dev/null 2>&1
touch "$mark.$(hostname)"
if [ "$then" = stay ]; then sleep 600; else until [ -e "$mark.go" ]; do sleep 0.1; done; fi
