"""The one table of what qconf can list, show, add, modify and delete."""

# ruff: noqa: E501

from __future__ import annotations

from dataclasses import dataclass

from sgetools.core.errors import unknown


@dataclass(frozen=True)
class Kind:
    """qconf's flags for one kind of object. An empty flag means that there is no such call."""

    name: str
    title: str
    key: str = ""
    """The field that holds an object's name."""
    list: str = ""
    show: str = ""
    add: str = ""
    modify: str = ""
    delete: str = ""
    template: str = ""
    """Opens a new object in the editor, with the fields that this cell's dialect wants."""
    read_only: tuple[str, ...] = ()


def _kind(name: str, title: str, key: str, flags: str, read_only: tuple[str, ...] = ()) -> Kind:
    listing, show, add, modify, delete, template = (f.strip(".") for f in flags.split())
    return Kind(name, title, key, listing, show, add, modify, delete, template, read_only)


_HOST_FACTS = ("load_values", "processors")
# fmt: off
KINDS = {kind.name: kind for kind in (
    #                                                       list    show    add    modify  delete template
    _kind("calendar",    "calendar",       "calendar_name", "-scall  -scal   -Acal  -Mcal   -dcal  -acal"),
    _kind("checkpoint",  "checkpoint environment", "ckpt_name", "-sckptl -sckpt -Ackpt -Mckpt -dckpt -ackpt"),
    _kind("complex",     "complex",        "name",          ".       -sc     .      -Mc     .      ."),
    _kind("config",      "configuration",  "",              "-sconfl -sconf  -Aconf -Mconf  -dconf ."),
    _kind("host",        "execution host", "hostname",      "-sel    -se     -Ae    -Me     -de    -ae", _HOST_FACTS),
    _kind("hostgroup",   "host group",     "group_name",    "-shgrpl -shgrp  -Ahgrp -Mhgrp  -dhgrp -ahgrp"),
    _kind("pe",          "parallel environment", "pe_name", "-spl    -sp     -Ap    -Mp     -dp    -ap"),
    _kind("project",     "project",        "name",          "-sprjl  -sprj   -Aprj  -Mprj   -dprj  -aprj"),
    _kind("queue",       "queue",          "qname",         "-sql    -sq     -Aq    -Mq     -dq    -aq"),
    _kind("quota",       "resource quota set", "name",      "-srqsl  -srqs   -Arqs  -Mrqs   -drqs  -arqs"),
    _kind("scheduler",   "scheduler configuration", "",     ".       -ssconf .      -Msconf .      ."),
    _kind("sharetree",   "share tree",     "",              ".       -sstree -Astree -Mstree -dstree ."),
    _kind("user",        "user",           "name",          "-suserl -suser  -Auser -Muser  -duser -auser"),
    _kind("userset",     "user set",       "name",          "-sul    -su     -Au    -Mu     -dul   -mu"),
    _kind("admin_host",  "admin host",     "",              "-sh     .       -ah    .       -dh    ."),
    _kind("submit_host", "submit host",    "",              "-ss     .       -as    .       -ds    ."),
    _kind("manager",     "manager",        "",              "-sm     .       -am    .       -dm    ."),
    _kind("operator",    "operator",       "",              "-so     .       -ao    .       -do    ."),
)}
# fmt: on
OF_HOSTS = ("host", "config")
"""These are named after a host, or `global`, which qconf does not list."""


def kind_named(name: str) -> Kind:
    if name not in KINDS:
        raise unknown("kind of object", name, KINDS)
    return KINDS[name]
