"""Installing and removing a parallel environment, each as one plan."""

from __future__ import annotations

import dataclasses
import os
import re
import stat
from collections.abc import Collection, Mapping
from pathlib import Path

from sgetools.core.errors import ConflictError, InputError
from sgetools.core.files import StrPath, plan_delete
from sgetools.core.plan import Plan, Step, note
from sgetools.core.stamped import plan_remove_script
from sgetools.engine.attachment import PE_LIST
from sgetools.engine.cell import Cell
from sgetools.engine.field_values import same_value
from sgetools.engine.qstat import list_jobs
from sgetools.parallel import profile as profiles
from sgetools.parallel.manifest import MANIFEST, Manifest, installed_in, read_manifest
from sgetools.parallel.profile import Profile
from sgetools.parallel.scripts import SCRIPTS, plan_scripts


def plan_install(
    cell: Cell,
    profile: Profile | StrPath,
    *,
    name: str | None = None,
    queues: Collection[str] = (),
    folder: StrPath | None = None,
    slots: int | None = None,
    allocation_rule: str | None = None,
    mpi_host: str | None = None,
    replace: bool = False,
) -> Plan:
    """Write the scripts, create the PE and attach it to the queues.

    On a PE that is already ours, an option that is not given keeps its value.
    """
    profile = profiles.load_profile(profile)
    name = profiles.check_pe_name(name or profile.name)
    existing = cell.config.find("pe", name)
    old_folder, old = (existing and installed_in(existing)) or (None, None)
    target = _check_folder(Path(folder or old_folder or _default_folder(cell, name)), name)
    _refuse_closed_folder(target, cell)
    tight = _tight_fields(profile, target)
    if existing and not replace:
        _refuse_site_settings(existing, old, tight)

    manifest = Manifest(name, profile.name, mpi_host, tight)
    if old:
        known = (*old.former_folders, str(old_folder))
        former = {os.path.realpath(each) for each in known} - {os.path.realpath(target)}
        manifest = dataclasses.replace(
            manifest,
            mpi_host=mpi_host or old.mpi_host,
            replaced=old.replaced,
            replaced_queues=old.replaced_queues,
            former_folders=sorted(former),
        )
    elif existing:
        places = PE_LIST.places_of(name, cell.config.all("queue"))
        manifest = dataclasses.replace(manifest, replaced=dict(existing), replaced_queues=places)

    fields: dict[str, str | int] = dict(tight)
    is_new = not old or old.profile != profile.name
    if slots is not None or is_new:
        fields["slots"] = profiles.check_slots(profile.slots if slots is None else slots)
    if allocation_rule is not None or is_new:
        rule = profile.allocation_rule if allocation_rule is None else allocation_rule
        fields["allocation_rule"] = profiles.allocation_rule(rule)

    scripts = plan_scripts(profile, target, mpi_host=manifest.mpi_host, replace=replace)
    pe, record = cell.config.plan("pe", {name: fields}), manifest.plan_save(target)
    # In this order, a run that was killed anywhere leaves a PE that the next run knows as ours.
    plan = scripts + (pe + record if target == old_folder else record + pe)
    plan += PE_LIST.plan_attach(cell.config, name, [queues] if isinstance(queues, str) else queues)
    if target != old_folder:
        plan += note(f"Every node must see {target}. To check: sgetools pe verify {name}")
    return cell.config.as_manager(plan)


def plan_remove(cell: Cell, name: str) -> Plan:
    """Detach and delete a PE of ours, or bring back the one it replaced, and delete its scripts."""
    existing = cell.config.find("pe", profiles.check_pe_name(name))
    default = _default_folder(cell, name)
    found = existing and installed_in(existing)
    if not found:
        # A removal that was killed leaves only files.
        left = read_manifest(default)
        if existing is None or (left and left.replaced == existing):
            return cell.config.as_manager(_plan_delete_folders(default, name))
        raise ConflictError(
            f"the PE {name} was not installed by sgetools, and stays. To delete it anyway, take "
            f"it off its queues and run: qconf -dp {name}"
        )
    folder, manifest = found
    record, erasure = _plan_reminder(manifest, folder, default)
    plan = record + PE_LIST.plan_detach(cell.config, name, keep=manifest.replaced_queues)
    plan += cell.config.plan("pe", {name: manifest.replaced})
    if manifest.replaced:
        # qconf refuses to delete a PE that is in use, but would let us change one.
        _refuse_if_running(cell, name)
        plan += note(f"{name} is again the PE that it was before --replace.")
    return cell.config.as_manager(plan + _plan_delete_folders(folder, name, default) + erasure)


