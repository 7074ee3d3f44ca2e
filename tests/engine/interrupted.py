"""python interrupted.py COUNT SCRIPT ARGUMENT...

Runs sgetools with the arguments. Just before its change number COUNT, to a file or to the cell,
a shell runs SCRIPT, in which $PPID is sgetools.
"""

import os
import re
import signal
import subprocess
import sys

from sgetools.cli.main import main

count, script = int(sys.argv.pop(1)), sys.argv.pop(1)


def watch(event, arguments):
    global count
    if event == "subprocess.Popen":
        program, option = [*arguments[1], ""][:2]
        changes = program.endswith("qconf") and re.match(r"-([AMd]|mattr|a[hsmo]$)", option)
    else:
        path = event in ("os.rename", "os.remove") and str(arguments[event == "os.rename"])
        changes = path and path.startswith(os.environ["SGE_ROOT"])
    if changes:
        count -= 1
        if count == 0:
            subprocess.run(script, shell=True)


# As at a terminal, even where the tests run in the background.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
sys.addaudithook(watch)
main()
