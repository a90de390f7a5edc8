# A COLUMN node matches a text that has a line break, if the spaces and tabs after the last line break add up to a
# number of columns in a given range. A tab counts as `ColumnRange.tab_width` columns. Lark's Indenter measures its
# newline terminal in this way. So the LALR lexer requires that terminal's text to match both its own pattern and a
# COLUMN, whose state it keeps in `Lexeme.spelling`. Unlike the Indenter, some ranges refuse tabs (see `derive_column`).

cdef StateId column_state(Regexes regexes, ColumnRange wanted, int indentation) except -1 nogil:
    """Returns the COLUMN state for the range `wanted`, after a text whose last line is indented by `indentation`.

    `indentation` is in columns, or is NO_LINE_BREAK if the text has no line break yet. All indentations deeper than
    `wanted.most` share one state.
    """
    return regexes.make(COLUMN, regexes.column_ranges.intern(wanted), min(indentation, wanted.most + 1), 0)


cdef StateId derive_column(Regexes regexes, Column column, int code) except -1 nogil:
    cdef ColumnRange wanted = regexes.column_ranges[column.wanted]
    # A range with a minimum above 0 refuses tabs, so that each character of indentation is one column, as
    # `chars_to_column` assumes. The model may still write tabs: such ranges are used only when the LALR parser makes up
    # a text that finishes the output. That text may thus use spaces where tabs would take fewer tokens.
    if code == c"\t" and wanted.least:
        return DEAD
    if code == c"\n":
        column.indentation = 0
    elif column.indentation != NO_LINE_BREAK:
        column.indentation += 1 if code == c" " else wanted.tab_width if code == c"\t" else 0
    return column_state(regexes, wanted, column.indentation)


cdef int chars_to_column(Regexes regexes, Column column) noexcept nogil:
    """Returns how many more characters a COLUMN state needs to match, if it indents with spaces."""
    cdef ColumnRange wanted = regexes.column_ranges[column.wanted]
    if not 0 <= column.indentation <= wanted.most:
        # There has been no line break (NO_LINE_BREAK is negative), or the line is indented too far. So a line break is
        # needed first, and then the indentation.
        return 1 + wanted.least
    return max(wanted.least - column.indentation, 0)


cdef inline bint counts_columns(Regexes regexes, StateId lexeme) noexcept nogil:
    return regexes.nodes[regexes.nodes[lexeme].fields.lexeme.spelling].kind == COLUMN


cdef inline int indentation_of(Regexes regexes, StateId lexeme) noexcept nogil:
    if not counts_columns(regexes, lexeme):
        return NO_LINE_BREAK
    return regexes.nodes[regexes.nodes[lexeme].fields.lexeme.spelling].fields.column.indentation
