# The C types with which lowering.py is compiled.

cimport cython

from cfgdecode.frontends.lark.terminals cimport Piece, Terminals
from cfgdecode.frontends.lark.trees cimport Alias, Definition, Group, Repeat
from cfgdecode.frontends.lark.words cimport Place


@cython.final
cdef class _Scope:
    cdef readonly Definition rule
    cdef readonly dict arguments, symbols


@cython.final
@cython.no_gc
cdef class _Terminal:
    cdef readonly object regex, end_rule
    cdef readonly Place place
    cdef bint is_string, is_optional, is_lazy


@cython.final
cdef class Lowering:
    cdef readonly dict regex_terminals
    cdef object _definitions, _options, _bound, _builder
    cdef dict _by_name, _terminals, _inlines, _names, _plain_symbols, _rules
    cdef Terminals _larks, _wholes
    cdef set _patterns, _lazies
    cdef list _waiting
    cdef Py_ssize_t _template_symbols

    @cython.locals(again=Lowering)
    cpdef object _named_rules(self)

    @cython.locals(rule=Definition)
    cdef object _rule(self, name, tuple arguments, Definition user)

    @cython.locals(rule=Definition, alternatives=list)
    cdef list _rule_alternatives(self, Definition whole, tuple arguments)

    @cython.locals(items=list, terminal=_Terminal, string=_Terminal, is_lone_word=bint, symbols=list)
    cdef list _alternatives(self, list body, _Scope scope)

    cdef tuple _symbols(self, item, _Scope scope)

    @cython.locals(terminal=_Terminal)
    cdef object _word(self, str word, _Scope scope)

    cdef _Terminal _as_terminal(self, str word, _Scope scope)
    cdef _Terminal _spelled(self, str spelling, item, str first_word, Definition rule)

    @cython.locals(definition=Definition)
    cdef _Terminal _named(self, name)

    @cython.locals(piece=Piece)
    cdef _Terminal _terminal(self, written, Definition owner, Place place, name=*)

    cdef object _symbol(self, _Terminal terminal)


cdef Piece _read(Terminals terminals, written, Definition owner)
cdef bint _is_plain_string(str word) except -1
