from sgetools.licenses import prepare_bootstrap
from sgetools.licenses.settings import settings_path
from sgetools.licenses.totals import license_total


def test_totals_of_each_kind_of_licence_whatever_is_in_use(sge_sandbox, cell):
    prepare_bootstrap(cell, mapping={"glide": "IMPACT_GLIDE"}).plan().apply()
    with settings_path(cell).open("a") as file:
        file.write(
            '[licenses.own]\ntotal = 6\n[licenses.any]\nelements = ["glide", "IMPACT_MAIN"]\n'
        )
    with sge_sandbox.licenses.checkout("IMPACT_GLIDE", 39):
        totals = [license_total(cell, name) for name in ("glide", "own", "any", "slots")]
    assert totals == [40, 6, 60, None]
