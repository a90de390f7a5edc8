# Takes a sequence from one room to another, where positions and witnesses have other numbers.
#
# The tokens are not judged again, and the witnesses and forced tokens are taken along. So the sequence is bound by just
# the promises that it was bound by before.

@cython.final
cdef class Replay:
    """A history that refers to no room."""

    cdef Vec[Moment] moments  # Their positions only say whether they are FINISHED.
    cdef Numbering[WitnessLink] links

    def __init__(self, Sequence sequence):
        cdef Map[WitnessId] copied
        cdef Moment moment
        self.links.intern(WitnessLink(UNKNOWN, NO_WITNESS))
        for moment in sequence.history.view():
            copy_witnesses(&moment, &sequence.binding.witnesses.links, &self.links, &copied)
            self.moments.push(moment)

    cdef int play(self, Sequence sequence, Workspace work) except -1 nogil:
        """The sequence has its settings and its binding, and no history."""
        cdef Map[WitnessId] copied
        cdef Moment moment
        cdef Ledger* ledger
        cdef int i
        work.allow_release()
        try:
            sequence.begin()
            for i in range(self.moments.size):
                work.next_step()
                moment, ledger = self.moments[i], sequence.ledger()
                copy_witnesses(&moment, &self.links, &sequence.binding.witnesses.links, &copied)
                if i == 0:
                    sequence.history[0].forced = moment.forced
                    continue
                if moment.position != FINISHED:
                    moment.position = sequence.binding.after_token(sequence.position(), ledger, moment.last_token)
                moment.mark = sequence.history.last().mark
                sequence.push(moment, ledger)
            return 0
        finally:
            work.hold_again()


cdef int copy_witnesses(
    Moment* moment, Numbering[WitnessLink]* source, Numbering[WitnessLink]* target, Map[WitnessId]* copied
) except -1 nogil:
    moment.witness = copy_witness(moment.witness, source, target, copied)
    if moment.forced != UNKNOWN:
        moment.forced = copy_witness(moment.forced, source, target, copied)
    return 0


cdef WitnessId copy_witness(
    WitnessId witness, Numbering[WitnessLink]* source, Numbering[WitnessLink]* target, Map[WitnessId]* copied
) except -1 nogil:
    cdef Vec[WitnessId] new
    while witness != NO_WITNESS and copied.get(witness) == UNKNOWN:
        new.push(witness)
        witness = source[0][witness].rest
    cdef WitnessId rest = witness if witness == NO_WITNESS else copied.get(witness)
    while new.size:
        rest = target.intern(WitnessLink(source[0][new.last()].token, rest))
        copied.put(new.pop(), rest)
    return rest
