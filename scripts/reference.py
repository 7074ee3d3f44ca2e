"""Writes docs/reference-command.md and docs/reference-import.md from the code: make docs."""

import ast
import inspect
import re
from importlib import import_module
from pathlib import Path

import click

from sgetools.cli.main import root

DOCS = Path(__file__).parent.parent / "docs"
NOTICE = "<!-- Written by `make docs`: edit the code, not this page. -->"
PACKAGES = ("", ".admin", ".arrays", ".gram", ".licenses", ".parallel", ".sandbox", ".services")
# Nobody imports these, but `Cell` hands them out.
HANDED_OUT = {
    "sgetools.engine.accounting": ["AccountingRecord"],
    "sgetools.engine.config": ["Config"],
    "sgetools.engine.hosts": ["ClusterQueue", "Host", "QueueInstance"],
    "sgetools.engine.qrsh": ["CommandResult", "Session"],
    "sgetools.engine.qsub": ["Submission"],
    "sgetools.engine.results": ["TaskResult"],
}


def pages():
    return {
        DOCS / "reference-command.md": page("Command reference", command(root, "sgetools")),
        DOCS / "reference-import.md": page("Import reference", imports()),
    }


def page(title, blocks):
    return "\n\n".join([f"# {title}", NOTICE, *filter(None, blocks)]) + "\n"


def command(cmd, name):
    """From the parameters themselves, since click's own layout differs between its releases."""
    arguments = [usage(param) for param in cmd.params if isinstance(param, click.Argument)]
    yield f"{'#' * min(max(name.count(' '), 1) + 1, 3)} {' '.join([name, *arguments])}"
    text = inspect.cleandoc(f"{cmd.help}").replace("\b\n", "")
    for paragraph in [*text.split("\n\n"), cmd.epilog or ""]:
        is_verbatim = paragraph.startswith("Example") or "\n  " in f"\n{paragraph}"
        yield f"```text\n{paragraph}\n```" if is_verbatim else paragraph
    options = [param for param in cmd.params if isinstance(param, click.Option)]
    yield "\n".join(option(param) for param in options if not param.hidden)
    if isinstance(cmd, click.Group):
        context = click.Context(cmd)
        for child_name in cmd.list_commands(context):
            if not (child := cmd.get_command(context, child_name)).hidden:
                yield from command(child, f"{name} {child_name}")


def usage(argument):
    word = argument.metavar or argument.name.upper() + "..." * (argument.nargs == -1)
    return word if argument.required or word.startswith("[") else f"[{word}]"


def option(param):
    flags = ", ".join([*param.opts, *param.secondary_opts])
    if not (param.is_flag or param.count):
        choices = "|".join(map(str, getattr(param.type, "choices", ())))
        flags += f" {param.metavar or choices or param.opts[-1].lstrip('-').upper()}"
    notes = ["Required." * param.required, " ".join((param.help or "").split())]
    if param.show_default:
        notes.append(f"[default: {param.default}]")
    return " ".join(filter(None, [f"- `{flags}`", *notes]))


def imports():
    for package in (import_module(f"sgetools{suffix}") for suffix in PACKAGES):
        yield from (f"## {package.__name__}", package.__doc__)
        for name in sorted(package.__all__, key=str.lower):
            yield from definition(name, getattr(package, name))
    yield "## What a Cell hands out"
    for module, names in HANDED_OUT.items():
        for name in names:
            yield from definition(name, getattr(import_module(module), name))


def definition(name, value):
    yield f"### {name}"
    if not (inspect.isclass(value) or inspect.isfunction(value)):
        return
    node = syntax(value)
    if inspect.isfunction(value):
        yield from (f"`{signature(node, name)}`", ast.get_docstring(node))
        return
    yield ast.get_docstring(node)
    ours = [base for base in value.__mro__ if base.__module__.startswith("sgetools")]
    yield "\n".join(line for base in ours for line in members(syntax(base), name))


def syntax(value):
    return ast.parse(inspect.getsource(value)).body[0]


def signature(node, name):
    parameters = re.sub(r"^(self|cls)(, )?", "", ast.unparse(node.args))
    returns = ast.unparse(node.returns)
    return f"{name}({parameters})" + (f" -> {returns}" if returns != "None" else "")


def members(node, class_name):
    for member, following in zip(node.body, [*node.body[1:], None]):
        if isinstance(member, ast.FunctionDef):
            name = class_name if member.name == "__init__" else member.name
            is_property = any("property" in ast.unparse(d) for d in member.decorator_list)
            head = f"{name}: {ast.unparse(member.returns)}" if is_property else None
            head, text = head or signature(member, name), ast.get_docstring(member)
        elif isinstance(member, (ast.AnnAssign, ast.Assign)):
            head = re.sub(r" = field\(.*", "", ast.unparse(member))
            text = following.value.value if isinstance(following, ast.Expr) else ""
        else:
            continue
        if not head.startswith("_"):
            yield " ".join([f"- `{head}`", *(text or "").split()])


if __name__ == "__main__":
    for path, content in pages().items():
        path.write_text(content)
