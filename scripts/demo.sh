#!/bin/sh
# A tour of the main uses. `make demo` runs it on the head of a three-node sandbox.
set -eu

title() { printf '\n## %s\n' "$1"; }
type_in() {
    printf '$ %s\n' "$1"
    eval "$1"
}
await_state() {
    tries=300
    until sgetools jobs | grep -q "^[0-9]* *$1 .* $2 "; do
        [ $((tries -= 1)) -gt 0 ] || { echo "the job $1 did not reach state $2" >&2 && exit 1; }
        sleep 0.1
    done
}

cp "$(dirname "$0")/../mpi/hello.c" "$SGE_ROOT/work"
cd "$SGE_ROOT/work"
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
mpi=$(if command -v mpicc.openmpi >/dev/null; then echo .openmpi; fi)

title 'A real cell of three nodes, from: sgetools sandbox run --nodes 3'
type_in 'sgetools hosts'

title 'An MPI program across the nodes'
type_in 'sgetools pe install openmpi --queue all.q --allocation-rule round_robin'
type_in "mpicc$mpi hello.c -o hello"
type_in "sgetools submit --pe openmpi --slots 3 -o hello.out --wait -- mpiexec$mpi ./hello"
type_in 'sort hello.out'

title 'Licences, from a simulated server with 40 IMPACT_GLIDE and 20 IMPACT_MAIN'
type_in 'sgetools license bootstrap --map i_glide=IMPACT_GLIDE --map i_main=IMPACT_MAIN -C'
type_in 'sgetools license bootstrap --map i_glide=IMPACT_GLIDE --map i_main=IMPACT_MAIN'

title 'Two jobs want 30 tokens each, so the second waits for the first'
type_in 'sgetools submit -N first -l i_glide=30 -- licensed-app IMPACT_GLIDE --tokens 30 --seconds 6'
await_state first r
type_in 'sgetools submit -N second -l i_glide=30 -- licensed-app IMPACT_GLIDE --tokens 30 --seconds 3'
type_in 'sgetools jobs'
await_state second r
type_in 'sgetools jobs'

title 'A desktop takes 15 of IMPACT_MAIN, which leaves 5 for the cluster'
type_in "licensed-app IMPACT_MAIN --tokens 15 --user ann --host desktop -- sh -c '
    sgetools license sync && sgetools license status --now && sgetools license who i_main'"

title 'An array of ten tasks'
type_in "sgetools array submit --range 1001:1019:2 --dir cases --wait -- echo 'case {task}'"
type_in 'sgetools array logs cases --all'
type_in 'cat first.o* second.o*'

title 'Done. The cell and its files are removed now.'
