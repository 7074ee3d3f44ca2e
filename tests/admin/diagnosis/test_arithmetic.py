from hypothesis import given
from hypothesis import strategies as st

from sgetools.admin.diagnosis.amounts import amount, same_host, spelled
from sgetools.admin.diagnosis.placement import Cause, Limit, Place, Placement, ever, now
from sgetools.engine.hosts import QueueInstance

SLOTS = Cause("slots")


@given(st.integers(0, 2**50), st.sampled_from(["INT", "TIME", "MEMORY"]))
def test_spelled_value_is_close_and_never_larger(value, kind):
    value = value if kind == "MEMORY" else value % 2**31
    assert value * 0.99 - 1 <= amount(spelled(value, kind)) <= value


@given(
    st.lists(st.lists(st.integers(0, 6), min_size=1, max_size=3), min_size=1, max_size=4),
    st.integers(0, 8),
    st.integers(0, 20),
    st.integers(1, 12),
)
def test_slots_by_allocation_rule(hosts, on_host, in_pe, wanted):
    places = []
    for host, queues in enumerate(hosts):
        for queue, free in enumerate(queues):
            instance = QueueInstance(f"q{queue}", f"n{host}", "", 6, 0, 0, {})
            limits = (
                Limit(SLOTS, instance.name, 99, free),
                Limit(SLOTS, instance.host, 99, on_host),
                Limit(Cause("pe-slots"), "global", 99, in_pe),
            )
            places.append(Place(instance, limits))
    free = [min(sum(queues), on_host) for queues in hosts]
    expected = {
        "$pe_slots": min(max(free), in_pe),
        "$fill_up": min(sum(free), in_pe),
        "2": 2 * min(sum(slots >= 2 for slots in free), in_pe // 2),
    }
    for rule, most in expected.items():
        placement = Placement(places, wanted, rule)
        assert placement.most(now) == most
        if rule != "2" and most < wanted:
            blamed = placement.blame(now, ever)
            assert placement.fits(lambda x, blamed=blamed: x.ever if x.cause in blamed else x.now)


def test_host_pattern_may_leave_the_domain_out():
    assert same_host("node1|node2", "Node2.example.org")
    assert not same_host("node1|node2", "node3.example.org")
