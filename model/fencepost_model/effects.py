"""What a step that has passed its own checks would leave, for the checks of a whole transition."""

from fencepost_model import keepers, leases, records
from fencepost_model.store import Context, StepState
from fencepost_proto import transitions_pb2 as pb


def replaces_record(state: StepState) -> bool:
    return state.step.mutation in (pb.CREATE, pb.PUT)


def leaves_lease(context: Context, state: StepState) -> bool:
    step, session = state.step, state.session
    if step.release:
        return bool(state.fence) and keepers.has_others(context, session, state.keeper)
    return step.lease != pb.NO_LEASE or leases.is_a_takers(context, session)


def leaves_record(context: Context, state: StepState) -> bool:
    step, session = state.step, state.session
    if replaces_record(state):
        return not step.ephemeral or leaves_lease(context, state)
    if not records.generation_of(context, session):
        return step.mutation == pb.ADD
    is_removed = step.mutation in (pb.DELETE, pb.REMOVE)
    return not is_removed and (not session.record.ephemeral or leaves_lease(context, state))