def _default_folder(cell: Cell, name: str) -> Path:
    return cell.common / "sgetools" / "pe" / name


def _check_folder(folder: Path, name: str) -> Path:
    folder = Path(os.path.abspath(folder))
    if not re.fullmatch(r"[\w./+-]+", str(folder), re.ASCII):
        raise InputError(
            f"Grid Engine cannot start scripts in {str(folder)!r}: choose a folder whose path "
            "has only letters, digits and _./+-"
        )
    if (other := read_manifest(folder)) and other.name != name:
        raise ConflictError(f"{folder} holds the scripts of the PE {other.name}: choose another")
    return folder


def _refuse_closed_folder(folder: Path, cell: Cell) -> None:
    # Whoever can use the cell can reach its files, if only through a group.
    passable = {*cell.common.resolve().parents, cell.common.resolve()}
    on_the_way = {each.resolve() for path in (folder, folder.resolve()) for each in path.parents}
    for each in sorted({*on_the_way, folder.resolve()} - passable):
        if each.exists() and not each.stat().st_mode & stat.S_IXOTH:
            raise InputError(
                f"other users cannot enter {each}, so their jobs in this PE would put queues in "
                f"error. Choose another --dir, or run: chmod o+x {each}"
            )


def _tight_fields(profile: Profile, folder: Path) -> dict[str, str]:
    flags = " -catch_rsh" * bool(profile.wrap) + " -unique" * profile.unique
    return {
        "start_proc_args": f"{folder}/startmpi.sh{flags} $pe_hostfile",
        "stop_proc_args": f"{folder}/stopmpi.sh",
        "control_slaves": "TRUE",
        "job_is_first_task": str(profile.job_is_first_task).upper(),
    }


def _refuse_site_settings(
    pe: Mapping[str, str], manifest: Manifest | None, wanted: Mapping[str, str]
) -> None:
    if manifest is None:
        raise ConflictError(
            f"the PE {pe['pe_name']} exists, and was not installed by sgetools. Choose another "
            "--name, or use --replace; `pe remove` then brings it back."
        )
    for field, value in wanted.items():
        if not any(same_value(field, pe[field], ours) for ours in (value, manifest.fields[field])):
            raise ConflictError(
                f"{field} of the PE {manifest.name} was changed by hand to {pe[field]!r}. "
                "To set it again, use --replace."
            )


def _refuse_if_running(cell: Cell, name: str) -> None:
    if running := list_jobs(cell.runner, ["*"], "rs", ["-pe", name]):
        raise ConflictError(f"job {running[0].id} is running in the PE {name}: wait until it ends")


def _plan_reminder(manifest: Manifest, folder: Path, default: Path) -> tuple[Plan, Plan]:
    """Writes, and erases, a record of the scripts' folders where a rerun will look for it.

    Once the PE is deleted, nothing else leads to a folder that the admin chose.
    """
    nearest = next(each for each in (default, *default.parents) if each.exists())
    if folder.resolve() == default.resolve() or not os.access(nearest, os.W_OK):
        return Plan(), _plan_delete_files(default, manifest.name)
    folders = [*manifest.former_folders, str(folder)]
    record = dataclasses.replace(manifest, former_folders=folders).plan_save(default)
    erase = Step(
        f"delete {default / MANIFEST}",
        lambda on_undo: _plan_delete_files(default, manifest.name).take(on_undo),
    )
    return record, Plan((erase,))


def _plan_delete_folders(folder: Path, name: str, but: Path | None = None) -> Plan:
    """The folder's files last, since its manifest names the former folders."""
    manifest = read_manifest(folder)
    former = [Path(each) for each in manifest.former_folders] if manifest else []
    folders = [each for each in former if each.resolve() != folder.resolve()] + [folder]
    return Plan.join(
        _plan_delete_files(each, name)
        for each in folders
        if not but or each.resolve() != but.resolve()
    )


def _plan_delete_files(folder: Path, name: str) -> Plan:
    manifest = read_manifest(folder)
    if manifest is None or manifest.name != name:
        return Plan()
    scripts = Plan.join(plan_remove_script(folder / script) for script in SCRIPTS)
    return scripts + plan_delete(folder / MANIFEST)
