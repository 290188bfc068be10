"""The life of an epoch: active, then replayed, then retired and reclaimed.

History has a fixed number of slots for epochs. One that grows takes more while none of those is
past the retention, and gives each back when it is.
"""

from collections.abc import Callable

from fencepost_model import events
from fencepost_model.formats import GROWTH_FORMAT
from fencepost_model.limits import EPOCHS, RECEIPT_BYTES, V1_CAPACITY
from fencepost_model.store import Context
from fencepost_proto.admin_pb2 import AdvanceRequest, ResizeRequest
from fencepost_proto.history_pb2 import History, HistoryRequest, Profile
from fencepost_proto.state_pb2 import Head, Ledger, Lifecycle

_USUAL_OUTCOME_BYTES = 24


def start(head: Head, profile: Profile) -> None:
    head.lifecycle.profile.CopyFrom(profile)
    head.lifecycle.limits.CopyFrom(profile)
    head.lifecycle.generation += 1
    _set_limits(head.v1, V1_CAPACITY, profile)
    open_epoch(head.lifecycle, head.lifecycle.retired_through + 1)


def open_epoch(lifecycle: Lifecycle, epoch: int) -> None:
    lifecycle.active.CopyFrom(Ledger(epoch=epoch))
    _set_limits(lifecycle.active, _epoch_capacity(lifecycle), lifecycle.limits)


def retire_all(lifecycle: Lifecycle, through: int) -> None:
    """For a backup or a restore, which deletes every receipt at once."""
    lifecycle.retired_through = through
    lifecycle.reclaimed, lifecycle.reclaim_remaining = lifecycle.ever_bound, 0
    del lifecycle.replay[:]
    if lifecycle.active.epoch:
        open_epoch(lifecycle, through + 1)


def allow_growth(lifecycle: Lifecycle, history_bytes: int) -> None:
    """Decided once, at the first chance. A size that an admin has chosen by then stays fixed."""
    if not lifecycle.HasField("history_bytes"):
        founded, limits = lifecycle.profile, lifecycle.limits
        is_as_founded = all(
            getattr(limits, size) == getattr(founded, size) for size in ("epochs", "epoch_capacity")
        )
        lifecycle.history_bytes = history_bytes if is_as_founded else 0
        _resize_active(lifecycle)


def growth_limit(lifecycle: Lifecycle) -> int:
    """In bytes, or 0 if the size is fixed."""
    return 0 if lifecycle.limits.manual_maintenance else lifecycle.history_bytes


def has_room(ledger: Ledger, tenant: str) -> bool:
    """Once false for a tenant it stays false: `HistoryFull` is proof that a request never runs."""
    return ledger.entries < ledger.capacity and not (ledger.share and tenant in ledger.spent)


def count(context: Context, ledger: Ledger, outcome: bytes) -> None:
    """Note that a receipt was bound."""
    ledger.entries += 1
    ledger.last_bound_us = context.now_us
    if len(outcome) > _USUAL_OUTCOME_BYTES and context.store.head.format >= GROWTH_FORMAT:
        ledger.extra_bytes += len(outcome) - _USUAL_OUTCOME_BYTES
    if ledger.share:
        ledger.by_tenant[context.tenant] += 1
        if ledger.by_tenant[context.tenant] == ledger.share:
            ledger.spent.append(context.tenant)


def next_step(head: Head, is_pressed: bool = False) -> Callable[[Context], None] | None:
    """The first maintenance step that applies. The order is part of the public contract."""
    lifecycle = head.lifecycle
    active = lifecycle.active
    if not active.epoch:
        return None
    # A tenant that used up its share must not wait for the others to fill the epoch.
    wants_successor = active.entries >= active.capacity or active.spent
    may_open = growth_limit(lifecycle) or not lifecycle.reclaim_remaining
    if wants_successor and may_open and _free_slots(lifecycle) > 0:
        return _open_successor
    if lifecycle.reclaim_remaining:
        return _reclaim_batch
    if not lifecycle.replay or us_until_retired(head, lifecycle.replay[0]):
        return None
    has_all_fixed_slots = _slots_taken(lifecycle) >= lifecycle.limits.epochs
    is_short = is_pressed or has_all_fixed_slots or _free_slots(lifecycle) <= 0
    return _retire_oldest if is_short else None


def advance(context: Context, request: AdvanceRequest) -> History:
    head = context.store.head
    is_current = request.generation == head.lifecycle.generation
    if is_current and (step := next_step(head, request.is_pressed)):
        step(context)
        head.lifecycle.generation += 1
    return describe(head)


