# Moves a sequence from one shard to another, where matcher states and witnesses have other ids, by reading its tokens
# again.
#
# The tokens are not checked against the masks again, and the witnesses and forced tokens are copied instead of being
# found anew. So the sequence goes on with the same ending and the same forced tokens that it had before the move.

@cython.final
cdef class Replay:
    """A copy of a sequence's history that can be replayed after the old shard's tables have been freed."""

    # The sequence's history. The ids of matcher states in it belong to the old shard, so `play` only compares them with
    # FINISHED, and finds the new ids by reading the tokens.
    cdef Vec[Snapshot] snapshots
    # Copies of the linked lists of tokens that the `witness` and `forced` fields of `snapshots` refer to.
    cdef Numbering[WitnessLink] links

    def __init__(self, Sequence sequence):
        cdef Map[WitnessId] copied
        cdef Snapshot snapshot
        self.links.intern(WitnessLink(UNKNOWN, NO_WITNESS))
        for snapshot in sequence.history.view():
            copy_witnesses(&snapshot, &sequence.binding.witnesses.links, &self.links, &copied)
            self.snapshots.push(snapshot)

    cdef int play(self, Sequence sequence, Workspace work) except -1 nogil:
        """Rebuilds the history in `sequence`, which must have its settings and its new binding, and no history yet."""
        cdef Map[WitnessId] copied
        cdef Snapshot snapshot
        cdef SeenValues* seen_values
        cdef int i
        work.allow_release()
        try:
            sequence.begin()
            for i in range(self.snapshots.size):
                work.next_step()
                snapshot, seen_values = self.snapshots[i], sequence.seen_values()
                copy_witnesses(&snapshot, &self.links, &sequence.binding.witnesses.links, &copied)
                if i == 0:
                    sequence.history[0].forced = snapshot.forced
                    continue
                if snapshot.matcher_state != FINISHED:
                    snapshot.matcher_state = sequence.binding.after_token(
                        sequence.matcher_state(), seen_values, snapshot.last_token
                    )
                snapshot.mark = sequence.history.last().mark
                sequence.push(snapshot, seen_values)
            return 0
        finally:
            work.hold_again()


cdef int copy_witnesses(
    Snapshot* snapshot, Numbering[WitnessLink]* source, Numbering[WitnessLink]* target, Map[WitnessId]* copied
) except -1 nogil:
    snapshot.witness = copy_witness(snapshot.witness, source, target, copied)
    if snapshot.forced != UNKNOWN:
        snapshot.forced = copy_witness(snapshot.forced, source, target, copied)
    return 0


cdef WitnessId copy_witness(
    WitnessId witness, Numbering[WitnessLink]* source, Numbering[WitnessLink]* target, Map[WitnessId]* copied
) except -1 nogil:
    """Copies a list of tokens from `source` to `target`, and returns its id there.

    `copied` maps the ids of the links that were copied before to their new ids, since lists share their ends.
    """
    cdef Vec[WitnessId] new
    while witness != NO_WITNESS and copied.get(witness) == UNKNOWN:
        new.push(witness)
        witness = source[0][witness].rest
    cdef WitnessId rest = witness if witness == NO_WITNESS else copied.get(witness)
    while new.size:
        rest = target.intern(WitnessLink(source[0][new.last()].token, rest))
        copied.put(new.pop(), rest)
    return rest
