# The C types with which trees.py is compiled. A name can be a subclass of str, so it is declared as an object.

cimport cython

from cfgdecode.frontends.lark.words cimport Place, Words


# Nothing in a body refers back to it, so the garbage collector need not follow its most common nodes.
@cython.no_gc
cdef class Group:
    cdef readonly list options
    cdef readonly bint is_optional


@cython.no_gc
cdef class Repeat:
    cdef readonly object item, least, most
    cdef readonly str sign


cdef class Range:
    cdef readonly str first, last


cdef class TemplateUse:
    cdef readonly str name
    cdef readonly list arguments


cdef class Alias:
    cdef readonly str name


cdef class Edited:
    cdef readonly object pattern


cdef class Intersection:
    cdef readonly list operands


cdef class Complement:
    cdef readonly object item


cdef class Inline:
    cdef readonly str directive
    cdef readonly object value
    cdef readonly Words words
    cdef readonly Py_ssize_t start


@cython.final
cdef class Definition:
    cdef public object name, priority, suffix, capture, passed, templates, extensions
    cdef public list body, used
    cdef public tuple parameters
    cdef public str modifiers
    cdef public dict renamed, parts
    cdef public Words words
    cdef public Place imported_at
    cdef public Py_ssize_t index, size
    cdef public bint is_terminal, is_lazy, is_literal

    cpdef Definition copy(self)
    cpdef Place place(self, shown=*, word=*)