def resize(context: Context, request: ResizeRequest) -> History:
    head = context.store.head
    lifecycle = head.lifecycle
    if request.generation == lifecycle.generation:
        lifecycle.generation += 1
        if request.HasField("history_bytes"):
            lifecycle.history_bytes = request.history_bytes
        elif lifecycle.history_bytes and request.limits.epochs != lifecycle.limits.epochs:
            lifecycle.history_bytes = 0
        if request.event_bytes:
            events.set_limit(head, request.event_bytes)
        lifecycle.limits.CopyFrom(request.limits)
        _set_limits(head.v1, V1_CAPACITY, request.limits)
        _resize_active(lifecycle)
    return describe(head)


def us_until_retired(head: Head, ledger: Ledger) -> int:
    """How long the retention keeps an epoch."""
    kept_until_us = ledger.last_bound_us + head.lifecycle.limits.retention_ms * 1000
    return max(0, kept_until_us - head.now_us)


def us_until_free_slot(head: Head) -> int:
    """How long the retention keeps the next epoch from opening."""
    lifecycle = head.lifecycle
    if lifecycle.reclaim_remaining or _free_slots(lifecycle) > 0 or not lifecycle.replay:
        return 0
    return us_until_retired(head, lifecycle.replay[0])


def get_history(context: Context, _request: HistoryRequest) -> History:
    return describe(context.store.head)


def describe(head: Head) -> History:
    lifecycle = head.lifecycle
    active = lifecycle.active
    spare = max(0, _free_slots(lifecycle)) * _epoch_capacity(lifecycle)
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
        history_bytes=growth_limit(lifecycle),
        used_bytes=_used_bytes(lifecycle),
        slots=_slots_taken(lifecycle),
        event_bytes=events.limit_of(head),
    )


def advice_when_full(seconds_left: float) -> str:
    if seconds_left:
        return f"a slot can be freed in {seconds_left:.1f} s"
    return "a slot can be freed now: under manual maintenance, run `fencepost history advance`"


def sustained_rate(limits: Profile, history_bytes: int = 0) -> float:
    """Transitions a second that history can take for good."""
    if not limits.retention_ms:
        return 0
    capacity = _capacity_within(history_bytes, limits)
    slots = max(limits.epochs, min(EPOCHS, history_bytes // (capacity * RECEIPT_BYTES)))
    return (slots - 1) * capacity * 1000 / limits.retention_ms


def differences(ours: Profile, theirs: Profile) -> str:
    """Names each setting that differs, with both values; empty if none does."""
    return ", ".join(
        f"{field.name} is {getattr(theirs, field.name)}, not {getattr(ours, field.name)}"
        for field in Profile.DESCRIPTOR.fields
        if getattr(ours, field.name) != getattr(theirs, field.name)
    )


def _slots_taken(lifecycle: Lifecycle) -> int:
    return 1 + len(lifecycle.replay) + bool(lifecycle.reclaim_remaining)


def _free_slots(lifecycle: Lifecycle) -> int:
    taken, active = _slots_taken(lifecycle), lifecycle.active
    if not (limit := growth_limit(lifecycle)):
        return lifecycle.limits.epochs - taken
    unused = limit - _used_bytes(lifecycle) - (active.capacity - active.entries) * RECEIPT_BYTES
    fitting = min(EPOCHS - taken, unused // (_epoch_capacity(lifecycle) * RECEIPT_BYTES))
    return max(fitting, 2 - taken)  # an epoch is retired only once it has a successor


def _used_bytes(lifecycle: Lifecycle) -> int:
    extra = sum(ledger.extra_bytes for ledger in (lifecycle.active, *lifecycle.replay))
    return (lifecycle.ever_bound - lifecycle.reclaimed) * RECEIPT_BYTES + extra


def _epoch_capacity(lifecycle: Lifecycle) -> int:
    return _capacity_within(growth_limit(lifecycle), lifecycle.limits)


def _capacity_within(history_bytes: int, limits: Profile) -> int:
    """Epochs are smaller if even the fixed slots would not fit otherwise."""
    if not history_bytes:
        return limits.epoch_capacity
    return min(limits.epoch_capacity, max(1, history_bytes // (limits.epochs * RECEIPT_BYTES)))


def _resize_active(lifecycle: Lifecycle) -> None:
    active = lifecycle.active
    if active.entries < active.capacity:  # a full epoch has turned requests away for good
        _set_limits(active, max(_epoch_capacity(lifecycle), active.entries), lifecycle.limits)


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
    lifecycle.replay.add(
        epoch=full.epoch,
        entries=full.entries,
        last_bound_us=full.last_bound_us,
        extra_bytes=full.extra_bytes,
    )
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
