"""The life of an epoch: active, then replayed, then retired and reclaimed."""

from collections.abc import Callable

from fencepost_model.limits import V1_CAPACITY
from fencepost_model.store import Context
from fencepost_proto.admin_pb2 import AdvanceRequest, ResizeRequest
from fencepost_proto.history_pb2 import History, HistoryRequest, Profile
from fencepost_proto.state_pb2 import Head, Ledger, Lifecycle


def start(head: Head, profile: Profile) -> None:
    head.lifecycle.profile.CopyFrom(profile)
    head.lifecycle.limits.CopyFrom(profile)
    head.lifecycle.generation += 1
    _set_limits(head.v1, V1_CAPACITY, profile)
    open_epoch(head.lifecycle, head.lifecycle.retired_through + 1)


def open_epoch(lifecycle: Lifecycle, epoch: int) -> None:
    lifecycle.active.CopyFrom(Ledger(epoch=epoch))
    _set_limits(lifecycle.active, lifecycle.limits.epoch_capacity, lifecycle.limits)


def has_room(ledger: Ledger, tenant: str) -> bool:
    """Once false for a tenant it stays false: `HistoryFull` is proof that a request never runs."""
    return ledger.entries < ledger.capacity and not (ledger.share and tenant in ledger.spent)


def count(context: Context, ledger: Ledger) -> None:
    """Note that a receipt was bound."""
    ledger.entries += 1
    ledger.last_bound_us = context.now_us
    if ledger.share:
        ledger.by_tenant[context.tenant] += 1
        if ledger.by_tenant[context.tenant] == ledger.share:
            ledger.spent.append(context.tenant)


def next_step(head: Head) -> Callable[[Context], None] | None:
    """The first maintenance step that applies. The order is part of the public contract."""
    lifecycle = head.lifecycle
    active = lifecycle.active
    if not active.epoch:
        return None
    if lifecycle.reclaim_remaining:
        return _reclaim_batch
    if _free_slots(lifecycle) > 0:
        # A tenant that used up its share must not wait for the others to fill the epoch.
        return _open_successor if active.entries >= active.capacity or active.spent else None
    return _retire_oldest if us_until_retirement(head) == 0 else None


def advance(context: Context, request: AdvanceRequest) -> History:
    head = context.store.head
    if request.generation == head.lifecycle.generation and (step := next_step(head)):
        step(context)
        head.lifecycle.generation += 1
    return describe(head)


def resize(context: Context, request: ResizeRequest) -> History:
    head = context.store.head
    lifecycle = head.lifecycle
    if request.generation == lifecycle.generation:
        lifecycle.generation += 1
        lifecycle.limits.CopyFrom(request.limits)
        _set_limits(head.v1, V1_CAPACITY, request.limits)
        active = lifecycle.active
        if active.entries < active.capacity:  # a full epoch has turned requests away for good
            capacity = max(request.limits.epoch_capacity, active.entries)
            _set_limits(active, capacity, request.limits)
    return describe(head)


def us_until_retirement(head: Head) -> int:
    """How long the retention keeps the next epoch from opening."""
    lifecycle = head.lifecycle
    if lifecycle.reclaim_remaining or _free_slots(lifecycle) > 0 or not lifecycle.replay:
        return 0
    kept_until_us = lifecycle.replay[0].last_bound_us + lifecycle.limits.retention_ms * 1000
    return max(0, kept_until_us - head.now_us)


def get_history(context: Context, _request: HistoryRequest) -> History:
    return describe(context.store.head)


def describe(head: Head) -> History:
    lifecycle = head.lifecycle
    active = lifecycle.active
    spare = max(0, _free_slots(lifecycle)) * lifecycle.limits.epoch_capacity
    return History(
        generation=lifecycle.generation,
        active_epoch=active.epoch,
        active_entries=active.entries,
        retired_through=lifecycle.retired_through,
        reclaim_epoch=lifecycle.retired_through if lifecycle.reclaim_remaining else 0,
        reclaim_remaining=lifecycle.reclaim_remaining,
        bound_entries=lifecycle.ever_bound - lifecycle.reclaimed,
        reclaimed_entries=lifecycle.reclaimed,
        v1_entries=head.v1.entries,
        profile=lifecycle.profile,
        limits=lifecycle.limits,
        room=active.capacity - active.entries + spare,
    )


def advice_when_full(seconds_left: float) -> str:
    if seconds_left:
        return f"a slot can be freed in {seconds_left:.1f} s"
    return "a slot can be freed now: under manual maintenance, run `fencepost history advance`"


def sustained_rate(limits: Profile) -> float:
    """Transitions a second that history can take for good."""
    if not limits.retention_ms:
        return 0
    return (limits.epochs - 1) * limits.epoch_capacity * 1000 / limits.retention_ms


def differences(ours: Profile, theirs: Profile) -> str:
    """Names each setting that differs, with both values; empty if none does."""
    return ", ".join(
        f"{field.name} is {getattr(theirs, field.name)}, not {getattr(ours, field.name)}"
        for field in Profile.DESCRIPTOR.fields
        if getattr(ours, field.name) != getattr(theirs, field.name)
    )


def _free_slots(lifecycle: Lifecycle) -> int:
    taken = 1 + len(lifecycle.replay) + bool(lifecycle.reclaim_remaining)
    return lifecycle.limits.epochs - taken


def _set_limits(ledger: Ledger, capacity: int, limits: Profile) -> None:
    ledger.capacity = capacity
    if limits.tenant_share < 100 or ledger.share:  # a ledger that has counted shares goes on
        ledger.share = max(1, capacity * limits.tenant_share // 100)
    for tenant, used in sorted(ledger.by_tenant.items()):
        if ledger.share <= used and tenant not in ledger.spent:
            ledger.spent.append(tenant)


def _open_successor(context: Context) -> None:
    lifecycle = context.store.head.lifecycle
    full = lifecycle.active
    lifecycle.replay.add(epoch=full.epoch, entries=full.entries, last_bound_us=full.last_bound_us)
    open_epoch(lifecycle, full.epoch + 1)


def _retire_oldest(context: Context) -> None:
    lifecycle = context.store.head.lifecycle
    oldest = lifecycle.replay.pop(0)
    lifecycle.retired_through, lifecycle.reclaim_remaining = oldest.epoch, oldest.entries
    _reclaim_batch(context)


def _reclaim_batch(context: Context) -> None:
    lifecycle = context.store.head.lifecycle
    rows = min(lifecycle.limits.reclaim_batch, lifecycle.reclaim_remaining)
    lifecycle.reclaim_remaining -= rows
    lifecycle.reclaimed += rows
    context.store.receipts.drop_through(lifecycle.reclaimed)
