# The C types with which syntax.py is compiled.

cimport cython


@cython.final
cdef class _Group:
    cdef readonly object offset
    cdef readonly bint is_hint
    cdef list options
    cdef Py_ssize_t depth, last_depth

    cdef object add(self, item, Py_ssize_t depth=*)
    cdef object tree(self)


@cython.locals(count=Py_ssize_t)
cdef object _sequence(list items)


cdef bint _is_optional(item) except -1


@cython.final
cdef class Scanner:
    cdef readonly object pattern
    cdef readonly str kind
    cdef readonly Py_ssize_t start, stop
    cdef str _text

    cpdef bint advance(self) except -1
    cdef str word(self)

    @cython.locals(first=Py_UCS4, at=Py_ssize_t, after=Py_ssize_t)
    cdef bint _takes_common_word(self) except -1

    cdef Py_UCS4 _at(self, Py_ssize_t offset)


cdef bint _is_in_names(Py_UCS4 character) noexcept


@cython.final
cdef class _Parser:
    cdef object _source, _macros
    cdef dict _rules, _first_uses, _offsets
    cdef str _name
    cdef list _groups
    cdef Scanner _words

    @cython.locals(body=_Group)
    cdef object _end_rule(self)

    @cython.locals(group=_Group)
    cdef object _read(self, str kind, str text, Py_ssize_t offset)

    @cython.locals(group=_Group)
    cdef object _add_nested(self, item, Py_ssize_t depth)

    cdef str _string(self, str word, Py_ssize_t offset)
    cdef object _set(self, start, stop)
    cdef object _code(self, str spelling, offset)
