#!/bin/sh
# qconf's "editor": shows the template of a new object, then fails so that nothing is added.
cat "$1"
exit 1
