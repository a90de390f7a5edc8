# The C types with which terminals.py is compiled.

cimport cython

from cfgdecode.frontends.lark.trees cimport Definition, Group, Range, Repeat


@cython.final
@cython.no_gc
cdef class Piece:
    cdef readonly object value, pattern, item, flags
    cdef readonly bint is_open, has_runs, is_string


@cython.final
cdef class Terminals:
    cdef dict _by_name, _known, _literals
    cdef set _handed_out
    cdef object _flags, _flavour, _range_count, _deepest
    cdef bint _is_whole, _is_llguidance
    cdef Py_ssize_t _room

    cpdef Piece named(self, Definition terminal)
    cpdef Piece of_body(self, list body, Definition owner)
    cpdef object lowered(self, pattern)
    cpdef object item_of(self, Piece piece)

    @cython.locals(each=Definition)
    cdef Piece _part(self, Definition terminal)

    cdef Piece _piece(self, item, Definition owner)
    cdef Piece _literal(self, str spelling)
    cdef Piece _read(self, value, flags=*, bint is_string=*)
    cdef Piece _sequence(self, list items, Definition owner)
    cdef Piece _choice(self, list pieces)
    cdef Piece _repeat(self, Piece piece, Repeat repeat)

    @cython.locals(piece=Piece, has_runs=bint)
    cdef tuple _pasted(self, list pieces, str separator)


cdef object _with_flags(pattern, flags)
