# The C types with which syntax.py is compiled.

cimport cython

from cfgdecode.frontends.lark.trees cimport Alias, Definition, Group, Repeat, TemplateUse
from cfgdecode.frontends.lark.words cimport Words

cdef bint _is_name(str word) except -1
cdef bint _is_line_break(str word) except -1
cdef Repeat _counted(item, str sign)


@cython.final
cdef class _Parser:
    cdef Words _words
    cdef list _list
    cdef Py_ssize_t _at, _depth, _deepest
    cdef Definition _definition

    @cython.locals(word=str, ignored=Definition)
    cdef object statements(self, str closer)

    @cython.locals(word=str, name=str, definition=Definition)
    cdef Definition _define(self)

    cdef list _names(self, str separator, bint rules_only=*)

    @cython.locals(words=list, used=list, items=list, at=Py_ssize_t, word=str, after=str)
    cdef list _body(self, bint is_operand=*)

    cdef object _end_option(self, list items)

    @cython.locals(word=str)
    cdef object _atom(self)

    cdef object _descend(self)

    @cython.locals(word=str)
    cdef object _value(self, list names)

    @cython.locals(sign=str)
    cdef object _repeated(self, item)

    cdef str _next(self)

    @cython.locals(is_there=bint)
    cdef bint _takes(self, str sign) except -1

    cdef object _expect(self, str sign)
